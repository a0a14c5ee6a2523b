"""Training of the linear models over `spreadwatch.model.text.features`."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from spreadwatch.model.text.features import BIAS_INDEX
from spreadwatch.model.text.vectors import SparseVector


def build_feature_matrix(vectors: Iterable[SparseVector], column_count: int) -> csr_array:
    """Stack `vectors` as the rows of a CSR matrix, summing the values of duplicate indices."""
    indices, values = zip(SparseVector(np.zeros(0, np.int32), np.zeros(0)), *vectors, strict=True)
    row_offsets = np.cumsum(list(map(len, indices)), dtype=np.int32)
    shape = len(row_offsets) - 1, column_count
    matrix = csr_array((np.concatenate(values), np.concatenate(indices), row_offsets), shape)
    matrix.sum_duplicates()
    return matrix


def fit_logistic_regression(
    features: csr_array,
    labels: np.ndarray,
    column_mask: np.ndarray,
    inverse_penalty: float,
    sample_weights: np.ndarray | None = None,
) -> np.ndarray:
    """Fit an L2-penalised logistic regression on the columns in `column_mask`.

    Return one weight for each column of `features`, with the intercept added at `BIAS_INDEX`. All
    weights are zero if `labels` has only one class.
    """
    weights = np.zeros(features.shape[1], np.float32)
    if len(np.unique(labels)) > 1:
        # The intercept is a column, so that it is penalised like the others.
        columns = hstack(
            [features[:, np.flatnonzero(column_mask)], np.ones((len(labels), 1))], "csr"
        )
        classifier = LogisticRegression(
            alpha=1 / inverse_penalty, solver="newton-cg", tol=1e-6, fit_intercept=False
        )
        with threadpool_limits(1):  # gives the same weights on any number of cores
            (coefficients,) = classifier.fit(columns, labels, sample_weights).coef_
        weights[column_mask] = coefficients[:-1]
        weights[BIAS_INDEX] += coefficients[-1]
    return weights
