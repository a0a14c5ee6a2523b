"""The rules that raise and clear an alert, and the attribution of a score to its inputs."""

import sys
from typing import NamedTuple

import numpy as np

from spreadwatch.core.events import ROLES
from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc
from spreadwatch.core.policy import CLEAR_RATIO, Policy
from spreadwatch.engine.state import REFUTED, EngineState, get_post, get_visible_row
from spreadwatch.engine.users.actions import (
    AMPLIFIER,
    CHALLENGER,
    MIN_EVIDENCE_WEIGHT,
    PARTICIPANT,
    is_evidence_for_role,
)
from spreadwatch.engine.users.evidence import find_latest_evidence, get_role
from spreadwatch.engine.users.ranking import FOLLOWERS_PER_REPOST, compute_priority
from spreadwatch.log.schema import NONE, AlertTransition, ReviewKind, VerdictKind
from spreadwatch.model.gcn import forward
from spreadwatch.model.user_features.definition import ScoreCause
from spreadwatch.model.user_features.table import FEATURE_COUNT, GROUP_BY_COLUMN

_CAUSE_BY_COLUMN = np.array([group.cause for group in GROUP_BY_COLUMN])


class AlertContext(NamedTuple):
    """A user's state when their alert changed, and each input group's effect on the score."""

    row: int  # the row that caused the change
    user: int
    screen_name_row: int  # row index of their latest post with a screen name; NONE if none
    is_raised: bool
    is_muted: bool
    is_replay: bool  # the incident's latest post was replayed
    score: float
    post_count: int
    judged_post_count: int
    rumour_post_count: int
    unjudged_probability_sum: float
    has_sufficient_evidence: bool  # in a role that the policy alerts on
    is_challenge: bool  # the event is their own post, and is a challenge
    role: int
    evidence_row: int  # row index of the post that the alert is based on; NONE if none
    is_implied: bool  # that post is known only from reposts, and `evidence_row` is one of them
    thread: int  # that post's thread, or else the user's `last_update_thread`
    claim: int  # index of the first thread of that thread's claim; NONE if it has no claim yet
    fact_check: int  # index of the fact-check whose verdict applies to the thread; NONE if none
    verdict: int  # of the thread
    is_refuted: bool  # the thread matches a fact-check of a rumour, or a thread that proved false
    verified: int  # 0 or 1; NONE if unknown
    priority: float
    reposts_drawn: int
    claim_count: int
    has_large_audience: bool
    is_score_waived: bool
    # Each effect is the score, minus the score with that group of inputs masked.
    thread_effect: float  # of their posts in unjudged threads
    verdict_effect: float
    neighbour_effect: float
    profile_effect: float
    clock: float  # the incident's clock, in seconds since 1970


ALERT_CONTEXT = np.dtype(list(AlertContext.__annotations__.items()), align=True)


class AlertRules(NamedTuple):
    """A `Policy` in the form that compiled code reads."""

    threshold: float
    clear_threshold: float
    hourly_cap: int
    role_mask: int  # bit i is set if the policy alerts on ROLES[i]
    min_reposts: int
    min_claims: int

    @classmethod
    def from_policy(cls, policy: Policy) -> AlertRules:
        threshold = float(policy.threshold)
        return cls(
            threshold,
            threshold * CLEAR_RATIO,
            sys.maxsize if policy.hourly_cap is None else policy.hourly_cap,
            sum(1 << role_index for role_index, role in enumerate(ROLES) if role in policy.roles),
            policy.min_reposts,
            policy.min_claims,
        )


@jit_no_alloc
def has_sufficient_evidence(user: Record, rules: AlertRules) -> bool:
    """Return whether `user` has enough evidence in their role, and `rules` alert on that role.

    An amplifier must also drive the spread, unless their posts are enough for a participant.
    """
    role = get_role(user)
    if (
        role == CHALLENGER
        or not rules.role_mask >> role & 1
        or user.evidence_weights[role] < MIN_EVIDENCE_WEIGHT
    ):
        return False
    return (
        role != AMPLIFIER
        or user.reposts_drawn >= rules.min_reposts
        or max(user.claim_count, 1) >= rules.min_claims
        or _has_large_audience(user, rules)
        or (
            rules.role_mask >> PARTICIPANT & 1 == 1
            and user.evidence_weights[PARTICIPANT] >= MIN_EVIDENCE_WEIGHT
        )
    )


@jit_no_alloc
def _has_large_audience(user: Record, rules: AlertRules) -> bool:
    """Return whether a post by `user` is expected to draw `rules.min_reposts`."""
    return user.followers / FOLLOWERS_PER_REPOST >= rules.min_reposts


