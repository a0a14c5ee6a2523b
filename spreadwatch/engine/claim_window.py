"""A ring buffer of the latest claims, with their similarities and kernel ridge regression.

Two regressions share the kernel. `predicted_residual` estimates how far a verdict will differ from
the thread's `smoothed_prior`, and `predicted_true` whether the claim will prove true.
`spreadwatch.engine.claims.risk` gives the formulas.
"""

import math

import numpy as np

from spreadwatch.core.jit import Record, jit_no_alloc, make_struct_dtype, popcount
from spreadwatch.log.schema import CLAIM_BIT_COUNT, EMBEDDING_DIM, EMBEDDING_NORM, NONE

SLOT_COUNT = 1024  # the window's capacity, in threads
MIN_SIMILARITY = 0.2  # a new claim is neither linked nor grouped with a less similar one
FIT_STEP_COUNT = 3  # coordinate descent steps for each verdict
RIDGE_PENALTY = np.float32(0.5)
_SELF_KERNEL = 2.7  # the kernel of a claim with itself
_BITSET_WORDS = CLAIM_BIT_COUNT // 64  # 64-bit words in `token_bits`
_ROW_BYTES = SLOT_COUNT // 8  # the length of one row of `inverted_index`
_ONE, _HALF = np.float32(1), np.float32(0.5)
_RECENCY_WEIGHT = np.float32(1.3)  # of `time_decay` in the kernel
_HALF_DECAY_HOURS = np.float32(2)  # the time difference at which `time_decay` is 0.5
_SEMANTIC_WEIGHT = 0.7  # of `semantic_similarity` in `similarity`, for a claim with an embedding
_TERM_BUCKET_COUNT = 8192
_LOG_TABLE = np.log(np.arange(SLOT_COUNT + 2) + 0.5)  # log(n + 0.5), for the smoothed IDF
_COLUMN = f"({SLOT_COUNT},)"
CLAIM_WINDOW = make_struct_dtype(
    token_bits=f"({SLOT_COUNT},{_BITSET_WORDS})u8",
    # For each bit, the slots whose claims have it. A claim has few bits, so it reads few rows.
    # In a row, slot j is bit j // _ROW_BYTES of byte j % _ROW_BYTES.
    inverted_index=f"({CLAIM_BIT_COUNT},{_ROW_BYTES})u1",
    shared_bit_count=_COLUMN + "u1",  # scratch counters
    embedding=f"({SLOT_COUNT},{EMBEDDING_DIM})i1",
    semantic_weight=_COLUMN + "f4",  # of `semantic_similarity` in `similarity`; 0 if no embedding
    time_hours=_COLUMN + "f8",  # since 1970
    bit_count=_COLUMN + "f4",  # set bits in `token_bits`
    inverse_norm=_COLUMN + "f4",  # of the centred bit vector; 0 marks an empty slot
    prior_probability=_COLUMN + "f4",  # these two are copies of the thread's fields
    own_repetition_bias=_COLUMN + "f4",
    target_residual=_COLUMN + "f4",  # regression target: rumour label (0 or 1) - `smoothed_prior`
    is_judged=_COLUMN + "f4",  # 0 or 1, used as the sample weight
    dual_coef=_COLUMN + "f4",  # of the residual regression
    target_true=_COLUMN + "f4",  # target of the proved-true regression: 0 or 1
    true_dual_coef=_COLUMN + "f4",  # of the proved-true regression
    predicted_true=_COLUMN + "f4",  # fitted value of the proved-true regression
    predicted_residual=_COLUMN + "f4",  # fitted value of the residual regression
    # These four relate each slot to the claim that was compared last.
    lexical_similarity=_COLUMN + "f4",  # correlation of their `token_bits`
    semantic_similarity=_COLUMN + "f4",  # squared cosine of their embeddings; 0 if it is negative
    similarity=_COLUMN + "f4",  # the two above, mixed by `semantic_weight`
    time_decay=_COLUMN + "f4",  # 1 for simultaneous claims, and falling towards 0
    thread=_COLUMN + "i4",  # thread index; undefined in an empty slot
    document_frequency=f"({_TERM_BUCKET_COUNT},)i2",  # claims in the window, by term bucket
    # `spreadwatch.engine.claims.grouping` owns these three.
    claimless_threads=_COLUMN + "i4",  # by hash of `term_signature`: a thread index, or NONE
    candidate_scores="(4,)f4",  # scratch: the best candidates for grouping, in descending order
    candidate_slots="(4,)i4",  # scratch: their slots, then their claims; NONE if unused
    similar_slots=_COLUMN + "i2",  # scratch: slots similar to the claim that was compared last
    insert_count="i8",  # the next slot to fill is `insert_count` % SLOT_COUNT
    judged_threads=_COLUMN + "i4",  # ring buffer of the thread indices in the rumour rate
    judged_count="i8",  # threads ever added to `judged_threads`
    rate_sample_count="i8",  # verdicts averaged in `rumour_rate_deviation`
    rumour_rate_deviation="f8",  # moving average of the rumour rate, minus the usual rate
    base_rate_penalty="f8",  # subtracted from the risk logit while that rate is below the usual
)


