"""Compiled scans of an engine's state, for the queries that NumPy cannot express."""

import numpy as np

from spreadwatch.core.jit import jit
from spreadwatch.engine.claims.fact_checks import may_match, score_match
from spreadwatch.engine.state import EngineState, get_post, get_visible_row
from spreadwatch.engine.users import actions, evidence
from spreadwatch.log.schema import NONE, AlertTransition
from spreadwatch.model.text.terms import compute_term_signature


@jit
def find_evidence_rows(state: EngineState, user_index: int) -> list[int]:
    """Return the rows of the posts that are evidence against user `user_index`, newest first.

    Dismissed posts are included unless the user has an active alert, which never rests on them.
    An implied post is represented by a repost of it.
    """
    user, rows = state.users[user_index], [0][:0]  # an empty list whose type numba can infer
    includes_dismissed = user.alert_status != AlertTransition.RAISED
    role, post_index = max(evidence.get_role(user), actions.AMPLIFIER), user.last_action_row
    while post_index != NONE:
        post = get_post(state, post_index)
        is_evidence = actions.is_evidence_for_role(post, state.threads[post.thread].verdict, role)
        if is_evidence or (includes_dismissed and post.is_dismissed):
            rows.append(get_visible_row(state, post_index))
        post_index = post.previous_action_row
    return rows


@jit
def has_evidence_if_confirmed(state: EngineState, user_index: int) -> bool:
    """Return whether user `user_index` would have enough evidence after a confirmation."""
    users, posts = state.users[user_index : user_index + 1].copy(), state.posts[:1].copy()
    dismissal_row = evidence.find_reversible_dismissal(state, users[0])
    post_index = users[0].last_action_row
    while post_index != NONE:
        posts[0] = get_post(state, post_index)
        if posts[0].is_dismissed and posts[0].dismissal_row == dismissal_row:
            posts[0].is_dismissed = False
            evidence.update_evidence(users[0], posts[0], state.threads[posts[0].thread].verdict, 1)
        post_index = posts[0].previous_action_row
    role = evidence.get_role(users[0])
    return (
        not users[0].is_muted
        and role != actions.CHALLENGER
        and users[0].evidence_weights[role] >= actions.MIN_EVIDENCE_WEIGHT
    )


@jit
def score_fact_checks(state: EngineState, thread_indices: np.ndarray) -> np.ndarray:
    """Return each fact-check's best match score over `thread_indices`; 0 if none matches."""
    scores = np.zeros(state.totals[0].fact_checks, np.float32)
    for index in range(len(scores)):
        fact_check = state.fact_checks[index]
        signature = compute_term_signature(fact_check.claim_features.key_terms)
        for thread_index in thread_indices:
            thread = state.threads[thread_index]
            if may_match(fact_check.claim_features, signature, thread):
                scores[index] = max(scores[index], score_match(fact_check, thread))
    return scores
