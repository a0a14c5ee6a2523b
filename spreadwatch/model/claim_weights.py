"""The weights that the engine applies to a new thread, for its prior and for claim grouping."""

from typing import NamedTuple

import numpy as np

# The features of a pair of threads, in the order of the grouping weights.
PAIR_FEATURE_NAMES = "bias", "wording", "terms", "same_number", "apart", "meaning"
# Fitted on PHEME's claims. Row 0 is for a model without a sentence encoder, and row 1 for one with.
DEFAULT_GROUPING_WEIGHTS = np.array(
    [[-2.56, 0.52, 6.26, 0.51, -1.73, 0], [-2.67, -0.01, 5.03, 0.52, -1.67, 1.75]], np.float32
)


class ClaimWeights(NamedTuple):
    """A model's weights for a new thread, in a form that compiled code can read."""

    recent_similarity_weight: float  # of `recent_similarity` in the prior's logit
    grouping_weights: np.ndarray  # one for each of `PAIR_FEATURE_NAMES`
