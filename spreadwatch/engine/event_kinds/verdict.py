"""A verdict on a thread."""

from spreadwatch.core.events import Verdict
from spreadwatch.engine.event_kinds.definition import EventKind, RowHandler
from spreadwatch.log.deduplication import VerdictDeduplicator
from spreadwatch.log.schema import VERDICT_ROW_KINDS
lazy from spreadwatch.core.jit import Record
lazy from spreadwatch.engine import decisions
lazy from spreadwatch.engine.alerts.reasons import ResolvedIds, Trigger
lazy from spreadwatch.engine.alerts.rules import AlertContext
lazy from spreadwatch.engine.state import EngineState


def _apply_verdict(state: EngineState, row_index: int, row: Record) -> None:
    """Give the thread of `row` the verdict that its kind states."""
    decisions.apply_verdict(state, row_index, row.thread, row.kind)


def _describe_verdict(verdict: Verdict, context: AlertContext, resolved: ResolvedIds) -> Trigger:
    """Return how `verdict` changed the alert of the user in `context`."""
    thread_id = verdict.thread_id
    if verdict.withdrawn:
        reason = f"The verdict on thread {thread_id} was withdrawn"
    elif not verdict.rumour:
        reason = f"Thread {thread_id} was judged not a rumour"
    elif verdict.veracity == "true":
        reason = f"Thread {thread_id} was judged a rumour that proved true"
    else:
        reason = f"Thread {thread_id} was judged a rumour"
    is_own_thread = resolved.thread_id == thread_id
    if not context.has_sufficient_evidence:
        basis = "it" if is_own_thread else f"its near-copy {resolved.thread_id}"
        reason += f", and the alert rested on {basis}"
    is_implied = context.is_raised and is_own_thread and verdict.rumour
    return Trigger("" if is_implied else f"{reason}.", verdict.created_at, thread_id)


KIND = EventKind(
    Verdict, VerdictDeduplicator, RowHandler(VERDICT_ROW_KINDS, _apply_verdict, _describe_verdict)
)
