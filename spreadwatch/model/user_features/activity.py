"""How much a user posts, and how often they start a thread."""

import math

import numpy as np

from spreadwatch.core.jit import Record, jit_inline
from spreadwatch.model.user_features.definition import FeatureGroup


@jit_inline
def _update_activity(user: Record, columns: np.ndarray) -> None:
    """Write the post count of `user`, scaled to [0, 1), then the fraction that are root posts."""
    post_weight = 1 / max(user.post_count, 1)
    columns[0] = 1 - math.sqrt(post_weight)
    columns[1] = user.started_thread_count * post_weight


GROUP = FeatureGroup("activity", 2, observe_counts=_update_activity)
