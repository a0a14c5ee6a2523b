"""Classifies a thread as denying or asserting a claim, and applies decisions on other threads.

Similarity to rumours is not enough for an alert, since discussion of a claim is similar to it too.
Only a thread that asserts a rumour can be suspect before its own verdict.

A thread's `is_denial` and `status` are functions of the current verdicts and active fact-checks.
`update_status` is their only definition, and `spreadwatch.engine.decisions` determines when to call
it. A decided thread is one that is cleared or has proved false.
"""

import numpy as np

from spreadwatch.core.jit import Record, jit_no_alloc, sigmoid
from spreadwatch.engine.claim_window import compute_lexical_similarity, compute_semantic_similarity
from spreadwatch.engine.state import EXONERATED, OPEN, REFUTED, EngineState
from spreadwatch.log.schema import NONE, VerdictKind
from spreadwatch.model.text.phrases import has_contradiction, has_same_polarity
from spreadwatch.model.text.terms import has_entity_mismatch

# The minimum similarities of threads with the same subject, the same claim and the same words.
SAME_SUBJECT_THRESHOLD, PARAPHRASE_THRESHOLD, DUPLICATE_THRESHOLD = 0.4, 0.7, 0.8
UNVERIFIED_TTL_SECONDS = 3 * 3600  # after this, an unverified claim may have been confirmed
_MAX_COMPARED_THREADS = 256  # a thread is compared with this many of its claim's decided threads


@jit_no_alloc
def link_similar_threads(
    window: Record, similar_count: int, threads: np.ndarray, claim_features: Record
) -> int:
    """Link a new thread to the one that it paraphrases or contradicts, and set its stance flags.

    Return the index of the thread that it duplicates, or its own index if there is none.
    `similar_count` is the used length of `window.similar_slots`.
    """
    thread = threads[claim_features.thread]
    nearest_index = duplicate_index = claim_features.thread
    max_similarity, max_lexical_similarity = SAME_SUBJECT_THRESHOLD, DUPLICATE_THRESHOLD
    for i in range(similar_count):
        slot = window.similar_slots[i]
        similarity = max(window.lexical_similarity[slot], window.semantic_similarity[slot])
        other = threads[window.thread[slot]]
        if similarity >= max_similarity and not other.is_textual_denial:
            nearest_index, max_similarity = window.thread[slot], similarity
        if window.lexical_similarity[slot] >= max_lexical_similarity and not has_entity_mismatch(
            thread.key_terms, other.key_terms
        ):
            duplicate_index = window.thread[slot]
            max_lexical_similarity = window.lexical_similarity[slot]
    other = threads[nearest_index]
    thread.is_textual_denial = thread.is_denial = (
        claim_features.is_textual_denial or has_contradiction(claim_features.negations, other)
    )
    thread.reads_as_rumour = thread.prior_probability > sigmoid(
        -claim_features.refresh_logit_offset[1]
    )
    thread.reads_as_rumour &= not claim_features.negations.count
    if nearest_index == claim_features.thread:
        return duplicate_index
    # With opposite polarity, only lexical similarity makes a paraphrase: negations are matched
    # against a claim's own words.
    if max_similarity >= PARAPHRASE_THRESHOLD and (
        has_same_polarity(thread, other)
        or compute_lexical_similarity(thread, other) >= PARAPHRASE_THRESHOLD
    ):
        thread.paraphrase_of = nearest_index
    if has_contradiction(other.negations, thread):
        thread.contradicted_thread = nearest_index
        thread.next_contradicting_thread = other.first_contradicting_thread
        other.first_contradicting_thread = claim_features.thread
    return duplicate_index


@jit_no_alloc
def asserts_rumour(threads: np.ndarray, thread: Record) -> bool:
    """Return whether `thread` reads as a rumour, or paraphrases one judged before it arrived."""
    if thread.reads_as_rumour or thread.paraphrase_of == NONE:
        return thread.has_claim and thread.reads_as_rumour
    other = threads[thread.paraphrase_of]
    is_recent = other.proved_false or thread.time - other.time < UNVERIFIED_TTL_SECONDS
    was_judged = other.verdict == VerdictKind.RUMOUR and other.verdict_row < thread.opening_row
    return thread.has_claim and was_judged and is_recent


