"""Parsing of a desk's table of verdicts, or a file of ClaimReviews, into entries by post."""

import re
from collections.abc import Set
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from spreadwatch.core.errors import Parameter, SpreadwatchError
from spreadwatch.core.events import Veracity
from spreadwatch.replay.claim_reviews import parse_claim_reviews
from spreadwatch.replay.frame import Frame
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.ratings import RATING_BY_MEANING, RatingTable, normalise_rating
from spreadwatch.replay.readers.cells import combine_date_and_time, read_flag, read_id, read_time
from spreadwatch.replay.readers.tables.columns import ColumnSchema, Row, Table
from spreadwatch.replay.readers.tables.open_table import open_table

VERDICT_COLUMNS = ColumnSchema(
    {
        "thread": "thread_id conversation_id tweet_url post_url status_url tweet_link post_link"
        " tweet_id post_id status_id post tweet uri url link id",
        "label": "verdict rating textual_rating",
        "rumour": "rumor is_rumour is_rumor",
        "veracity": "",
        "judged_at": "checked_at created_at timestamp datetime date time",
        "time_of_day": "time",
    },
    required=("thread",),
)
_MIDNIGHT_PATTERN = re.compile(r"[T ]00:00(?::00)?(?:\.0+)? ?[+-]\d")
_YES_NO_LABELS = {"yes", "no", "y", "n", "t", "f", "1", "0", "1 0", "0 0"}
_TRUE_FALSE_LABELS, _RUMOUR_LABELS = {"true", "false"}, {"rumour", "rumor"}


class VerdictEntry(NamedTuple):
    """One verdict from a file, before it is matched to a thread."""

    id_or_url: str  # of a post
    rumour: bool
    veracity: Veracity | None
    time: datetime | None
    is_date_only: bool  # if true, `time` is the end of that date


def read_verdict_entries(path: Path | Frame, options: ReadOptions) -> list[VerdictEntry]:
    """Read the entries in a table or ClaimReview file, and report unknown ratings."""
    ratings = RatingTable(options)
    with open_table(path, VERDICT_COLUMNS, options, _parse_reviews_as_verdicts) as table:
        _check_columns(table)
        table = table._replace(rows=list(table.rows))
    label_field = next((field for field in ("rumour", "label") if field in table.columns), None)
    labels = (
        {normalise_rating(cells[table.columns[label_field]]) for _, cells in table.rows}
        if label_field
        else set()
    )
    has_rating_labels = _has_rating_labels(table, label_field, labels - {""}, ratings)
    entries = list(
        filter(
            None,
            table.parse_rows(
                lambda row: _parse_entry(row, has_rating_labels, ratings, options), options
            ),
        )
    )
    ratings.report_unknown_ratings(path.name, "verdicts", fatal=not entries)
    return entries


def _parse_reviews_as_verdicts(content: bytes, name: str) -> Table:
    """Return a verdict table with a row for each post URL in the ClaimReview JSON `content`."""
    reviews = parse_claim_reviews(content, name)
    rating_index, date_index, posts_index = map(
        reviews.columns.__getitem__, ("rating", "checked_at", "posts")
    )
    rows = [
        (location, (url, cells[rating_index], cells[date_index]))
        for location, cells in reviews.rows
        for url in cells[posts_index].split()
    ]
    if not rows:
        raise SpreadwatchError(
            t"{name} names no post that its claims appeared in; give it to"
            t" {Parameter('fact_checks')}, which matches posts by their words"
            if reviews.rows
            else f"{name} is JSON with no ClaimReview; verdicts come in that, or in a table"
        )
    return Table(name, ("url", "rating", "date"), {"thread": 0, "label": 1, "judged_at": 2}, rows)


def _check_columns(table: Table) -> None:
    """Raise `SpreadwatchError` if `table` is unrated Community Notes or has no label column."""
    if table.has_titles("noteId", "classification"):
        raise SpreadwatchError(
            f"{table.name} holds Community Notes as they were proposed, and those decide"
            " nothing before rating. Give a table of thread and label for those rated helpful"
        )
    if not table.columns.keys() & {"label", "rumour", "veracity"}:
        raise SpreadwatchError(
            t"{table.name} has no label; name it with {Parameter('columns', 'COLUMN', key='label')}"
        )


def _has_rating_labels(
    table: Table, label_field: str | None, labels: Set[str], ratings: RatingTable
) -> bool:
    """Return whether "true" and "false" in `labels` rate the claim, rather than flag a rumour.

    Raises `SpreadwatchError` if neither the column's title nor the other labels determine that.
    """
    title = table.get_title(label_field).lower() if label_field else ""
    if not labels & _TRUE_FALSE_LABELS or "rumo" in title:
        return False
    if "rating" in title or any(
        ratings.get(label) for label in labels - _TRUE_FALSE_LABELS - _RUMOUR_LABELS
    ):
        return True
    if label_field == "label":
        raise SpreadwatchError(
            t"{table.name}: the label {min(labels & _TRUE_FALSE_LABELS)!r} may say whether it is"
            t" a rumour, or whether the claim is true; pass"
            t" {Parameter('columns', 'COLUMN', key='rumour')} or"
            t" {Parameter('columns', 'COLUMN', key='veracity')}"
        )
    return False


def _parse_entry(
    row: Row, has_rating_labels: bool, ratings: RatingTable, options: ReadOptions
) -> VerdictEntry | None:
    """Parse `row` into an entry. Return None if its rating is unknown or is to be skipped."""
    id_or_url = read_id(row["thread"])
    label, veracity = row.get("rumour", "").strip() or row.get("label", ""), row.get("veracity", "")
    if id_or_url is None or not (label + veracity).strip():
        raise ValueError("its thread or label is empty")
    if normalise_rating(label) in _YES_NO_LABELS or (
        normalise_rating(label) in _TRUE_FALSE_LABELS and not has_rating_labels
    ):
        row_ratings = [RATING_BY_MEANING["rumour" if read_flag(label) else "non-rumour"]]
    else:
        row_ratings = [ratings.look_up_rating(label)] if label.strip() else []
    row_ratings += [ratings.look_up_rating(veracity)] if veracity.strip() else []
    first_rating, last_rating = row_ratings[0], row_ratings[-1]
    if not (first_rating and last_rating):
        return None
    time_text = combine_date_and_time(row.get("judged_at", ""), row.get("time_of_day")).strip()
    judged_at = read_time(time_text, options.date_order) if time_text else None
    # A spreadsheet writes a date with no time as midnight.
    is_date_only = judged_at is not None and (
        judged_at.time() == datetime.min.time() or _MIDNIGHT_PATTERN.search(time_text)
    )
    judged_at = (
        judged_at + timedelta(days=1, seconds=-1) if judged_at and is_date_only else judged_at
    )
    return VerdictEntry(
        id_or_url,
        first_rating.rumour,
        last_rating.veracity or first_rating.veracity,
        judged_at,
        bool(is_date_only),
    )
