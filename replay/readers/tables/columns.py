"""Mapping of a table's columns to field names, and parsing of its rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from spreadwatch.core.errors import InvalidEventError, Parameter, SpreadwatchError
from spreadwatch.replay.options import ReadOptions, UnreadableFileError
from spreadwatch.replay.readers.cells import AmbiguousInputError

MAX_HEADER_SEARCH_ROWS = 30  # a caption may precede the header
_TITLE_CACHE_SIZE = 4096
Row = Mapping[str, str]
RawRow = tuple[str, Sequence[str]]  # a row's location in its file, and its cells


@lru_cache(_TITLE_CACHE_SIZE)
def normalise_title(title: str) -> str:
    """Return `title` case-folded, with only its letters and digits."""
    return re.sub(r"[\W_]", "", title.casefold())


class ColumnSchema(NamedTuple):
    """The fields of one kind of table, and the column titles that each may have."""

    titles_by_field: Mapping[str, str]  # space-separated alternative titles, best first
    required: Sequence[str]

    def find_candidates(self, header: Sequence[str], options: ReadOptions) -> dict[str, list[int]]:
        """Return, for each field that `header` has, the indices of the columns with its title."""
        ignored_indices = {
            index for title in options.ignored for index in _find_title_indices(header, title)
        }
        explicit_indices = {
            field: _find_title_indices(header, title)
            for field, title in options.columns.items()
            if field in self.titles_by_field
        }
        reserved_indices, candidates = ignored_indices.union(*explicit_indices.values()), {}
        for field, alternative_titles in self.titles_by_field.items():
            if field in explicit_indices:
                indices = explicit_indices[field]
            else:
                indices_per_title = (
                    _find_title_indices(header, title)
                    for title in [field, *alternative_titles.split()]
                )
                is_shareable = field == "screen_name"  # one column can be a user's id and name
                available_matches = (
                    match
                    for match in indices_per_title
                    if match
                    and (ignored_indices if is_shareable else reserved_indices).isdisjoint(match)
                )
                indices = next(available_matches, [])
            if indices:
                candidates[field] = indices
        return candidates

    def find_missing_columns(
        self, candidates: Mapping[str, object], options: ReadOptions
    ) -> list[str]:
        """Return the names of the required or explicitly mapped columns not in `candidates`."""
        expected_fields = dict.fromkeys(
            [*self.required, *(field for field in options.columns if field in self.titles_by_field)]
        )
        return [
            options.columns.get(field, field)
            for field in expected_fields
            if field not in candidates
        ]

    def select_header[T](
        self, headers: Iterable[tuple[T, Sequence[str]]], options: ReadOptions
    ) -> tuple[T, Sequence[str]] | None:
        """Return the (label, header) pair of `headers` that fits best, or None if there is none.

        The first header with all required columns and at least two fields is returned immediately,
        so that reading a pipe does not block for more rows.
        """
        best, best_fit = None, (-1, 0)
        for pair in headers:
            candidates = self.find_candidates(pair[1], options)
            if not self.find_missing_columns(candidates, options) and len(candidates) > 1:
                return pair
            if (
                fit := (len(candidates), len(pair[1]) * (best is None or bool(candidates)))
            ) > best_fit:
                best, best_fit = pair, fit
        return best

    def resolve_column_indices(
        self, header: Sequence[str], name: str, options: ReadOptions
    ) -> dict[str, int]:
        """Return the column index of each field, and record its title in `options.columns_used`.

        Raises `UnreadableFileError` if a required column is missing from the file `name`, and
        `SpreadwatchError` if a field's title occurs twice.
        """
        candidates = self.find_candidates(header, options)
        if missing := self.find_missing_columns(candidates, options):
            parameter = Parameter("columns", "COLUMN", key="FIELD")
            advice = t"; name one with {parameter}" if len(header) >= len(self.required) else ""
            raise UnreadableFileError(
                t"{name} has no column for {', '.join(missing)}{advice}"
                t" (its header reads {', '.join(header)[:200]!r})"
            )
        for field, (first_index, *other_indices) in candidates.items():
            if other_indices:
                raise SpreadwatchError(
                    t"{name} has two columns called {header[first_index]!r}; choose one by its"
                    t" place, with {Parameter('columns', f'#{first_index + 1}', key=field)}"
                    t" or {Parameter('columns', f'#{other_indices[0] + 1}', key=field)}"
                )
        options.columns_used[name] = {
            field: header[index].strip() for field, (index,) in candidates.items()
        }
        return {field: index for field, (index,) in candidates.items()}


def _find_title_indices(header: Sequence[str], title: str) -> list[int]:
    """Return the indices of the columns of `header` that `title` names. "#3" is the third.

    An exact match takes precedence. Otherwise case, spaces and punctuation are ignored.
    """
    if title in header:
        return [index for index, column_title in enumerate(header) if column_title == title]
    if re.fullmatch(r"#\d{1,6}", title):
        return [int(title[1:]) - 1] * (0 < int(title[1:]) <= len(header))
    normalised_title = normalise_title(title)
    return [
        index
        for index, column_title in enumerate(header)
        if normalise_title(column_title) == normalised_title
    ]


class Table(NamedTuple):
    """An open table: its header, the columns of its fields, and its unparsed rows."""

    name: str
    header: Sequence[str]
    columns: Mapping[str, int]  # column index by field name
    rows: Iterable[RawRow]

    def get_title(self, field: str) -> str:
        """Return the title of the column that is mapped to `field`."""
        return self.header[self.columns[field]].strip()

    def has_titles(self, *titles: str) -> bool:
        """Return whether the header has all of `titles`, compared in normalised form."""
        return {*map(normalise_title, titles)} <= {*map(normalise_title, self.header)}

    def parse_rows[T](self, parse_row: Callable[[Row], T], options: ReadOptions) -> Iterator[T]:
        """Yield `parse_row` of each row, passed as cells by field name. See `parse_raw_rows`."""
        columns = self.columns.items()
        return self.parse_raw_rows(
            lambda cells: parse_row({field: cells[index] for field, index in columns}), options
        )

    def parse_raw_rows[T](
        self, parse_cells: Callable[[Sequence[str]], T], options: ReadOptions
    ) -> Iterator[T]:
        """Yield `parse_cells` of each row's cells.

        An invalid row is reported and skipped. An ambiguous one raises `SpreadwatchError`.
        """
        for location, cells in self.rows:
            try:
                yield parse_cells(cells)
            except (ValueError, OverflowError, InvalidEventError) as error:
                options.report_broken_record(f"{self.name} {location}", error)
            except AmbiguousInputError as error:
                raise SpreadwatchError(t"{self.name} {location}: {error}") from None
