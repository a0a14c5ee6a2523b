"""The CSV columns of the lists that can be downloaded."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from spreadwatch.console.lists import ListName
from spreadwatch.output.phrases import format_count
from spreadwatch.queries.incident.alerts import Case, Reviewed
from spreadwatch.queries.incident.claims import ClaimRow
from spreadwatch.queries.incident.users import Profile

type Columns[Row] = Mapping[str, Callable[[Row], object]]  # a value getter for each column name


def find_current_review(case: Case) -> Reviewed | None:
    """Return the latest applied review that gave `case` its current decision, or None."""
    reviews = (review for review in reversed(case.reviews) if not review.waiting)
    return next((review for review in reviews if review.decision == case.review), None)


def _select_fields(attribute: str, *names: str) -> Columns[Any]:
    """Return a column for each of the fields `names` of a row's `attribute`."""
    return {name: attrgetter(f"{attribute}.{name}") for name in names}


def _list_current_reasons(case: Case) -> list[str]:
    """Return the reasons for the current alert status of `case`, as the alert list gives them."""
    user, reasons = case.user, []
    if user.alerted:
        reasons += [
            f"passed on a suspect claim in {format_count(user.spread, 'post')}"
            if user.spread
            else "replied in suspect threads",
            f"judged posts in rumour threads: {user.rumours:,} of {user.judged:,}"
            if user.judged
            else "none of their threads has a verdict yet",
        ]
        if not user.posts:
            reasons = ["started a suspect claim"]
        if case.is_implied:
            reasons.append("someone else's repost stands for their post, which was not collected")
        if user.reposts_drawn:
            reasons.append(f"drew {format_count(user.reposts_drawn, 'repost')}")
        if user.claim_count > 1:
            reasons.append(f"{user.claim_count:,} distinct suspect claims")
    if review := find_current_review(case):
        reasons.append(
            review.decision
            + (f" by {review.by}" if review.by else "")
            + (f": {review.note}" if review.note else "")
        )
    elif case.alert and not user.alerted:
        reasons.append(f"cleared: {case.alert.reasons[0]}")
    if case.waiting:
        reasons.append(f"{case.waiting.decision}: waiting to be applied")
    return reasons


def _get_claim_state(row: ClaimRow) -> str:
    """Return the claim's `state`, with its pending verdicts counted as the claim list does."""
    return "unchecked" if not row.rulings else "to confirm" if row.unjudged else "checked"


_ALERT_COLUMNS: Columns[Case] = {
    **_select_fields("user", "user_id", "screen_name", "verified", "role", "score"),
    "status": lambda case: "raised" if case.user.alerted else "cleared",
    "review": attrgetter("review"),
    "priority": attrgetter("user.priority"),
    "changed_at": attrgetter("alert.created_at"),
    "reasons": _list_current_reasons,
    "claim_id": lambda case: (
        case.evidence[0].thread.claim_id if case.evidence else case.alert and case.alert.claim_id
    ),
    "evidence": lambda case: case.evidence[0].post.text if case.evidence else None,
    "evidence_url": lambda case: case.evidence[0].post.url if case.evidence else None,
    **_select_fields("user", "reposts_drawn", "h_index", "claim_count", "trusted"),
}
_CLAIM_COLUMNS: Columns[ClaimRow] = {
    **_select_fields("claim", "claim_id", "wording"),
    "state": _get_claim_state,
    **_select_fields("claim", "risk", "reach", "posts", "last_hour"),
    "threads": lambda row: len(row.claim.threads),
    "first_posted": attrgetter("claim.first_post.time"),
    "verdicts": lambda row: [f"{count} {label}" for label, count in row.rulings.items()],
    "unjudged": attrgetter("unjudged"),
    **_select_fields("claim", "reposts", "hour_before", "challenge_share"),
    "source_id": lambda row: row.claim.source and row.claim.source.user_id,
    "source_screen_name": lambda row: row.claim.source and row.claim.source.screen_name,
    "spreaders": lambda row: [
        f"{user.screen_name or user.user_id} ({format_count(user.reposts_drawn, 'repost')})"
        for user in row.claim.spreaders
        if user.reposts_drawn
    ],
}
CSV_COLUMNS: dict[ListName, Columns[Any]] = {
    "claims": _CLAIM_COLUMNS,
    "alerts": _ALERT_COLUMNS,
    "ranking": {name: attrgetter(name) for name in Profile.__struct_fields__},
}
