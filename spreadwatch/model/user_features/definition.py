"""The definition of a group of user features."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from spreadwatch.core.jit import Record, jit_inline


class ScoreCause(IntEnum):
    """The parts of the GCN's input to which an alert attributes a score."""

    UNJUDGED_THREADS = 0
    VERDICTS = 1
    NEIGHBOURS = 2  # every feature of other users
    PROFILE_AND_ACTIVITY = 3


@jit_inline
def ignore_post(user: Record, row: Record, text_features: Record, columns: np.ndarray) -> None:
    """Do nothing, for a group that depends only on the user's counts."""


@jit_inline
def ignore_counts(user: Record, columns: np.ndarray) -> None:
    """Do nothing, for a group that depends only on the user's posts."""


class FeatureGroup(NamedTuple):
    """Adjacent columns of each user's feature vector, which a model uses or ignores together.

    Both functions are decorated with `jit_inline`. They get the user's `USER_STATE` record first,
    and last the group's columns of that user's vector, which start as zeros.
    """

    name: str  # in `train --features` and in a model's card
    column_count: int
    # Called for each of the user's posts, with its row and text features, once it is counted.
    observe_post: Callable[[Record, Record, Record, np.ndarray], None] = ignore_post
    # Called after a post, a received reply, a verdict or an erasure. The user may have no posts.
    observe_counts: Callable[[Record, np.ndarray], None] = ignore_counts
    state_fields: Mapping[str, str] = {}  # dtypes by name, which are added to `USER_STATE`
    cause: ScoreCause = ScoreCause.PROFILE_AND_ACTIVITY
    is_centred: bool = True  # training subtracts the mean; false if 0 already means "unknown"
    is_personal: bool = False  # an erasure sets the columns to 0