@jit_no_alloc
def fit_regressions(window: Record, slot: int) -> None:
    """Refit `window` after the verdict on the claim in `slot` has changed.

    Coordinate descent updates its two regressions: which claims are rumours, and which prove true.
    The first step is on `slot`, and each later one on the slot with the largest residual. If `slot`
    is unjudged, its dual coefficients are first reset.
    """
    if not window.is_judged[slot]:
        _reset_dual_coefs(window, slot)
    for step in range(FIT_STEP_COUNT):
        if step:
            slot = _find_max_residual_slot(window)
        true_residual = (
            window.target_true[slot]
            - window.predicted_true[slot]
            - RIDGE_PENALTY * window.true_dual_coef[slot]
        )
        step_size = window.is_judged[slot] / (_SELF_KERNEL + float(RIDGE_PENALTY))
        _update_dual_coefs(
            window, slot, _compute_residual(window, slot) * step_size, true_residual * step_size
        )


@jit_no_alloc
def compute_lexical_similarity(thread: Record, other: Record) -> float:
    """Return the correlation of two threads' `token_bits`. Neither needs to be in the window."""
    bit_count = other_bit_count = shared_bit_count = 0
    for i in range(_BITSET_WORDS):
        bit_count = bit_count + popcount(thread.token_bits[i])
        other_bit_count = other_bit_count + popcount(other.token_bits[i])
        shared_bit_count += popcount(thread.token_bits[i] & other.token_bits[i])
    centred_overlap = shared_bit_count - bit_count * other_bit_count / CLAIM_BIT_COUNT
    return (
        centred_overlap * _compute_inverse_norm(bit_count) * _compute_inverse_norm(other_bit_count)
    )


@jit_no_alloc
def _compute_inverse_norm(bit_count: int) -> float:
    """Return 1 / the norm of a centred bit vector with `bit_count` set bits, capped at 1."""
    return 1 / math.sqrt(max(bit_count * (1 - bit_count / CLAIM_BIT_COUNT), 1))


@jit_no_alloc
def collect_similar_slots(window: Record) -> int:
    """Fill `similar_slots` for the claim that was compared last, and return their count."""
    similar_count = 0
    for j in range(get_size(window)):
        window.similar_slots[np.uint64(similar_count)] = j
        similar_count += (window.lexical_similarity[j] >= np.float32(MIN_SIMILARITY)) | (
            window.semantic_similarity[j] >= np.float32(MIN_SIMILARITY)
        )
    return similar_count


@jit_no_alloc
def compute_idf(window: Record, term_hash: int) -> float:
    """Return the inverse document frequency of `term_hash` among the claims in `window`."""
    document_frequency = min(window.document_frequency[term_hash % _TERM_BUCKET_COUNT], SLOT_COUNT)
    return _LOG_TABLE[get_size(window) + 1] - _LOG_TABLE[document_frequency]


@jit_no_alloc
def _update_document_frequencies(window: Record, thread: Record, sign: int) -> None:
    """Add `sign` (1 or -1) to the document frequency of each key term of `thread`."""
    for i in range(thread.key_terms.term_count):
        window.document_frequency[thread.key_terms.term_hashes[i] % _TERM_BUCKET_COUNT] += sign


