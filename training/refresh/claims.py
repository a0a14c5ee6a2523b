"""The refresh of the claim weights, which corrects the base model's errors on one incident."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from spreadwatch.model.model import Model, Tensors
from spreadwatch.model.text.features import CLAIM_WEIGHT_COUNT
from spreadwatch.queries.sampler import JudgedClaims
from spreadwatch.training.fit.linear import build_feature_matrix
from spreadwatch.training.refresh.gate import (
    PromotionGate,
    WeightUpdate,
    compute_log_losses,
    has_both_classes,
)

_INVERSE_L2_PENALTY, _MAX_ITERATIONS = 2, 40
_MIN_AUC_GAIN = 0.05  # smaller gains come from short-lived claims, and disappear with them
_VERDICTS_PER_PERIOD = 30
_INTERCEPT_DRIFT_SCALE = 0.5  # the scale of the intercept's change from one period to the next
_LOSS_TOLERANCE = 1e-4  # L-BFGS-B stops when the relative decrease of the loss is below this


def refresh_claim_weights(
    claims: JudgedClaims, initial_model: Model, current_model: Model, cutoff_row: int
) -> WeightUpdate | None:
    """Refit the claim weights; return the update, or None if it does not beat `current_model`.

    The fit is a logistic regression on the verdicts before `cutoff_row`, offset by each thread's
    logit without any refresh. It is validated on the threads that opened from `cutoff_row` on. It
    is regularised towards the refreshed weights of `initial_model`, if any, so a few verdicts
    change it little and many can override the base model.
    """
    train_mask, validation_mask = (
        claims.verdict_rows < cutoff_row,
        claims.opening_rows >= cutoff_row,
    )
    if not has_both_classes(claims.is_rumour[train_mask], claims.is_rumour[validation_mask]):
        return None
    features = build_feature_matrix(claims.vectors, CLAIM_WEIGHT_COUNT)
    train_features, validation_features = (
        features[np.flatnonzero(train_mask)],
        features[np.flatnonzero(validation_mask)],
    )
    initial_weights = initial_model.tensors.get(
        "learnt", np.zeros((2, CLAIM_WEIGHT_COUNT), np.float16)
    )
    offsets = claims.base_logits[train_mask] + (train_features @ initial_weights.T.astype(float)).T
    rumour_weights = risk_weights = _fit_residual_weights(
        train_features, offsets[0], claims.is_rumour[train_mask]
    )
    if claims.is_proved_true[train_mask].any():
        risk_weights = _fit_residual_weights(
            train_features, offsets[1], (claims.is_rumour & ~claims.is_proved_true)[train_mask]
        )

    def predict_logits(tensors: Tensors) -> np.ndarray:
        logit_offsets = (
            validation_features @ tensors["learnt"][0].astype(float) if "learnt" in tensors else 0
        )
        return claims.base_logits[validation_mask].astype(float) + logit_offsets

    fitted_weights = (initial_weights + np.array([rumour_weights, risk_weights])).astype(np.float16)
    gate = PromotionGate(
        predict_logits,
        claims.is_rumour[validation_mask],
        claims.claim_indices[validation_mask],
        _MIN_AUC_GAIN,
    )
    return gate.select_update(
        {"learnt": initial_weights}, {"learnt": fitted_weights}, current_model.tensors
    )


def _fit_residual_weights(
    features: csr_array, offsets: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the weights of a logistic regression on `features`, with fixed logit `offsets`.

    The rows are in verdict order. The base rate of rumours drifts, so each earlier period has its
    own intercept; the returned weights are those for the latest period.
    """
    shared_columns = np.flatnonzero(np.bincount(features.indices) > 1)
    periods_ago = np.arange(len(labels))[::-1] // _VERDICTS_PER_PERIOD
    drift_columns = csr_array(
        _INTERCEPT_DRIFT_SCALE * (periods_ago[:, None] > np.arange(periods_ago[0]))
    )
    design_matrix = hstack([features[:, shared_columns], drift_columns], "csr")

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, penalty_gradient = offsets + design_matrix @ weights, weights / _INVERSE_L2_PENALTY
        total_loss = (
            compute_log_losses(logits, labels).sum() + (penalty_gradient * weights).sum() / 2
        )
        return total_loss, (expit(logits) - labels) @ design_matrix + penalty_gradient

    options = {"maxiter": _MAX_ITERATIONS, "ftol": _LOSS_TOLERANCE}
    solution = minimize(
        compute_loss_and_gradient,
        np.zeros(design_matrix.shape[1]),
        jac=True,
        method="L-BFGS-B",
        options=options,
    )
    claim_weights = np.zeros(CLAIM_WEIGHT_COUNT)
    claim_weights[shared_columns] = solution.x[: len(shared_columns)]
    return claim_weights
