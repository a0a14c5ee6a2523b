"""Summarises a claim's current state, for claim updates and for queries.

Denials are left out of its wording, source, risk and reach, unless all of its threads are denials.
"""

from typing import Any

import numpy as np
from msgspec import defstruct

from spreadwatch.core.jit import Record, jit, jit_inline, jit_no_alloc, make_struct_dtype
from spreadwatch.engine.claim_window import compute_lexical_similarity
from spreadwatch.engine.claims import risk, thread_status
from spreadwatch.engine.counters import COUNTER, add_count
from spreadwatch.engine.state import EngineState, get_post
from spreadwatch.engine.users.actions import AMPLIFIER, ORIGINATOR
from spreadwatch.engine.users.ranking import compute_reach, count_direct_audience
from spreadwatch.log.schema import NONE, VerdictKind

MAX_REPRESENTATIVES = 12  # of a claim's threads with the most posts
MAX_TOP_USERS = 5  # of a claim's spreaders, and of its challengers
_HOUR_SECONDS = 3600
_CENTRALITY_TOLERANCE = 1e-4  # so that rounding does not outrank a thread with more posts
# What is counted for each user. Each is the second half of a key in the table of counts.
_REPOSTS, _CHALLENGES, _THREADS = range(3)
_FOLLOWER_BITS = 32  # a user's sort key is their count, shifted by this, plus their audience

# Each list is in descending order, and is padded with NONE.
CLAIM_SUMMARY = make_struct_dtype(
    risk="f8",  # the mean over its threads, weighted by their posts
    reach="f8",
    claim="i4",
    row="i4",  # these two are set only in a claim update: its cause and its status
    status="i4",
    verdict="i4",  # a `VerdictKind`
    thread_count="i4",
    post_count="i4",
    repost_count="i4",
    challenge_count="i4",
    last_hour_post_count="i4",  # by the incident's clock
    previous_hour_post_count="i4",
    source_thread="i4",  # its first thread
    wording_row="i4",  # the opening post of the representative that is most like the others
    representatives=f"({MAX_REPRESENTATIVES},)i4",  # thread indices, by post count
    # The source, who may be NONE, and then the users who started it or drew reposts, by reposts.
    users=f"({1 + MAX_TOP_USERS},)i4",
    reposts_drawn=f"({1 + MAX_TOP_USERS},)i4",  # these two have one item for each of `users`
    screen_name_rows=f"({1 + MAX_TOP_USERS},)i4",
    challengers=f"({MAX_TOP_USERS},)i4",  # user indices, by challenge count
    is_replay="?",
)
_ClaimSummary = defstruct("_ClaimSummary", CLAIM_SUMMARY.names or (), gc=False)


def unpack_summaries(summaries: np.ndarray) -> list[Any]:
    """Return the `CLAIM_SUMMARY` records in `summaries` as structs of Python values."""
    columns = (summaries[name].tolist() for name in _ClaimSummary.__struct_fields__)
    return list(map(_ClaimSummary, *columns, strict=True))


@jit
def summarise_claim(state: EngineState, claim_index: int, summary: Record) -> None:
    """Fill the zeroed `summary` for claim `claim_index`, in time linear in the claim's posts."""
    threads, slot_count, has_assertion = state.threads, 8, False
    thread_index = threads[claim_index].last_in_claim
    while thread_index != NONE:
        summary.thread_count += 1
        summary.post_count += threads[thread_index].post_count
        has_assertion |= not threads[thread_index].is_denial
        thread_index = threads[thread_index].previous_in_claim
    while slot_count < 2 * (summary.post_count + 2 * summary.thread_count):
        slot_count *= 2
    counts, sort_keys = np.zeros(slot_count, COUNTER), np.zeros((3, MAX_REPRESENTATIVES), np.int64)
    summary.claim, summary.verdict = claim_index, threads[claim_index].claim_verdict
    summary.is_replay = state.totals[0].is_replay
    _add_threads(state, summary, has_assertion, counts, sort_keys)
    summary.users[0] = threads[summary.source_thread].author
    for i in range(len(summary.users)):
        user_index = summary.users[i]
        if user_index != NONE:
            summary.reposts_drawn[i] = add_count(counts, user_index, _REPOSTS, 0)
            summary.screen_name_rows[i] = state.users[user_index].screen_name_row
    summary.wording_row = threads[_find_central_thread(threads, summary)].opening_row


