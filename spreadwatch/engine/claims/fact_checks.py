"""Matches threads with fact-checks, of any age and in any number.

A thread matches lexically if it has 70% of the fact-check's terms, or all of four or fewer, and two
thirds of those that are not proper nouns. It matches semantically if its embedding is much more
similar to the fact-check's than to those of the threads around it. Different numbers or proper
nouns rule out both. A fact-check whose text is itself a denial matches nothing, since clearing it
would clear the claim that it denies.

A lexical match lacks at most k = `_get_max_missing_terms` terms, so it has one of any k + 1. Each
fact-check is therefore indexed under k + 1 of its terms, those with the shortest posting lists.
"""

import numpy as np

from spreadwatch.core.jit import Record, jit_no_alloc, popcount
from spreadwatch.engine.claim_window import compute_semantic_similarity
from spreadwatch.engine.state import BLOCK_SIZE, EngineState
from spreadwatch.log.schema import NONE, VerdictKind
from spreadwatch.model.text.phrases import has_same_polarity
from spreadwatch.model.text.terms import compute_term_signature, has_entity_mismatch, has_term

_MIN_TERM_COUNT = 3  # a fact-check with fewer terms has no lexical match
_MAX_FULL_MATCH_TERM_COUNT = 4  # a thread must have every term of a fact-check this short
_SEMANTIC_MARGIN = 0.55  # required above the thread's `mean_semantic_similarity`
_POLARITY_MISMATCH_DIVISOR = 100  # of the match score, if only one of the two has a negation
_MAX_SCANNED_BLOCKS = 16  # of each term's posting list, newest first
MAX_SCANNED_THREADS = 65_536  # a new fact-check is compared with this many of the latest threads


@jit_no_alloc
def index_next_fact_check(state: EngineState) -> int:
    """Index the first unapplied fact-check, deactivate any that it replaces; return its index."""
    totals = state.totals[0]
    fact_check_index = totals.fact_checks
    totals.fact_checks += 1
    fact_check = state.fact_checks[fact_check_index]
    key_terms = fact_check.claim_features.key_terms
    signature = compute_term_signature(key_terms)
    fact_check.is_active, indexed_term_mask = fact_check.verdict != VerdictKind.WITHDRAWAL, 0
    if fact_check.replaced_index != NONE:
        state.fact_checks[fact_check.replaced_index].is_active = False
    for _ in range(
        _get_max_missing_terms(key_terms.term_count) + 1
        if key_terms.term_count >= _MIN_TERM_COUNT and fact_check.is_active
        else 0
    ):
        min_length, term_index = np.inf, 0
        for i in range(key_terms.term_count):
            length = _get_posting_list(state, key_terms.term_hashes[i]).length
            if not indexed_term_mask >> i & 1 and length < min_length:
                min_length, term_index = length, i
        indexed_term_mask |= 1 << term_index
        posting_list = _get_posting_list(state, key_terms.term_hashes[term_index])
        if not posting_list.length % BLOCK_SIZE:
            new_block = state.posting_blocks[totals.block_count]
            new_block.next_block, posting_list.head_block = (
                posting_list.head_block,
                totals.block_count,
            )
            new_block.fact_check_indices[:] = NONE
            totals.block_count += 1
        block = state.posting_blocks[posting_list.head_block]
        slot = posting_list.length % BLOCK_SIZE
        block.term_signatures[slot] = signature
        block.max_missing_terms[slot] = _get_max_missing_terms(key_terms.term_count)
        block.fact_check_indices[slot] = fact_check_index
        posting_list.length += 1
    return fact_check_index


@jit_no_alloc
def match_thread(state: EngineState, thread: Record) -> None:
    """Set `thread.fact_check` to its best match among the active fact-checks, or to NONE."""
    thread.match_score, thread.fact_check = 0, NONE
    if not (state.totals[0].fact_checks and thread.has_claim):
        return
    for i in range(thread.key_terms.term_count):
        block_index = _get_posting_list(state, thread.key_terms.term_hashes[i]).head_block
        for _ in range(_MAX_SCANNED_BLOCKS):
            if block_index == NONE:
                break
            block = state.posting_blocks[block_index]
            for j in range(BLOCK_SIZE):
                missing_count = popcount(block.term_signatures[j] & ~thread.term_signature)
                fact_check_index = block.fact_check_indices[j]
                if missing_count <= block.max_missing_terms[j] and fact_check_index != NONE:
                    update_best_match(state, thread, fact_check_index)
            block_index = block.next_block
    for fact_check_index in range(state.totals[0].fact_checks if thread.embedding.any() else 0):
        if _score_semantic_match(state.fact_checks[fact_check_index].claim_features, thread):
            update_best_match(state, thread, fact_check_index)


