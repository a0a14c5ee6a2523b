"""A reviewer's decision on a user's alert."""

from spreadwatch.core.events import Review
from spreadwatch.engine.event_kinds.definition import EventKind, RowHandler
from spreadwatch.log.deduplication import ReviewDeduplicator
from spreadwatch.log.schema import NONE, ReviewKind
lazy from spreadwatch.core.jit import Record
lazy from spreadwatch.engine.alerts.reasons import ResolvedIds, Trigger
lazy from spreadwatch.engine.alerts.rules import AlertContext
lazy from spreadwatch.engine.state import EngineState, get_post
lazy from spreadwatch.engine.users import evidence


def _apply_review(state: EngineState, row_index: int, row: Record) -> None:
    """Apply the confirmation or dismissal in `row`, and queue its user for rescoring.

    It has no effect if the user is unknown, or has neither posts nor implied posts.
    """
    if row.parent_user == NONE or state.users[row.parent_user].last_action_row == NONE:
        return
    user = state.users[row.parent_user]
    evidence_index = evidence.find_latest_evidence(state, user)
    if evidence_index != NONE:
        user.last_update_thread = get_post(state, evidence_index).thread
    if row.kind == ReviewKind.DISMISSAL:
        evidence.dismiss_evidence(state, user, row_index)
    else:
        evidence.reinstate_evidence(state, user)
    state.rescore_queue[0], state.totals[0].rescore_count = row.parent_user, 1


def _describe_review(review: Review, context: AlertContext, resolved: ResolvedIds) -> Trigger:
    """Return the decision of `review`, with its reviewer and note, as an alert's trigger."""
    reviewer_suffix = f" by {review.by}" if review.by else ""
    ending = f": {review.note}" if review.note else "."
    reason = f"The alert was {review.decision}{reviewer_suffix}{ending}"
    return Trigger(reason, review.created_at, review=review.decision)


KIND = EventKind(
    Review, ReviewDeduplicator, RowHandler(ReviewKind, _apply_review, _describe_review)
)
