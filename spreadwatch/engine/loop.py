"""The compiled loop. It applies rows one at a time, so batch boundaries affect no result."""

from typing import NamedTuple

import numpy as np

from spreadwatch.core.jit import jit, jit_inline, jit_no_alloc
from spreadwatch.engine import decisions
from spreadwatch.engine.alerts.rules import (
    ALERT_CONTEXT,
    AlertRules,
    apply_score_update,
    decide_alert_transition,
    estimate_implied_score,
    fill_alert_context,
    has_sufficient_evidence,
)
from spreadwatch.engine.claim_updates import activity
from spreadwatch.engine.claim_updates.summary import CLAIM_SUMMARY, summarise_claim
from spreadwatch.engine.claims import risk, thread_status
from spreadwatch.engine.event_kinds.dispatch import apply_non_post_row
from spreadwatch.engine.state import OPEN, EngineState
from spreadwatch.engine.text_extraction import copy_lexical_features
from spreadwatch.engine.users import counts, links, sources
from spreadwatch.engine.users.actions import SUSPECT_THRESHOLD
from spreadwatch.engine.users.neighbourhood import gather_neighbourhood
from spreadwatch.log.schema import NONE, SCORE_UPDATE, AlertTransition, PostKind, VerdictKind
from spreadwatch.model import gcn
from spreadwatch.model.claim_weights import ClaimWeights
from spreadwatch.model.gcn import NEIGHBOURHOOD
from spreadwatch.model.text.tokens import combine_hashes, compute_bucket


class RowBatch(NamedTuple):
    """The columns of one log entry, in the form that the compiled loop reads."""

    start_row: int  # row index of `rows[0]` in the incident
    rows: np.ndarray
    text_features: np.ndarray  # one for each row
    claim_features: np.ndarray  # one for each opening post, in row order
    late_parent_links: np.ndarray  # [n, 2]: row indices of a parent and of a reply that preceded it
    user_joins: np.ndarray  # [n, 3]: a row index, and the indices of a placeholder and its user
    score_updates: np.ndarray  # those that the log already has for these rows
    reposted_rows: np.ndarray  # these five have one item for each row; see `build_row_batch`
    has_screen_name: np.ndarray
    is_muted: np.ndarray  # the row's author is muted
    is_parent_muted: np.ndarray
    hour_indices: np.ndarray  # indices into `EngineState.hourly_alert_counts`


