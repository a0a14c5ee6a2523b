"""The promotion test for one part of a model, on verdicts that no candidate was fitted on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from spreadwatch.model.model import Tensors

_STEP_FRACTIONS = 0.25, 0.5, 1.0  # of the way from the base model's weights to the fitted ones
# In standard errors. The test is repeated at every refresh, so noise would pass a lower threshold.
_MIN_Z_SCORE = 3.0
_MAX_LOGIT_SHIFT = 1000  # bounds the search for the intercept


class WeightUpdate(NamedTuple):
    """New tensors for one part of a model, with their validation metrics."""

    tensors: Tensors
    metrics: dict[str, float]  # on the validation set; the current model's end in "_before"


class PromotionGate(NamedTuple):
    """A validation set that decides how far one part of a model moves towards a new fit."""

    predict_logits: Callable[[Tensors], np.ndarray]  # on the validation examples
    labels: np.ndarray
    claim_indices: np.ndarray  # each example's claim; the errors within one claim are correlated
    min_auc_gain: float  # needed for the first step away from the base model

    def select_update(
        self, base: Tensors, fitted: Tensors, current: Tensors
    ) -> WeightUpdate | None:
        """Return the best step from `base` towards `fitted`, or `base`, if it beats `current`.

        The candidate with the lowest log loss must lower that of `current` and lose no AUC;
        otherwise return None. The first step away from `base` must also gain `min_auc_gain` and be
        statistically significant.
        """
        candidates = [
            {name: base[name] + fraction * (tensor - base[name]) for name, tensor in fitted.items()}
            for fraction in _STEP_FRACTIONS
        ]
        best = min(
            [*candidates, base], key=lambda candidate: self._compute_metrics(candidate)["log_loss"]
        )
        current_metrics, best_metrics = self._compute_metrics(current), self._compute_metrics(best)
        if (
            best_metrics["auc"] < current_metrics["auc"]
            or best_metrics["log_loss"] >= current_metrics["log_loss"]
        ):
            return None
        is_first_step = current_metrics == self._compute_metrics(base)
        if is_first_step and not (
            best_metrics["auc"] >= current_metrics["auc"] + self.min_auc_gain
            and self._is_significant(best, base)
        ):
            return None
        metrics = best_metrics | {
            f"{name}_before": metric for name, metric in current_metrics.items()
        }
        return WeightUpdate(best, {name: round(metric, 4) for name, metric in metrics.items()})

    def _compute_metrics(self, tensors: Tensors) -> dict[str, float]:
        logits = self.predict_logits(tensors)
        auc, loss = (
            roc_auc_score(self.labels, logits),
            compute_log_losses(logits, self.labels).mean(),
        )
        return {"auc": float(auc), "log_loss": float(loss)}

    def _is_significant(self, candidate: Tensors, baseline: Tensors) -> bool:
        """Return whether `candidate` has a significantly lower log loss than `baseline`.

        The standard error is clustered by claim.
        """
        gains = self._compute_recalibrated_losses(baseline) - self._compute_recalibrated_losses(
            candidate
        )
        claim_residuals = np.bincount(
            np.unique(self.claim_indices, return_inverse=True)[1], gains - gains.mean()
        )
        return bool(gains.sum() > _MIN_Z_SCORE * np.linalg.norm(claim_residuals))

    def _compute_recalibrated_losses(self, tensors: Tensors) -> np.ndarray:
        """Return each example's log loss, after shifting the logits to match the base rate.

        A candidate thus gains nothing by matching the latest base rate by chance, since that rate
        soon changes.
        """
        logits = self.predict_logits(tensors)
        shift = brentq(
            lambda offset: (expit(logits + offset) - self.labels).sum(),
            -_MAX_LOGIT_SHIFT,
            _MAX_LOGIT_SHIFT,
        )
        return compute_log_losses(logits + shift, self.labels)


def compute_log_losses(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the binary cross-entropy of each of `logits` against its label."""
    return np.logaddexp(0, np.where(labels, -logits, logits))


def has_both_classes(*label_arrays: np.ndarray) -> bool:
    """Return whether every one of `label_arrays` contains both True and False."""
    return all(labels.any() and not labels.all() for labels in label_arrays)
