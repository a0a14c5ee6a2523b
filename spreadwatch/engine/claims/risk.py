"""Estimates each thread's rumour probability and risk, learning from verdicts at bounded cost.

For two claims, `lexical_similarity` l is the correlation of their bit sets, and `time_decay` c is 2
/ (2 + hours apart). Their `similarity` s is l, mixed with their `semantic_similarity` if they have
embeddings. A new claim is compared with the 1,024 claims before it:

    recent_similarity = 5 sum(l c²) / (1 + sum(c²))    its similarity to recent threads
    prior_probability = sigmoid(prior_logit + w recent_similarity)
    smoothed_prior    = the mean prior of itself (weight 0.5) and the others (weight s² c²)

`prior_logit` comes from its own words and author. Verdicts then correct `smoothed_prior` by kernel
ridge regression over the window, with kernel (s + s²/2)(0.5 + 1.3 c). Each verdict takes three
coordinate descent steps on the largest residuals.

    probability = sigmoid(5.5 (smoothed_prior + predicted_residual - 0.5) + refresh_logit_offset)

`refresh_logit_offset` comes from the refreshed weights that were in use when the claim arrived.

The rumour probability is an input to the score. Alerts use the thread's risk, which is that
probability lowered by:

    repetition_bias    the part due to an unusually high `recent_similarity`, so that repetition
                       alone adds no risk
    predicted_true     a second regression, fitted in the same steps, on which claims proved true
    base_rate_penalty  applied while few of the latest verdicts are rumours, unless the thread
                       duplicates one that proved false

A thread has a high risk if its claim has proved false, or if it matches a fact-check of a rumour;
and a low one if it matches a fact-check that cleared the claim, or if its author is trusted.

A duplicate, or a post with no claim, keeps no slot in the window, so a large number of them changes
no other claim's estimate and evicts no verdict.

The rest of the engine uses `apply_claim_features`, `learn_verdict`, `predict_thread` and
`get_risk`.
"""

import math

import numpy as np

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc, sigmoid
from spreadwatch.engine.claim_window import (
    SLOT_COUNT,
    collect_similar_slots,
    compute_idf,
    evict_slot,
    fit_regressions,
    get_size,
    insert_thread,
)
from spreadwatch.engine.claims import fact_checks, grouping, thread_status
from spreadwatch.engine.state import EngineState
from spreadwatch.log.schema import NONE, VerdictKind
from spreadwatch.model.claim_weights import ClaimWeights
from spreadwatch.model.text.terms import compute_term_signature

RECENT_SIMILARITY_SCALE = 5.0
MEDIAN_RECENT_SIMILARITY = 0.8  # in PHEME
BASE_RUMOUR_RATE = 0.4  # the usual rate, and the risk of a thread with no claim features yet
MIN_REFUTED_RISK = 0.95  # of a claim that is known to be false
_MAX_CLEARED_RISK = 0.05  # of a claim that a fact-check has cleared
_LOGIT_SLOPE = 5.5  # logits per unit of the corrected prior
_OWN_PRIOR_WEIGHT = 0.5  # of a thread's own prior in `smoothed_prior`
_SEMANTIC_MEAN_PSEUDOCOUNT = 20  # threads; it shrinks `mean_semantic_similarity` towards 0
_RATE_SPAN_VERDICTS = 30  # of the moving average of the rumour rate
_RATE_PSEUDOCOUNT = 5  # verdicts at the base rate, with which that average starts
_MIN_RATE = 0.01  # lower bound on the rate and on its complement, which keeps the odds finite
_BASE_RATE_PENALTY_SCALE = 2


@jit_inline
def predict_thread(
    window: Record, threads: np.ndarray, thread_index: int
) -> tuple[float, float, float]:
    """Return the rumour probability, the risk and the base logit of thread `thread_index`.

    The risk is the probability that it is a rumour and will not prove true. The base logit is that
    of the rumour probability, without `refresh_logit_offset`. The thread's `status` is not applied.
    """
    thread = threads[thread_index]
    if not thread.has_claim_features:
        return BASE_RUMOUR_RATE, BASE_RUMOUR_RATE, 0.0
    original, claim = threads[thread.duplicate_of], threads[thread.claim]
    predicted_residual, predicted_true = original.predicted_residual, original.predicted_true
    if original.window_slot != NONE:
        predicted_residual = window.predicted_residual[original.window_slot]
        predicted_true = window.predicted_true[original.window_slot]
    base_logit = _LOGIT_SLOPE * (thread.smoothed_prior + predicted_residual - 0.5)
    risk_penalty = _LOGIT_SLOPE * (thread.repetition_bias + max(predicted_true, 0))
    risk_penalty += window.base_rate_penalty * (not original.proved_false)
    probability = sigmoid(base_logit + thread.refresh_logit_offset[0])
    risk = sigmoid(base_logit + thread.refresh_logit_offset[1] - risk_penalty)
    if claim.false_thread_count and not (claim.cleared_thread_count or thread.is_textual_denial):
        return max(probability, MIN_REFUTED_RISK), max(risk, MIN_REFUTED_RISK), base_logit
    return probability, risk, base_logit


