"""The mean word vector of a user's posts that have a known word."""

import numpy as np

from spreadwatch.core.jit import Record, jit_inline
from spreadwatch.log.schema import WORD_VECTOR_DIM, WORD_VECTOR_SCALE
from spreadwatch.model.user_features.definition import FeatureGroup


@jit_inline
def _add_word_vector(user: Record, row: Record, text_features: Record, columns: np.ndarray) -> None:
    """Add a post's word vector, from `text_features`, to the running mean in `columns`."""
    if text_features.has_known_words:
        user.word_vector_count += 1
        weight = np.float32(1 / user.word_vector_count)
        for i in range(WORD_VECTOR_DIM):
            component = text_features.word_vector[i] * np.float32(1 / WORD_VECTOR_SCALE)
            columns[i] += (component - columns[i]) * weight


GROUP = FeatureGroup(
    "text", WORD_VECTOR_DIM, _add_word_vector, state_fields={"word_vector_count": "i4"}
)
