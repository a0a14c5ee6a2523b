"""A verdict on a text, which applies to the threads that match it."""

from spreadwatch.core.events import FactCheck
from spreadwatch.engine.event_kinds.definition import EventKind, RowHandler
from spreadwatch.log.deduplication import FactCheckDeduplicator
from spreadwatch.log.schema import FactCheckKind
lazy from spreadwatch.core.jit import Record
lazy from spreadwatch.engine import decisions
lazy from spreadwatch.engine.alerts.reasons import ResolvedIds, Trigger
lazy from spreadwatch.engine.alerts.rules import AlertContext
lazy from spreadwatch.engine.state import EngineState


def _apply_fact_check(state: EngineState, row_index: int, row: Record) -> None:
    """Apply the next of `state.fact_checks`, whose record was written before its batch."""
    decisions.apply_next_fact_check(state, row_index)


def _describe_fact_check(
    fact_check: FactCheck, context: AlertContext, resolved: ResolvedIds
) -> Trigger:
    """Return how `fact_check` changed the alert of the user in `context`."""
    if not context.is_raised:
        return Trigger(f"The thread matches {fact_check.format_citation()}")
    return Trigger("" if resolved.fact_check is fact_check else "A fact-check changed.")


KIND = EventKind(
    FactCheck,
    FactCheckDeduplicator,
    RowHandler(FactCheckKind, _apply_fact_check, _describe_fact_check),
)
