"""How likely a user's unjudged threads are to be rumours.

This column, plus the first of `intensity`, plus 0.5, is the expected intensity once every post so
far is judged.
"""

import numpy as np

from spreadwatch.core.jit import Record, jit_inline
from spreadwatch.model.user_features.definition import FeatureGroup, ScoreCause


@jit_inline
def _update_risk(user: Record, columns: np.ndarray) -> None:
    """Write the excess over 0.5 of the unjudged posts' rumour probabilities, per post of `user`."""
    unjudged_count = user.post_count - user.judged_post_count
    post_weight = 1 / max(user.post_count, 1)
    columns[0] = (user.unjudged_probability_sum - 0.5 * unjudged_count) * post_weight


GROUP = FeatureGroup(
    "risk", 1, observe_counts=_update_risk, cause=ScoreCause.UNJUDGED_THREADS, is_centred=False
)
