"""Classifies each post's action, and derives a user's role and evidence from their actions.

The score says that a user posts in rumour threads. Evidence says that they spread a claim.
"""

import numpy as np

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc
from spreadwatch.engine.claims.thread_status import has_same_subject
from spreadwatch.engine.state import EngineState, get_post
from spreadwatch.engine.users.actions import (
    AMPLIFIER,
    CHALLENGER,
    MIN_EVIDENCE_WEIGHT,
    ORIGINATOR,
    PARTICIPANT,
    is_evidence,
    is_evidence_for_role,
)
from spreadwatch.engine.users.spread import sync_post
from spreadwatch.log.schema import NONE, AlertTransition, PostKind

CHALLENGE_THRESHOLD = 0.25  # a probability; well above the base rate of about one reply in six
MAX_LOOKBACK_POSTS = 64  # of a user's latest posts, so that each post takes bounded time


@jit_inline
def classify_post(
    state: EngineState, row_index: int, row: Record, text_features: Record, parent_row: int
) -> None:
    """Set the action, evidence weight and challenge flags of the post in row `row_index`.

    The post is added to its author's list of posts, and a challenge retracts their earlier
    spreading of the claim. `update_evidence` then counts the post as evidence. `parent_row` is the
    row of the post that it reposts, or NONE.
    """
    user, thread, post = state.users[row.user], state.threads[row.thread], state.posts[row_index]
    is_verbatim = text_features.is_verbatim or (
        parent_row != NONE
        and state.posts[parent_row].thread == row.thread
        and state.posts[parent_row].repeats_root
        and not state.posts[parent_row].is_own_challenge
    )
    post.repeats_root = row.kind == PostKind.THREAD_START or is_verbatim
    if not post.repeats_root and thread.has_root_post and thread.author == row.user:
        # The thread's author may be disputing a challenge, so only a direct denial counts.
        post.is_own_challenge = text_features.is_textual_denial and row.replies_to_root
    else:
        post.is_own_challenge = text_features.challenge_probability >= CHALLENGE_THRESHOLD
    if post.is_own_challenge or (post.repeats_root and thread.is_textual_denial):
        _retract_spreading(state, user, row.thread)
    if post.is_own_challenge:
        post.own_action = NONE
    elif row.kind == PostKind.THREAD_START:
        post.own_action = ORIGINATOR
    elif (is_verbatim or text_features.repeats_claim) and _is_amplification(
        state, user, row.thread, is_verbatim
    ):
        post.own_action = AMPLIFIER
    else:
        post.own_action = PARTICIPANT
    post.evidence_weight = (
        MIN_EVIDENCE_WEIGHT if post.repeats_root and post.own_action != PARTICIPANT else 1
    )
    post.action = NONE
    post.previous_action_row = user.last_action_row
    user.last_action_row = row_index
    apply_denial(user, post, thread.is_denial)


@jit_no_alloc
def apply_denial(user: Record, post: Record, is_denial: bool) -> None:
    """Set `action` and `is_challenge` of `post`, given whether its thread `is_denial`.

    The action and challenge counts of `user` are updated. `post` must not be in their evidence
    weights during the call.
    """
    if post.action != NONE:
        user.action_counts[post.action] -= 1
    user.challenge_count -= post.is_challenge
    post.action = NONE if is_denial else post.own_action
    post.is_challenge = post.is_own_challenge or (is_denial and post.repeats_root)
    user.challenge_count += post.is_challenge
    if post.action != NONE:
        user.action_counts[post.action] += 1


@jit_no_alloc
def update_evidence(user: Record, post: Record, verdict: int, sign: int) -> None:
    """Add `post` to its author's evidence if `sign` is 1, or remove it if `sign` is -1.

    It has no effect unless `post` is evidence under `verdict`.
    """
    if is_evidence(post, verdict):
        user.evidence_weights[post.action] += sign * post.evidence_weight
        # An amplifying post also counts as a reply.
        user.evidence_weights[PARTICIPANT] += sign * (post.action == AMPLIFIER)
        user.spreading_post_count += sign * (post.action != PARTICIPANT)


@jit_no_alloc
def dismiss_evidence(state: EngineState, user: Record, review_row: int) -> None:
    """Dismiss all current evidence against `user`, for the review in row `review_row`."""
    post_index = user.last_action_row
    while post_index != NONE:
        post = get_post(state, post_index)
        verdict, post_index = state.threads[post.thread].verdict, post.previous_action_row
        if is_evidence(post, verdict):
            update_evidence(user, post, verdict, -1)
            post.is_dismissed, post.dismissal_row = True, review_row
            sync_post(state, post)


