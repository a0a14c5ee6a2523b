"""Five-fold cross-validation within one incident."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.preprocessing import StandardScaler

from spreadwatch.training.report import Row
from spreadwatch.training.study.classifiers import Fold, Predictions
from spreadwatch.training.study.users import FEATURE_GROUPS, UserDataset

FOLD_COUNT = 5
ROC_GRID = np.linspace(0, 1, 201)
Split = tuple[np.ndarray, np.ndarray]  # the indices of the training users, and of the test users


class CrossValidationResult(NamedTuple):
    """The cross-validated metrics and predictions of one classifier."""

    metrics: Row  # each metric's mean and standard deviation over the folds
    roc: np.ndarray  # the mean true positive rate at each false positive rate in ROC_GRID
    # These two have one item for each user, which is NaN if no fold tested the user.
    scores: np.ndarray
    flagged: np.ndarray


def make_splits(users: UserDataset, labels: np.ndarray, split_by: str, seed: int) -> list[Split]:
    """Return `FOLD_COUNT` stratified splits of `users`; `split_by` is "users" or "threads".

    Raise a `ValueError` with the reason if some fold would lack a class.
    """
    spreader_count, other_count = int(labels.sum()), int((~labels).sum())
    if min(spreader_count, other_count) < 2 * FOLD_COUNT:
        raise ValueError(
            f"it has {spreader_count} spreaders and {other_count} others,"
            f" and needs {2 * FOLD_COUNT} of each"
        )
    if split_by == "users":
        return list(
            StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=seed).split(labels, labels)
        )
    splits = _split_by_thread(users, labels, seed)
    index_arrays = [indices for split in splits for indices in split]
    if not index_arrays or any(len(np.unique(labels[indices])) < 2 for indices in index_arrays):
        raise ValueError("it has too few threads for every fold to hold both classes")
    return splits


def _split_by_thread(users: UserDataset, labels: np.ndarray, seed: int) -> list[Split]:
    """Assign threads to folds, so that no test user shares a thread with a training user.

    A fold tests the users who posted only in its threads, and trains on those who posted in none.
    Return no splits if there are too few threads.
    """
    first_threads = np.array([threads[0] for threads in users.thread_indices])
    if len(np.unique(first_threads)) < FOLD_COUNT:
        return []
    # A thread that is no user's first thread keeps this round-robin assignment.
    fold_by_thread = np.arange(max(map(max, users.thread_indices)) + 1) % FOLD_COUNT
    splitter = StratifiedGroupKFold(FOLD_COUNT, shuffle=True, random_state=seed)
    for fold_index, (_, test_indices) in enumerate(splitter.split(labels, labels, first_threads)):
        fold_by_thread[first_threads[test_indices]] = fold_index
    membership = np.array(
        [
            np.bincount(fold_by_thread[threads], minlength=FOLD_COUNT) > 0
            for threads in users.thread_indices
        ]
    )
    is_in_one_fold = membership.sum(1) == 1
    return [
        (np.flatnonzero(~is_in_fold), np.flatnonzero(is_in_fold & is_in_one_fold))
        for is_in_fold in membership.T
    ]


def iter_folds(
    users: UserDataset,
    labels: np.ndarray,
    splits: list[Split],
    seed: int,
    excluded_group: str | None = None,
) -> Iterator[Fold]:
    """Yield a fold for each of `splits`, with features standardised on its training users.

    The features in `excluded_group` are removed. Excluding "ego-network" also removes the edges.
    """
    edges = users.edges[:0] if excluded_group == "ego-network" else users.edges
    features = np.delete(
        users.features, FEATURE_GROUPS[excluded_group] if excluded_group else [], axis=1
    )
    for train_indices, test_indices in splits:
        with warnings.catch_warnings(action="ignore"):  # an all-NaN feature causes a warning
            scaled_features = StandardScaler().fit(features[train_indices]).transform(features)
        yield Fold(
            users,
            np.nan_to_num(scaled_features),
            edges,
            train_indices,
            labels[train_indices],
            test_indices,
            seed,
        )


def cross_validate(
    classify: Callable[[Fold], Predictions], folds: Iterator[Fold], labels: np.ndarray
) -> CrossValidationResult:
    """Run `classify` on each of `folds`, and measure its predictions against `labels`."""
    rows, roc_curves, predictions = [], [], np.full((2, len(labels)), np.nan)
    for fold in folds:
        test_labels, (scores, flagged) = labels[fold.test_indices], classify(fold)
        predictions[:, fold.test_indices] = scores, flagged
        rows.append(
            {
                "accuracy": metrics.accuracy_score(test_labels, flagged),
                "precision": metrics.precision_score(test_labels, flagged, zero_division=0),
                "recall": metrics.recall_score(test_labels, flagged),
                "f1": metrics.f1_score(test_labels, flagged),
                "auc": metrics.roc_auc_score(test_labels, scores),
                "auc_0/1": metrics.roc_auc_score(test_labels, flagged),
            }
        )
        roc_curves.append(np.interp(ROC_GRID, *metrics.roc_curve(test_labels, scores)[:2]))
    summary: Row = {}
    for name in rows[0]:
        fold_values = np.array([row[name] for row in rows])
        summary |= {
            name: float(fold_values.mean()),
            f"{name}_spread": float(fold_values.std(ddof=1)),
        }
    return CrossValidationResult(summary, np.mean(roc_curves, 0), *predictions)
