"""The encoder that needs no download: a linear model of a post's words, n-grams and author."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from spreadwatch.core.jit import jit
from spreadwatch.model.text.encoder import TensorShapes, TextBatch
from spreadwatch.model.text.features import (
    SPARSE_FEATURES,
    add_prior_feature,
    compute_dot_product,
    extract_claim_features,
)
from spreadwatch.model.text.phrases import detect_denial, has_claim, load_phrase_table
from spreadwatch.model.text.terms import extract_key_terms
from spreadwatch.model.text.tokens import Tokens


class WordEncoder:
    """The `Encoder` named "words". It fills every feature except `embedding`."""

    SHAPES: ClassVar[TensorShapes] = {}  # every model has the weights that it uses

    def __init__(self, tensors: Mapping[str, np.ndarray], source: str) -> None:
        self._weights, self._phrase_table = tensors["claim"], load_phrase_table()
        self._refresh_weights = tensors.get("learnt", np.zeros((0, 0))).astype(np.float32)

    def encode(self, batch: TextBatch, row_indices: np.ndarray, claim_features: np.ndarray) -> None:
        weights = self._weights, self._refresh_weights
        _encode_claims(
            *weights, self._phrase_table, batch.tokens, batch.rows, row_indices, claim_features
        )


@jit
def _encode_claims(
    weights: np.ndarray,
    refresh_weights: np.ndarray,
    phrases: np.ndarray,
    tokens: Tokens,
    rows: np.ndarray,
    row_indices: np.ndarray,
    claims: np.ndarray,
) -> None:
    """Fill `claims[i]`, a `CLAIM_FEATURES` record, from the text and row at `row_indices[i]`.

    `refresh_weights` has one row for each element of `refresh_logit_offset`, or none at all.
    """
    scratch = np.zeros(1, SPARSE_FEATURES)
    for i in range(len(row_indices)):
        row_index, claim = row_indices[i], claims[i]
        claim.word_count = extract_claim_features(
            scratch[0], tokens, row_index, rows[row_index], claim.token_bits
        )
        claim.prior_logit = compute_dot_product(scratch[0], weights)
        add_prior_feature(scratch[0], claim.prior_logit)
        for output_index in range(len(refresh_weights)):
            claim.refresh_logit_offset[output_index] = compute_dot_product(
                scratch[0], refresh_weights[output_index]
            )
        extract_key_terms(tokens, row_index, claim.key_terms)
        claim.is_textual_denial = detect_denial(phrases, tokens, row_index, claim.negations)
        claim.has_claim = has_claim(phrases, tokens, row_index)
