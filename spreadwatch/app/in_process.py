"""The whole pipeline in one process: one partition, fed directly, that commits to memory."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import partial
from itertools import count, pairwise, repeat
from math import inf
from pathlib import Path
from typing import NamedTuple

from spreadwatch.app.decision_log import DecisionEvent, DecisionLog
from spreadwatch.app.desk import Desk
from spreadwatch.app.feed_journal import FeedJournal
from spreadwatch.app.model_selector import ModelSelector
from spreadwatch.core.days import (
    get_earlier_days,
    get_feed_name,
    group_days_by_feed,
    parse_day_start,
)
from spreadwatch.core.events import Post, encode_json
from spreadwatch.core.policy import Policy
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.engine.schedule import FixedModelSchedule, ModelSchedule
from spreadwatch.model.card import ModelCard
from spreadwatch.model.model import Model
from spreadwatch.replay.timeline import EncodedBatch, encode_batch
from spreadwatch.stream.processing.batches import RecordBatch
from spreadwatch.stream.processing.partition import CommitSummary, PartitionProcessor
from spreadwatch.stream.processing.propagation import VerdictPropagator
from spreadwatch.stream.processing.retention import find_expired_days
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.stream.store.memory import MemoryStore
from spreadwatch.training.refresh.refresher import Refresher


class _Record(NamedTuple):
    """The fields of a Kafka record that a partition processor reads."""

    offset: int
    value: bytes
    timestamp: int


class _LocalModels:
    """A `ModelSource` that refreshes synchronously at fixed event times, so runs are repeatable."""

    def __init__(self, selector: ModelSelector, refresh_interval: timedelta | None) -> None:
        self.get_base_model, self._refresh_interval = selector.select_model, refresh_interval
        self.refreshers: dict[str, Refresher] = {}
        self.ended_days: dict[
            str, tuple[Model, list[ModelCard]]
        ] = {}  # last model and refresh cards

    def poll_registry(self) -> None:
        """Do nothing: no other process publishes models."""

    def get_schedule(
        self, incident: str, base: Model, current: Model, refreshed: str
    ) -> ModelSchedule:
        """Return the refresher of `incident`, or a fixed schedule if it is not refreshed.

        A new day ends the refreshes of its feed's earlier days, and inherits the latest one's
        model.
        """
        if incident in self.ended_days or not self._refresh_interval:
            return FixedModelSchedule(
                self.ended_days[incident][0] if self._refresh_interval else base
            )
        if incident not in self.refreshers:
            inherited_model = None
            for day in get_earlier_days(incident, self.refreshers)[::-1]:
                earlier_refresher = self.refreshers.pop(day)
                inherited_model, _ = self.ended_days[day] = (
                    earlier_refresher.current_model,
                    earlier_refresher.published_cards,
                )
            self.refreshers[incident] = Refresher(
                incident, base, self._refresh_interval, inherited=inherited_model
            )
        return self.refreshers[incident]


class InProcessPipeline:
    """Scores event batches into a memory store.

    It is also its partition's `Transport`, and its console's `DecisionChannel`.
    """

    def __init__(
        self,
        selector: ModelSelector,
        policy: Policy,
        refresh_interval: timedelta | None,
        decision_log: DecisionLog | None = None,
        journal: FeedJournal | None = None,
    ) -> None:
        self._policy, self.selector, self._journal = policy, selector, journal
        self.store = journal.store if journal else MemoryStore()
        self.desk = Desk(decision_log or DecisionLog(Path(os.devnull)), self.store)
        self._propagators = defaultdict[str, VerdictPropagator](
            partial(VerdictPropagator, self.store)
        )
        self._models = _LocalModels(selector, refresh_interval)
        self._partition = PartitionProcessor(0, self.store, self._models, policy, self)
        self._lock = threading.RLock()  # the console sends verdicts from its own thread

    def process_batch(self, batch: EncodedBatch) -> None:
        """Select a model for each new incident in `batch`, then score and commit its events."""
        with self._lock:
            new_incidents = find_new_incident_threads(batch, self.selector.models)
            for incident, thread_ids in new_incidents.items():
                self.selector.select_model(incident, thread_ids)
            # Split after each new day's first event, to propagate earlier days' verdicts to it.
            split_indices = sorted(
                batch.incidents.index(incident) + 1
                for incident in new_incidents
                if parse_day_start(incident)
            )
            for start_index, stop_index in pairwise([0, *split_indices, len(batch.records)]):
                if records := batch.records[start_index:stop_index]:
                    self._apply_records(records)
                    self._propagate_verdicts()

    def set_policy(self, policy: Policy) -> None:
        """Use `policy` from now on. If it is new, apply it to the existing trust and alerts."""
        with self._lock:
            if policy != self._policy:
                self._policy = policy
                self._partition.run_maintenance(policy, inf)

    def _apply_records(self, encoded_events: Sequence[bytes]) -> None:
        """Score and commit `encoded_events` as the partition's next records."""
        start_offset = self.store.get_offset(0)
        records = list(map(_Record, count(start_offset), encoded_events, repeat(0)))
        self._partition.process_batch(
            RecordBatch(start_offset, start_offset + len(records), records)
        )

    def _propagate_verdicts(self) -> None:
        """Apply the events that each feed's days are due to receive from its other days."""
        for days in group_days_by_feed(self.store.get_partitions()):
            if propagated_events := self._propagators[
                get_feed_name(days[0])
            ].collect_pending_events(days):
                self._apply_records(list(map(encode_json, propagated_events)))
                if self._journal:
                    self._journal.add_carried_events(propagated_events)

    def save_journal(self, batch: EncodedBatch) -> None:
        """Write the carried events and redactions that `batch` caused to any feed journal."""
        if self._journal:
            with self._lock:
                self._journal.save_changes(batch)

    def delete_expired_days(self, retention: timedelta) -> None:
        """Delete each feed's days that ended more than `retention` ago, with their models."""
        with self._lock:
            for days in group_days_by_feed(self.store.get_partitions()):
                for day in find_expired_days(self.store, days, retention):
                    delete_incident(self.store, day)
                    for entries_by_day in (
                        self._models.ended_days,
                        self._models.refreshers,
                        self.selector.models,
                    ):
                        entries_by_day.pop(day, None)
                    self._partition.run_maintenance(self._policy, inf)

    def submit_decisions(self, events: Sequence[DecisionEvent]) -> None:
        """Save a reviewer's decisions on one incident, then apply them."""
        with self._lock:
            self.desk.save_decisions(events)
            self.process_batch(encode_batch(*events))

    def get_pending_decisions(self, incident: str) -> list[DecisionEvent]:
        """Return the decisions of earlier runs on `incident` that the replay has yet to reach."""
        return self.desk.get_waiting_decisions(incident)

    def acknowledge_decisions(self, events: Sequence[DecisionEvent]) -> None:
        """Do nothing: the desk removes each decision as it replays it."""

    def replay_decisions(self, at_end: bool = False) -> None:
        """Apply the due decisions of earlier runs. A review is deferred until its alert exists.

        With `at_end`, decisions are due whatever their event time.
        """
        with self._lock:
            while due_events := self.desk.pop_due_decisions(at_end):
                self.process_batch(encode_batch(*due_events))

    def get_refresh_cards(self, incident: str) -> list[ModelCard]:
        """Return the cards of the refreshed models that were published for `incident`."""
        if refresher := self._models.refreshers.get(incident):
            return refresher.published_cards.copy()
        return self._models.ended_days.get(incident, (None, []))[1]

    def rewind_partition(self, partition: int, cause: Exception) -> None:
        raise cause  # with one writer and no services, no failure is transient

    def on_commit(self, partition: int, done: CommitSummary) -> None:
        """Discard the outbox. It has no consumer, since its records are read from the log."""
        self.store.ack_outbox(partition, list(self.store.get_outbox(partition)))

    def check_partition_count(self) -> None:
        """Do nothing: there is no topic."""


def find_new_incident_threads(
    batch: EncodedBatch, known_incidents: Iterable[str]
) -> dict[str, set[str]]:
    """Map each incident in `batch` that is not in `known_incidents` to its posts' thread ids."""
    new_incidents = set(batch.incidents).difference(known_incidents)
    thread_ids_by_incident = {incident: set[str]() for incident in sorted(new_incidents)}
    for incident, record in (
        zip(batch.incidents, batch.records, strict=True) if new_incidents else ()
    ):
        if incident in new_incidents and isinstance(event := decode_event(record), Post):
            thread_ids_by_incident[incident].add(event.thread_id)
    return thread_ids_by_incident