@jit_no_alloc
def get_risk(window: Record, threads: np.ndarray, thread_index: int) -> float:
    """Return the risk of thread `thread_index`, adjusted for its fact-check and for trust."""
    thread, risk = threads[thread_index], predict_thread(window, threads, thread_index)[1]
    claim = threads[thread.claim]
    is_cleared_by_fact_check = thread.fact_check_verdict in (
        VerdictKind.NON_RUMOUR,
        VerdictKind.TRUE_RUMOUR,
    )
    if (is_cleared_by_fact_check or thread.is_trusted) and not claim.false_thread_count:
        return min(risk, _MAX_CLEARED_RISK)
    is_refuted = thread.fact_check_verdict in (
        VerdictKind.RUMOUR,
        VerdictKind.FALSE_RUMOUR,
    ) and not (claim.cleared_thread_count or thread.is_denial)
    return max(risk, MIN_REFUTED_RISK) if is_refuted else risk


@jit_no_alloc
def apply_claim_features(
    state: EngineState, claim_features: Record, time: float, weights: ClaimWeights
) -> None:
    """Initialise a thread from the `claim_features` of its opening post, which is dated `time`.

    This computes its priors, links it to similar threads, assigns its claim, matches it with the
    fact-checks and sets its status. The thread stays in the window unless it is a duplicate or has
    no claim. A verdict that arrived earlier is then learnt.
    """
    window, threads, thread_index = state.window[0], state.threads, claim_features.thread
    thread, totals = threads[thread_index], state.totals[0]
    thread.time, thread.has_claim_features, thread.opening_row = time, True, claim_features.row
    thread.refresh_logit_offset[0] = claim_features.refresh_logit_offset[0]
    thread.refresh_logit_offset[1] = claim_features.refresh_logit_offset[1]
    thread.key_terms, thread.has_claim = claim_features.key_terms, claim_features.has_claim
    state.term_signatures[thread_index] = thread.term_signature = compute_term_signature(
        claim_features.key_terms
    )
    for i in range(len(claim_features.embedding)):
        thread.embedding[i] = claim_features.embedding[i]
    slot = insert_thread(window, threads, thread_index)
    window.time_decay[slot] = window.similarity[slot] = 0  # exclude the thread itself
    window.lexical_similarity[slot] = window.semantic_similarity[slot] = 0
    for i in range(thread.key_terms.term_count):
        thread.idf_sum += compute_idf(window, thread.key_terms.term_hashes[i])
    _compute_priors(window, thread, claim_features.prior_logit, weights.recent_similarity_weight)
    similar_count = collect_similar_slots(window)
    duplicate_index = thread_status.link_similar_threads(
        window, similar_count, threads, claim_features
    )
    grouping.assign_claim(
        window, similar_count, threads, thread_index, duplicate_index, weights.grouping_weights
    )
    totals.claims += thread.claim == thread_index
    totals.thread_scan_end = max(totals.thread_scan_end, thread_index + 1)
    fact_checks.match_thread(state, thread)
    if thread.verdict == VerdictKind.UNJUDGED:
        thread_status.add_to_unjudged_list(threads, thread_index)
        thread_status.relink_decided_duplicates(threads, thread)
    thread_status.update_status(state, thread)
    if threads[duplicate_index].is_textual_denial == thread.is_textual_denial:
        thread.duplicate_of = duplicate_index
    if thread.duplicate_of != thread_index or not claim_features.has_claim:
        evict_slot(window, threads, slot)
        window.insert_count -= 1
    if thread.verdict:
        learn_verdict(window, threads, thread_index)


