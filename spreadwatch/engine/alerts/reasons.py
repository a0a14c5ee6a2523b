"""Builds an alert record, with its id and its reasons.

A reason is a sentence. It holds no user's text, so it names a claim by `format_claim_reference`,
which readers replace with the claim's current words.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from spreadwatch.core.events import ROLES, Alert, Decision, Event, FactCheck, Post
from spreadwatch.core.reasons import format_claim_reference
from spreadwatch.engine.alerts.clearing import (
    MUTED_REASON,
    NO_EVIDENCE_REASON,
    compute_alert_id,
)
from spreadwatch.engine.alerts.rules import AlertContext
from spreadwatch.log.erasure.identity import is_placeholder_user
from spreadwatch.log.schema import NONE, VerdictKind

MIN_REPORTED_EFFECT = 0.02  # a smaller effect on the score is not listed as a reason
_ACTION_VERBS = "started", "passed on", "replied to"  # indexed by role
_VERDICT_CLAUSES: dict[int, str] = {
    VerdictKind.FALSE_RUMOUR: "which proved false",
    VerdictKind.RUMOUR: "which was judged a rumour",
}


class ResolvedIds(NamedTuple):
    """The ids and the fact-check that correspond to the indices in an `AlertContext`."""

    user_id: str
    screen_name: str | None
    thread_id: str
    claim_id: str | None
    fact_check: FactCheck | None
    evidence_id: str | None


class Trigger(NamedTuple):
    """What an alert says about the event that raised or cleared it."""

    reason: str  # empty if the sentence about the evidence says as much
    time: datetime | None = None  # None to date the alert by the incident's clock
    thread_id: str | None = None  # None for the thread of the alert's evidence
    post_id: str | None = None
    review: Decision | None = None


def build_alert(
    context: AlertContext,
    event: Event,
    trigger: Trigger,
    resolved: ResolvedIds,
    sequence: int,
    model_version: str,
) -> Alert:
    """Return the record of the alert that `event` raised or cleared, as `context` describes."""
    thread_id, post_id = trigger.thread_id or resolved.thread_id, trigger.post_id
    targets_user = not isinstance(event, Post) and event.target_type == "user"
    reasons = [MUTED_REASON if context.is_muted and not targets_user else trigger.reason]
    if context.is_raised:
        reasons += _describe_evidence(context, resolved)
    # An event that targets a user is the whole cause.
    if not targets_user and context.has_sufficient_evidence and not context.is_score_waived:
        reasons.append(_describe_score(context))
    return Alert(
        compute_alert_id(
            event.incident, resolved.user_id, sequence, context.is_raised, thread_id, post_id
        ),
        sequence,
        event.incident,
        resolved.user_id,
        "raised" if context.is_raised else "cleared",
        round(context.score, 4),
        context.rumour_post_count / context.judged_post_count
        if context.judged_post_count
        else None,
        model_version,
        event.replay or context.is_replay,
        thread_id,
        trigger.time or datetime.fromtimestamp(context.clock, UTC),
        post_id,
        resolved.screen_name,
        None if context.verified == NONE else bool(context.verified),
        ROLES[context.role],
        context.priority,
        list(filter(None, reasons)),
        resolved.claim_id,
        trigger.review,
        resolved.evidence_id,
    )


def describe_post(post: Post, context: AlertContext, resolved: ResolvedIds) -> Trigger:
    """Return how `post` changed the alert of the user in `context`."""
    if context.is_raised:
        reason = ""
    elif context.has_sufficient_evidence:
        reason = f"They posted in thread {post.thread_id}."
    elif context.is_challenge:
        reason = f"They challenged thread {post.thread_id}."
    elif not context.post_count and is_placeholder_user(resolved.user_id):
        reason = "The account's id became known, and any alert now stands under that id."
    elif post.user_id != resolved.user_id:
        reason = f"The opening post of thread {post.thread_id} arrived, and cleared them."
    else:
        reason = NO_EVIDENCE_REASON
    return Trigger(reason, post.created_at, post.thread_id, post.id)


def _describe_evidence(context: AlertContext, resolved: ResolvedIds) -> Iterator[str]:
    """Yield sentences that give the act on which a raised alert rests, and the user's counts."""
    fact_check = resolved.fact_check
    if not (fact_check and fact_check.is_rumour_evidence):
        fact_check = None
    if not (grounds := _VERDICT_CLAUSES.get(context.verdict)):
        grounds = "which has no verdict yet, and is a likely rumour by the model's estimate"
        if context.is_refuted:
            grounds = f"which matches a {'fact-check' if fact_check else 'post that proved false'}"
    reference = format_claim_reference(resolved.claim_id or resolved.thread_id)
    subject = "Reposts show that they" if context.is_implied else "They"
    yield f"{subject} {_ACTION_VERBS[context.role]} {reference}, {grounds}."
    if fact_check:
        yield f"The thread matches {fact_check.format_citation()}"
    if context.claim_count > 1:
        yield f"They have started or passed on {context.claim_count:,} distinct suspect claims."
    if repost_count := context.reposts_drawn:
        subject = "Their posts of suspect claims" if context.claim_count > 1 else "They"
        yield f"{subject} drew {repost_count:,} repost{'s' * (repost_count > 1)}."
    if context.has_large_audience and not context.is_score_waived:
        yield "They have a very large audience."


def _describe_score(context: AlertContext) -> str:
    """Return a sentence on the input that moved the score most in the alert's direction.

    Return "" if none moved it by `MIN_REPORTED_EFFECT`.
    """
    unjudged_count = context.post_count - context.judged_post_count
    probability = context.unjudged_probability_sum / max(unjudged_count, 1)
    causes = {
        f"verdicts (judged posts: {context.judged_post_count:,}; in rumours:"
        f" {context.rumour_post_count:,})": context.verdict_effect,
        f"unjudged threads with a rumour probability of {probability:.2f}": context.thread_effect,
        "the posts of the accounts that they are linked to": context.neighbour_effect,
        "their own profile and activity": context.profile_effect,
    }
    sign = 1 if context.is_raised else -1
    cause = max(causes, key=lambda cause: sign * causes[cause])
    if sign * causes[cause] < MIN_REPORTED_EFFECT:
        return ""
    if not context.is_raised:
        return f"Their score is down to {context.score:.2f}, mostly because of {cause}."
    return f"Their score of {context.score:.2f} comes mostly from {cause}."