@jit_no_alloc
def get_size(window: Record) -> int:
    """Return the number of leading slots of `window` that are in use."""
    return min(window.insert_count, SLOT_COUNT)


@jit_no_alloc
def insert_thread(window: Record, threads: np.ndarray, thread_index: int) -> int:
    """Insert thread `thread_index` into the next slot, evicting any occupant, and return the slot.

    It also fills the similarity columns against the thread, and sets the slot's predictions.
    """
    slot = window.insert_count % SLOT_COUNT
    if window.inverse_norm[slot]:
        evict_slot(window, threads, slot)
    window.insert_count += 1
    thread = threads[thread_index]
    thread.window_slot, thread.duplicate_of, window.thread[slot] = slot, thread_index, thread_index
    bit_count = 0
    for i in range(_BITSET_WORDS):
        changed_bits = window.token_bits[slot, i] ^ thread.token_bits[i]
        window.token_bits[slot, i] = thread.token_bits[i]
        while changed_bits:
            bit_index, changed_bits = _pop_lowest_bit(changed_bits)
            window.inverted_index[64 * i + bit_index, slot % _ROW_BYTES] ^= 1 << slot // _ROW_BYTES
        bit_count += popcount(thread.token_bits[i])
    _update_document_frequencies(window, thread, 1)
    window.semantic_weight[slot] = _SEMANTIC_WEIGHT * thread.embedding.any()
    for i in range(EMBEDDING_DIM if window.semantic_weight[slot] else 0):
        window.embedding[slot, i] = thread.embedding[i]
    window.bit_count[slot], window.inverse_norm[slot] = bit_count, _compute_inverse_norm(bit_count)
    window.time_hours[slot] = thread.time / 3600
    window.prior_probability[slot] = thread.prior_probability
    window.own_repetition_bias[slot] = thread.own_repetition_bias
    _compute_similarities(window, slot)
    predicted_residual = predicted_true = np.float32(0)
    for j in range(get_size(window)):
        kernel = _compute_kernel(window, j)
        predicted_residual += window.dual_coef[j] * kernel
        predicted_true += window.true_dual_coef[j] * kernel
    window.predicted_residual[slot] = predicted_residual
    window.predicted_true[slot] = predicted_true
    return slot


@jit_no_alloc
def evict_slot(window: Record, threads: np.ndarray, slot: int) -> None:
    """Remove the thread in `slot` from `window`, and save its predictions in its own record.

    The empty slot has zero similarity to every claim.
    """
    thread = threads[window.thread[slot]]
    thread.window_slot = NONE
    _update_document_frequencies(window, thread, -1)
    thread.predicted_residual = window.predicted_residual[slot]
    thread.predicted_true = window.predicted_true[slot]
    _reset_dual_coefs(window, slot)
    window.inverse_norm[slot] = window.is_judged[slot] = 0


@jit_no_alloc
def _reset_dual_coefs(window: Record, slot: int) -> None:
    """Set the dual coefficients of `slot` to 0, which removes its effect on all predictions."""
    _update_dual_coefs(window, slot, -window.dual_coef[slot], -window.true_dual_coef[slot])


@jit_no_alloc
def _compute_similarities(window: Record, slot: int) -> None:
    """Fill the three similarity columns and `time_decay` against the claim in `slot`."""
    _count_shared_bits(window, slot)
    window_size = get_size(window)
    bit_density = window.bit_count[slot] / np.float32(CLAIM_BIT_COUNT)
    inverse_norm, time_hours = window.inverse_norm[slot], window.time_hours[slot]
    semantic_weight = window.semantic_weight[slot]
    for j in range(window_size):
        centred_overlap = window.lexical_similarity[j] - bit_density * window.bit_count[j]
        window.lexical_similarity[j] = centred_overlap * inverse_norm * window.inverse_norm[j]
        # Scale it down if either claim has an embedding. Otherwise the kernel is indefinite, and
        # coordinate descent diverges.
        window.similarity[j] = window.lexical_similarity[j] * (
            _ONE - max(semantic_weight, window.semantic_weight[j])
        )
        window.time_decay[j] = _HALF_DECAY_HOURS / (
            _HALF_DECAY_HOURS + np.float32(abs(window.time_hours[j] - time_hours))
        )
        window.semantic_similarity[j] = 0
    for j in range(window_size if semantic_weight else 0):
        if window.semantic_weight[j] and window.inverse_norm[j]:
            window.semantic_similarity[j] = compute_semantic_similarity(
                window.embedding[slot], window.embedding[j]
            )
            window.similarity[j] += semantic_weight * window.semantic_similarity[j]


