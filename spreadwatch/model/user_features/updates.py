"""Compiles the functions of all feature groups into functions on a whole feature vector."""

from collections.abc import Callable

import numpy as np

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc
from spreadwatch.model.user_features.definition import FeatureGroup, ignore_counts, ignore_post
from spreadwatch.model.user_features.table import COLUMNS_BY_GROUP, GROUP_BY_COLUMN, GROUPS

_PERSONAL_COLUMNS = np.flatnonzero([group.is_personal for group in GROUP_BY_COLUMN])


def _append_post_observer(observe_earlier: Callable, group: FeatureGroup) -> Callable:
    """Return a function that calls `observe_earlier`, and then `group.observe_post`."""
    observe_own, start = group.observe_post, COLUMNS_BY_GROUP[group.name].start
    stop = start + group.column_count

    @jit_inline
    def observe(user: Record, row: Record, text_features: Record, features: np.ndarray) -> None:
        observe_earlier(user, row, text_features, features)
        observe_own(user, row, text_features, features[start:stop])

    return observe_earlier if observe_own is ignore_post else observe


def _append_count_observer(observe_earlier: Callable, group: FeatureGroup) -> Callable:
    """Return a function that calls `observe_earlier`, and then `group.observe_counts`."""
    observe_own, start = group.observe_counts, COLUMNS_BY_GROUP[group.name].start
    stop = start + group.column_count

    @jit_inline
    def observe(user: Record, features: np.ndarray) -> None:
        observe_earlier(user, features)
        observe_own(user, features[start:stop])

    return observe_earlier if observe_own is ignore_counts else observe


# These take the arguments that `FeatureGroup` describes, with the user's whole feature vector.
observe_post: Callable = ignore_post
observe_counts: Callable = ignore_counts
for _group in GROUPS:
    observe_post = _append_post_observer(observe_post, _group)
    observe_counts = _append_count_observer(observe_counts, _group)


@jit_no_alloc
def erase_personal_features(user: Record, features: np.ndarray) -> None:
    """Reset the personal columns of `features`, once the profile has been removed from `user`."""
    for column in _PERSONAL_COLUMNS:
        features[column] = 0
    observe_counts(user, features)
