"""Format detection and reading of a file, or of each file in a directory."""

import io
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from spreadwatch.core.progress import ignore_progress
from spreadwatch.replay.files import STDIN, open_decompressed, transcode_to_utf8
from spreadwatch.replay.options import ParsedItem, ReadOptions, UnreadableFileError
from spreadwatch.replay.readers.documents import JsonRecordStream, is_json
from spreadwatch.replay.readers.registry import FORMATS, find_format_by_signature
from spreadwatch.replay.readers.unsupported import check_file_prefix, make_unsupported_format_error

_EXTENSIONS_PATTERN = re.compile(
    r"(?<=.)(\.(jsonl?|ndjson|csv|tsv|txt|parquet|xlsx|gz|bz2|xz|zst))+$", re.I
)
_MAX_LOGGED_SKIPPED_FILES = 5
log = logging.getLogger(__name__)


class SourceFile(NamedTuple):
    """An open file, as passed to the reader of a non-JSON format."""

    path: Path
    content: io.BufferedReader  # decompressed, and in UTF-8 if it is text
    incident: str  # for posts that have no incident


@contextmanager
def open_file_items(
    path: Path, options: ReadOptions
) -> Iterator[tuple[Iterator[ParsedItem], bool]]:
    """Open `path`, detect its format, and yield `(items, has_root_thread_ids)`."""
    incident = options.incident or _EXTENSIONS_PATTERN.sub("", path.name)
    with open_decompressed(path, options.progress) as content:
        requested_format = FORMATS[options.format] if options.format else None
        if not (file_format := find_format_by_signature(content.peek())):
            content = transcode_to_utf8(content, path.name, options)
            if not (prefix := content.peek()):
                raise UnreadableFileError(f"{path} is empty")
            if (
                requested_format.fields
                if requested_format
                else is_json(prefix) and not prefix.startswith(b"window.")
            ):
                record_stream = JsonRecordStream(content, path.name, options)
                file_format = record_stream.detect_format(requested_format, is_piped=path is STDIN)
                reader = resolve_name(f"spreadwatch.replay.readers.{file_format.reader}")
                reader = reader() if isinstance(reader, type) else reader  # a class has state
                yield record_stream.parse_records(reader, incident), file_format.has_root_thread_ids
                return
            check_file_prefix(path.name, prefix)
        file_format = requested_format or file_format or FORMATS["csv"]
        reader = resolve_name(f"spreadwatch.replay.readers.{file_format.reader}")
        yield (
            iter(reader(SourceFile(path, content, incident), options)),
            file_format.has_root_thread_ids,
        )


def read_directory(directory: Path, options: ReadOptions) -> Iterator[ParsedItem]:
    """Yield the items of all files under `directory`, at any depth, as one source.

    Files that hold no posts are counted and skipped, and the first few are logged.
    """
    excluded_paths = {
        path.resolve() for path in (options.verdicts, options.ratings) if isinstance(path, Path)
    }
    paths = [path for path in _walk_files(directory) if path.resolve() not in excluded_paths]
    if any(path.parent.name == "source-tweet" for path in paths):
        raise make_unsupported_format_error(
            directory, "a RumourEval folder, whose labels are stances and not rumours"
        )
    incident = options.incident or directory.resolve().name
    file_options, errors_by_file = replace(options, incident=incident, progress=ignore_progress), {}
    for file_index, path in enumerate(paths):
        options.progress(f"Reading {directory.name or directory}", file_index, len(paths))
        has_yielded = False
        try:
            with open_file_items(path, file_options) as (items, _):
                for item in items:
                    has_yielded = True
                    yield item
        except UnreadableFileError as error:
            if has_yielded:
                raise
            errors_by_file[str(path.relative_to(directory))] = error
    if not paths:
        raise make_unsupported_format_error(directory, "a folder with no files")
    if len(errors_by_file) == len(paths):
        raise UnreadableFileError(
            t"no file in {directory} can be read."
            t" {errors_by_file[max(errors_by_file, key=_is_data_file)]}"
        )
    if errors_by_file:
        options.skipped_counts["files that hold no posts"] += len(errors_by_file)
    for cause in list(errors_by_file.values())[:_MAX_LOGGED_SKIPPED_FILES]:
        log.warning("passed over: %s", str(cause).partition(". These can")[0])


def _walk_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory` in sorted order, except hidden and Excel lock files."""
    for parent, subdirectories, file_names in os.walk(directory):
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith((".", "__MACOSX"))
        )
        paths = (
            Path(parent, name) for name in sorted(file_names) if not name.startswith((".", "~$"))
        )
        yield from filter(Path.is_file, paths)


def _is_data_file(name: str) -> bool:
    """Return whether the file `name` has no extension of documentation, a log or a web page."""
    return not name.lower().endswith((".md", ".txt", ".log", ".html"))
