"""Names of days: the incidents, one for each time window, into which a continuous feed is split.

A window of any length is called a day. Its name is FEED@START, as in `storm@2027-01-04` or
`storm@2027-01-04T0600`. Only the name links a day to the other days of its feed, and the names sort
chronologically.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise

RECENT_PERIOD = timedelta(days=7)  # the longest that a day stays in memory after its end
VERDICT_CARRYOVER_TTL = timedelta(days=30)  # how long a verdict is propagated to later days
# A day starts within the valid years of an event, or at most one window length before them.
_DAY_PATTERN = re.compile(r"(?s)(.+)@((?:19[7-9]\d|20\d\d)-\d\d-\d\d(?:T\d{4}(?:\d\d)?)?)")


def format_day_suffix(timestamp: float, day_length: timedelta) -> str:
    """Return the "@START" name suffix of the day of `day_length` that contains `timestamp`."""
    seconds = int(day_length.total_seconds())
    time_format = "T%H%M%S" if seconds % 60 else "T%H%M" if seconds % 86400 else ""
    return format(
        datetime.fromtimestamp(timestamp // seconds * seconds, UTC), f"@%Y-%m-%d{time_format}"
    )


@lru_cache(1 << 16)
def parse_day_start(incident: str) -> float | None:
    """Return the Unix time at which the day `incident` starts, or None if it is not a day."""
    match = _DAY_PATTERN.fullmatch(incident) if "@" in incident else None
    try:
        return match and datetime.fromisoformat(match[2]).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


def get_feed_name(incident: str) -> str:
    """Return the feed name of the day `incident`, or `incident` itself if it is not a day."""
    return incident if parse_day_start(incident) is None else incident.rpartition("@")[0]


def group_days_by_feed(incidents: Iterable[str]) -> list[list[str]]:
    """Return one list for each feed, of its days among `incidents`, oldest first."""
    days_by_feed = defaultdict(list)
    for name in incidents:
        if parse_day_start(name) is not None:
            days_by_feed[get_feed_name(name)].append(name)
    return list(map(sorted, days_by_feed.values()))


def get_earlier_days(incident: str, incidents: Iterable[str]) -> list[str]:
    """Return the days among `incidents` that precede `incident` in its feed, newest first."""
    days = next(
        (
            feed_days
            for feed_days in group_days_by_feed({incident, *incidents})
            if incident in feed_days
        ),
        [incident],
    )
    return days[: days.index(incident)][::-1]


def get_ended_days(incidents: Iterable[str]) -> set[str]:
    """Return the days among `incidents`, except the newest day of each feed."""
    return {name for days in group_days_by_feed(incidents) for name in days[:-1]}


def get_days_ended_by(days: Sequence[str], timestamp: float) -> list[str]:
    """Return those of one feed's sorted `days` whose successor starts at or before `timestamp`."""
    return [
        name for name, next_day in pairwise(days) if (parse_day_start(next_day) or 0) <= timestamp
    ]


def get_stale_days(incidents: Iterable[str]) -> set[str]:
    """Return the days that ended at least `RECENT_PERIOD` before their feed's newest day began."""
    return {
        name
        for days in group_days_by_feed(incidents)
        for name in get_days_ended_by(
            days, (parse_day_start(days[-1]) or 0) - RECENT_PERIOD.total_seconds()
        )
    }
