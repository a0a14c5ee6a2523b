"""Updates the users' counts for each post and verdict."""

import numpy as np

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc
from spreadwatch.engine.claims.risk import MIN_REFUTED_RISK
from spreadwatch.engine.clock import advance_clock
from spreadwatch.engine.state import OPEN, REFUTED, EngineState, get_post
from spreadwatch.engine.users import evidence
from spreadwatch.engine.users.actions import is_evidence
from spreadwatch.engine.users.spread import sync_post
from spreadwatch.log.schema import NONE, PostKind, VerdictKind
from spreadwatch.model.user_features.updates import observe_counts, observe_post


@jit_inline
def add_post(
    state: EngineState,
    row_index: int,
    row: Record,
    text_features: Record,
    parent_row: int,
    rumour_probability: float,
    is_suspect: bool,
) -> None:
    """Record the post in `row`, and update its thread, its author and the incident's totals.

    `rumour_probability` and `is_suspect` are the model's current estimates for its thread.
    `parent_row` is the row of the post that it reposts, or NONE.
    """
    totals, user = state.totals[0], state.users[row.user]
    thread, post = state.threads[row.thread], state.posts[row_index]
    post.user, post.thread, post.parent_user = row.user, row.thread, NONE
    post.time, post.is_repost, post.counted_claim = row.time, row.kind == PostKind.REPOST, NONE
    post.arrival_probability, post.is_suspect_on_arrival = rumour_probability, is_suspect
    post.estimate_row = row_index
    post.is_after_verdict = thread.verdict != VerdictKind.UNJUDGED
    apply_status(post, thread)
    evidence.classify_post(state, row_index, row, text_features, parent_row)
    post.previous_post_row = thread.last_post_row if thread.post_count else NONE
    thread.last_post_row = row_index
    thread.post_count += 1
    totals.posts += 1
    totals.reposts += post.is_repost
    totals.users += user.post_count == 0
    totals.is_replay = row.replay
    advance_clock(totals, row.time)
    user.post_count += 1
    user.last_update_row, user.last_update_thread = row_index, row.thread
    user.has_updated_evidence = False  # `decide_alert_transition` checks the post itself
    _update_counts(totals, user, post, thread.verdict, 1)
    sync_post(state, post)
    user.started_thread_count += row.kind == PostKind.THREAD_START
    if row.followers != NONE:
        user.followers = row.followers
    if row.verified != NONE:
        user.verified = row.verified
    observe_post(user, row, text_features, state.user_features[row.user])
    observe_counts(user, state.user_features[row.user])


@jit_no_alloc
def recount_posts(
    state: EngineState,
    row_index: int,
    thread_index: int,
    old_verdict: int,
    rumour_probability: float,
    is_suspect: bool,
) -> None:
    """Recount the posts of thread `thread_index`, and add their authors to the rescore queue.

    The event in row `row_index` has changed the thread's verdict from `old_verdict`, or has changed
    its status. If the thread is unjudged, its posts that were estimated from `first_stale_row` on
    take `rumour_probability` and `is_suspect` as if they arrived now.
    """
    thread = state.threads[thread_index]
    post_index = thread.last_post_row if thread.post_count else NONE
    while post_index != NONE:
        post = get_post(state, post_index)
        if post.user != NONE:
            _update_post(state, post, post_index, old_verdict, -1)
        if thread.verdict == VerdictKind.UNJUDGED and thread.first_stale_row != NONE:
            if post.estimate_row >= thread.first_stale_row:
                post.is_suspect_on_arrival, post.estimate_row = is_suspect, row_index
            if post_index >= thread.first_stale_row:
                post.arrival_probability, post.is_after_verdict = rumour_probability, False
        apply_status(post, thread)
        if post.user == NONE:
            post.action = NONE if thread.is_denial else post.own_action
        else:
            evidence.apply_denial(state.users[post.user], post, thread.is_denial)
            _update_post(state, post, post_index, thread.verdict, 1)
            queue_user(state, row_index, post.user, thread_index, is_evidence(post, thread.verdict))
        sync_post(state, post)
        # An implied root post is not in the thread's list, and comes last.
        is_last_row = post_index >= 0 and post.previous_post_row == NONE
        is_implied_next = is_last_row and thread.source_post < NONE
        post_index = thread.source_post if is_implied_next else post.previous_post_row
    if thread.verdict == VerdictKind.UNJUDGED:
        thread.first_stale_row = NONE


@jit_inline
def queue_user(
    state: EngineState, row_index: int, user_index: int, thread_index: int, has_evidence: bool
) -> None:
    """Queue user `user_index` for rescoring at row `row_index`, unless they are in the queue.

    That row changed a post of theirs in thread `thread_index`, which is evidence if `has_evidence`.
    """
    user, totals = state.users[user_index], state.totals[0]
    if user.last_update_row != row_index:
        user.last_update_row, user.last_update_thread = row_index, thread_index
        user.has_updated_evidence = False
        state.rescore_queue[totals.rescore_count] = user_index
        totals.rescore_count += 1
    if has_evidence and not user.has_updated_evidence:
        user.last_update_thread, user.has_updated_evidence = thread_index, True


@jit_inline
def apply_status(post: Record, thread: Record) -> None:
    """Derive `rumour_probability` and `is_suspect` of `post` from the state of its `thread`."""
    is_refuted = thread.status == REFUTED
    post.rumour_probability = (
        max(post.arrival_probability, MIN_REFUTED_RISK) if is_refuted else post.arrival_probability
    )
    post.is_suspect = not thread.is_trusted and (
        is_refuted or (thread.status == OPEN and post.is_suspect_on_arrival)
    )


@jit_inline
def _update_post(
    state: EngineState, post: Record, post_index: int, verdict: int, sign: int
) -> None:
    """Call `_update_counts` for a post in a row. An implied post counts only as evidence."""
    user = state.users[post.user]
    if post_index < 0:
        evidence.update_evidence(user, post, verdict, sign)
        return
    _update_counts(state.totals[0], user, post, verdict, sign)
    if sign > 0:
        observe_counts(user, state.user_features[post.user])


@jit_inline
def _update_counts(totals: Record, user: Record, post: Record, verdict: int, sign: int) -> None:
    """Add `post` to its author's counts under `verdict` (`sign` 1), or remove it (`sign` -1)."""
    if verdict == VerdictKind.UNJUDGED:
        user.unjudged_probability_sum += sign * np.float64(post.rumour_probability)
    else:
        totals.spreaders -= 0 < user.judged_post_count <= 2 * user.rumour_post_count
        user.judged_post_count += sign
        user.rumour_post_count += sign * (verdict != VerdictKind.NON_RUMOUR)
        user.true_rumour_post_count += sign * (verdict == VerdictKind.TRUE_RUMOUR)
        totals.spreaders += 0 < user.judged_post_count <= 2 * user.rumour_post_count
    evidence.update_evidence(user, post, verdict, sign)
