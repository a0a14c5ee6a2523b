"""Maintenance of stored incidents: verdict propagation between days, and retention."""

import logging
import time
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from datetime import timedelta

from msgspec.structs import replace

from spreadwatch.core.days import VERDICT_CARRYOVER_TTL, get_feed_name, group_days_by_feed
from spreadwatch.core.errors import StaleStateError, describe_fault
from spreadwatch.core.events import Event, FactCheck, encode_json
from spreadwatch.stream.outgoing import ForwardedRecord
from spreadwatch.stream.processing.propagation import (
    VerdictPropagator,
    read_thread_texts,
    read_verdict_projection,
    select_checks_to_propagate,
)
from spreadwatch.stream.processing.retention import find_expired_days
from spreadwatch.stream.store.connection import REDIS_ERRORS
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.stream.store.interface import IncidentMetadata, Store

_IDLE_SCAN_INTERVAL_SECONDS = 5  # between scans of all incidents for idle ones
log = logging.getLogger(__name__)


class Maintenance:
    """One worker's verdict propagation and retention."""

    def __init__(self, store: Store, retention: timedelta | None) -> None:
        self._store, self._retention, self._last_idle_scan_time = store, retention, 0.0
        self._propagators: dict[str, VerdictPropagator] = {}  # by feed

    def collect_propagated_events(self, owned_partitions: Set[int]) -> list[ForwardedRecord]:
        """Return the events to propagate in each feed whose newest day is in `owned_partitions`.

        They are recorded as sent, so call `reset_propagators` if sending them fails.
        """
        partition_by_incident, previous_propagators, self._propagators = (
            self._store.get_partitions(),
            self._propagators,
            {},
        )
        events, faults = [], self._store.get_faults()
        for days in group_days_by_feed(partition_by_incident):
            if (
                partition_by_incident[days[-1]] in owned_partitions
                and _get_fault_key(days[0]) not in faults
            ):
                propagator = previous_propagators.get(
                    feed := get_feed_name(days[0])
                ) or VerdictPropagator(self._store)
                with self._isolate_faults(_get_fault_key(days[0])):
                    events += propagator.collect_pending_events(
                        [day for day in days if day not in faults]
                    )
                    self._propagators[feed] = propagator
        return [
            _make_forwarded_record(event, partition_by_incident[event.incident]) for event in events
        ]

    def reset_propagators(self) -> None:
        """Discard the propagation state, so that unsent events are derived again from the logs."""
        self._propagators = {}

    def delete_expired_incidents(self, caught_up_partitions: Set[int]) -> None:
        """Delete the incidents in `caught_up_partitions` that are past their retention.

        Other partitions are skipped, since a backlog can make an incident appear idle. Quarantined
        incidents and feeds are kept, since their events or verdicts have yet to be passed on.
        """
        if not (retention := self._retention):
            return
        partition_by_incident, faults = self._store.get_partitions(), self._store.get_faults()
        all_days, expired = group_days_by_feed(partition_by_incident), set[str]()
        for days in all_days:
            with self._isolate_faults(_get_fault_key(days[0])):
                expired.update(find_expired_days(self._store, days, retention))
        if time.monotonic() > self._last_idle_scan_time + _IDLE_SCAN_INTERVAL_SECONDS:
            cutoff, self._last_idle_scan_time = (
                time.time() - retention.total_seconds(),
                time.monotonic(),
            )
            metadata_by_incident = self._store.get_metadata_by_incident(
                {
                    name: partition
                    for name, partition in partition_by_incident.items()
                    if partition in caught_up_partitions
                }
            )
            expired |= {
                name for name, metadata in metadata_by_incident.items() if metadata.updated < cutoff
            }
        successor_by_day = {
            day: next((later for later in days[index:] if later not in expired), days[-1])
            for days in all_days
            for index, day in enumerate(days)
            if day in expired
        }
        for name in sorted(expired):
            if partition_by_incident[name] in caught_up_partitions and faults.keys().isdisjoint(
                [name, _get_fault_key(name)]
            ):
                with self._isolate_faults(name):
                    self._delete_incident(name, successor_by_day.get(name), partition_by_incident)

    def _delete_incident(
        self, name: str, successor: str | None, partition_by_incident: Mapping[str, int]
    ) -> None:
        """Delete the expired incident `name`.

        If it is a day, `successor` is the next day that is retained, or else the newest. That gets
        its trust decisions, which may not have been propagated yet.

        The newest day of an idle feed is recreated with only those and its fact-checks. Such a day
        has no posts, and is then kept for `VERDICT_CARRYOVER_TTL` after its last commit.
        """
        metadata, events = self._store.get_metadata(name), list[Event]()
        if successor == name and metadata:
            if (
                not metadata.totals.posts
                and time.time() - metadata.updated < VERDICT_CARRYOVER_TTL.total_seconds()
            ):
                return
            events += self._read_retained_fact_checks(name, metadata)
        if successor and metadata and metadata.has_trust:
            trust = read_verdict_projection(self._store, name).trust
            events[:0] = (trust.copy_decision(user_id, successor) for user_id in trust.decisions)
        log.info("forgetting %r, which is past its retention", name)
        partition = partition_by_incident[successor or name]
        delete_incident(
            self._store, name, [_make_forwarded_record(event, partition) for event in events]
        )

    def _read_retained_fact_checks(self, day: str, metadata: IncidentMetadata) -> list[FactCheck]:
        """Return the fact-checks of `day`, with their texts, that must survive its deletion."""
        projection = read_verdict_projection(self._store, day)
        clock = metadata.totals.clock + time.time() - metadata.updated
        current_checks = (projection.received_fact_checks | projection.own_fact_checks).values()
        checks = select_checks_to_propagate(
            current_checks, clock if metadata.totals.posts else time.time()
        )
        thread_ids = [check.post_id for check in checks if check.post_id]
        texts = read_thread_texts(self._store, day, projection, thread_ids)
        return [
            replace(check, incident=day, text=texts[check.post_id] if check.post_id else check.text)
            for check in checks
            if not check.post_id or check.post_id in texts
        ]

    @contextmanager
    def _isolate_faults(self, name: str) -> Iterator[None]:
        """Quarantine the incident or feed `name` if the block fails.

        Redis and memory errors propagate instead, and `StaleStateError` is ignored.
        """
        try:
            yield
        except StaleStateError:
            pass  # it was rewritten concurrently, and the next pass retries it
        except (MemoryError, *REDIS_ERRORS):
            raise
        except Exception as error:
            log.exception("setting %r aside", name)
            self._store.set_fault(name, describe_fault(error))


def _get_fault_key(day: str) -> str:
    """Return the name, "FEED@", under which the feed of `day` is quarantined."""
    return f"{get_feed_name(day)}@"


def _make_forwarded_record(event: Event, partition: int) -> ForwardedRecord:
    return ForwardedRecord(partition, event.incident.encode(), encode_json(event))
