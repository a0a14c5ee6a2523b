"""A user's follower count, favourite count and verification, and whether those are unknown."""

import math

import numpy as np

from spreadwatch.core.jit import Record, jit_inline
from spreadwatch.log.schema import NONE
from spreadwatch.model.user_features.definition import FeatureGroup

_FOLLOWERS, _FAVOURITES, _VERIFIED, _NO_PROFILE = range(4)  # column indices
# These are subtracted, so that an unknown value (0) is a typical one.
_TYPICAL_LOG_COUNT = 6  # log1p of followers, and of favourites
_TYPICAL_VERIFIED_FRACTION = 0.1


@jit_inline
def _copy_profile(user: Record, row: Record, text_features: Record, columns: np.ndarray) -> None:
    """Write to `columns` the profile fields that are known in `row`."""
    if row.followers != NONE:
        columns[_FOLLOWERS] = math.log1p(row.followers) - _TYPICAL_LOG_COUNT
    if row.favourites != NONE:
        columns[_FAVOURITES] = math.log1p(row.favourites) - _TYPICAL_LOG_COUNT
    if row.verified != NONE:
        columns[_VERIFIED] = row.verified - _TYPICAL_VERIFIED_FRACTION


@jit_inline
def _flag_missing_profile(user: Record, columns: np.ndarray) -> None:
    """Write to `columns` whether the follower count of `user` is unknown."""
    columns[_NO_PROFILE] = user.followers == NONE


GROUP = FeatureGroup("profile", 4, _copy_profile, _flag_missing_profile, is_personal=True)
