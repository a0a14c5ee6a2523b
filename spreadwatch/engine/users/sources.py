"""Tracks the source post of each thread, and credits each repost to the post that drew it.

If reposts of a root post arrive without it, the thread has an implied post in its place. That is
evidence against the author whom the reposts name, but it is not one of their posts in any count
that feeds a score. The root post takes over its reposts on arrival.
"""

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc
from spreadwatch.engine.state import EngineState, get_post, toggle_implied_index
from spreadwatch.engine.users import evidence, spread
from spreadwatch.engine.users.actions import (
    AMPLIFIER,
    MIN_EVIDENCE_WEIGHT,
    ORIGINATOR,
    is_evidence,
    is_evidence_for_role,
)
from spreadwatch.engine.users.counts import apply_status, queue_user
from spreadwatch.log.schema import NONE, AlertTransition, PostKind, VerdictKind


@jit_inline
def update_source(state: EngineState, row_index: int, row: Record) -> None:
    """Update the source post and the author of the thread of `row`, after its post was added."""
    thread = state.threads[row.thread]
    if row.kind == PostKind.THREAD_START:
        _set_root_post(state, row_index)
    elif row.kind == PostKind.REPOST and row.replies_to_root and thread.author == NONE:
        _imply_root_post(state, row_index, row.parent_user)


@jit_no_alloc
def _set_root_post(state: EngineState, row_index: int) -> None:
    """Make the post in row `row_index` the source of its thread, in place of any implied post."""
    post = state.posts[row_index]
    thread = state.threads[post.thread]
    if thread.source_post != NONE:
        implied_post = state.implied_posts[post.thread]
        for index in range(implied_post.caused_count):
            spread.credit_response(state, post, int(index < implied_post.repost_count), 1)
        if implied_post.user == post.user and implied_post.is_dismissed:
            evidence.update_evidence(state.users[post.user], post, thread.verdict, -1)
            post.is_dismissed, post.dismissal_row = True, implied_post.dismissal_row
            spread.sync_post(state, post)
        _detach_author(state, row_index, implied_post)
        implied_post.own_action, implied_post.is_dismissed = NONE, False
    thread.source_post, thread.author = row_index, post.user


@jit_no_alloc
def _imply_root_post(state: EngineState, row_index: int, author: int) -> None:
    """Give the thread of the repost in row `row_index` an implied post by `author`, or by NONE."""
    repost = state.posts[row_index]
    thread, post = state.threads[repost.thread], state.implied_posts[repost.thread]
    if thread.source_post == NONE:
        thread.source_post, thread.first_repost_row = toggle_implied_index(repost.thread), row_index
        post.time, post.thread, post.estimate_row = repost.time, repost.thread, row_index
        post.user = post.parent_user = post.previous_post_row = post.counted_claim = NONE
        post.arrival_probability = repost.arrival_probability
        post.is_suspect_on_arrival = repost.is_suspect_on_arrival
        post.own_action, post.action = ORIGINATOR, NONE if thread.is_denial else ORIGINATOR
        post.evidence_weight, post.repeats_root = MIN_EVIDENCE_WEIGHT, True
        apply_status(post, thread)
        spread.sync_post(state, post)
    if author != NONE:
        _attach_author(state, row_index, post, author)


@jit_no_alloc
def join_users(state: EngineState, row_index: int, placeholder_index: int, user_index: int) -> None:
    """Move the implied posts of a placeholder to user `user_index`, who has the same handle."""
    placeholder = state.users[placeholder_index]
    state.users[user_index].is_trusted |= placeholder.is_trusted
    post_index, placeholder.last_action_row = placeholder.last_action_row, NONE
    while post_index < NONE:
        post = get_post(state, post_index)
        post_index = post.previous_action_row
        if post.user == placeholder_index:
            _detach_author(state, row_index, post)
            _attach_author(state, row_index, post, user_index)


@jit_no_alloc
def _attach_author(state: EngineState, row_index: int, post: Record, author: int) -> None:
    """Make the implied `post` evidence against user `author`, and queue them for rescoring."""
    user, thread = state.users[author], state.threads[post.thread]
    post.user = thread.author = author
    post.previous_action_row, user.last_action_row = user.last_action_row, thread.source_post
    post.action = NONE
    evidence.apply_denial(user, post, thread.is_denial)
    evidence.update_evidence(user, post, thread.verdict, 1)
    spread.sync_post(state, post)
    queue_user(state, row_index, author, post.thread, is_evidence(post, thread.verdict))


@jit_no_alloc
def _detach_author(state: EngineState, row_index: int, post: Record) -> None:
    """Remove the implied `post` from all counts, and queue any author for rescoring."""
    if post.user != NONE:
        user = state.users[post.user]
        evidence.update_evidence(user, post, state.threads[post.thread].verdict, -1)
        user.challenge_count -= post.is_challenge
        if post.action != NONE:
            user.action_counts[post.action] -= 1
        queue_user(state, row_index, post.user, post.thread, False)
    post.action, post.is_challenge = NONE, False
    spread.sync_post(state, post)
    post.user = NONE


@jit_inline
def credit_post(
    state: EngineState, row_index: int, row: Record, parent_row: int, min_reposts: int
) -> None:
    """Credit the reply or repost in `row` to its thread's source, and a repost to its parent too.

    `parent_row` is the row of a parent that is not the root post, or NONE. Once the parent's author
    has drawn `min_reposts`, they are queued for rescoring unless they have an alert.
    """
    post, thread = state.posts[row_index], state.threads[row.thread]
    if post.is_own_challenge or row.kind == PostKind.THREAD_START:
        return
    if thread.source_post != NONE and thread.author != row.user:
        spread.credit_response(state, get_post(state, thread.source_post), 0, 1)
    parent_index = thread.source_post if row.replies_to_root else parent_row
    if not post.is_repost or parent_index == NONE:
        return
    parent = get_post(state, parent_index)
    if parent.user == row.user or parent.thread != row.thread:
        return
    spread.credit_response(state, parent, 1, int(parent_index != thread.source_post))
    if parent.user == NONE or not is_evidence_for_role(post, thread.verdict, AMPLIFIER):
        return
    user = state.users[parent.user]
    if thread.verdict == VerdictKind.UNJUDGED and not parent.is_suspect:
        # The thread has become suspect since the parent arrived, and the parent still spreads it.
        evidence.update_evidence(user, parent, thread.verdict, -1)
        parent.is_suspect_on_arrival, parent.estimate_row = True, row_index
        apply_status(parent, thread)
        evidence.update_evidence(user, parent, thread.verdict, 1)
        spread.sync_post(state, parent)
    if (
        parent.counted_claim != NONE
        and user.reposts_drawn >= min_reposts
        and user.alert_status != AlertTransition.RAISED
        and not user.is_muted
    ):
        queue_user(state, row_index, parent.user, row.thread, True)
