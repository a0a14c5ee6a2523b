"""Assigns each thread to a claim on arrival. A claim's index is that of its first thread.

The candidates are the claims of the most similar threads in the window. A logistic regression on
`compute_pair_features` gives the probability that two threads make the same claim, which is 0 if
their numbers or proper nouns differ. The thread joins the candidate whose latest threads give the
highest mean probability, if that is above `_JOIN_THRESHOLD`.
"""

import math

import numpy as np

from spreadwatch.core.jit import Record, jit_no_alloc, sigmoid
from spreadwatch.engine.claim_window import (
    MIN_SIMILARITY,
    SLOT_COUNT,
    compute_idf,
    compute_lexical_similarity,
    compute_semantic_similarity,
)
from spreadwatch.log.schema import NONE
from spreadwatch.model.text.terms import count_shared_numbers, has_entity_mismatch, has_term

_JOIN_THRESHOLD = 0.42  # a thread joins a claim only above this mean probability
_CANDIDATE_COUNT = 4  # the length of the window's `candidate_scores` and `candidate_slots`
_MAX_COMPARED_MEMBERS = 6  # of a claim's latest threads
# The time feature is log(min(gap, _MAX_GAP_HOURS) + _GAP_OFFSET_HOURS) / _LOG_GAP_SCALE.
_MAX_GAP_HOURS, _GAP_OFFSET_HOURS, _LOG_GAP_SCALE = 48, 0.2, 3
_CLAIMLESS_BUCKET_COUNT = SLOT_COUNT - 3
_CLAIMLESS_DUPLICATE_THRESHOLD = 0.99  # of lexical similarity


@jit_no_alloc
def assign_claim(
    window: Record,
    similar_count: int,
    threads: np.ndarray,
    thread_index: int,
    duplicate_index: int,
    weights: np.ndarray,
) -> None:
    """Set the `claim` of thread `thread_index`, and append the thread to that claim's list.

    `similar_count` is the used length of `window.similar_slots`. `duplicate_index` is the thread
    that it duplicates, or `thread_index` if there is none.
    """
    thread = threads[thread_index]
    if duplicate_index != thread_index:
        thread.claim = threads[duplicate_index].claim
    elif thread.has_claim:
        thread.claim = _find_best_claim(window, similar_count, threads, thread_index, weights)
    else:
        thread.claim = _group_claimless_thread(window, threads, thread_index)
    first_thread = threads[thread.claim]
    thread.previous_in_claim = NONE if thread.claim == thread_index else first_thread.last_in_claim
    first_thread.last_in_claim = thread_index


@jit_no_alloc
def _find_best_claim(
    window: Record, similar_count: int, threads: np.ndarray, thread_index: int, weights: np.ndarray
) -> int:
    """Return the claim that thread `thread_index` should join, or `thread_index` for a new one."""
    scores, slots = window.candidate_scores, window.candidate_slots
    scores[:], slots[:] = MIN_SIMILARITY, NONE
    for i in range(similar_count):
        slot = window.similar_slots[i]
        score = window.similarity[slot] * (np.float32(1) + window.time_decay[slot])
        if score > scores[_CANDIDATE_COUNT - 1] and window.similarity[slot] >= MIN_SIMILARITY:
            rank = _CANDIDATE_COUNT - 1
            while rank and score > scores[rank - 1]:
                scores[rank], slots[rank], rank = scores[rank - 1], slots[rank - 1], rank - 1
            scores[rank], slots[rank] = score, slot
    best_claim, best_probability = thread_index, _JOIN_THRESHOLD
    for rank in range(_CANDIDATE_COUNT):
        if slots[rank] == NONE:
            break
        claim_index = slots[rank] = threads[window.thread[slots[rank]]].claim
        is_evaluated = False
        for earlier_rank in range(rank):
            is_evaluated |= slots[earlier_rank] == claim_index
        probability = (
            0.0
            if is_evaluated
            else _compute_join_probability(window, threads, thread_index, claim_index, weights)
        )
        if probability > best_probability:
            best_claim, best_probability = claim_index, probability
    return best_claim


@jit_no_alloc
def _compute_join_probability(
    window: Record, threads: np.ndarray, thread_index: int, claim_index: int, weights: np.ndarray
) -> float:
    """Return the mean same-claim probability of a thread with a claim's latest threads."""
    member_index, probability_sum, member_count = threads[claim_index].last_in_claim, 0.0, 0
    while member_index != NONE and member_count < _MAX_COMPARED_MEMBERS:
        logit = 0.0
        for i, feature in enumerate(
            compute_pair_features(window, threads[thread_index], threads[member_index])
        ):
            logit += weights[i] * feature
        probability_sum += sigmoid(logit) * (
            not has_entity_mismatch(
                threads[thread_index].key_terms, threads[member_index].key_terms
            )
        )
        member_index, member_count = threads[member_index].previous_in_claim, member_count + 1
    return probability_sum / member_count


@jit_no_alloc
def compute_pair_features(
    window: Record, new_thread: Record, old_thread: Record
) -> tuple[float, ...]:
    """Return the inputs of the grouping regression for two threads, as in `PAIR_FEATURE_NAMES`.

    They are a bias, the lexical similarity, the IDF-weighted fraction of shared terms, whether a
    number is shared, the log of the time gap, and the semantic similarity.
    """
    shared_idf = old_idf_sum = 0.0
    for i in range(old_thread.key_terms.term_count):
        idf = compute_idf(window, old_thread.key_terms.term_hashes[i])
        old_idf_sum += idf
        shared_idf += idf * has_term(new_thread.key_terms, old_thread.key_terms.term_hashes[i])
    return (
        1.0,
        compute_lexical_similarity(new_thread, old_thread),
        shared_idf / math.sqrt(max(old_idf_sum * new_thread.idf_sum, 1e-9)),
        1.0 * (count_shared_numbers(new_thread.key_terms, old_thread.key_terms) > 0),
        math.log(
            min(abs(new_thread.time - old_thread.time) / 3600, _MAX_GAP_HOURS) + _GAP_OFFSET_HOURS
        )
        / _LOG_GAP_SCALE,
        compute_semantic_similarity(new_thread.embedding, old_thread.embedding)
        if window.semantic_weight[new_thread.window_slot]
        else 0.0,
    )


@jit_no_alloc
def _group_claimless_thread(window: Record, threads: np.ndarray, thread_index: int) -> int:
    """Return the claim of an earlier duplicate of a thread without `has_claim`, or `thread_index`.

    Such threads are not kept in the window, so this looks up and updates a small hash table.
    """
    thread = threads[thread_index]
    bucket = np.int64(thread.term_signature % np.uint64(_CLAIMLESS_BUCKET_COUNT))
    other_index = window.claimless_threads[bucket]
    window.claimless_threads[bucket] = thread_index
    is_duplicate = (
        other_index != NONE
        and thread.key_terms.term_count > 0
        and compute_lexical_similarity(thread, threads[other_index])
        > _CLAIMLESS_DUPLICATE_THRESHOLD
    )
    return threads[other_index].claim if is_duplicate else thread_index