@jit_no_alloc
def _is_score_waived(user: Record, rules: AlertRules) -> bool:
    """Return whether `user` started a false thread, or drew many reposts of suspect claims.

    No other posts of theirs outweigh that, so their score does not matter.
    """
    return user.false_thread_count > 0 or user.reposts_drawn >= rules.min_reposts


@jit_inline
def decide_alert_transition(
    state: EngineState, row: Record, update: Record, hour_index: int, rules: AlertRules
) -> int:
    """Return the alert transition, such as RAISED or UNCHANGED, for the score in `update`.

    `row` is the row that caused `update`. `state` is not modified.
    """
    user, post = state.users[update.user], state.posts[update.row]
    is_eligible = not user.is_muted and has_sufficient_evidence(user, rules)
    if row.kind == ReviewKind.DISMISSAL:
        return (
            AlertTransition.DISMISSED
            if user.alert_status == AlertTransition.RAISED
            else AlertTransition.UNCHANGED
        )
    if row.kind == ReviewKind.CONFIRMATION and user.alert_status == AlertTransition.RAISED:
        return AlertTransition.CONFIRMED
    if row.kind == ReviewKind.CONFIRMATION:
        return (
            AlertTransition.RESTORED
            if user.review_decision == AlertTransition.DISMISSED and is_eligible
            else AlertTransition.UNCHANGED
        )
    if user.alert_status == AlertTransition.RAISED:
        return (
            AlertTransition.UNCHANGED
            if is_eligible
            and (update.score >= rules.clear_threshold or _is_score_waived(user, rules))
            else AlertTransition.CLEARED
        )
    verdict, role = state.threads[user.last_update_thread].verdict, max(get_role(user), AMPLIFIER)
    if not is_eligible or verdict not in (VerdictKind.UNJUDGED, VerdictKind.RUMOUR):
        return AlertTransition.UNCHANGED
    if post.user == update.user:  # a post raises an alert only if it is evidence itself
        is_trigger = user.alert_status == AlertTransition.RATE_LIMITED or is_evidence_for_role(
            post, verdict, role
        )
    else:
        is_trigger = row.user == NONE and user.last_update_thread == row.thread
    if not (is_trigger or user.has_updated_evidence):
        return AlertTransition.UNCHANGED
    if not (_is_score_waived(user, rules) or _is_likely_spreader(user, update, verdict, rules)):
        return AlertTransition.UNCHANGED
    if state.hourly_alert_counts[hour_index] < rules.hourly_cap:
        return AlertTransition.RAISED
    return (
        AlertTransition.UNCHANGED
        if user.alert_status == AlertTransition.RATE_LIMITED
        else AlertTransition.RATE_LIMITED
    )


@jit_no_alloc
def _is_likely_spreader(user: Record, update: Record, verdict: int, rules: AlertRules) -> bool:
    """Return whether the score in `update` supports an alert on a thread that has `verdict`.

    A user who has posted in a non-rumour is alerted only on a verdict. Posts in rumours that proved
    true count towards the score, so the expected intensity must be at least 0.5 without them.
    """
    if update.score < rules.threshold or (
        verdict == VerdictKind.UNJUDGED and user.rumour_post_count < user.judged_post_count
    ):
        return False
    return not user.true_rumour_post_count or (
        2 * (user.rumour_post_count - user.true_rumour_post_count + user.unjudged_probability_sum)
        >= user.post_count - user.true_rumour_post_count
    )


@jit_inline
def estimate_implied_score(state: EngineState, user: Record) -> float:
    """Return the score of a `user` who has no posts: the rumour probability of one thread.

    That is the thread of their latest evidence, or else the one that was last updated.
    """
    post_index = find_latest_evidence(state, user)
    thread = state.threads[
        user.last_update_thread if post_index == NONE else get_post(state, post_index).thread
    ]
    if thread.verdict == VerdictKind.UNJUDGED:
        return state.posts[thread.last_post_row].rumour_probability
    return 1.0 * (thread.verdict != VerdictKind.NON_RUMOUR)


