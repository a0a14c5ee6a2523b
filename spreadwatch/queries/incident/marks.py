"""The marks on a claim's chart: its verdicts and denials, with the posting rate around each."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from msgspec import Struct

from spreadwatch.core.events import VerdictLabel

MarkLabel = VerdictLabel | Literal["denial"]
MAX_MARKS = 8  # at least the number of labels, so that merging always ends
_HOUR_SECONDS = 3600
_MIN_MERGE_SECONDS = 600
_MIN_SPAN_SECONDS = 60  # a rate over a shorter span is noise


class Mark(Struct):
    """Verdicts with one label, or denials, that came close together, dated by the first.

    The rates count the claim's posts that are not challenges, over equal spans on either side.
    """

    time: datetime
    kind: Literal["verdict", "denial"]
    label: MarkLabel
    posts_per_hour_before: float | None  # null if the claim had only just begun
    posts_per_hour_after: float | None  # null if the incident has not yet gone on
    thread_count: int
    span_seconds: int  # of each rate


def build_marks(
    events: Sequence[tuple[float, MarkLabel]],
    post_times: np.ndarray,
    clock: float,
    bucket_seconds: int,
) -> list[Mark]:
    """Return at most `MAX_MARKS` marks for `events`, in order. All times are Unix seconds.

    A rate's span is an hour, or the chart's `bucket_seconds` if that is more. It is shortened to
    lie between the first of `post_times` and the incident's `clock`.
    """
    events, post_times, merge_seconds = sorted(events), np.sort(post_times), _MIN_MERGE_SECONDS
    while len(groups := _merge_events(events, merge_seconds)) > MAX_MARKS:
        merge_seconds *= 2
    marks = []
    for (time, label), thread_count in groups.items():
        before_seconds = time - post_times[0] if len(post_times) else 0
        has_before, has_after = (
            seconds >= _MIN_SPAN_SECONDS for seconds in (before_seconds, clock - time)
        )
        span_seconds = min(
            max(bucket_seconds, _HOUR_SECONDS),
            before_seconds if has_before else np.inf,
            clock - time if has_after else np.inf,
        )
        start_index = np.searchsorted(post_times, time - span_seconds)
        indices = np.searchsorted(post_times, [time, time + span_seconds], "right")
        rates = (np.diff([start_index, *indices]) * _HOUR_SECONDS / span_seconds).round(1).tolist()
        marks.append(
            Mark(
                datetime.fromtimestamp(time, UTC),
                "denial" if label == "denial" else "verdict",
                label,
                rates[0] if has_before else None,
                rates[1] if has_after else None,
                thread_count,
                round(span_seconds),
            )
        )
    return marks


def _merge_events(
    events: Sequence[tuple[float, MarkLabel]], merge_seconds: float
) -> dict[tuple[float, MarkLabel], int]:
    """Count the sorted `events` under the first with their label in each `merge_seconds`."""
    counts, start_times = dict[tuple[float, MarkLabel], int](), dict[MarkLabel, float]()
    for time, label in events:
        if time - start_times.get(label, -np.inf) > merge_seconds:
            start_times[label] = time
        key = start_times[label], label
        counts[key] = counts.get(key, 0) + 1
    return counts
