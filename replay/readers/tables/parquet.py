"""Parquet tables, read one batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, repeat
from pathlib import Path

import pyarrow.parquet

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.replay.files import open_binary
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.readers.tables.columns import ColumnSchema, RawRow, Table
from spreadwatch.replay.readers.tables.links import MAX_TRACKED_ROWS

_BATCH_ROWS = 8192


@contextmanager
def open_parquet_table(path: Path, schema: ColumnSchema, options: ReadOptions) -> Iterator[Table]:
    def iter_rows() -> Iterator[RawRow]:
        row_count = 0
        for batch in file.iter_batches(_BATCH_ROWS):
            # Unmapped columns are needed only in the rows that are checked for links.
            selected_indices = (
                range(len(header)) if row_count < MAX_TRACKED_ROWS else column_indices.values()
            )
            column_texts = (
                _format_column(column, index in selected_indices, index in column_indices.values())
                for index, column in enumerate(batch.columns)
            )
            yield from zip(
                map("row {}".format, count(row_count + 1)),
                zip(*column_texts, strict=True),
                strict=False,
            )
            row_count += len(batch)
            options.progress(f"Reading {path.name}", row_count, file.metadata.num_rows)

    try:
        with open_binary(path) as binary, pyarrow.parquet.ParquetFile(binary) as file:
            header = file.schema_arrow.names
            column_indices = schema.resolve_column_indices(header, path.name, options)
            yield Table(path.name, header, column_indices, iter_rows())
    except pyarrow.ArrowException as error:
        raise SpreadwatchError(f"cannot read {path}: {error}") from None


def _format_column(column: pyarrow.Array, is_selected: bool, is_mapped: bool) -> Iterator[str]:
    """Return the cells of `column` as strings, which are all empty unless `is_selected`.

    A binary column is decoded only if `is_mapped`.
    """
    if not is_selected:
        return repeat("", len(column))
    if pyarrow.types.is_nested(column.type) or (
        pyarrow.types.is_binary(column.type) and not is_mapped
    ):
        return ("" if value is None else str(value) for value in column.to_pylist())
    return iter(column.cast("string").fill_null("").to_pylist())
