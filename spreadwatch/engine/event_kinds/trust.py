"""A decision to trust a user, or to stop trusting them."""

from spreadwatch.core.events import Trust
from spreadwatch.engine.event_kinds.definition import EventKind, RowHandler
from spreadwatch.log.deduplication import TrustDeduplicator
from spreadwatch.log.schema import TrustKind
lazy from spreadwatch.core.jit import Record
lazy from spreadwatch.engine import decisions
lazy from spreadwatch.engine.alerts.reasons import ResolvedIds, Trigger
lazy from spreadwatch.engine.alerts.rules import AlertContext
lazy from spreadwatch.engine.state import EngineState


def _apply_trust(state: EngineState, row_index: int, row: Record) -> None:
    """Set `is_trusted` of the user of `row`, and update the threads that they started."""
    state.users[row.parent_user].is_trusted = row.kind == TrustKind.TRUSTED
    decisions.apply_trust(state, row_index, row.parent_user)


def _describe_trust(trust: Trust, context: AlertContext, resolved: ResolvedIds) -> Trigger:
    """Return how `trust` changed the alert of the user in `context`."""
    subject = "The account" if trust.user_id == resolved.user_id else "The thread's author"
    if context.is_raised:
        return Trigger(f"{subject} is no longer trusted.")
    return Trigger(f"{subject} is trusted, and the thread has no verdict.")


KIND = EventKind(Trust, TrustDeduplicator, RowHandler(TrustKind, _apply_trust, _describe_trust))
