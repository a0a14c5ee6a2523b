"""The options, output types and skip counts that all readers share."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from spreadwatch.core.errors import InvalidEventError, SpreadwatchError
from spreadwatch.core.events import Event, encode_json
from spreadwatch.core.progress import ProgressCallback, ignore_progress
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.queries.dataset import VERDICT_DELAY
from spreadwatch.replay.frame import Frame

STORED_PREFIX = "stored:"
_MAX_LOGGED_BROKEN_RECORDS = 10

log = logging.getLogger(__name__)


class EditHistory(NamedTuple):
    """The ids of an edited post's versions, oldest first. A reader yields it before the post."""

    ids: Sequence[str]


# A reader's output. A string is a skip reason: the key under which a skipped record is counted.
ParsedItem = Event | EditHistory | str


class SkipCounts(Counter[str]):
    """The number of skipped records, by skip reason."""

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.items())


class UnreadableFileError(SpreadwatchError):
    """A file is in no supported format. Within a directory, such a file is skipped."""


@dataclass
class ReadOptions:
    """The options for reading a source, and the statistics that reading it collects."""

    format: str | None = None
    incident: str | None = None  # for posts that have no incident
    match: Sequence[str] = ()  # keywords that select threads
    columns: Mapping[str, str] = field(default_factory=dict)  # field name to column title
    ignored: Sequence[str] = ()  # column titles
    date_order: str | None = None  # "dmy" or "mdy"
    encoding: str | None = None  # None detects a Unicode encoding
    verdicts: Path | Frame | None = None
    ratings: Path | None = None  # the user's rating table
    verdict_delay: timedelta = VERDICT_DELAY  # for labels that have no time of their own
    read_stored_events: Callable[[str], Iterable[Event]] | None = None  # for `stored:NAME`
    progress: ProgressCallback = ignore_progress
    skipped_counts: SkipCounts = field(default_factory=SkipCounts)
    columns_used: dict[str, Mapping[str, str]] = field(default_factory=dict)  # by file name
    unresolved_post_count: int = 0  # replies, reposts and quotes with an unidentified original
    postponed_verdict_count: int = 0  # verdicts that were dated before their thread

    def report_broken_record(self, location: str, reason: object) -> None:
        """Count the broken record at `location`, and log the first few. Reading continues."""
        self.skipped_counts["broken"] += 1
        if self.skipped_counts["broken"] <= _MAX_LOGGED_BROKEN_RECORDS:
            log.warning("left out %s: %s", location, reason)
        elif self.skipped_counts["broken"] == _MAX_LOGGED_BROKEN_RECORDS + 1:
            log.warning("further broken records are only counted")


def validate_event[EventType: Event](event: EventType) -> EventType:
    """Return `event`, or raise `InvalidEventError` if it violates the event schema's limits."""
    try:
        decode_event(encode_json(event))
    except UnicodeEncodeError:
        raise InvalidEventError("it holds half of a character (a lone surrogate)") from None
    return event
