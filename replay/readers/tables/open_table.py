"""Opening of a table in any supported format."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from spreadwatch.replay.files import open_decompressed, transcode_to_utf8
from spreadwatch.replay.frame import Frame
from spreadwatch.replay.options import ReadOptions, UnreadableFileError
from spreadwatch.replay.readers.documents import is_json
from spreadwatch.replay.readers.registry import find_format_by_signature
from spreadwatch.replay.readers.tables.columns import ColumnSchema, Table
from spreadwatch.replay.readers.tables.delimited import read_csv_table
from spreadwatch.replay.readers.tables.frames import read_frame_table


def open_table_content(
    path: Path, content: io.BufferedReader, schema: ColumnSchema, options: ReadOptions
) -> AbstractContextManager[Table]:
    """Return a context manager for the table in `content`, the open file at `path`.

    If `content` is text, it must be UTF-8. The libraries for the binary formats are slow to import,
    so they are imported on demand.
    """
    match (file_format := find_format_by_signature(content.peek())) and file_format.name:
        case "parquet":
            from spreadwatch.replay.readers.tables.parquet import open_parquet_table

            return open_parquet_table(path, schema, options)
        case "xlsx":
            from spreadwatch.replay.readers.tables.workbook import open_workbook_table

            return open_workbook_table(path, schema, options)
    return nullcontext(read_csv_table(content, path.name, schema, options))


@contextmanager
def open_table(
    path: Path | Frame,
    schema: ColumnSchema,
    options: ReadOptions,
    parse_json: Callable[[bytes, str], Table] | None = None,
) -> Iterator[Table]:
    """Open the file or frame `path` as a table. `parse_json` builds the table of a JSON file."""
    if isinstance(path, Frame):
        yield read_frame_table(path, schema, options)
        return
    with open_decompressed(path, options.progress) as content:
        if not find_format_by_signature(content.peek()):
            content = transcode_to_utf8(content, path.name, options)
        if not content.peek():
            raise UnreadableFileError(f"{path} is empty")
        if parse_json and is_json(content.peek()):
            yield parse_json(content.read(), path.name)
        else:
            with open_table_content(path, content, schema, options) as table:
                yield table