@jit
def apply_rows(
    state: EngineState,
    batch: RowBatch,
    weights: np.ndarray,
    claim_weights: ClaimWeights,
    rules: AlertRules,
    is_live: bool,
    sample_rate: float,
) -> tuple[np.ndarray, ...]:
    """Apply `batch` to `state`, and return four arrays of the records that result.

    They are the score updates, the alert contexts, the summaries of the updated claims, and the GCN
    inputs of a repeatable fraction `sample_rate` of the score updates. Unless `is_live`, the first
    three are empty, and scores and alert statuses are restored from `batch.score_updates`.
    """
    score_updates = np.zeros(2 * len(batch.rows) if is_live else 0, SCORE_UPDATE)
    alert_contexts, samples = np.zeros(0, ALERT_CONTEXT), np.zeros(0, NEIGHBOURHOOD)
    summaries = np.zeros(0, CLAIM_SUMMARY)
    scratch, cursors = np.zeros(2, NEIGHBOURHOOD), np.zeros(3, np.int64)
    update_count = alert_count = summary_count = sample_count = restored_count = 0
    for i in range(len(batch.rows) + 1):
        row_index = batch.start_row + i
        # An update with no row follows those before it in the log, and precedes the next row.
        while (
            restored_count < len(batch.score_updates)
            and batch.score_updates[restored_count].row < row_index
        ):
            _restore_score(state, batch, restored_count)
            restored_count += 1
        if i == len(batch.rows):
            break
        row, hour_index = batch.rows[i], batch.hour_indices[i]
        state.totals[0].rescore_count = 0
        _apply_row(state, batch, i, cursors, claim_weights, rules.min_reposts)
        status = activity.update_claim(state, row)
        if status != NONE and is_live:
            if summary_count == len(summaries):
                summaries = _double_capacity(summaries)
            summary = summaries[summary_count]
            summary.row, summary.status, summary_count = row_index, status, summary_count + 1
            summarise_claim(state, state.threads[row.thread].claim, summary)
        for queue_index in range(state.totals[0].rescore_count):
            user_index, inputs = state.rescore_queue[queue_index], scratch[0]
            inputs.row, inputs.sample_key = row_index, _compute_sample_key(row_index, user_index)
            if not (is_live or inputs.sample_key < sample_rate):
                continue
            gather_neighbourhood(state, weights[0], user_index, inputs)
            user = state.users[user_index]
            if inputs.sample_key < sample_rate and user.post_count:
                if sample_count == len(samples):
                    samples = _double_capacity(samples)
                samples[sample_count] = inputs
                sample_count += 1
            if not is_live:
                continue
            if update_count == len(score_updates):
                score_updates = _double_capacity(score_updates)
            update = score_updates[update_count]
            update_count += 1
            thread = state.threads[user.last_update_thread]
            update.row, update.user = row_index, user_index
            update.claim = thread.claim if thread.has_claim_features else NONE
            update.score = (
                gcn.forward(inputs, weights[0])
                if user.post_count
                else estimate_implied_score(state, user)
            )
            update.alert_transition = decide_alert_transition(state, row, update, hour_index, rules)
            apply_score_update(state, update, row.time, hour_index)
            if (
                update.alert_transition != AlertTransition.UNCHANGED
                and update.alert_transition != AlertTransition.RATE_LIMITED
            ):
                if alert_count == len(alert_contexts):
                    alert_contexts = _double_capacity(alert_contexts)
                fill_alert_context(
                    alert_contexts[alert_count], state, rules, inputs, scratch[1], weights[0]
                )
                alert_count += 1
    return (
        score_updates[:update_count],
        alert_contexts[:alert_count],
        summaries[:summary_count],
        samples[:sample_count],
    )


@jit_inline
def _restore_score(state: EngineState, batch: RowBatch, update_index: int) -> None:
    """Apply the logged score update `update_index` of `batch`."""
    update, time, hour_index = batch.score_updates[update_index], 0.0, 0
    if update.row != NONE:
        batch_index = update.row - batch.start_row
        time, hour_index = batch.rows[batch_index].time, batch.hour_indices[batch_index]
    apply_score_update(state, update, time, hour_index)


@jit_no_alloc
def _apply_row(
    state: EngineState,
    batch: RowBatch,
    batch_index: int,
    cursors: np.ndarray,
    weights: ClaimWeights,
    min_reposts: int,
) -> None:
    """Apply row `batch_index` of `batch`, and queue the affected users in `state.rescore_queue`.

    `cursors` holds the next unread indices into `batch.claim_features`, `batch.late_parent_links`
    and `batch.user_joins`, and is advanced in place.
    """
    row_index, row = batch.start_row + batch_index, batch.rows[batch_index]
    if row.user == NONE:
        state.posts[row_index].user, state.posts[row_index].thread = NONE, row.thread
        apply_non_post_row(state, row_index, row)
        return
    has_claim_features = (
        cursors[0] < len(batch.claim_features) and batch.claim_features[cursors[0]].row == row_index
    )
    cursors[0] += has_claim_features
    thread = state.threads[row.thread]
    if has_claim_features:
        copy_lexical_features(thread, batch.claim_features[cursors[0] - 1])
        risk.apply_claim_features(state, batch.claim_features[cursors[0] - 1], row.time, weights)
    if row.kind == PostKind.THREAD_START and not thread.post_count:  # this saves a recount
        thread.is_trusted = state.users[row.user].is_trusted
    probability, is_suspect = _update_thread_risk(state, row.thread)
    text_features, reposted_row = batch.text_features[batch_index], batch.reposted_rows[batch_index]
    counts.add_post(state, row_index, row, text_features, reposted_row, probability, is_suspect)
    state.rescore_queue[0], state.totals[0].rescore_count = row.user, 1
    if batch.is_parent_muted[batch_index]:
        state.users[row.parent_user].is_muted = True
    while cursors[2] < len(batch.user_joins) and batch.user_joins[cursors[2], 0] == row_index:
        sources.join_users(
            state, row_index, batch.user_joins[cursors[2], 1], batch.user_joins[cursors[2], 2]
        )
        decisions.apply_trust(state, row_index, batch.user_joins[cursors[2], 2])
        cursors[2] += 1
    author = thread.author
    sources.update_source(state, row_index, row)
    if thread.author != author:
        decisions.update_thread_trust(state, row_index, row.thread)
    sources.credit_post(state, row_index, row, reposted_row, min_reposts)
    links.link_post(state, row_index, row)
    while (
        cursors[1] < len(batch.late_parent_links)
        and batch.late_parent_links[cursors[1], 0] == row_index
    ):
        links.link_parent(state, batch.late_parent_links[cursors[1], 1], row.user)
        cursors[1] += 1
    user = state.users[row.user]
    if batch.has_screen_name[batch_index]:
        user.screen_name_row = row_index
    if batch.has_screen_name[batch_index] or batch.is_muted[batch_index]:
        user.is_muted = batch.is_muted[batch_index]
    if (
        has_claim_features
        and thread.post_count > 1
        and (thread.is_denial or thread.status != OPEN or thread.verdict == VerdictKind.RUMOUR)
    ):
        # The thread's earlier posts were counted before its claim was known.
        decisions.recount_thread(state, row_index, row.thread, thread.verdict)
    if has_claim_features and thread.verdict != VerdictKind.UNJUDGED:
        decisions.propagate_verdict(state, row_index, row.thread)


