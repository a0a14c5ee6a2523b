"""Applies a verdict, a fact-check or trust to every thread that it affects, or used to affect.

In each function, `row_index` is the row of the decision. The affected users are added to
`state.rescore_queue`.
"""

from spreadwatch.core.jit import Record, jit_no_alloc
from spreadwatch.engine.claim_window import MIN_SIMILARITY, compute_lexical_similarity
from spreadwatch.engine.claims import fact_checks, risk, thread_status
from spreadwatch.engine.state import EngineState, get_post
from spreadwatch.engine.users import counts
from spreadwatch.engine.users.actions import SUSPECT_THRESHOLD
from spreadwatch.log.schema import NONE, VerdictKind


@jit_no_alloc
def apply_verdict(state: EngineState, row_index: int, thread_index: int, kind: int) -> None:
    """Give thread `thread_index` the verdict `kind`, after retracting any earlier verdict."""
    thread = state.threads[thread_index]
    old_kind = thread.verdict or VerdictKind.WITHDRAWAL.value
    if thread.proved_false:
        old_kind = VerdictKind.FALSE_RUMOUR.value
    if kind == old_kind:
        return
    if (
        old_kind == VerdictKind.RUMOUR and kind == VerdictKind.FALSE_RUMOUR
    ):  # consistent with the old verdict
        thread.proved_false = True
        recount_thread(state, row_index, thread_index, thread.verdict)
    else:
        if old_kind != VerdictKind.WITHDRAWAL:
            _retract_verdict(state, row_index, thread_index)
        if kind == VerdictKind.WITHDRAWAL:
            return
        thread.proved_false, thread.verdict_row = kind == VerdictKind.FALSE_RUMOUR, row_index
        thread.verdict = VerdictKind.RUMOUR.value if thread.proved_false else kind
        state.totals[0].verdicts += 1
        risk.learn_verdict(state.window[0], state.threads, thread_index)
        recount_thread(state, row_index, thread_index, VerdictKind.UNJUDGED.value)
    propagate_verdict(state, row_index, thread_index)


@jit_no_alloc
def propagate_verdict(state: EngineState, row_index: int, thread_index: int) -> None:
    """Update the threads that depend on the new verdict of thread `thread_index`."""
    if thread_status.update_claim_counts(state.threads, thread_index, 1):
        _update_claim(state, row_index, thread_index)
    _update_contradicting_threads(state, row_index, thread_index)


@jit_no_alloc
def _retract_verdict(state: EngineState, row_index: int, thread_index: int) -> None:
    """Remove the verdict of thread `thread_index`, and undo its effects on all threads."""
    threads, thread = state.threads, state.threads[thread_index]
    old_verdict = thread.verdict
    affected_claim = thread_status.update_claim_counts(threads, thread_index, -1)
    thread.verdict, thread.proved_false = VerdictKind.UNJUDGED, False
    state.totals[0].verdicts -= 1
    risk.learn_verdict(state.window[0], threads, thread_index)
    if thread.has_claim_features:
        thread_status.add_to_unjudged_list(threads, thread_index)
        thread_status.relink_decided_duplicates(threads, thread)
        thread_status.update_status(state, thread)
    _mark_posts_stale(thread, thread.verdict_row)
    recount_thread(state, row_index, thread_index, old_verdict)
    if affected_claim:
        _update_claim(state, row_index, thread_index)
    _update_contradicting_threads(state, row_index, thread_index)
    _reestimate_similar_threads(state, row_index, thread_index)


@jit_no_alloc
def _reestimate_similar_threads(state: EngineState, row_index: int, thread_index: int) -> None:
    """Re-estimate the posts that arrived in similar threads under a now retracted verdict.

    Those in a judged thread are only marked stale.
    """
    thread, scan_end = state.threads[thread_index], state.totals[0].thread_scan_end
    for other_index in range(
        max(scan_end - fact_checks.MAX_SCANNED_THREADS, 0),
        scan_end if thread.has_claim_features else 0,
    ):
        other = state.threads[other_index]
        if (
            other_index == thread_index
            or not other.has_claim_features
            or other.last_post_row < thread.verdict_row
        ):
            continue
        is_related = other.claim == thread.claim or other.paraphrase_of == thread_index
        if is_related or compute_lexical_similarity(thread, other) >= MIN_SIMILARITY:
            _mark_posts_stale(other, thread.verdict_row)
            if other.verdict == VerdictKind.UNJUDGED:
                recount_thread(state, row_index, other_index, VerdictKind.UNJUDGED.value)


