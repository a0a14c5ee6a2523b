"""Tables in xlsx workbooks."""

import logging
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl
from openpyxl.utils.escape import unescape

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.replay.files import check_expansion, open_binary, stat_file
from spreadwatch.replay.options import ReadOptions, UnreadableFileError
from spreadwatch.replay.readers.tables.columns import (
    MAX_HEADER_SEARCH_ROWS,
    ColumnSchema,
    RawRow,
    Table,
)

_MIN_ROUNDED_NUMBER = 10**15  # a spreadsheet rounds numbers of this magnitude or more
log = logging.getLogger(__name__)


@contextmanager
def open_workbook_table(path: Path, schema: ColumnSchema, options: ReadOptions) -> Iterator[Table]:
    """Open the workbook at `path`, and yield the first sheet that has the columns of `schema`."""
    warnings.filterwarnings("ignore", module="openpyxl")  # warnings about styles and extensions
    try:
        with open_binary(path) as file, zipfile.ZipFile(file) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise UnreadableFileError(f"{path} is a zip file and no xlsx workbook; unpack it")
            decompressed_bytes = sum(member.file_size for member in archive.infolist())
            check_expansion(path, stat_file(path).st_size, decompressed_bytes)
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
                yield _select_sheet_table(workbook.worksheets, path.name, schema, options)
    except (zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise SpreadwatchError(f"cannot read {path}: {error}") from None


def _select_sheet_table(
    sheets: Sequence[Any], name: str, schema: ColumnSchema, options: ReadOptions
) -> Table:
    """Return the table of the first of `sheets` that has the required columns, or else raise."""
    sheet_headers = []
    for sheet in sheets:
        sheet.reset_dimensions()  # some tools write incorrect dimensions
        rows = enumerate(_read_cell_texts(sheet), 1)
        header_row_number, header = schema.select_header(
            islice(rows, MAX_HEADER_SEARCH_ROWS), options
        ) or (
            0,
            [],
        )
        sheet_headers.append((sheet, header_row_number, header))
    complete_sheets = [
        sheet_header
        for sheet_header in sheet_headers
        if not schema.find_missing_columns(
            schema.find_candidates(sheet_header[2], options), options
        )
    ]
    sheet, header_row_number, header = (complete_sheets or sheet_headers)[0]
    if other_titles := [repr(other.title) for other, _, _ in complete_sheets[1:]]:
        log.warning(
            "%s: the sheet %r is read, and not %s", name, sheet.title, ", ".join(other_titles)
        )
    return Table(
        name,
        header,
        schema.resolve_column_indices(header, name, options),
        _read_rows(sheet, header_row_number, header),
    )


def _read_rows(sheet: Any, header_row_number: int, header: Sequence[str]) -> Iterator[RawRow]:
    """Yield the padded rows after `header_row_number`, except blank rows and repeated headers."""
    for row_number, cells in islice(enumerate(_read_cell_texts(sheet), 1), header_row_number, None):
        if any(cells) and cells != header:
            yield f"row {row_number}", cells + [""] * (len(header) - len(cells))


def _read_cell_texts(sheet: Any) -> Iterator[list[str]]:
    """Yield each row of `sheet` as a list of strings."""
    return (list(map(_format_cell, row)) for row in sheet.iter_rows(values_only=True))


def _format_cell(value: object) -> str:
    """Return `value` as a string. A large number gets exponent notation, to show it is rounded."""
    if isinstance(value, int | float) and abs(value) >= _MIN_ROUNDED_NUMBER:
        return f"{value:.14e}"
    return "" if value is None else unescape(str(value))
