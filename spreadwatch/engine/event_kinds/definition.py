"""The definition of a kind of event."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from spreadwatch.core.events import NonPost
from spreadwatch.log.deduplication import Deduplicator
lazy from spreadwatch.core.jit import Record
lazy from spreadwatch.engine.alerts.reasons import ResolvedIds, Trigger
lazy from spreadwatch.engine.alerts.rules import AlertContext
lazy from spreadwatch.engine.state import EngineState

# A `type` statement is evaluated lazily, so these trigger none of the lazy imports.
type ApplyRow = Callable[[EngineState, int, Record], None]
type DescribeTrigger = Callable[[Any, AlertContext, ResolvedIds], Trigger]


class RowHandler(NamedTuple):
    """The effect of an event's row on the engine."""

    row_kinds: Collection[int]  # the codes of the rows that it applies, as stored in the log
    # Takes the state, the row's index and the row. It adds the users that it affects to
    # `state.rescore_queue`. It is inlined into the compiled loop, and must not allocate.
    apply_row: ApplyRow
    # Takes the event and the user's state, and says how the event changed that user's alert.
    describe_trigger: DescribeTrigger


class EventKind(NamedTuple):
    """Everything that is specific to one type of event."""

    event_type: type[NonPost]
    deduplicator_type: type[Deduplicator] | None = None  # see `EventEncoder`
    handler: RowHandler | None = None  # None if the event never has a row