@jit_no_alloc
def _add_threads(
    state: EngineState,
    summary: Record,
    has_assertion: bool,
    counts: np.ndarray,
    sort_keys: np.ndarray,
) -> None:
    """Add each thread of the claim to `summary`, from the newest to the first.

    The rows of `sort_keys` belong to its representatives, its spreaders and its challengers.
    """
    summary.representatives[:] = summary.users[:] = summary.challengers[:] = NONE
    thread_index, audience, weight_sum = state.threads[summary.claim].last_in_claim, 0, 0
    while thread_index != NONE:
        thread = state.threads[thread_index]
        if not (has_assertion and thread.is_denial):
            summary.source_thread = thread_index
            sort_key = (thread.post_count << 32) - thread.opening_row
            _offer_item(summary.representatives, sort_keys[0], thread_index, sort_key)
            summary.risk += thread.post_count * (
                risk.get_risk(state.window[0], state.threads, thread_index)
                if thread.verdict == VerdictKind.UNJUDGED
                else 1.0 * (thread.verdict == VerdictKind.RUMOUR)
            )
            weight_sum += thread.post_count
            if thread.author != NONE and add_count(counts, thread.author, _THREADS, 1) == 1:
                audience += count_direct_audience(state.users[thread.author].followers)
        if thread.source_post < NONE:
            _add_users(state, summary, get_post(state, thread.source_post), counts, sort_keys)
        post_row = thread.last_post_row
        while post_row != NONE:
            post = state.posts[post_row]
            age_hours = (state.totals[0].clock - post.time) / _HOUR_SECONDS
            summary.last_hour_post_count += age_hours < 1
            summary.previous_hour_post_count += 1 <= age_hours < 2
            summary.repost_count += post.is_repost
            summary.challenge_count += post.is_challenge
            if post.repost_count or post.is_challenge or post.action == ORIGINATOR:
                _add_users(state, summary, post, counts, sort_keys)
            post_row = post.previous_post_row
        thread_index = thread.previous_in_claim
    summary.risk /= weight_sum
    summary.reach = compute_reach(audience, summary.post_count - summary.thread_count)


@jit_no_alloc
def _add_users(
    state: EngineState, summary: Record, post: Record, counts: np.ndarray, sort_keys: np.ndarray
) -> None:
    """Count `post` for its author, and offer them to the spreaders or challengers of `summary`."""
    if post.user == NONE:
        return
    audience = count_direct_audience(state.users[post.user].followers)
    if post.is_challenge:
        count = add_count(counts, post.user, _CHALLENGES, 1)
        _offer_item(
            summary.challengers, sort_keys[2], post.user, count << _FOLLOWER_BITS | audience
        )
    elif post.action in (ORIGINATOR, AMPLIFIER):
        count = add_count(counts, post.user, _REPOSTS, post.repost_count)
        if not (post.is_dismissed or thread_status.is_cleared(state.threads[post.thread])):
            _offer_item(
                summary.users[1:], sort_keys[1], post.user, count << _FOLLOWER_BITS | audience
            )


@jit_no_alloc
def _offer_item(items: np.ndarray, sort_keys: np.ndarray, item: int, sort_key: int) -> None:
    """Insert `item` into the top list `items`, or move it up, now that its key is `sort_key`.

    An item's key must never decrease. Of equal keys, the one that is offered last comes first.
    """
    rank = 0
    while rank < len(items) - 1 and items[rank] != item:
        rank += 1
    if sort_key < sort_keys[rank]:
        return
    while rank and sort_key >= sort_keys[rank - 1]:
        items[rank], sort_keys[rank], rank = items[rank - 1], sort_keys[rank - 1], rank - 1
    items[rank], sort_keys[rank] = item, sort_key


@jit_inline
def _find_central_thread(threads: np.ndarray, summary: Record) -> int:
    """Return the representative with the highest total lexical similarity to all of them."""
    best_index, best_centrality = summary.representatives[0], 0.0
    for thread_index in summary.representatives:
        centrality = 0.0
        for other_index in summary.representatives:
            if thread_index != NONE and other_index != NONE:
                centrality += compute_lexical_similarity(
                    threads[thread_index], threads[other_index]
                )
        if centrality > best_centrality + _CENTRALITY_TOLERANCE:
            best_index, best_centrality = thread_index, centrality
    return best_index
