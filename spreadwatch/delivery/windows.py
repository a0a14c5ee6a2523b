"""Gathers one feed's items into messages that are at least a window apart in event time.

A message's date is the end of its window. An item goes into the first message that is dated at or
after it and is still unsent, so a late item never adds a message.
"""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import batched, chain
from typing import NamedTuple

from spreadwatch.delivery.items import Item

MAX_BACKLOG_MESSAGES = 60  # more windows than this, closed at once, are merged
_GRACE_SECONDS = 5  # an item this soon after a window's end is included, to keep a burst whole
_MAX_REPLAY_LEAD_SECONDS = 86_400  # of an item's time over its incident's latest post
_REPLAY_IDLE_SECONDS = 5  # a replay with no commit for this long has probably ended


class IncidentClock(NamedTuple):
    """How far a worker has come in an incident."""

    event_time: float  # in seconds since 1970
    idle_seconds: float  # of wall-clock time, since its last commit
    generation: str


class FeedWindow:
    """The unsent items of one feed, or of one incident that belongs to none."""

    def __init__(self, length_seconds: float) -> None:
        self._length_seconds = length_seconds
        self._items = deque[Item]()
        self._next_date = -math.inf  # the earliest date of the next message, in event time
        self._deadline = -math.inf  # the wall-clock time at which the open window closes
        self._generations: dict[str, str] = {}  # by incident

    def add_items(self, items: Iterable[Item]) -> None:
        self._items.extend(items)

    def get_incidents(self) -> set[str]:
        """Return the incidents of the unsent items."""
        return {item.incident for item in self._items}

    def pop_messages(self, now: float, clocks: Mapping[str, IncidentClock]) -> list[list[Item]]:
        """Remove and return the items of each window that has closed by the wall-clock time `now`.

        `clocks` has the clock of each incident whose published items have all been read.
        """
        for incident, clock in clocks.items():
            if self._generations.setdefault(incident, clock.generation) != clock.generation:
                # It was deleted and is replayed again, so its event time starts again.
                self._generations[incident] = clock.generation
                self._next_date = self._deadline = -math.inf
        messages = []
        while self._items and (message := self._pop_message(now, clocks)):
            messages.append(message)
            self._deadline = now + self._length_seconds
        merge_count = math.ceil(len(messages) / MAX_BACKLOG_MESSAGES) or 1
        return [list(chain(*group)) for group in batched(messages, merge_count, strict=False)]

    def _pop_message(self, now: float, clocks: Mapping[str, IncidentClock]) -> list[Item]:
        """Remove and return the items of the first window, or return [] if it is still open."""
        event_time = _get_event_time(self._items[0], clocks)
        date, item_count = max(self._next_date, event_time), 0
        for item in self._items:
            event_time = max(event_time, _get_event_time(item, clocks))
            if event_time > date + _GRACE_SECONDS:
                break
            item_count += 1
        else:  # no later item shows that the window has ended
            event_time = max([event_time, *(clock.event_time for clock in clocks.values())])
            # A replay's last window closes early. The date check allows that once, until event
            # time catches up.
            has_replay_ended = (
                all(item.replay for item in self._items)
                and bool(clocks)
                and all(clock.idle_seconds >= _REPLAY_IDLE_SECONDS for clock in clocks.values())
                and date <= event_time + self._length_seconds
            )
            if not (event_time >= date or now >= self._deadline or has_replay_ended):
                return []
            date = max(date, event_time)
        self._next_date = date + self._length_seconds
        return [self._items.popleft() for _ in range(item_count)]


def _get_event_time(item: Item, clocks: Mapping[str, IncidentClock]) -> float:
    """Return the time of `item`, or its replay's time if it is far later, as a decision can be."""
    timestamp = item.created_at.timestamp()
    clock = clocks.get(item.incident)
    if clock and item.replay and timestamp > clock.event_time + _MAX_REPLAY_LEAD_SECONDS:
        return clock.event_time
    return timestamp
