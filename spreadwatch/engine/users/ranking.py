"""A user's reach and priority, and the order of users by score, then actions, then reach."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from spreadwatch.core.jit import Record, jit, jit_no_alloc
from spreadwatch.engine.results import STORED_DECIMALS
from spreadwatch.engine.users.actions import CHALLENGER
from spreadwatch.engine.users.evidence import get_role

# A post is expected to draw one repost for this many followers. In PHEME, the median for accounts
# with one to ten million followers is 14,000.
FOLLOWERS_PER_REPOST = 10_000
_MAX_LOG_SPREAD = 4  # a spread of ten thousand posts has a priority of 1
_MAX_LOG_AUDIENCE = 7  # an audience of ten million has a reach of 1
_MIN_AUDIENCE = 10
_AUDIENCE_PER_REPLY = 100.0
_COUNT_RADIX = 100  # in a tie-break, a post count is capped just below this


@register_jitable
def compute_reach(direct_audience: int, received_reply_count: int) -> float:
    """Return the reach, from 0 to 1: the scaled logarithm of the estimated audience."""
    return min(
        math.log10(_MIN_AUDIENCE + direct_audience + _AUDIENCE_PER_REPLY * received_reply_count)
        / _MAX_LOG_AUDIENCE,
        1.0,
    )


@register_jitable
def count_direct_audience(followers: Any) -> Any:
    """Return the count of an account and its `followers`, which is 0 if `followers` is NONE."""
    return followers + np.int64(1)


@register_jitable
def compute_user_reach(followers: int, received_reply_count: int) -> float:
    """Return `compute_reach` for one user, whose `followers` may be NONE."""
    return compute_reach(count_direct_audience(followers), received_reply_count)


@jit_no_alloc
def compute_priority(user: Record) -> float:
    """Return the priority, from 0 to 1: the scaled logarithm of the spread that `user` causes.

    That is their own posts of suspect claims, plus the posts that those drew or, if it is more, the
    reposts that one post to their followers is expected to draw.
    """
    expected_count = max(user.followers, 0) / FOLLOWERS_PER_REPOST * (user.spreading_post_count > 0)
    spread = user.spreading_post_count + max(user.caused_post_count, expected_count)
    scale = 10**STORED_DECIMALS
    return round(min(math.log10(1 + spread) / _MAX_LOG_SPREAD, 1.0) * scale) / scale


@jit
def compute_rankings(users: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return five arrays: the role, reach, rounded score, rank and priority of each of `users`.

    The rank is the score plus a tie-break that is smaller than the score's last decimal place.
    """
    roles = np.zeros(len(users), np.int64)
    reaches, scores, ranks, priorities = np.zeros((4, len(users)))
    scale = 10**STORED_DECIMALS
    for i, user in enumerate(users):
        role = get_role(user)
        reach = round(compute_user_reach(user.followers, user.received_reply_count) * scale)
        keys = (  # (key, radix) pairs, the most significant first
            (np.int64(user.spreading_post_count > 0), 2),
            (CHALLENGER - role, CHALLENGER + 1),
            (np.int64(user.spreading_post_count), _COUNT_RADIX),
            (reach, scale + 1),
            (np.int64(user.post_count), _COUNT_RADIX),
        )
        tie_break, unit = 0.0, 0.5 / scale
        for key, radix in keys:
            unit /= radix
            tie_break += min(key, radix - 1) * unit
        roles[i], reaches[i] = role, reach / scale
        scores[i] = round(np.float64(user.score) * scale) / scale
        ranks[i], priorities[i] = scores[i] + tie_break, compute_priority(user)
    return roles, reaches, scores, ranks, priorities
