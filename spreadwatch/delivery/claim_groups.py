"""Groups the items of one message by claim."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from spreadwatch.core.events import ClaimUpdate
from spreadwatch.delivery.context import AlertWithContext, Context, UpdateWithContext
from spreadwatch.delivery.items import get_claim_id
from spreadwatch.log.erasure.identity import is_placeholder_user

_CLEARING_VERDICTS = "proved true", "non-rumour"


@dataclass
class ClaimGroup:
    """One claim's updates, oldest first, and each of its users' latest alert."""

    claim_url: str
    updates: list[ClaimUpdate] = field(default_factory=list)
    alerts: dict[str, AlertWithContext] = field(default_factory=dict)  # by user id
    text: str | None = None
    post_url: str | None = None  # of the post that has `text`

    def list_alerts(self, status: str) -> list[AlertWithContext]:
        """Return the alerts that have `status`, the highest priority first."""
        alerts = (context for context in self.alerts.values() if context.item.status == status)
        return sorted(alerts, key=lambda context: -(context.item.priority or 0))

    @property
    def is_routine(self) -> bool:
        """Whether its only news is a verdict that finds no fault with it."""
        return not self.alerts and self.updates[-1].verdict in _CLEARING_VERDICTS


def group_by_claim(contexts: Sequence[Context]) -> list[ClaimGroup]:
    """Return a group for each claim in `contexts`, the most urgent first.

    A clearing replaces its user's raised alerts, so that a cleared user is never listed as alerted.
    """
    groups: dict[tuple[str, str], ClaimGroup] = {}
    raised_groups: dict[tuple[str, str], list[ClaimGroup]] = {}  # by incident and user id
    alerts = [context.item for context in contexts if isinstance(context, AlertWithContext)]
    raised_names = {
        (alert.incident, alert.screen_name.lower())
        for alert in alerts
        if alert.status == "raised" and alert.screen_name and not is_placeholder_user(alert.user_id)
    }

    def get_group(context: Context) -> ClaimGroup:
        """Return the group of `context`, with the words of its latest update or first alert."""
        key = context.item.incident, get_claim_id(context.item)
        group = groups.setdefault(key, ClaimGroup(context.claim_url))
        if isinstance(context, UpdateWithContext):
            if context.post and (context.post.text or not group.text):
                group.text, group.post_url = context.post.text, context.post.url
        elif not group.text:
            group.text = (context.claim and context.claim.text) or context.wording
            group.post_url = context.claim.url if context.claim else None
        return group

    for context in contexts:
        if isinstance(context, UpdateWithContext):
            get_group(context).updates.append(context.item)
            continue
        alert = context.item
        user_key = alert.incident, alert.user_id
        if is_placeholder_user(alert.user_id) and (
            (alert.incident, (alert.screen_name or "").lower()) in raised_names
        ):
            continue  # the account's id became known, and its alert moved to that id
        if alert.status == "raised":
            alert_groups = [get_group(context)]
            raised_groups.setdefault(user_key, []).extend(alert_groups)
        else:
            alert_groups = raised_groups.pop(user_key, []) or [get_group(context)]
        for group in alert_groups:
            group.alerts[alert.user_id] = context
    return sorted(groups.values(), key=_compute_urgency, reverse=True)


def _compute_urgency(group: ClaimGroup) -> tuple[bool, bool, bool, float, bool, int]:
    """Return a sort key: false claims, surging ones, alerted ones by priority, and new ones."""
    update, raised = group.updates[-1] if group.updates else None, group.list_alerts("raised")
    statuses = {update.status for update in group.updates}
    return (
        not group.is_routine,
        bool(update and update.verdict == "false"),
        "surging" in statuses,
        (raised[0].item.priority or 0) if raised else -1,
        "new" in statuses,
        update.last_hour if update else 0,
    )
