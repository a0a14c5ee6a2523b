"""The engine's sparse text features in the form that training needs: one vector for each text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spreadwatch.core.events import Post
from spreadwatch.core.jit import Record
from spreadwatch.log.schema import CLAIM_FEATURES, LOG_ROW, NONE
from spreadwatch.model.text.features import (
    RECENT_SIMILARITY_INDEX,
    SPARSE_FEATURES,
    add_prior_feature,
    compute_dot_product,
    extract_claim_features,
    extract_stance_features,
)
from spreadwatch.model.text.tokens import tokenise_texts


class SparseVector(NamedTuple):
    """A sparse vector. An index may occur more than once, and its values are then summed."""

    indices: np.ndarray
    values: np.ndarray


def extract_claim_vectors(
    root_posts: Sequence[Post], recent_similarities: Sequence[float]
) -> Iterator[SparseVector]:
    """Yield the input of a base model's claim weights for each of `root_posts`.

    `recent_similarities` has each post's `recent_similarity`, which is appended as a feature.
    """
    authors = np.zeros(len(root_posts), LOG_ROW)
    for field in "followers", "favourites", "verified":
        authors[field] = [
            NONE if (field_value := getattr(post, field)) is None else field_value
            for post in root_posts
        ]
    feature_records = _iterate_claim_features([post.text for post in root_posts], authors)
    for features, recent_similarity in zip(feature_records, recent_similarities, strict=True):
        indices, values = _copy_sparse_vector(features)
        yield SparseVector(
            np.append(indices, np.int32(RECENT_SIMILARITY_INDEX)),
            np.append(values, np.float32(recent_similarity)),
        )


def extract_refresh_vectors(
    texts: Sequence[str], rows: np.ndarray, base_weights: np.ndarray
) -> Iterator[SparseVector]:
    """Yield the input of a refresh's claim weights for each root post in `texts` and `rows`.

    It is the claim features, and the prior that `base_weights` gives for them.
    """
    for features in _iterate_claim_features(texts, rows):
        add_prior_feature(features, compute_dot_product(features, base_weights))
        yield _copy_sparse_vector(features)


def _iterate_claim_features(texts: Sequence[str], rows: np.ndarray) -> Iterator[Record]:
    """Yield the sparse claim features of each of `texts`, in one record that is reused."""
    tokens = tokenise_texts(texts)
    features = _make_zero_record(SPARSE_FEATURES)
    token_bits = _make_zero_record(CLAIM_FEATURES)["token_bits"]
    for text_index, row in enumerate(rows):
        extract_claim_features(features, tokens, text_index, row, token_bits)
        yield features


def extract_stance_vectors(
    replies: Sequence[str], claims: Sequence[str], replies_to_root: Sequence[bool]
) -> Iterator[SparseVector]:
    """Yield the input of the stance weights for each pair of texts in `replies` and `claims`.

    `replies_to_root` says of each reply whether its parent is the claim itself.
    """
    reply_tokens, claim_tokens = tokenise_texts(replies), tokenise_texts(claims)
    features, author = _make_zero_record(SPARSE_FEATURES), _make_zero_record(LOG_ROW)
    for text_index in range(len(replies)):
        claim = _make_zero_record(CLAIM_FEATURES)
        claim["word_count"] = extract_claim_features(
            features, claim_tokens, text_index, author, claim["token_bits"]
        )
        extract_stance_features(
            features, reply_tokens, text_index, replies_to_root[text_index], claim
        )
        yield _copy_sparse_vector(features)


def _make_zero_record(dtype: np.dtype) -> Record:
    return np.zeros(1, dtype)[0]


def _copy_sparse_vector(features: Record) -> SparseVector:
    """Copy the used part of the `SPARSE_FEATURES` record `features`."""
    return SparseVector(
        *(features[field][: features["feature_count"]].copy() for field in ("indices", "values"))
    )
