"""The event-time clock of a feed, and the days that are past their retention."""

import time
from collections.abc import Sequence
from datetime import timedelta

from spreadwatch.core.days import get_days_ended_by, parse_day_start
from spreadwatch.stream.store.interface import Store


def get_feed_clock(store: Store, days: Sequence[str]) -> float:
    """Return the event time of the feed with the sorted `days`, as a Unix time.

    It is the latest time that two posts have reached, so that one outlier cannot advance it. It is
    capped at the present, and at the newest day's start plus the gap since the previous day's.
    """
    times = [0.0, 0.0]
    for metadata in filter(None, map(store.get_metadata, days[-3:])):
        times += metadata.totals.clock, metadata.totals.settled_clock
    newest_start, previous_start = (
        parse_day_start(days[-1]) or 0,
        parse_day_start(days[-2:][0]) or 0,
    )
    return min(sorted(times)[-2], 2 * newest_start - previous_start, time.time())


def find_expired_days(store: Store, days: Sequence[str], retention: timedelta) -> list[str]:
    """Return the `days` of one feed that ended at least `retention` ago by the feed's clock.

    Idle time is not used, since late replies could keep an old day active indefinitely.
    """
    return get_days_ended_by(days, get_feed_clock(store, days) - retention.total_seconds())
