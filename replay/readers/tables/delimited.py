"""CSV and TSV tables, including unquoted ones in which a post contains a quotation mark."""

import csv
import io
import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import MAX_RECORD_BYTES
from spreadwatch.replay.files import make_encoding_error
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.readers.tables.columns import (
    MAX_HEADER_SEARCH_ROWS,
    ColumnSchema,
    RawRow,
    Table,
)
from spreadwatch.replay.readers.unsupported import make_unsupported_format_error

_MAX_LINE_LENGTH = 4 * MAX_RECORD_BYTES
_DIGITS_TO_ZEROS = str.maketrans("123456789", "0" * 9)
_MIN_ID_DIGITS = 6  # for a cell to count as an id or a time
log = logging.getLogger(__name__)


class _LineBuffer:
    """An iterator over a file's lines. Lines that are read but not consumed can be pushed back."""

    def __init__(self, content: io.BufferedReader, name: str) -> None:
        self._text, self._name = io.TextIOWrapper(content, "utf-8"), name
        self._pushed_back_lines: deque[str] = deque()
        self.pending_lines: list[str] = []
        self.consumed_count = 0  # the lines before the pending ones

    def __iter__(self) -> _LineBuffer:
        return self

    def __next__(self) -> str:
        try:
            line = (
                self._pushed_back_lines.popleft()
                if self._pushed_back_lines
                else self._text.readline(_MAX_LINE_LENGTH)
            )
        except UnicodeError:
            raise make_encoding_error(self._name, "UTF-8") from None
        if not line:
            raise StopIteration
        if len(line) == _MAX_LINE_LENGTH:
            raise SpreadwatchError(
                f"{self._name} has a line of over {_MAX_LINE_LENGTH:,} characters"
            )
        self.pending_lines.append(line)
        return line

    def consume_lines(self, count: int) -> None:
        """Consume the first `count` pending lines, and push back the rest."""
        self._pushed_back_lines.extendleft(reversed(self.pending_lines[count:]))
        self.consumed_count, self.pending_lines = self.consumed_count + count, []


def read_csv_table(
    content: io.BufferedReader, name: str, schema: ColumnSchema, options: ReadOptions
) -> Table:
    """Detect the delimiter and header of `content`, and return a table that reads rows lazily."""
    csv.field_size_limit(_MAX_LINE_LENGTH)
    lines = _LineBuffer(content, name)
    headers = (
        ((line_number, delimiter), _split_line(line.lstrip("\ufeff"), delimiter))
        for line_number, line in enumerate(islice(lines, MAX_HEADER_SEARCH_ROWS), 1)
        for delimiter in ",;\t|"
    )
    (line_number, delimiter), header = schema.select_header(headers, options) or ((0, ","), [])
    if len(header) < 2 and not schema.find_candidates(header, options):
        raise make_unsupported_format_error(
            name, f"text with no header, which begins {''.join(lines.pending_lines)[:60]!r}"
        )
    lines.consume_lines(line_number)
    column_indices = schema.resolve_column_indices(header, name, options)
    return Table(name, header, column_indices, _read_rows(lines, header, delimiter, name, options))


def _read_rows(
    lines: _LineBuffer, header: Sequence[str], delimiter: str, name: str, options: ReadOptions
) -> Iterator[RawRow]:
    """Yield each row, padded to the length of `header`.

    Blank rows and repeated headers are skipped. Malformed rows are reported and skipped.
    """
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    column_count = len(header)
    while True:
        try:
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        first_line_number, line_count = lines.consumed_count + 1, len(lines.pending_lines)
        location = (
            f"line {first_line_number}"
            if line_count == 1
            else f"lines {first_line_number} to {first_line_number + line_count - 1}"
        )
        if (
            cells
            and line_count > 1
            and _is_each_line_a_row(lines.pending_lines[:2], delimiter, column_count)
        ):
            if delimiter == "\t":  # a post's text rarely contains a tab
                cells = None
            else:
                log.warning("%s %s are read as one row, but look like several", name, location)
        if cells is None:
            cells, line_count, location = (
                _split_malformed_line(lines.pending_lines[0], delimiter, column_count),
                1,
                f"line {first_line_number}",
            )
        lines.consume_lines(line_count)
        if cells is None:
            options.report_broken_record(
                f"{name} {location}", "a quotation mark that opens a cell is never closed"
            )
        elif len(cells) > column_count and "".join(cells[column_count:]).strip():
            options.report_broken_record(f"{name} {location}", "it has more cells than the header")
        elif any(map(str.strip, cells)) and [cells[0].lstrip("\ufeff"), *cells[1:]] != header:
            yield location, cells + [""] * (column_count - len(cells))


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _split_malformed_line(line: str, delimiter: str, column_count: int) -> list[str] | None:
    """Split a `line` that is not valid CSV, or return None if it cannot be recovered.

    Spaces after a closing quotation mark are removed. If there are none, quotation marks are
    treated as text, provided that this gives `column_count` cells.
    """
    if delimiter != "\t" and re.search(rf'" +(?:{re.escape(delimiter)}|$)', line):
        line = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line)
        return None if line.count('"') % 2 else _split_line(line, delimiter)
    cells = line.rstrip("\n").split(delimiter)
    return cells if len(cells) == column_count else None


def _is_each_line_a_row(lines: Sequence[str], delimiter: str, column_count: int) -> bool:
    """Return whether all `lines` have a full row of cells and share an id or time pattern."""
    rows = [line.rstrip("\n").translate(_DIGITS_TO_ZEROS).split(delimiter) for line in lines]
    shared_patterns = set(rows[0]).intersection(*rows[1:])
    return min(map(len, rows)) >= column_count and any(
        cell.count("0") >= _MIN_ID_DIGITS for cell in shared_patterns
    )
