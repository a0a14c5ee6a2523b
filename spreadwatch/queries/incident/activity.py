"""Counts posts and alerts in time buckets.

Long gaps are omitted, so that an outlying early or late post does not widen the buckets.
"""

from datetime import UTC, datetime

import numpy as np
from msgspec import Struct

_HOUR_SECONDS, _DAY_SECONDS = 3600, 86400
_BUCKET_WIDTHS_SECONDS = (
    1, 10, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600,
    _DAY_SECONDS, 7 * _DAY_SECONDS, 365 * _DAY_SECONDS,
)  # fmt: skip
_DEFAULT_MAX_BUCKET_COUNT = 200
# Empty buckets are omitted between two non-empty ones that are more buckets apart than this.
_MAX_GAP_BUCKETS = 4


# A histogram over event time. A "stretch" is a time bucket.
class Activity(Struct):
    """Counts for each stretch of event time. The stretches of a long silence are left out."""

    times: list[datetime]  # the start of each bucket
    seconds: int  # the bucket width
    posts: list[int]
    alerts: list[int]  # raised alerts only
    left_off: int = 0  # the count of omitted posts, always 0


def compute_activity(
    post_times: np.ndarray,
    alert_times: np.ndarray,
    max_bucket_count: int = _DEFAULT_MAX_BUCKET_COUNT,
) -> Activity:
    """Count `post_times` and `alert_times`, both Unix times in seconds, in each time bucket.

    The bucket width is the smallest that needs at most `max_bucket_count` buckets, and that holds
    the median gap between posts or an hour. Alert times are clipped to the range of `post_times`.
    """
    if not len(post_times):
        return Activity([], 60, [], [])
    post_times, alert_times = (
        np.sort(post_times),
        np.sort(alert_times.clip(post_times.min(), post_times.max())),
    )
    min_width = min(np.median(np.diff(post_times, prepend=post_times[0])), _HOUR_SECONDS)
    for width_seconds in (width for width in _BUCKET_WIDTHS_SECONDS if width >= min_width):
        if (starts := _find_bucket_starts(post_times, width_seconds, max_bucket_count)) is not None:
            break
    assert starts is not None
    counts = (
        np.diff(np.searchsorted(times, [*starts, np.inf])).tolist()
        for times in (post_times, alert_times)
    )
    return Activity(
        [datetime.fromtimestamp(start, UTC) for start in starts], width_seconds, *counts
    )


def _find_bucket_starts(
    times: np.ndarray, width_seconds: int, max_bucket_count: int
) -> list[int] | None:
    """Return the start times of the buckets that cover the sorted `times`, omitting long gaps.

    Return None if that needs more than `max_bucket_count` buckets.
    """
    starts = [int(times[0] // width_seconds) * width_seconds]
    while (index := np.searchsorted(times, float(starts[-1] + width_seconds))) < len(times):
        next_start = int(times[index] // width_seconds) * width_seconds
        is_short_gap = next_start - starts[-1] <= _MAX_GAP_BUCKETS * width_seconds
        starts += (
            range(starts[-1] + width_seconds, next_start + 1, width_seconds)
            if is_short_gap
            else [next_start]
        )
        if len(starts) > max_bucket_count:
            return None
    return starts
