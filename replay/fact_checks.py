"""Fact-checks from ClaimReview JSON, Google's claims:search, a table or a stored incident."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import MIN_EVENT_TIME, Event, FactCheck
from spreadwatch.queries.dataset import Incident
from spreadwatch.queries.verdict_projection import convert_to_fact_check
from spreadwatch.replay.claim_reviews import parse_claim_reviews
from spreadwatch.replay.frame import Frame
from spreadwatch.replay.options import STORED_PREFIX, ReadOptions, validate_event
from spreadwatch.replay.ratings import RatingTable
from spreadwatch.replay.readers.cells import read_time
from spreadwatch.replay.readers.tables.columns import ColumnSchema, Row
from spreadwatch.replay.readers.tables.open_table import open_table

FACT_CHECK_COLUMNS = ColumnSchema(
    {
        "claim": "claim_reviewed claim_text statement text",
        "rating": "textual_rating verdict veracity label",
        "check_url": "review_url url link",
        "checked_by": "by publisher organisation organization author",
        "checked_at": "review_date date_published published date created_at",
    },
    required=("claim", "rating"),
)
_PLACEHOLDER_INCIDENT = "-"  # replaced when a fact-check is sent to an incident


def read_fact_checks(source: str | Frame, options: ReadOptions) -> list[FactCheck]:
    """Read the fact-checks in a file, a frame or `stored:NAME`. Raise if `source` has none."""
    if isinstance(source, str) and source.startswith(STORED_PREFIX) and options.read_stored_events:
        fact_checks = list(
            _convert_verdicts(options.read_stored_events(source.removeprefix(STORED_PREFIX)))
        )
    else:
        fact_checks = _read_fact_check_file(
            source if isinstance(source, Frame) else Path(source), options
        )
    if not fact_checks:
        raise SpreadwatchError(f"{source} gives no fact-check")
    return fact_checks


def _convert_verdicts(events: Iterable[Event]) -> Iterator[FactCheck]:
    """Yield a fact-check for each current verdict, with the text of its thread's root post."""
    events_by_incident: dict[str, list[Event]] = {}
    for event in events:
        events_by_incident.setdefault(event.incident, []).append(event)
    for incident in map(
        Incident.from_events, events_by_incident, events_by_incident.values(), strict=True
    ):
        for post in incident.posts:
            if post.text and (verdict := incident.verdicts.get(post.id)):
                yield convert_to_fact_check(verdict, post.text, post.user_id)


def _read_fact_check_file(path: Path | Frame, options: ReadOptions) -> list[FactCheck]:
    """Read the fact-checks in a table or ClaimReview file, and report unknown ratings."""

    def parse_row(row: Row) -> FactCheck | None:
        if not (rating := ratings.look_up_rating(row["rating"])):
            return None
        url, publisher, date = (
            row.get(field, "").strip() for field in ("check_url", "checked_by", "checked_at")
        )
        time = read_time(date, options.date_order) if date else MIN_EVENT_TIME
        verdict_fields = rating.rumour, time, rating.veracity
        return validate_event(
            FactCheck(
                _PLACEHOLDER_INCIDENT,
                row["claim"].strip(),
                *verdict_fields,
                url or None,
                publisher or None,
            )
        )

    ratings = RatingTable(options)
    with open_table(path, FACT_CHECK_COLUMNS, options, parse_claim_reviews) as table:
        fact_checks = list(filter(None, table.parse_rows(parse_row, options)))
    ratings.report_unknown_ratings(path.name, "fact-checks", fatal=not fact_checks)
    return fact_checks