@jit_no_alloc
def _mark_posts_stale(thread: Record, verdict_row: int) -> None:
    """Mark the posts of `thread` after `verdict_row` as stale, keeping any earlier mark."""
    if thread.first_stale_row == NONE or verdict_row < thread.first_stale_row:
        thread.first_stale_row = verdict_row + 1


@jit_no_alloc
def _update_claim(state: EngineState, row_index: int, thread_index: int) -> None:
    """Update the unjudged threads of a claim after the verdict on `thread_index` has changed.

    Threads that have been judged are removed from the claim's unjudged list.
    """
    threads = state.threads
    claim = threads[threads[thread_index].claim]
    next_index, claim.first_unjudged = claim.first_unjudged, NONE
    while next_index != NONE:
        other_index, other = next_index, threads[next_index]
        next_index, other.is_in_unjudged_list = other.next_unjudged, False
        if other.verdict != VerdictKind.UNJUDGED:
            continue
        thread_status.add_to_unjudged_list(threads, other_index)
        if thread_index in (other.cleared_by_duplicate, other.refuted_by_duplicate):
            thread_status.relink_decided_duplicates(threads, other)
        else:
            thread_status.link_if_decided_duplicate(threads, other, thread_index)
        _update_thread(state, row_index, other_index)


@jit_no_alloc
def _update_contradicting_threads(state: EngineState, row_index: int, thread_index: int) -> None:
    """Update each thread whose `contradicted_thread` is thread `thread_index`."""
    other_index = state.threads[thread_index].first_contradicting_thread
    while other_index != NONE:
        _update_thread(state, row_index, other_index)
        other_index = state.threads[other_index].next_contradicting_thread


@jit_no_alloc
def apply_next_fact_check(state: EngineState, row_index: int) -> None:
    """Index the first unapplied record of `state.fact_checks`, and match it with the threads.

    Threads that matched the fact-check that it replaces are matched again.
    """
    fact_check_index = fact_checks.index_next_fact_check(state)
    replaced_index = state.fact_checks[fact_check_index].replaced_index
    if replaced_index != NONE:
        _match_threads(state, row_index, replaced_index, fact_check_index)
    _match_threads(state, row_index, fact_check_index, fact_check_index)


@jit_no_alloc
def _match_threads(state: EngineState, row_index: int, scanned_index: int, new_index: int) -> None:
    """Try fact-check `new_index` on each thread that may match fact-check `scanned_index`."""
    thread_index = fact_checks.find_next_candidate(state, scanned_index, NONE)
    while thread_index != NONE:
        thread = state.threads[thread_index]
        is_match_replaced = scanned_index != new_index and thread.fact_check == scanned_index
        if is_match_replaced:
            fact_checks.match_thread(state, thread)
        if fact_checks.update_best_match(state, thread, new_index) or is_match_replaced:
            _update_thread(state, row_index, thread_index)
        thread_index = fact_checks.find_next_candidate(state, scanned_index, thread_index)


@jit_no_alloc
def apply_trust(state: EngineState, row_index: int, user_index: int) -> None:
    """Update every thread that user `user_index` started, after `is_trusted` may have changed."""
    post_index = state.users[user_index].last_action_row
    while post_index != NONE:
        post = get_post(state, post_index)
        update_thread_trust(state, row_index, post.thread)
        post_index = post.previous_action_row


@jit_no_alloc
def update_thread_trust(state: EngineState, row_index: int, thread_index: int) -> None:
    """Copy its author's `is_trusted` to thread `thread_index`, and recount it on a change."""
    thread = state.threads[thread_index]
    if thread.author != NONE and thread.is_trusted != state.users[thread.author].is_trusted:
        thread.is_trusted = not thread.is_trusted
        recount_thread(state, row_index, thread_index, thread.verdict)


@jit_no_alloc
def _update_thread(state: EngineState, row_index: int, thread_index: int) -> None:
    """Update the status of thread `thread_index`, and recount its posts if that affects them."""
    thread = state.threads[thread_index]
    if thread_status.update_status(state, thread):
        recount_thread(state, row_index, thread_index, thread.verdict)


@jit_no_alloc
def recount_thread(state: EngineState, row_index: int, thread_index: int, old_verdict: int) -> None:
    """Recount the posts of thread `thread_index`, which are now counted under `old_verdict`."""
    threads, thread = state.threads, state.threads[thread_index]
    probability, thread_risk, _ = risk.predict_thread(state.window[0], threads, thread_index)
    is_suspect = thread_risk >= SUSPECT_THRESHOLD and thread_status.asserts_rumour(threads, thread)
    counts.recount_posts(state, row_index, thread_index, old_verdict, probability, is_suspect)
