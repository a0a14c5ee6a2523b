"""The API routes that send a reviewer's verdicts, reviews and trust decisions."""

from contextlib import suppress
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field, NonNegativeInt, StrictBool

from spreadwatch.app.decisions import build_review, build_trust, draft_verdict, locate_verdict
from spreadwatch.console.conflicts import check_unseen_user_decisions, check_unseen_verdicts
from spreadwatch.console.proxy_user import ProxyUser
from spreadwatch.console.routing import BackendDependency, RequestModel, Router
from spreadwatch.console.trust import list_trust_statuses
from spreadwatch.core.errors import InvalidEventError
from spreadwatch.core.events import Decision, Review, Trust, Veracity, Verdict, VerdictLabel
from spreadwatch.queries.store import NotFoundError
from spreadwatch.replay.verdict_validation import validate_verdict

router = Router()
_MAX_RULING_THREADS = 2500  # so many Bluesky ids fit in the largest body that the console takes
# The `rumour` and `veracity` fields of the verdict that each ruling stands for.
_VERDICT_FIELDS_BY_RULING: dict[VerdictLabel, tuple[bool | None, Veracity | None]] = {
    "false": (True, "false"),
    "unverified": (True, "unverified"),
    "rumour": (True, None),
    "proved true": (True, "true"),
    "non-rumour": (False, None),
    "withdrawn": (None, None),
}


class DecisionRequest(RequestModel):
    """The fields that every decision request has.

    `by` is the reviewer's name. It is ignored if a login proxy names the user.
    """

    incident: str
    by: str | None = None
    note: str | None = None


# The body of POST /api/verdicts: a verdict on one thread.
class NewVerdict(DecisionRequest):
    thread_id: str
    rumour: StrictBool | None = None
    withdrawn: StrictBool = False
    veracity: Veracity | None = None


# The body of POST /api/rulings: the same verdict on several threads.
class NewRuling(DecisionRequest):
    ruling: VerdictLabel
    # By thread id, the count of verdicts that the client has seen. It detects concurrent verdicts.
    threads: Annotated[
        dict[str, NonNegativeInt], Field(min_length=1, max_length=_MAX_RULING_THREADS)
    ]
    replace: StrictBool = False


# The body of POST /api/reviews.
class NewReview(DecisionRequest):
    user_id: str
    decision: Decision
    # The count of the user's reviews that the client has seen. Without it, no conflict is detected.
    seen: NonNegativeInt | None = None


# The body of POST /api/trust.
class NewTrust(DecisionRequest):
    user_id: str
    trusted: StrictBool = True
    # The count of the user's trust decisions that the client has seen, as in `NewReview`.
    seen: NonNegativeInt | None = None


@router.register_json_route("/verdicts", "POST", 202)
def submit_verdict(backend: BackendDependency, proxy_user: ProxyUser, body: NewVerdict) -> Verdict:
    """Send a verdict, or withdraw one. `thread_id` is the id or URL of any post in the thread."""
    if body.withdrawn != (body.rumour is None):
        raise InvalidEventError("give either rumour or withdrawn")
    incident, post_id_or_url = body.incident, body.thread_id
    thread_id = None
    with suppress(NotFoundError), backend.open_incident(incident) as queries:
        thread_id = (
            None
            if queries.posts.is_quote(post_id_or_url)
            else queries.threads.find_id(post_id_or_url)
        )
    draft = draft_verdict(
        incident,
        post_id_or_url,
        body.rumour,
        veracity=body.veracity,
        by=proxy_user or body.by,
        note=body.note,
    )
    verdict = (
        validate_verdict(draft, {post_id_or_url: thread_id})
        if thread_id
        else locate_verdict(backend.store, draft)
    )
    with backend.decision_lock:
        backend.decision_channel.submit_decisions([verdict])
    return verdict


@router.register_json_route("/rulings", "POST", 202)
def submit_ruling(
    backend: BackendDependency, proxy_user: ProxyUser, body: NewRuling
) -> list[Verdict]:
    """Send one verdict on several threads, and return its events. A withdrawal skips the unjudged.

    Unless `replace`, 409 if a thread has a verdict that the client has not seen.
    """
    rumour, veracity = _VERDICT_FIELDS_BY_RULING[body.ruling]
    with backend.decision_lock:
        draft = draft_verdict(
            body.incident, "", rumour, veracity=veracity, by=proxy_user or body.by, note=body.note
        )
        with backend.open_incident(body.incident) as queries:
            threads = queries.threads
            events = [
                validate_verdict(
                    replace(draft, thread_id=thread_id),
                    {thread_id: thread_id} if threads.has_thread(thread_id) else {},
                )
                for thread_id in body.threads
            ]
            verdicts = {thread_id: threads.get_verdicts(thread_id) for thread_id in body.threads}
            if draft.withdrawn:
                events = [event for event in events if threads.get_current_label(event.thread_id)]
        if not body.replace:
            check_unseen_verdicts(verdicts, body.threads)
        if events:
            backend.decision_channel.submit_decisions(events)
    return events


@router.register_json_route("/reviews", "POST", 202)
def submit_review(backend: BackendDependency, proxy_user: ProxyUser, body: NewReview) -> Review:
    """Confirm or dismiss a user's alert. 409 if they have more reviews than `seen`."""
    with backend.decision_lock:
        with backend.open_incident(body.incident) as queries:
            case = next(iter(queries.alerts.get_cases([body.user_id])), None)
        review = build_review(
            case.alert if case else None,
            bool(case and case.can_confirm),
            by=proxy_user or body.by,
            **body.model_dump(exclude={"seen", "by"}),
        )
        if case and body.seen is not None:
            check_unseen_user_decisions(body.user_id, case.reviews, body.seen)
        backend.decision_channel.submit_decisions([review])
    return review


@router.register_json_route("/trust", "POST", 202)
def submit_trust(backend: BackendDependency, proxy_user: ProxyUser, body: NewTrust) -> Trust:
    """Trust a user, or stop trusting them. 409 if they have more such decisions than `seen`."""
    with backend.decision_lock:
        with backend.open_incident(body.incident) as queries:
            queries.users.require_user(body.user_id)
        user_id = backend.day_cache.get_trust_scan(body.incident).resolve_user_id(body.user_id)
        statuses = list_trust_statuses(backend, body.incident)
        decisions = next((status.decisions for status in statuses if status.user_id == user_id), [])
        if body.seen is not None:
            check_unseen_user_decisions(body.user_id, decisions, body.seen)
        trust = build_trust(
            body.incident,
            user_id,
            body.trusted,
            decisions[-1].time if decisions else None,
            by=proxy_user or body.by,
            note=body.note,
        )
        backend.decision_channel.submit_decisions([trust])
    return trust