@jit_no_alloc
def update_status(state: EngineState, thread: Record) -> bool:
    """Set `is_denial`, `fact_check_verdict` and `status` of `thread`.

    Return whether its posts must be recounted.
    """
    claim, fact_check_verdict = state.threads[thread.claim], VerdictKind.UNJUDGED.value
    is_denial = thread.is_textual_denial
    if thread.contradicted_thread != NONE:
        is_denial |= state.threads[thread.contradicted_thread].verdict == VerdictKind.RUMOUR
    if thread.fact_check != NONE:
        fact_check = state.fact_checks[thread.fact_check]
        claim_features = fact_check.claim_features
        is_denial |= has_contradiction(thread.negations, claim_features)
        is_denial |= fact_check.verdict in (
            VerdictKind.RUMOUR,
            VerdictKind.FALSE_RUMOUR,
        ) and has_contradiction(claim_features.negations, thread)
        # A thread that may doubt the claim keeps the match for display, but not its verdict.
        if (
            has_same_polarity(thread, claim_features)
            and thread.key_terms.is_hypothetical <= claim_features.key_terms.is_hypothetical
        ):
            fact_check_verdict = fact_check.verdict
    status = OPEN
    if thread.cleared_by_duplicate != NONE or (
        fact_check_verdict in (VerdictKind.NON_RUMOUR, VerdictKind.TRUE_RUMOUR)
        and not claim.false_thread_count
    ):
        status = EXONERATED
    elif (
        thread.refuted_by_duplicate != NONE
        or fact_check_verdict in (VerdictKind.RUMOUR, VerdictKind.FALSE_RUMOUR)
    ) and not (claim.cleared_thread_count or is_denial):
        status = REFUTED
    is_changed = is_denial != thread.is_denial or (
        status != thread.status and thread.verdict == VerdictKind.UNJUDGED
    )
    thread.is_denial = is_denial
    thread.fact_check_verdict = fact_check_verdict
    thread.status = status
    return is_changed


@jit_no_alloc
def relink_decided_duplicates(threads: np.ndarray, thread: Record) -> None:
    """Recompute `cleared_by_duplicate` and `refuted_by_duplicate` of `thread`.

    It is compared with the latest decided threads of its claim.
    """
    claim = threads[thread.claim]
    thread.cleared_by_duplicate = thread.refuted_by_duplicate = NONE
    decided_index = claim.first_decided
    for _ in range(_MAX_COMPARED_THREADS):
        may_be_cleared = thread.cleared_by_duplicate == NONE and claim.cleared_thread_count > 0
        may_be_refuted = thread.refuted_by_duplicate == NONE and claim.false_thread_count > 0
        if decided_index == NONE or not (may_be_cleared or may_be_refuted):
            break
        link_if_decided_duplicate(threads, thread, decided_index)
        decided_index = threads[decided_index].next_decided


@jit_no_alloc
def link_if_decided_duplicate(threads: np.ndarray, thread: Record, decided_index: int) -> None:
    """Link `thread` to thread `decided_index`, if that is a cleared or false near-duplicate."""
    decided_thread = threads[decided_index]
    if is_cleared(decided_thread):
        if thread.cleared_by_duplicate == NONE and _is_near_duplicate(decided_thread, thread):
            thread.cleared_by_duplicate = decided_index
    elif decided_thread.proved_false and thread.refuted_by_duplicate == NONE:
        is_hedged = thread.key_terms.is_hypothetical > decided_thread.key_terms.is_hypothetical
        if not is_hedged and _is_near_duplicate(decided_thread, thread):
            thread.refuted_by_duplicate = decided_index


@jit_no_alloc
def add_to_unjudged_list(threads: np.ndarray, thread_index: int) -> None:
    """Add thread `thread_index` to its claim's list of threads that other verdicts can affect.

    A thread that is already in the list, or lacks `has_claim`, is skipped.
    """
    thread = threads[thread_index]
    if thread.has_claim and not thread.is_in_unjudged_list:
        first_thread = threads[thread.claim]
        thread.is_in_unjudged_list = True
        thread.next_unjudged = first_thread.first_unjudged
        first_thread.first_unjudged = thread_index


@jit_no_alloc
def update_claim_counts(threads: np.ndarray, thread_index: int, sign: int) -> bool:
    """Add a thread's verdict to its claim's counts if `sign` is 1, or remove it if `sign` is -1.

    Return whether the verdict can affect the claim's other threads. If so, the thread is also added
    to the claim's decided list.
    """
    thread = threads[thread_index]
    if not (
        thread.has_claim
        and not thread.is_textual_denial
        and (thread.proved_false or is_cleared(thread))
    ):
        return False
    first_thread = threads[thread.claim]
    first_thread.false_thread_count += sign * thread.proved_false
    first_thread.cleared_thread_count += sign * is_cleared(thread)
    if not thread.is_in_decided_list:
        thread.is_in_decided_list, thread.next_decided = True, first_thread.first_decided
        first_thread.first_decided = thread_index
    return True


@jit_no_alloc
def is_cleared(thread: Record) -> bool:
    """Return whether `thread` was judged a non-rumour, or a rumour that proved true."""
    return thread.verdict in (VerdictKind.NON_RUMOUR, VerdictKind.TRUE_RUMOUR)


@jit_no_alloc
def has_same_subject(thread: Record, other: Record) -> bool:
    """Return whether the claims of two threads are lexically similar enough to share a subject."""
    return compute_lexical_similarity(thread, other) >= SAME_SUBJECT_THRESHOLD


@jit_no_alloc
def _is_near_duplicate(decided_thread: Record, thread: Record) -> bool:
    """Return whether `thread` paraphrases `decided_thread`, with the same polarity and entities."""
    return (
        not thread.is_textual_denial
        and has_same_polarity(decided_thread, thread)
        and not has_entity_mismatch(decided_thread.key_terms, thread.key_terms)
        and max(
            compute_lexical_similarity(decided_thread, thread),
            compute_semantic_similarity(decided_thread.embedding, thread.embedding),
        )
        >= PARAPHRASE_THRESHOLD
    )
