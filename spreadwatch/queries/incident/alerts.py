"""Queries about alerts, their reviews and their evidence."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import Literal, get_args

from msgspec import Struct

from spreadwatch.core.events import Alert, ClaimUpdate, Decision, Review, Role
from spreadwatch.queries.alert_wording import insert_wordings
from spreadwatch.queries.history.users import AlertState
from spreadwatch.queries.incident.posts import PostInContext, PostQueries
from spreadwatch.queries.incident.source import IncidentSource
from spreadwatch.queries.incident.users import Profile, UserQueries

AlertStatus = Literal["raised", "cleared"]


class Reviewed(Struct):
    """One review of a user's alert."""

    decision: Decision
    time: datetime
    by: str | None
    note: str | None
    waiting: bool  # pending: made, and not yet applied by a worker


# A user's alert and review status, with the evidence.
class Case(Struct):
    """How a user stands now."""

    user: Profile
    alert: Alert | None  # the user's latest, with its claim's words in its reasons
    review: Decision | None
    waiting: Review | None  # the pending review
    challenges: int  # the count of the user's posts that challenge a claim
    evidence: list[PostInContext]  # newest first; dismissed posts only if no alert stands
    reviews: list[Reviewed]  # oldest first
    can_confirm: bool  # false if a confirmation would have no effect
    # An item of `evidence` is someone else's repost, which stands for their uncollected post.
    is_implied: bool


class AlertQueries:
    """Queries about alerts. Only the `read_` methods need no history."""

    def __init__(self, source: IncidentSource, users: UserQueries, posts: PostQueries) -> None:
        self._source, self._users, self._posts = source, users, posts

    def read_all(self) -> list[Alert]:
        """Return every alert in the log, oldest first."""
        self._source.require_metadata()
        return [alert for entry in self._source.read_entries() for alert in entry.alerts]

    def read_claim_updates(self) -> list[ClaimUpdate]:
        """Return every claim update in the log, oldest first."""
        self._source.require_metadata()
        return [update for entry in self._source.read_entries() for update in entry.claim_updates]

    def get_latest(self, user_id: str) -> Alert | None:
        return self._source.history.latest_alerts.get(user_id)

    def get_user_alerts(self, user_id: str, limit: int) -> list[Alert]:
        """Return up to `limit` alerts on `user_id`, newest first, with their claims' words."""
        alerts = reversed(self._source.history.alerts if self.get_latest(user_id) else [])
        user_alerts = islice((alert for alert in alerts if alert.user_id == user_id), limit)
        return insert_wordings(self._source.store, list(user_alerts))

    def list_user_ids(
        self, state: AlertState, role: Role | None = None, status: AlertStatus | None = None
    ) -> list[str]:
        """Return the ids of the users whose alert is in `state`, the highest priority first.

        If given, `role` must be the user's current role, and `status` that of their latest alert.
        """
        history = self._source.history
        user_ids = history.list_alerted_users(state, role)
        if status is None:
            return user_ids
        return [user_id for user_id in user_ids if history.latest_alerts[user_id].status == status]

    def count_users_by_state(self) -> dict[str, int]:
        """Return the count of users in each `AlertState`."""
        history = self._source.history
        return {state: history.count_alerted_users(state) for state in get_args(AlertState)}

    def get_cases(self, user_ids: Sequence[str], max_evidence_count: int = 1) -> list[Case]:
        """Return each user's latest alert and review, and up to `max_evidence_count` posts."""
        cases, history = [], self._source.history
        alerts = list(filter(None, map(self.get_latest, user_ids)))
        alerts = insert_wordings(self._source.store, alerts)
        alerts_by_user = {alert.user_id: alert for alert in alerts}
        for user in self._users.get_profiles(list(filter(history.engine.has_user, user_ids))):
            review_status = history.get_review_status(user.user_id, max_evidence_count)
            pending_reviews = self._source.pending_decisions.reviews.get(user.user_id, [])
            cases.append(
                Case(
                    user,
                    alerts_by_user.get(user.user_id),
                    review_status.decision,
                    pending_reviews[-1] if pending_reviews else None,
                    review_status.challenge_count,
                    self._posts.get_posts_in_context([post.id for post in review_status.evidence]),
                    [_build_reviewed(review, False) for review in review_status.reviews]
                    + [_build_reviewed(review, True) for review in pending_reviews],
                    review_status.can_confirm,
                    any(post.user_id != user.user_id for post in review_status.evidence),
                )
            )
        return cases


def _build_reviewed(review: Review, is_pending: bool) -> Reviewed:
    """Return `review` in the form of the JSON API."""
    return Reviewed(review.decision, review.created_at, review.by, review.note, is_pending)
