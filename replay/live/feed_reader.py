"""Conversion of a stream to encoded batches, so that a crash at any moment loses no event."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from spreadwatch.core.events import Event
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.replay.live.batching import read_batches
from spreadwatch.replay.live.day_assigner import DayAssigner, DayConfig
from spreadwatch.replay.live.router import EventRouter
from spreadwatch.replay.live.state import FeedState, JetstreamCursor
from spreadwatch.replay.options import ParsedItem, ReadOptions
from spreadwatch.replay.sources import STDIN, open_source_items
from spreadwatch.replay.timeline import EncodedBatch, encode_batch

_LINGER_SECONDS = 0.4  # so that each API call carries many values


@dataclass(frozen=True)
class LiveFeedReader:
    """A checkpointed feed reader. A batch counts as delivered once the next one is requested.

    1. A batch is routed. Its events, the state of their threads and the cursor are saved in one
       transaction.
    2. The events are yielded, and then marked as delivered.
    3. A new process first yields the unmarked events, and then resumes from the cursor.
    """

    state: FeedState
    options: ReadOptions
    day_config: DayConfig | None

    def read_jetstream(self, url: str, feed: str, api_url: str | None) -> Iterator[EncodedBatch]:
        """Yield the batches of `feed` from the Jetstream server at `url`.

        If `api_url` is set, missing ancestors and authors' profiles are fetched from it.
        """
        from spreadwatch.replay.live.bluesky import BlueskyClient  # slow to import
        from spreadwatch.replay.live.jetstream import JetstreamClient

        api = BlueskyClient(api_url, self.state) if api_url else None
        router = EventRouter(self.state, self._create_day_assigner(), self.options, True, True, api)
        with closing(
            JetstreamClient(url, self.state.checkpoint.cursor, feed, self.options)
        ) as messages:
            yield from self._route_batches(
                read_batches(messages, _LINGER_SECONDS * bool(api)), router
            )

    def read_stdin(
        self, filter_items: Callable[[Iterable[ParsedItem]], Iterable[ParsedItem]]
    ) -> Iterator[EncodedBatch]:
        """Yield batches of the events on standard input that `filter_items` passes."""

        def read_items() -> Iterator[Any]:
            """Yield `has_root_thread_ids`, and then the filtered items.

            The reader thread must close the pipe. Any other thread would block until the pending
            read ends.
            """
            with open_source_items(STDIN, self.options) as (source_items, has_root_thread_ids):
                yield has_root_thread_ids
                yield from filter_items(source_items)

        has_root_thread_ids = next(items := read_items())
        batches = read_batches(items)
        if has_root_thread_ids and not (self.day_config or self.options.match):
            yield from (encode_batch(*self._extract_events(batch)) for batch in batches)
        else:
            router = EventRouter(
                self.state, self._create_day_assigner(), self.options, not has_root_thread_ids
            )
            yield from self._route_batches(batches, router)

    def assign_days(self, encoded_batches: Iterable[EncodedBatch]) -> Iterator[EncodedBatch]:
        """Assign days to a replay's events, whose threads are already resolved and filtered."""
        batches = (
            list(map(decode_event, encoded_batch.records)) for encoded_batch in encoded_batches
        )
        return self._route_batches(
            batches, EventRouter(self.state, self._create_day_assigner(), ReadOptions(), False)
        )

    def _create_day_assigner(self) -> DayAssigner:
        return DayAssigner(self.state, self.day_config)

    def _extract_events(self, batch: Sequence[ParsedItem]) -> list[Event]:
        """Return the events in `batch`, and count its skip reasons."""
        self.options.skipped_counts.update(item for item in batch if isinstance(item, str))
        return [item for item in batch if isinstance(item, Event)]

    def _route_batches(
        self, batches: Iterable[Sequence[ParsedItem | JetstreamCursor]], router: EventRouter
    ) -> Iterator[EncodedBatch]:
        """Yield the journal's undelivered events, and then route, journal and yield `batches`."""
        state = self.state
        yield from state.read_journal(sent=False)
        state.mark_delivered()
        for batch in batches:
            if not batch:
                yield encode_batch()
                continue
            with state.begin_transaction():
                events = router.route_batch(
                    [item for item in batch if not isinstance(item, JetstreamCursor)]
                )
                cursors = (item for item in reversed(batch) if isinstance(item, JetstreamCursor))
                state.checkpoint.cursor = next(cursors, state.checkpoint.cursor)
                state.append_to_journal(events, (encoded_batch := encode_batch(*events)).records)
            yield encoded_batch
            if events:
                state.mark_delivered()