@jit_no_alloc
def find_reversible_dismissal(state: EngineState, user: Record) -> int:
    """Return the row of the dismissal that a confirmation of `user` undoes, or NONE.

    That is their latest. If they have an active alert, a confirmation is about that instead.
    """
    dismissal_row, post_index = NONE, user.last_action_row
    while post_index != NONE and user.alert_status != AlertTransition.RAISED:
        post = get_post(state, post_index)
        if post.is_dismissed:
            dismissal_row = max(dismissal_row, post.dismissal_row)
        post_index = post.previous_action_row
    return dismissal_row


@jit_no_alloc
def reinstate_evidence(state: EngineState, user: Record) -> None:
    """Undo the dismissal of evidence against `user` that `find_reversible_dismissal` returns."""
    dismissal_row, post_index = find_reversible_dismissal(state, user), user.last_action_row
    while post_index != NONE:
        post = get_post(state, post_index)
        if post.is_dismissed and post.dismissal_row == dismissal_row:
            post.is_dismissed = False
            update_evidence(user, post, state.threads[post.thread].verdict, 1)
            sync_post(state, post)
        post_index = post.previous_action_row


@jit_no_alloc
def _is_amplification(
    state: EngineState, user: Record, thread_index: int, is_verbatim: bool
) -> bool:
    """Return whether `user` spreads a claim by repeating it in thread `thread_index`.

    A repeat is taken as argument instead if the user has challenged the claim, or if it is a
    quotation and they have already amplified that thread.
    """
    post_index = user.last_action_row
    for _ in range(MAX_LOOKBACK_POSTS if user.challenge_count or not is_verbatim else 0):
        if post_index == NONE:
            break
        post = get_post(state, post_index)
        if post.is_own_challenge and _is_same_claim(state.threads, post.thread, thread_index):
            return False
        if post.thread == thread_index and post.own_action == AMPLIFIER and not is_verbatim:
            return False
        post_index = post.previous_action_row
    return True


@jit_no_alloc
def _is_same_claim(threads: np.ndarray, thread_index: int, other_index: int) -> bool:
    thread, other = threads[thread_index], threads[other_index]
    return thread_index == other_index or (
        thread.has_claim_features and other.has_claim_features and thread.claim == other.claim
    )


@jit_no_alloc
def _retract_spreading(state: EngineState, user: Record, challenged_index: int) -> None:
    """Clear the action of the recent posts in which `user` spread a claim that they now challenge.

    `challenged_index` is the index of the thread that contains the challenge.
    """
    challenged_thread, post_index = state.threads[challenged_index], user.last_action_row
    for _ in range(MAX_LOOKBACK_POSTS):
        if post_index == NONE:
            break
        post = get_post(state, post_index)
        post_thread, post_index = state.threads[post.thread], post.previous_action_row
        if post.own_action in (ORIGINATOR, AMPLIFIER) and (
            post.thread == challenged_index
            or (
                post.own_action == AMPLIFIER
                and _is_same_claim(state.threads, post.thread, challenged_index)
            )
            or (
                challenged_thread.is_textual_denial
                and has_same_subject(post_thread, challenged_thread)
            )
        ):
            update_evidence(user, post, post_thread.verdict, -1)
            post.own_action = NONE
            apply_denial(user, post, post_thread.is_denial)
            sync_post(state, post)


@jit_no_alloc
def get_role(user: Record) -> int:
    """Return the role of `user`. Actions in suspect threads take precedence over other actions."""
    if user.evidence_weights[ORIGINATOR]:
        return ORIGINATOR
    if user.evidence_weights[AMPLIFIER] >= MIN_EVIDENCE_WEIGHT:
        return AMPLIFIER
    if 2 * user.challenge_count >= max(user.post_count, 1):
        return CHALLENGER
    if user.evidence_weights[PARTICIPANT] >= MIN_EVIDENCE_WEIGHT:
        return PARTICIPANT
    return (
        ORIGINATOR
        if user.action_counts[ORIGINATOR]
        else AMPLIFIER
        if user.action_counts[AMPLIFIER]
        else PARTICIPANT
    )


@jit_no_alloc
def find_latest_evidence(state: EngineState, user: Record) -> int:
    """Return the index of the latest post that is evidence of the role of `user`, or NONE."""
    role, post_index = get_role(user), user.last_action_row
    while post_index != NONE:
        post = get_post(state, post_index)
        if is_evidence_for_role(post, state.threads[post.thread].verdict, role):
            break
        post_index = post.previous_action_row
    return post_index