@jit_no_alloc
def _count_shared_bits(window: Record, slot: int) -> None:
    """Set `lexical_similarity` to the count of bits that each claim shares with that in `slot`."""
    window.lexical_similarity[:] = row_count = 0
    for i in range(_BITSET_WORDS):
        remaining_bits = window.token_bits[slot, i]
        while remaining_bits:
            bit_index, remaining_bits = _pop_lowest_bit(remaining_bits)
            row = window.inverted_index[64 * i + bit_index]
            for bit_plane in range(8):
                mask = np.uint8(1 << bit_plane)
                for j in range(_ROW_BYTES):
                    window.shared_bit_count[bit_plane * _ROW_BYTES + j] += row[j] & mask != 0
            row_count += 1
        if row_count > 255 - 64 or i == _BITSET_WORDS - 1:  # flush before a uint8 overflows
            for j in range(SLOT_COUNT):
                window.lexical_similarity[j] += np.float32(window.shared_bit_count[j])
            window.shared_bit_count[:] = row_count = 0


@jit_no_alloc
def _pop_lowest_bit(word: np.uint64) -> tuple[int, np.uint64]:
    """Return the index of the lowest set bit of `word`, and `word` with that bit cleared."""
    remaining_bits = word & word - np.uint64(1)
    return popcount((word ^ remaining_bits) - np.uint64(1)), remaining_bits


@jit_no_alloc
def compute_semantic_similarity(embedding: np.ndarray, other_embedding: np.ndarray) -> float:
    """Return the squared cosine of two quantised embeddings, or 0 if the cosine is negative."""
    dot_product = np.int32(0)
    for i in range(EMBEDDING_DIM):
        dot_product = np.int32(dot_product + np.int32(embedding[i]) * np.int32(other_embedding[i]))
    return max(float(dot_product) / EMBEDDING_NORM**2, 0.0) ** 2


@jit_no_alloc
def _compute_kernel(window: Record, slot: int) -> np.float32:
    """Return the kernel between the claim in `slot` and the claim that was compared last."""
    similarity = window.similarity[slot]
    return (
        similarity
        * (_ONE + _HALF * similarity)
        * (_HALF + _RECENCY_WEIGHT * window.time_decay[slot])
    )


@jit_no_alloc
def _update_dual_coefs(window: Record, slot: int, residual_delta: float, true_delta: float) -> None:
    """Add the two deltas to the dual coefficients of `slot`, and update all predictions."""
    residual_step, true_step = np.float32(residual_delta), np.float32(true_delta)
    if not (residual_step or true_step):
        return
    window.dual_coef[slot] += residual_step
    window.true_dual_coef[slot] += true_step
    _compute_similarities(window, slot)
    for j in range(get_size(window)):
        kernel = _compute_kernel(window, j)
        window.predicted_residual[j] += residual_step * kernel
        window.predicted_true[j] += true_step * kernel


@jit_no_alloc
def _compute_residual(window: Record, slot: int) -> float:
    """Return the regularised error of the residual regression at `slot`, or 0 if it is unjudged."""
    return window.is_judged[slot] * (
        window.target_residual[slot]
        - window.predicted_residual[slot]
        - RIDGE_PENALTY * window.dual_coef[slot]
    )


@jit_no_alloc
def _find_max_residual_slot(window: Record) -> int:
    """Return the slot with the largest absolute residual; the lowest slot wins ties."""
    max_key = 0
    # Non-negative float32 values sort like their int32 bit patterns, so this max vectorises.
    for j in range(get_size(window)):
        magnitude: Record = np.float32(abs(_compute_residual(window, j)))
        max_key = max(max_key, magnitude.view(np.int32) * SLOT_COUNT + SLOT_COUNT - 1 - j)
    return SLOT_COUNT - 1 - max_key % SLOT_COUNT
