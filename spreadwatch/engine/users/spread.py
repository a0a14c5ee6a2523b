"""Counts the spread that each user causes: reposts drawn, h-index and distinct claims.

A post counts for its author while it is evidence, and is a root post or a repeat. Each post records
how it was counted, so `sync_post` can be called after any change to it or to its thread.

`EngineState.counters` holds two kinds of count for each user:

    (user, claim)    the evidence weight of their counted posts in that claim
    (user, -level)   their counted posts that drew at least `level` reposts

One repost changes one level, so the h-index costs constant time for each repost.
"""

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc
from spreadwatch.engine.counters import add_count
from spreadwatch.engine.state import EngineState
from spreadwatch.engine.users.actions import (
    AMPLIFIER,
    MIN_EVIDENCE_WEIGHT,
    ORIGINATOR,
    is_in_suspect_thread,
)
from spreadwatch.log.schema import NONE


@jit_no_alloc
def sync_post(state: EngineState, post: Record) -> None:
    """Update its author's counts and the totals for the current state of `post`."""
    thread = state.threads[post.thread]
    is_spreading = post.action in (ORIGINATOR, AMPLIFIER) and is_in_suspect_thread(
        post, thread.verdict
    )
    state.totals[0].rumour_reposts += post.repost_count * (
        int(is_spreading) - int(post.is_counted_in_totals)
    )
    post.is_counted_in_totals = is_spreading
    claim_index = NONE
    if is_spreading and post.user != NONE and not post.is_dismissed:
        claim_index = thread.claim if thread.has_claim_features else post.thread
    is_false = claim_index != NONE and post.action == ORIGINATOR and thread.proved_false
    if claim_index != post.counted_claim or is_false != post.is_counted_as_false:
        _count_post(state, post, -1)
        post.counted_claim, post.is_counted_as_false = claim_index, is_false
        _count_post(state, post, 1)


@jit_inline
def credit_response(state: EngineState, post: Record, repost_count: int, caused_count: int) -> None:
    """Add `repost_count` and `caused_count`, each 0 or 1, to those fields of `post`."""
    post.repost_count += repost_count
    post.caused_count += caused_count
    state.totals[0].rumour_reposts += repost_count * post.is_counted_in_totals
    if post.counted_claim != NONE:
        state.users[post.user].caused_post_count += caused_count
        if repost_count:
            _count_repost(state, post, post.repost_count, 1)


@jit_inline
def _count_post(state: EngineState, post: Record, sign: int) -> None:
    """Add `post` to its author's counts under `counted_claim` (`sign` 1), or remove it (-1)."""
    if post.counted_claim == NONE:
        return
    user, weight_change = state.users[post.user], sign * post.evidence_weight
    weight = add_count(state.counters, post.user, post.counted_claim, weight_change)
    user.claim_count += int(weight >= MIN_EVIDENCE_WEIGHT) - int(
        weight - weight_change >= MIN_EVIDENCE_WEIGHT
    )
    user.false_thread_count += sign * post.is_counted_as_false
    user.caused_post_count += sign * post.caused_count
    for index in range(post.repost_count):  # a removal takes the highest level first
        _count_repost(state, post, index + 1 if sign > 0 else post.repost_count - index, sign)


@jit_inline
def _count_repost(state: EngineState, post: Record, level: int, sign: int) -> None:
    """Add repost number `level` of `post` to its author's counts (`sign` 1), or remove it (-1)."""
    user = state.users[post.user]
    user.reposts_drawn += sign
    user.has_drawn_reposts = True
    if add_count(state.counters, post.user, -level, sign) >= level:
        user.h_index = max(user.h_index, level)
    elif level == user.h_index:
        user.h_index -= 1