@jit_no_alloc
def find_next_candidate(state: EngineState, fact_check_index: int, previous_index: int) -> int:
    """Return the first thread after `previous_index` that may match a fact-check, or NONE.

    Only the latest `MAX_SCANNED_THREADS` are scanned. Pass NONE as `previous_index` to start.
    """
    claim_features = state.fact_checks[fact_check_index].claim_features
    scan_end = state.totals[0].thread_scan_end
    signature = compute_term_signature(claim_features.key_terms)
    max_missing_terms = _get_max_missing_terms(claim_features.key_terms.term_count)
    has_embedding = claim_features.embedding.any()
    for thread_index in range(max(previous_index + 1, scan_end - MAX_SCANNED_THREADS), scan_end):
        if popcount(signature & ~state.term_signatures[thread_index]) <= max_missing_terms:
            return thread_index
        if has_embedding and _score_semantic_match(claim_features, state.threads[thread_index]):
            return thread_index
    return NONE


@jit_no_alloc
def update_best_match(state: EngineState, thread: Record, fact_check_index: int) -> bool:
    """Make fact-check `fact_check_index` the match of `thread` if it beats the current one.

    Return whether it did.
    """
    match_score = score_match(state.fact_checks[fact_check_index], thread)
    if not match_score or match_score < thread.match_score:
        return False
    if match_score == thread.match_score and _get_rank(state, fact_check_index) <= _get_rank(
        state, thread.fact_check
    ):
        return False
    thread.match_score, thread.fact_check = match_score, fact_check_index
    return True


@jit_no_alloc
def score_match(fact_check: Record, thread: Record) -> np.float32:
    """Return how well `thread` matches the `FACT_CHECK_STATE` record `fact_check`; 0 if not."""
    claim_features = fact_check.claim_features
    if (
        claim_features.is_textual_denial
        or not (fact_check.is_active and thread.has_claim)
        or has_entity_mismatch(claim_features.key_terms, thread.key_terms)
    ):
        return np.float32(0)
    raw_score = max(
        _score_lexical_match(claim_features.key_terms, thread.key_terms),
        _score_semantic_match(claim_features, thread),
    )
    divisor = 1 if has_same_polarity(claim_features, thread) else _POLARITY_MISMATCH_DIVISOR
    return np.float32(raw_score / divisor)


@jit_no_alloc
def may_match(claim_features: Record, signature: np.uint64, thread: Record) -> bool:
    """Return false if `thread` cannot match a fact-check whose terms have `signature`.

    It is much cheaper than `score_match`.
    """
    max_missing_terms = _get_max_missing_terms(claim_features.key_terms.term_count)
    return (
        popcount(signature & ~thread.term_signature) <= max_missing_terms or thread.embedding.any()
    )


@jit_no_alloc
def _get_rank(state: EngineState, index: int) -> tuple[bool, float, bool, int]:
    """Return the sort key that breaks ties between fact-checks with equal match scores.

    A desk's verdict wins, then the later date, then a verdict that clears, then the later `index`.
    """
    fact_check = state.fact_checks[index]
    return (
        fact_check.is_desk_verdict,
        fact_check.date,
        fact_check.verdict in (VerdictKind.NON_RUMOUR, VerdictKind.TRUE_RUMOUR),
        index,
    )


@jit_no_alloc
def _score_lexical_match(fact_check_terms: Record, thread_terms: Record) -> float:
    """Return the score of a lexical match between two sets of key terms, or 0 if there is none.

    It rises with the shared terms, and is above 1 so that it outranks the less reliable semantic
    match. A common term is one that is not a proper noun.
    """
    shared_count = common_count = shared_common_count = 0
    for i in range(fact_check_terms.term_count):
        is_shared = has_term(thread_terms, fact_check_terms.term_hashes[i])
        is_proper_noun = fact_check_terms.proper_noun_mask >> i & 1
        shared_count += is_shared
        common_count = common_count + 1 - is_proper_noun
        shared_common_count = shared_common_count + is_shared * (1 - is_proper_noun)
    has_enough_terms = shared_count >= max(
        fact_check_terms.term_count - _get_max_missing_terms(fact_check_terms.term_count),
        _MIN_TERM_COUNT,
    )
    return (
        (1 + shared_count * shared_count / fact_check_terms.term_count)
        * (3 * shared_common_count >= 2 * common_count)
        if has_enough_terms
        else 0.0
    )


@jit_no_alloc
def _score_semantic_match(claim_features: Record, thread: Record) -> float:
    """Return the semantic similarity of a fact-check to `thread`, or 0 if too low for a match."""
    similarity = compute_semantic_similarity(claim_features.embedding, thread.embedding)
    return similarity if similarity >= _SEMANTIC_MARGIN + thread.mean_semantic_similarity else 0.0


@jit_no_alloc
def _get_max_missing_terms(term_count: int) -> int:
    """Return how many of a fact-check's `term_count` terms a matching thread may lack."""
    return 3 * term_count // 10 if term_count > _MAX_FULL_MATCH_TERM_COUNT else 0


@jit_no_alloc
def _get_posting_list(state: EngineState, term_hash: int) -> Record:
    return state.posting_lists[term_hash & (len(state.posting_lists) - 1)]
