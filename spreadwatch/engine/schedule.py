"""Scoring with a model that changes over time. The worker, `run` and `evaluate` all use it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from spreadwatch.core.events import Event
from spreadwatch.engine.results import BatchResult
from spreadwatch.model.model import Model


class ModelSchedule(Protocol):
    """A policy for which model scores which of an incident's events."""

    def split_by_model(self, events: Sequence[Event]) -> Iterator[tuple[Model, Sequence[Event]]]:
        """Split `events` into consecutive runs, and yield each with the model that scores it.

        The caller must score each run and call `observe_result` before it requests the next.
        """

    def observe_result(self, result: BatchResult) -> None:
        """Receive the `result` of scoring the run that was yielded last."""


class FixedModelSchedule(NamedTuple):
    """A schedule that scores all events with one model."""

    model: Model

    def split_by_model(self, events: Sequence[Event]) -> Iterator[tuple[Model, Sequence[Event]]]:
        yield self.model, events

    def observe_result(self, result: BatchResult) -> None:
        """Do nothing, since the model never changes."""


class Scorable(Protocol):
    """An engine, or a read model that wraps one."""

    def set_model(self, model: Model) -> None: ...

    def process_batch(self, events: Sequence[Event]) -> BatchResult: ...


def score_events(
    engine: Scorable, events: Sequence[Event], schedule: ModelSchedule
) -> list[BatchResult]:
    """Score `events` with the models that `schedule` assigns, and return one result per run."""
    results = []
    for model, run_events in schedule.split_by_model(events):
        engine.set_model(model)
        results.append(engine.process_batch(run_events))
        schedule.observe_result(results[-1])
    return results
