"""A user's record in judged threads."""

import numpy as np

from spreadwatch.core.jit import Record, jit_inline
from spreadwatch.model.user_features.definition import FeatureGroup, ScoreCause


@jit_inline
def _update_intensity(user: Record, columns: np.ndarray) -> None:
    """Write the rumour posts above half of the judged posts, then the judged posts; per post."""
    post_weight = 1 / max(user.post_count, 1)
    columns[0] = (user.rumour_post_count - 0.5 * user.judged_post_count) * post_weight
    columns[1] = user.judged_post_count * post_weight


GROUP = FeatureGroup(
    "intensity", 2, observe_counts=_update_intensity, cause=ScoreCause.VERDICTS, is_centred=False
)
