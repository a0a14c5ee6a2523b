"""Construction and validation of a reviewer's decisions on a running incident."""

from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from spreadwatch.core.days import get_feed_name, parse_day_start
from spreadwatch.core.errors import InvalidEventError, SpreadwatchError
from spreadwatch.core.events import Alert, Decision, Review, Trust, Verdict
from spreadwatch.queries.decision_targets import find_id_matches
from spreadwatch.replay.options import validate_event
from spreadwatch.replay.verdict_validation import (
    extract_post_key,
    make_quote_verdict_error,
    validate_verdict,
)
from spreadwatch.stream.processing.propagation import read_verdict_projection
from spreadwatch.stream.store.interface import Store


def draft_verdict(
    incident: str, post_reference: str, rumour: bool | None, **details: Any
) -> Verdict:
    """Return an unvalidated verdict on a post's id or URL. A `rumour` of None withdraws.

    It is dated now and marked as a correction, so it takes effect whatever other verdicts' dates.
    """
    now = datetime.now(UTC)
    return Verdict(
        incident, post_reference, rumour, now, withdrawn=rumour is None, correction=True, **details
    )


def build_review(
    latest_alert: Alert | None,
    can_confirm: bool,
    incident: str,
    user_id: str,
    decision: Decision,
    **details: Any,
) -> Review:
    """Return a validated review of `user_id`, dated now.

    Raise `InvalidEventError` unless the user's `latest_alert` is active or was dismissed, or for a
    confirmation unless `can_confirm`.
    """
    if latest_alert is None or (latest_alert.status == "cleared" and not latest_alert.review):
        raise InvalidEventError(f"{user_id!r} has no alert to review in {incident!r}")
    if decision == "confirmed" and not can_confirm:
        raise InvalidEventError(f"no evidence stands against {user_id!r}, so no alert can return")
    return validate_event(Review(incident, user_id, decision, datetime.now(UTC), **details))


def build_trust(
    incident: str, user_id: str, trusted: bool, latest_time: datetime | None, **details: Any
) -> Trust:
    """Return a validated decision on whether `user_id` is `trusted`.

    The latest date takes effect, so it is dated now or just after `latest_time`, the date of the
    decision that it replaces, whichever is later.
    """
    now = datetime.now(UTC)
    time = max(now, latest_time + timedelta(milliseconds=1)) if latest_time else now
    return validate_event(Trust(incident, user_id, time, trusted, **details))


def locate_verdict(store: Store, draft: Verdict) -> Verdict:
    """Validate `draft` and return it with its thread's id and the incident to send it to.

    In a feed, the other days are also searched for a judged thread. If the thread's own day has
    been deleted, the verdict goes to the newest day that has a copy of the earlier verdict, and
    propagates from there to the other days.
    """
    try:
        return validate_verdict(draft, find_threads_by_post(store, draft.incident, draft.thread_id))
    except SpreadwatchError:
        target_key, feed = extract_post_key(draft.thread_id.strip()), get_feed_name(draft.incident)
        days = [
            name
            for name in store.list_incidents()
            if parse_day_start(name) and get_feed_name(name) == feed
        ]
        fallback_verdict = None
        for day in reversed(days):
            findings = read_verdict_projection(store, day)
            copied_post_ids = (
                fact_check.post_id or "" for fact_check in findings.received_fact_checks.values()
            )
            for thread_id in (*findings.own_fact_checks, *copied_post_ids):
                if thread_id and extract_post_key(thread_id) == target_key:
                    day_verdict = validate_verdict(
                        replace(draft, incident=day), {thread_id: thread_id}
                    )
                    if findings.has_opening_post(thread_id):
                        return day_verdict
                    fallback_verdict = fallback_verdict or day_verdict
        if fallback_verdict:
            return fallback_verdict
        raise


def find_threads_by_post(
    store: Store, incident: str, post_reference: str, reject_quotes: bool = True
) -> dict[str, str]:
    """Map each post or thread id that matches `post_reference`, an id or URL, to its thread id.

    With `reject_quotes`, raise `InvalidEventError` if a matching post is a quote.
    """
    store.require_metadata(incident)
    target_key = extract_post_key(post_reference.strip())
    matches = [
        match
        for match in find_id_matches(store.read_entries(incident), target_key)
        if extract_post_key(match.id) == target_key
    ]
    if reject_quotes and any(match.is_quote for match in matches):
        raise make_quote_verdict_error(post_reference)
    return {match.id: match.thread_id for match in matches}
