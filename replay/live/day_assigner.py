"""The current day of each feed, and the range of its days that are still retained."""

import time
from collections.abc import Iterable
from datetime import timedelta
from itertools import islice
from statistics import median_high, median_low
from typing import NamedTuple

from spreadwatch.core.days import RECENT_PERIOD, VERDICT_CARRYOVER_TTL, format_day_suffix
from spreadwatch.core.events import Event, Post
from spreadwatch.replay.live.state import FeedState

_MAX_STEP_SECONDS = 3600  # a post that is further ahead of the clock needs confirmation
# The later posts that are examined to confirm a jump, and that a jump into the future needs.
_MAX_LOOKAHEAD_POSTS, _MIN_FUTURE_LOOKAHEAD_POSTS = 9, 3


class DayConfig(NamedTuple):
    """The length of a feed's days, and how long each is retained."""

    length: timedelta
    retention: timedelta | None = None  # from a day's end


class DayAssigner:
    """The clock and the days of each feed. Without `day_config`, every day is "".

    A feed's clock is the latest time among its posts. One post with an incorrect date must not
    advance it. A jump is rejected if the posts that arrived after it, or the wall clock, contradict
    it. If they neither contradict nor confirm it, the jump is provisional: the next post can undo
    it, and it expires no day.
    """

    def __init__(self, state: FeedState, day_config: DayConfig | None) -> None:
        self._state, self._day_config, self._clocks = state, day_config, state.checkpoint.clocks
        self._clocks_before_jump = state.checkpoint.clocks_before_jump
        self._day_ranges: dict[str, tuple[str, str]] = {}  # by feed: oldest retained, current
        self._next_update_times: dict[str, float] = {}  # by feed: when its day range next changes
        self._last_expiry_day = ""
        for feed, clock in list(self._clocks.items()):
            if clock > time.time() + _MAX_STEP_SECONDS:  # later posts restore it if it was correct
                del self._clocks[feed]

    def get_current_day(self, feed: str) -> str:
        """Return the suffix that the current day of `feed` has in its incident name."""
        return self._day_ranges[feed][1] if self._day_config else ""

    def is_day_retained(self, feed: str, day: str) -> bool:
        return feed not in self._day_ranges or day >= self._day_ranges[feed][0]

    def observe_event(self, event: Event, later_items: Iterable[object]) -> None:
        """Update the clock and days for `event`. `later_items` follow it, and are read lazily."""
        if not self._day_config:
            return
        feed, event_time = event.incident, event.created_at.timestamp()
        if type(event) is Post:
            self._advance_clock(feed, event_time, later_items, self._day_config.length)
        if feed not in self._clocks:  # only a post's time reliably indicates the feed's time
            self._day_ranges[feed] = (
                "",
                format_day_suffix(min(event_time, time.time()), self._day_config.length),
            )
        elif self._clocks[feed] >= self._next_update_times.get(feed, 0):
            self._update_day_range(feed, self._clocks[feed], *self._day_config)

    def _advance_clock(
        self, feed: str, post_time: float, later_items: Iterable[object], day_length: timedelta
    ) -> None:
        """Advance the clock of `feed` to `post_time`, unless that is an implausible jump."""
        clock, max_step_seconds = (
            self._clocks.get(feed, 0),
            min(_MAX_STEP_SECONDS, day_length.total_seconds()),
        )
        if clock_before_jump := self._clocks_before_jump.pop(feed, None):
            self._next_update_times[feed] = 0
            if clock_before_jump - max_step_seconds <= post_time < clock - max_step_seconds:
                clock = clock_before_jump
        if post_time > clock + max_step_seconds:
            posts = (item for item in later_items if type(item) is Post and item.incident == feed)
            later_times = [
                post.created_at.timestamp() for post in islice(posts, _MAX_LOOKAHEAD_POSTS)
            ]
            now = time.time()
            if later_times and median_high(later_times) < post_time - max_step_seconds:
                post_time = clock or min(median_low(later_times), now)
            elif (
                post_time > now + max_step_seconds
                and len(later_times) < _MIN_FUTURE_LOOKAHEAD_POSTS
            ):
                is_future_feed = clock > now and post_time - clock < RECENT_PERIOD.total_seconds()
                post_time = post_time if is_future_feed else clock
            elif clock and not later_times and post_time < now - max_step_seconds:
                self._clocks_before_jump[feed] = clock
        if clock or post_time:
            self._clocks[feed] = max(clock, post_time)

    def _update_day_range(
        self, feed: str, clock: float, day_length: timedelta, retention: timedelta | None
    ) -> None:
        """Recompute the day range of `feed` at `clock`, and delete the state that has expired."""
        day_seconds, retention_seconds = (
            day_length.total_seconds(),
            retention.total_seconds() if retention else 0,
        )
        confirmed_clocks = self._clocks | self._clocks_before_jump
        oldest_day = (
            format_day_suffix(confirmed_clocks[feed] - retention_seconds, day_length)
            if retention
            else ""
        )
        self._day_ranges[feed] = oldest_day, format_day_suffix(clock, day_length)
        self._next_update_times[feed] = (
            clock
            + day_seconds
            - max(clock % day_seconds, (clock - retention_seconds) % day_seconds)
        )
        min_clock = min(confirmed_clocks.values())
        self._state.delete_stale_profiles(min_clock - RECENT_PERIOD.total_seconds())
        if (
            retention
            and (expiry_day := format_day_suffix(min_clock - retention_seconds, day_length))
            != self._last_expiry_day
        ):
            self._last_expiry_day = expiry_day
            self._state.delete_expired_days(
                expiry_day,
                format_day_suffix(
                    min_clock - retention_seconds - VERDICT_CARRYOVER_TTL.total_seconds(),
                    day_length,
                ),
            )