@jit_inline
def apply_score_update(state: EngineState, update: Record, time: float, hour_index: int) -> None:
    """Apply the score and alert transition in `update`, which is new or comes from the log."""
    totals, user, transition = state.totals[0], state.users[update.user], update.alert_transition
    if transition == AlertTransition.REVOKED:
        transition = AlertTransition.CLEARED.value
    else:
        user.score, user.scored_at = update.score, time
    if transition == AlertTransition.UNCHANGED:
        return
    if transition in (AlertTransition.CONFIRMED, AlertTransition.RESTORED):
        user.alert_status, user.review_decision = AlertTransition.RAISED, AlertTransition.CONFIRMED
    elif transition == AlertTransition.DISMISSED:
        user.alert_status, user.review_decision = AlertTransition.CLEARED, AlertTransition.DISMISSED
    else:
        user.alert_status = transition
        user.review_decision = user.review_decision * (transition == AlertTransition.RATE_LIMITED)
    totals.held += transition == AlertTransition.RATE_LIMITED
    totals.confirmed += transition == AlertTransition.CONFIRMED
    totals.cleared += transition in (AlertTransition.CLEARED, AlertTransition.DISMISSED)
    totals.raised += transition in (AlertTransition.RAISED, AlertTransition.RESTORED)
    state.hourly_alert_counts[hour_index] += transition == AlertTransition.RAISED


@jit_no_alloc
def fill_alert_context(
    context: Record,
    state: EngineState,
    rules: AlertRules,
    inputs: Record,
    scratch: Record,
    weights: Record,
) -> None:
    """Fill `context` with the state of the user whom `inputs` describes, and their score effects.

    `scratch` is a neighbourhood record that is overwritten.
    """
    user = state.users[inputs.node_users[0]]
    context.row = inputs.row
    context.user = inputs.node_users[0]
    context.screen_name_row = user.screen_name_row
    context.is_raised = user.alert_status == AlertTransition.RAISED
    context.score = user.score
    context.role = get_role(user)
    context.post_count = user.post_count
    context.judged_post_count = user.judged_post_count
    context.rumour_post_count = user.rumour_post_count
    context.unjudged_probability_sum = user.unjudged_probability_sum
    context.is_muted = user.is_muted
    context.has_sufficient_evidence = has_sufficient_evidence(user, rules)
    context.is_replay = state.totals[0].is_replay
    context.is_challenge = (
        state.posts[inputs.row].is_challenge and state.posts[inputs.row].user == context.user
    )
    context.clock = state.totals[0].clock
    context.thread, context.evidence_row = user.last_update_thread, NONE
    if context.is_raised and context.has_sufficient_evidence:
        evidence_index = find_latest_evidence(state, user)
        context.thread = get_post(state, evidence_index).thread
        context.evidence_row = get_visible_row(state, evidence_index)
        context.is_implied = evidence_index < NONE
    thread = state.threads[context.thread]
    context.claim = thread.claim if thread.has_claim_features else NONE
    context.fact_check = thread.fact_check if thread.fact_check_verdict else NONE
    context.verdict = VerdictKind.FALSE_RUMOUR.value if thread.proved_false else thread.verdict
    context.is_refuted = thread.status == REFUTED
    context.verified = user.verified
    context.priority = compute_priority(user)
    context.reposts_drawn, context.claim_count = user.reposts_drawn, user.claim_count
    context.has_large_audience = _has_large_audience(user, rules)
    context.is_score_waived = _is_score_waived(user, rules)
    if not user.post_count:
        return
    context.thread_effect = user.score - _score_without_cause(
        ScoreCause.UNJUDGED_THREADS, inputs, scratch, weights
    )
    context.verdict_effect = user.score - _score_without_cause(
        ScoreCause.VERDICTS, inputs, scratch, weights
    )
    context.neighbour_effect = user.score - _score_without_cause(
        ScoreCause.NEIGHBOURS, inputs, scratch, weights
    )
    context.profile_effect = user.score - _score_without_cause(
        ScoreCause.PROFILE_AND_ACTIVITY, inputs, scratch, weights
    )


@jit_no_alloc
def _score_without_cause(
    cause: ScoreCause, inputs: Record, scratch: Record, weights: Record
) -> float:
    """Return the GCN's score for `inputs`, with the features of `cause` set to 0 in `scratch`."""
    scratch.node_count, keeps_neighbours = inputs.node_count, cause != ScoreCause.NEIGHBOURS
    for node in range(inputs.node_count):
        scratch.edge_weight[node] = inputs.edge_weight[node]
        for i in range(FEATURE_COUNT):
            is_kept = keeps_neighbours if node else _CAUSE_BY_COLUMN[i] != cause
            scratch.node_features[node, i] = inputs.node_features[node, i] * is_kept
            scratch.neighbour_mean[node, i] = inputs.neighbour_mean[node, i] * keeps_neighbours
    return forward(scratch, weights)
