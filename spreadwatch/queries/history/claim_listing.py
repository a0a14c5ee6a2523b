"""Claim summaries and similar threads, computed from the engine's arrays."""

from typing import Any

import numpy as np

from spreadwatch.core.jit import jit
from spreadwatch.engine.claim_updates.summary import (
    CLAIM_SUMMARY,
    summarise_claim,
    unpack_summaries,
)
from spreadwatch.engine.claim_window import MIN_SIMILARITY, get_size
from spreadwatch.engine.claims.grouping import compute_pair_features
from spreadwatch.engine.state import EngineState
from spreadwatch.log.schema import NONE
from spreadwatch.model.claim_weights import PAIR_FEATURE_NAMES
from spreadwatch.model.text.terms import has_entity_mismatch


def summarise_claims(state: EngineState, claim_indices: np.ndarray) -> list[Any]:
    """Return a struct with the fields of `CLAIM_SUMMARY` for each claim in `claim_indices`."""
    summaries = np.zeros(len(claim_indices), CLAIM_SUMMARY)
    _fill_summaries(state, claim_indices, summaries)
    return unpack_summaries(summaries)


@jit
def _fill_summaries(state: EngineState, claim_indices: np.ndarray, summaries: np.ndarray) -> None:
    for i, claim_index in enumerate(claim_indices):
        summarise_claim(state, claim_index, summaries[i])


@jit
def find_similar_pairs(state: EngineState, thread_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the window's threads similar to `thread_index`, and the pair features.

    Threads with different numbers or proper nouns are excluded. Call it directly after the thread's
    opening post is applied, while the window's similarities are relative to that thread.
    """
    window, thread = state.window[0], state.threads[thread_index]
    window_size = get_size(window) if thread.window_slot != NONE else 0
    other_indices = window.thread[:window_size][window.similarity[:window_size] >= MIN_SIMILARITY]
    other_indices = other_indices[
        np.array(
            [
                not has_entity_mismatch(thread.key_terms, state.threads[index].key_terms)
                for index in other_indices
            ]
        )
    ]
    features = np.zeros((len(other_indices), len(PAIR_FEATURE_NAMES)))
    for i, other_index in enumerate(other_indices):
        for j, feature in enumerate(
            compute_pair_features(window, thread, state.threads[other_index])
        ):
            features[i, j] = feature
    return other_indices, features