@jit_inline
def _update_thread_risk(state: EngineState, thread_index: int) -> tuple[float, bool]:
    """Return a thread's rumour probability, and whether the model alone makes it suspect.

    Call it once for each post: until the thread is judged, it also updates the running mean in
    `base_logit`.
    """
    thread = state.threads[thread_index]
    probability, thread_risk, base_logit = risk.predict_thread(
        state.window[0], state.threads, thread_index
    )
    if thread.has_claim_features and thread.verdict == VerdictKind.UNJUDGED:
        thread.pre_verdict_post_count += 1
        thread.base_logit += (base_logit - thread.base_logit) / thread.pre_verdict_post_count
    return probability, thread_risk >= SUSPECT_THRESHOLD and thread_status.asserts_rumour(
        state.threads, thread
    )


@jit_no_alloc
def _compute_sample_key(row_index: int, user_index: int) -> float:
    """Return a deterministic pseudo-random number in [0, 1) for one score update."""
    return (
        compute_bucket(combine_hashes(np.uint64(row_index + 1), np.uint64(user_index)), 32) / 2**32
    )


@jit
def _double_capacity(array: np.ndarray) -> np.ndarray:
    """Return a zero-padded copy of `array` that is at least twice as long."""
    resized = np.zeros(2 * len(array) + 8, array.dtype)
    for i in range(len(array)):
        resized[i] = array[i]
    return resized


@jit
def find_policy_violations(users: np.ndarray, rules: AlertRules) -> np.ndarray:
    """Return a mask of the `users` with an active alert who are muted or lack enough evidence."""
    return np.array(
        [
            user.alert_status == AlertTransition.RAISED
            and (user.is_muted or not has_sufficient_evidence(user, rules))
            for user in users
        ]
    )


@jit
def compute_risks(state: EngineState, thread_indices: np.ndarray) -> np.ndarray:
    """Return the current risk of each thread in `thread_indices`."""
    return np.array(
        [risk.get_risk(state.window[0], state.threads, index) for index in thread_indices]
    )


@jit
def gather_neighbourhoods(
    state: EngineState, weights: np.ndarray, user_indices: np.ndarray
) -> np.ndarray:
    """Return the current GCN inputs of each user in `user_indices`."""
    neighbourhoods = np.zeros(len(user_indices), NEIGHBOURHOOD)
    for i in range(len(user_indices)):
        gather_neighbourhood(state, weights[0], user_indices[i], neighbourhoods[i])
    return neighbourhoods