@jit_no_alloc
def _compute_priors(
    window: Record, thread: Record, prior_logit: float, similarity_weight: float
) -> None:
    """Set the priors, repetition biases and mean similarities of the newly inserted `thread`.

    The similarity columns of `window` must be relative to `thread`, with its own slot set to 0.
    """
    slot = thread.window_slot
    lexical_sum = decay_sum = weight_sum = prior_sum = bias_sum = np.float32(0)
    for j in range(get_size(window)):
        similarity, decay = window.similarity[j], window.time_decay[j] * window.time_decay[j]
        lexical_sum += window.lexical_similarity[j] * decay
        decay_sum += decay
        weight_sum += similarity * similarity * decay
        prior_sum += similarity * similarity * decay * window.prior_probability[j]
        bias_sum += similarity * similarity * decay * window.own_repetition_bias[j]
    thread.recent_similarity = RECENT_SIMILARITY_SCALE * lexical_sum / (1 + decay_sum)
    thread.prior_probability = window.prior_probability[slot] = sigmoid(
        prior_logit + similarity_weight * thread.recent_similarity
    )
    thread.smoothed_prior = (prior_sum + _OWN_PRIOR_WEIGHT * thread.prior_probability) / (
        weight_sum + _OWN_PRIOR_WEIGHT
    )
    capped_prior = sigmoid(
        prior_logit + similarity_weight * min(thread.recent_similarity, MEDIAN_RECENT_SIMILARITY)
    )
    thread.own_repetition_bias = window.own_repetition_bias[slot] = max(
        thread.prior_probability - capped_prior, 0
    )
    thread.repetition_bias = (bias_sum + _OWN_PRIOR_WEIGHT * thread.own_repetition_bias) / (
        weight_sum + _OWN_PRIOR_WEIGHT
    )
    for j in range(get_size(window) if window.semantic_weight[slot] else 0):
        thread.mean_semantic_similarity += (
            window.semantic_similarity[j]
            * window.time_decay[j] ** 2
            / (_SEMANTIC_MEAN_PSEUDOCOUNT + decay_sum)
        )


@jit_no_alloc
def learn_verdict(window: Record, threads: np.ndarray, thread_index: int) -> None:
    """Update the rumour rate and the regressions for a thread's new or retracted verdict."""
    thread = threads[thread_index]
    if thread.is_in_rumour_rate:
        _recompute_rumour_rate(window, threads)
    elif thread.has_claim and thread.verdict in (VerdictKind.RUMOUR, VerdictKind.NON_RUMOUR):
        window.judged_threads[window.judged_count % SLOT_COUNT] = thread_index
        window.judged_count, thread.is_in_rumour_rate = window.judged_count + 1, True
        _update_rumour_rate(window, thread.verdict == VerdictKind.RUMOUR)
    # A rumour verdict on a post with no claim, such as a bare link, does not generalise to others.
    if not thread.has_claim_features or not (
        thread.has_claim or thread.verdict == VerdictKind.NON_RUMOUR or thread.window_slot >= 0
    ):
        return
    slot = (
        insert_thread(window, threads, thread_index)
        if thread.window_slot == NONE
        else thread.window_slot
    )
    window.target_residual[slot] = (
        thread.verdict != VerdictKind.NON_RUMOUR
    ) - thread.smoothed_prior
    window.target_true[slot] = thread.verdict == VerdictKind.TRUE_RUMOUR
    window.is_judged[slot] = thread.verdict != VerdictKind.UNJUDGED
    fit_regressions(window, slot)


@jit_no_alloc
def _recompute_rumour_rate(window: Record, threads: np.ndarray) -> None:
    """Recompute the rumour rate from the latest judged threads, after one's verdict has changed."""
    window.rate_sample_count, window.rumour_rate_deviation, window.base_rate_penalty = 0, 0.0, 0.0
    for index in range(max(window.judged_count - SLOT_COUNT, 0), window.judged_count):
        verdict = threads[window.judged_threads[index % SLOT_COUNT]].verdict
        if verdict in (VerdictKind.RUMOUR, VerdictKind.NON_RUMOUR):
            _update_rumour_rate(window, verdict == VerdictKind.RUMOUR)


@jit_no_alloc
def _update_rumour_rate(window: Record, is_rumour: bool) -> None:
    """Add one verdict to the moving average of the rumour rate, and update `base_rate_penalty`.

    The penalty is twice the log odds by which the rate is below `BASE_RUMOUR_RATE`.
    """
    window.rate_sample_count += 1
    window.rumour_rate_deviation += (
        is_rumour - BASE_RUMOUR_RATE - window.rumour_rate_deviation
    ) / min(window.rate_sample_count + _RATE_PSEUDOCOUNT, _RATE_SPAN_VERDICTS)
    rate = max(BASE_RUMOUR_RATE + window.rumour_rate_deviation, _MIN_RATE)
    odds_ratio = rate * (1 - BASE_RUMOUR_RATE) / (max(1 - rate, _MIN_RATE) * BASE_RUMOUR_RATE)
    window.base_rate_penalty = max(-_BASE_RATE_PENALTY_SCALE * math.log(odds_ratio), 0)
