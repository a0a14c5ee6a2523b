"""One incident in a worker's memory: its engine, and the model that it scores with."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Protocol

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Alert, Event
from spreadwatch.core.policy import Policy
from spreadwatch.engine.alerts.clearing import update_active_alerts
from spreadwatch.engine.engine import Engine
from spreadwatch.engine.results import BatchResult
from spreadwatch.engine.schedule import ModelSchedule, score_events
from spreadwatch.log.merging import TailMerger
from spreadwatch.model.model import Model
from spreadwatch.stream.store.interface import PendingWrite, Store
from spreadwatch.stream.store.restoration import restore_as_owner

log = logging.getLogger(__name__)
_rebuild_executor = ThreadPoolExecutor(1, "rebuild")


class ModelSource(Protocol):
    """A provider of the models that score each incident."""

    def poll_registry(self) -> None:
        """Check for newly published or pinned models."""

    def get_base_model(self, incident: str) -> Model:
        """Return the base model for `incident`."""

    def get_schedule(
        self, incident: str, base_model: Model, current_model: Model, refreshed_version: str
    ) -> ModelSchedule:
        """Return the schedule of models for the next batch of `incident`.

        `refreshed_version` is the incident's refreshed model according to the store, or is empty.
        """


class IncidentProcessor:
    """The cached engine of one incident, which turns its events into writes for the store."""

    def __init__(
        self,
        name: str,
        partition: int,
        store: Store,
        models: ModelSource,
        policy: Policy,
        new_first_sequence: int | None,
    ) -> None:
        """Create the engine of the incident `name`, and restore any state that `store` has.

        Pass `new_first_sequence` only if the incident is known to have no state. Its alerts are
        then numbered after that value.
        """
        self._store, self._models, self._base_model = store, models, models.get_base_model(name)
        metadata, first_sequence = None, new_first_sequence
        if first_sequence is None:
            # Read it again, since it may have been deleted while other incidents were restored.
            metadata = store.get_metadata(name)
            first_sequence = (
                metadata.first_sequence if metadata else store.get_next_first_sequence(partition)
            )
        self.engine = Engine(name, self._base_model, policy, first_sequence)
        if metadata:
            restore_as_owner(store, self.engine)
        self.refreshed_version = metadata.refreshed if metadata else ""
        self.last_batch_time = 0.0  # the monotonic time of its last batch
        self._rebuild_future: Future[Engine] | None = None
        self._tail_merger = TailMerger()
        self._is_trust_list_applied = not metadata  # the engine applies it to new posts itself

    def score_events(
        self, events: Sequence[Event], wait_for_commit: Callable[[], None]
    ) -> list[PendingWrite]:
        """Score `events`, and return the writes to commit.

        `wait_for_commit` must block until the partition's in-flight commit has finished.
        """
        self._update_base_model(wait_for_commit)
        engine, self.last_batch_time = self.engine, time.monotonic()
        name, was_warned = engine.incident, engine.saw_labels
        results = score_events(engine, events, self._get_schedule())
        writes = list(map(self._make_pending_write, results))
        if engine.saw_labels and not was_warned:
            log.warning(
                "model %s was trained on the labels of %r, which flatters its scores",
                *(self._base_model.version, name),
            )
        return writes

    def wait_for_rebuild(self) -> None:
        """Wait for any background rebuild, which could otherwise overwrite a redacted log."""
        wait(filter(None, [self._rebuild_future]))

    def apply_trust_list(self) -> list[PendingWrite]:
        """Return the write, if any, that makes the logged trust list equal to the policy's."""
        if self._is_trust_list_applied:
            return []
        self._is_trust_list_applied = True
        return self._apply_change(self.engine.apply_trust_list)

    def enforce_policy(self) -> list[PendingWrite]:
        """Return the write, if any, that clears the active alerts that violate the policy.

        The incident must have no uncommitted writes.
        """
        active_alerts: dict[str, Alert] = {}
        for entry in self._store.read_entries(self.engine.incident):
            update_active_alerts(active_alerts, entry.alerts)
        totals = self.engine.get_totals()
        if len(active_alerts) != totals.raised - totals.cleared:
            raise StaleStateError(
                f"the log has {len(active_alerts)} active alerts, but the engine has"
                f" {totals.raised - totals.cleared}"
            )
        return self._apply_change(partial(self.engine.enforce_policy, active_alerts))

    def _apply_change(self, change: Callable[[], BatchResult | None]) -> list[PendingWrite]:
        """Call the engine's method `change` under the current model, and return its write, if any.

        The schedule must observe every log entry, including one that no event caused.
        """
        schedule = self._get_schedule()
        ((model, _),) = schedule.split_by_model([])
        self.engine.set_model(model)
        if not (result := change()):
            return []
        schedule.observe_result(result)
        return [self._make_pending_write(result)]

    def _get_schedule(self) -> ModelSchedule:
        return self._models.get_schedule(
            self.engine.incident, self._base_model, self.engine.model, self.refreshed_version
        )

    def _make_pending_write(self, result: BatchResult) -> PendingWrite:
        entry = self._tail_merger.add_entry(result.entry)
        return PendingWrite(result, entry, self.engine.first_sequence)

    def _update_base_model(self, wait_for_commit: Callable[[], None]) -> None:
        """Start a background rebuild if the base model has changed, or swap in a finished one.

        The old base model continues to score while the engine for the new one is built.
        """
        old_engine = self.engine
        base_model = self._models.get_base_model(old_engine.incident)
        if self._rebuild_future and self._rebuild_future.done():
            wait_for_commit()  # so that the log is complete
            rebuilt_engine, self._rebuild_future = self._rebuild_future.result(), None
            # The versions differ if the model was rolled back during the rebuild.
            if rebuilt_engine.model.version == base_model.version:
                self.engine, self._base_model = (
                    self._restore_from_log(rebuilt_engine),
                    rebuilt_engine.model,
                )
        if base_model.version != self._base_model.version and not self._rebuild_future:
            engine = Engine(
                old_engine.incident, base_model, old_engine.policy, old_engine.first_sequence
            )
            self._rebuild_future = _rebuild_executor.submit(self._restore_from_log, engine)

    def _restore_from_log(self, engine: Engine) -> Engine:
        """Apply the log entries that `engine` does not have yet, and return it."""
        restore_as_owner(self._store, engine)
        return engine
