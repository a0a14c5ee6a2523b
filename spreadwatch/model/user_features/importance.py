"""A user's share of the incident's replies: the square root of the paper's `user_imp`."""

import math

import numpy as np

from spreadwatch.core.jit import Record, jit_inline
from spreadwatch.model.user_features.definition import FeatureGroup


@jit_inline
def _update_importance(user: Record, columns: np.ndarray) -> None:
    """Write to `columns` the square root of the count of replies that `user` has received.

    `gather_neighbourhood` divides it by that of the incident's reply count.
    """
    columns[0] = math.sqrt(user.received_reply_count)


GROUP = FeatureGroup("importance", 1, observe_counts=_update_importance)
