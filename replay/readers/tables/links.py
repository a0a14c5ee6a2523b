"""Detection of tables whose links between posts would be lost."""

import re
from collections.abc import Sequence
from decimal import Decimal

from spreadwatch.core.errors import Parameter
from spreadwatch.core.events import Post
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.readers.cells import AmbiguousInputError, is_blank
from spreadwatch.replay.readers.tables.columns import Table, normalise_title

MAX_TRACKED_ROWS = 5000  # rows whose ids are stored and searched for in unmapped columns
_LINK_TITLE_PATTERN = re.compile(
    r"(?=.*(?:repl[yi]|parent|retweet|repost|reblog|quot|shared|forward|conversation|thread|root"
    r"|referenc|answer|respon))(?!.*(?:user|author|account|name|did$|cid$|can|count|^is))"
    r".*(?:ids?|idstr|ur[il]|to|of|parent|status|tweets?|posts?)$"
)
_ID_PATTERN = re.compile(r"[^\s\[\]{}@]+")
_MIN_DISTINCTIVE_ID_LENGTH = 8  # a shorter id may equal another cell by chance
_CELL_LENGTH_LIMIT = 200  # only shorter cells are stored as possible ids
_NO_LINK_VALUES = {"0", "-1", "0.0", "false", "no"}


def is_post_id(cell: str, sample_id: str) -> bool:
    """Return whether `cell` can be a post id in the table that has the post id `sample_id`."""
    if cell.isdecimal():
        return True
    has_numeric_ids = sample_id.isdecimal() and len(sample_id) >= _MIN_DISTINCTIVE_ID_LENGTH
    return (
        not has_numeric_ids
        and bool(_ID_PATTERN.fullmatch(cell))
        and cell.lower() not in ("true", "false")
    )


class UnmappedLinkDetector:
    """A detector of post links in unmapped columns, and of parent ids that were rounded."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table, titles = table, table.header
        ignored_titles = {*map(normalise_title, options.ignored)}
        self._unmapped_indices = [
            index
            for index, title in enumerate(titles)
            if index not in table.columns.values()
            and normalise_title(title) not in ignored_titles
            and f"#{index + 1}" not in options.ignored
        ]
        self._link_title_indices = [
            index
            for index in self._unmapped_indices
            if _LINK_TITLE_PATTERN.match(normalise_title(titles[index]))
        ]
        self._post_ids: set[str] = set()
        self._rounded_ids: set[str] = set()  # the post ids after a conversion to float
        self._column_index_by_cell: dict[str, int] = {}  # for root posts' unmapped cells
        self._field_by_parent_id: dict[str, str] = {}
        self._tracked_row_count = 0

    def check_row(self, post: Post, cells: Sequence[str]) -> None:
        """Raise `AmbiguousInputError` if the `cells` of `post` have an unmapped or rounded link."""
        is_root = post.thread_id == post.id
        for index in self._link_title_indices if is_root else ():
            cell = cells[index].strip()
            if not (is_blank(cell) or cell.lower() in _NO_LINK_VALUES or post.id in cell):
                raise self._make_unmapped_link_error(index, cell, post.id)
        if (
            self._tracked_row_count < MAX_TRACKED_ROWS
            and len(post.id) >= _MIN_DISTINCTIVE_ID_LENGTH
        ):
            self._tracked_row_count += 1
            self._track_row(post, cells if is_root else ())

    def _track_row(self, post: Post, cells: Sequence[str]) -> None:
        """Compare the ids and `cells` of `post` with those of earlier rows, and store them.

        The comparison is in both directions, since either of two linked rows may come first.
        """
        unmapped_cells = (
            {cells[index].strip(): index for index in self._unmapped_indices} if cells else {}
        )
        unmapped_cells.pop(post.id, None)
        for cell in unmapped_cells.keys() & self._post_ids:
            raise self._make_unmapped_link_error(unmapped_cells[cell], cell, post.id)
        if post.id in self._column_index_by_cell:
            raise self._make_unmapped_link_error(
                self._column_index_by_cell[post.id], post.id, post.id
            )
        self._column_index_by_cell |= {
            cell: index
            for cell, index in unmapped_cells.items()
            if _MIN_DISTINCTIVE_ID_LENGTH <= len(cell) < _CELL_LENGTH_LIMIT
        }
        self._post_ids.add(post.id)
        rounded_ids = _compute_rounded_ids(post.id)
        self._rounded_ids |= rounded_ids
        if post.parent_id:
            field = "repost_id" if post.repost else "quote_id" if post.quote else "parent_id"
            self._field_by_parent_id[post.parent_id] = (
                field if field in self._table.columns else "parent_id"
            )
        for parent_id in (
            rounded_ids & self._field_by_parent_id.keys() | self._rounded_ids & {post.parent_id}
        ) - self._post_ids:
            title = self._table.get_title(self._field_by_parent_id[parent_id])
            raise AmbiguousInputError(
                t"the column {title!r} holds the id {parent_id}, which has been rounded; export the"
                t" ids again as text, or pass {Parameter('ignore', title)} to go on without it"
            )

    def _make_unmapped_link_error(
        self, column_index: int, cell: str, sample_id: str
    ) -> AmbiguousInputError:
        """Return the error for the link `cell` in the unmapped column at `column_index`."""
        title = self._table.header[column_index].strip() or f"#{column_index + 1}"
        advice = (
            t"say which with {Parameter('columns', title, key='parent_id')}, or repost_id,"
            t" quote_id or thread_id"
            if is_post_id(cell, sample_id) or "/" in cell
            else "give the JSON that the table was made from"
        )
        return AmbiguousInputError(
            t"the column {title!r} holds links between posts, such as {cell[:60]!r}, and is not"
            t" read; {advice}, or pass {Parameter('ignore', title)} to take such posts as threads'"
            t" starts"
        )


def _compute_rounded_ids(post_id: str) -> set[str]:
    """Return the other ids that pandas, JavaScript or a spreadsheet would round `post_id` to."""
    if not (post_id.isascii() and post_id.isdecimal() and 15 < len(post_id) < 25):
        return set()
    float_id = float(post_id)
    rounded_ids = int(float_id), int(Decimal(repr(float_id))), int(Decimal(f"{float_id:.14e}"))
    return {*map(str, rounded_ids), post_id[:15].ljust(len(post_id), "0")} - {post_id}
