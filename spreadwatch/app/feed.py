"""Opens sources for the commands, as a paced feed of events or as complete incidents."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from math import inf

from spreadwatch.app.live_feed_settings import (
    DEFAULT_FEED_NAME,
    MEMORY_DESTINATION,
    LiveFeedSettings,
    is_websocket_url,
)
from spreadwatch.core.days import get_feed_name
from spreadwatch.core.errors import Parameter, SpreadwatchError
from spreadwatch.core.events import Event, FactCheck, Verdict, encode_json
from spreadwatch.queries.dataset import Incident
from spreadwatch.replay.fact_checks import read_fact_checks
from spreadwatch.replay.frame import Frame
from spreadwatch.replay.live.day_assigner import DayConfig
from spreadwatch.replay.live.feed_reader import LiveFeedReader
from spreadwatch.replay.live.state import FeedState
from spreadwatch.replay.options import ParsedItem, ReadOptions
from spreadwatch.replay.sources import STDIN, Source, open_source
from spreadwatch.replay.timeline import EncodedBatch, Timeline

_MAX_LISTING_CHARACTERS = 500  # of incident names in an error message
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Feed:
    """An iterator of encoded event batches, with its source, size and resumable state."""

    batches: Iterator[EncodedBatch]
    source: Source | None  # None for a live feed, as is `event_count`
    sent_names: dict[str, str]  # maps each selected incident to the name that it is sent under
    event_count: int | None = None
    duration_seconds: float = 0  # wall-clock time of the replay at its speed
    day_config: DayConfig | None = None
    state: FeedState | None = None
    journal_batches: Iterable[EncodedBatch] = ()  # events that earlier runs scored only in memory

    @property
    def retention(self) -> timedelta | None:
        return self.day_config and self.day_config.retention

    @property
    def is_persistent(self) -> bool:
        """Whether the state is saved, so that a later run resumes from the last requested batch."""
        return bool(self.state and self.state.path)

    @property
    def is_resumed(self) -> bool:
        return bool(self.state and self.state.is_resumed)


def open_feed(
    source_name: str | Frame,
    options: ReadOptions,
    incidents: Sequence[str],
    include_verdicts: bool = True,
    rename: str | None = None,
    speed: float | None = None,
    max_silence: timedelta = timedelta.max,
    fact_checks: Sequence[str | Frame] = (),
    live: LiveFeedSettings | None = None,
) -> Feed:
    """Open a recorded source, standard input or a WebSocket URL as a `Feed`.

    `incidents` selects incidents, or all if empty, and `rename` is the name to send them under. A
    recorded source plays at `speed` times real time, or unpaced if that is None, with gaps capped
    at `max_silence`. The fact-checks in the sources `fact_checks` are sent first.

    The CLI passes `rename` and the parameters after it by name.
    """
    live = live or LiveFeedSettings()
    day_config = DayConfig(live.day_length, live.retention) if live.day_length else None
    loaded_checks = [
        check for check_source in fact_checks for check in read_fact_checks(check_source, options)
    ]
    if isinstance(source_name, str) and (source_name == STDIN or is_websocket_url(source_name)):
        if options.verdicts:
            raise SpreadwatchError(
                t"{Parameter('verdicts')} needs a file as the source; use `spreadwatch verdict`"
            )
        feed_name, state_path = rename or options.incident or DEFAULT_FEED_NAME, live.state_path
        if source_name != STDIN:
            state_path = state_path or live.get_default_state_path(
                source_name, feed_name, options.match
            )
        state = FeedState(state_path, keep_delivered=live.destination == MEMORY_DESTINATION)
        feed_reader, started_feeds = LiveFeedReader(state, options, day_config), set[str]()
        if source_name == STDIN:
            batches = feed_reader.read_stdin(
                partial(_filter_events, incidents, include_verdicts, rename)
            )
        else:
            batches = feed_reader.read_jetstream(source_name, feed_name, live.bluesky_api_url)
        journal_batches = _prepend_fact_checks(
            loaded_checks, state.read_journal(sent=True), started_feeds
        )
        return Feed(
            _prepend_fact_checks(loaded_checks, batches, started_feeds),
            None,
            {},
            None,
            0,
            day_config,
            state,
            journal_batches,
        )
    source = open_source(source_name, options)
    selected_incidents = source.select_incidents(incidents)
    if rename and len(selected_incidents) > 1:
        raise SpreadwatchError("--as renames one incident; choose it with --incident")
    sent_names = {incident: rename or incident for incident in selected_incidents}
    timeline = Timeline(source.spool, sent_names, include_verdicts, max_silence)
    start_time = (
        min(source.spool.index_by_incident[incident].start_time for incident in selected_incidents)
        if loaded_checks
        else 0
    )
    if future_check_count := sum(
        check.created_at.timestamp() > start_time for check in loaded_checks
    ):
        log.warning(
            "fact-checks dated after the first post, which this replay knows in advance: %s",
            f"{future_check_count:,}",
        )
    for check in loaded_checks:
        check.replay = True
    event_count, duration_seconds = (
        len(timeline) + len(loaded_checks) * len(sent_names),
        timeline.duration_seconds / (speed or inf),
    )
    batches = timeline.play_batches(speed)
    if day_config:
        batches = LiveFeedReader(FeedState(None), options, day_config).assign_days(batches)
    return Feed(
        _prepend_fact_checks(loaded_checks, batches, set()),
        source,
        sent_names,
        event_count,
        duration_seconds,
        day_config,
    )


def _prepend_fact_checks(
    fact_checks: Sequence[FactCheck], batches: Iterator[EncodedBatch], started_feeds: set[str]
) -> Iterator[EncodedBatch]:
    """Yield `batches`, with `fact_checks` inserted at the start of each incident's first batch.

    A feed's later days inherit them. `started_feeds` is updated with the feeds that have them.
    """
    for batch in batches:
        for incident in sorted(set(batch.incidents)) if fact_checks else ():
            if get_feed_name(incident) in started_feeds:
                continue
            started_feeds.add(get_feed_name(incident))
            for fact_check in fact_checks:
                fact_check.incident = incident
            batch.incidents[:0], batch.records[:0] = (
                [incident] * len(fact_checks),
                map(encode_json, fact_checks),
            )
        yield batch


def read_incidents(
    source_names: Sequence[str | Frame],
    options: ReadOptions,
    required_incidents: Sequence[str] = (),
) -> dict[str, Incident]:
    """Read every incident of the sources into memory, and return them by name.

    Raise `SpreadwatchError` if a name occurs twice or one of `required_incidents` is missing.
    """
    incidents_by_name = {}
    # With several sources, --incident selects incidents and cannot name every source's.
    options = replace(options, incident=None) if len(source_names) > 1 else options
    for source in (open_source(source_name, options) for source_name in source_names):
        if source.is_generated:
            log.warning("%s is generated: its posts and accounts are made up", source.name)
        for name in source.select_incidents():
            if name in incidents_by_name:
                raise SpreadwatchError(f"two sources hold an incident called {name!r}")
            incidents_by_name[name] = source.incident(name)
    if missing_incidents := set(required_incidents) - incidents_by_name.keys():
        raise SpreadwatchError(
            f"no incident {min(missing_incidents)!r};"
            f" there are: {', '.join(incidents_by_name)[:_MAX_LISTING_CHARACTERS]}"
        )
    if options.skipped_counts:
        log.warning("left out: %s", options.skipped_counts)
    return incidents_by_name


def _filter_events(
    incidents: Sequence[str],
    include_verdicts: bool,
    rename: str | None,
    parsed_items: Iterable[ParsedItem],
) -> Iterator[ParsedItem]:
    """Yield `parsed_items`, replacing each event outside `incidents` with a skip reason.

    Verdicts are dropped unless `include_verdicts`. `rename` replaces each event's incident name.
    """
    for parsed_item in parsed_items:
        if not isinstance(parsed_item, Event):
            yield parsed_item
        elif incidents and parsed_item.incident not in incidents:
            yield "of other incidents"
        elif include_verdicts or not isinstance(parsed_item, Verdict):
            parsed_item.incident = rename or parsed_item.incident
            yield parsed_item
