"""A whole labelled incident in memory, for training and for the study."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from spreadwatch.core.events import Event, Post, Verdict
from spreadwatch.log.deduplication import VerdictDeduplicator
from spreadwatch.log.schema import NONE

VERDICT_DELAY = timedelta(minutes=60)  # the default time from a thread's first post to its verdict


@dataclass(frozen=True)
class Incident:
    """An incident's distinct posts in time order, and its current verdicts by thread id."""

    name: str
    posts: list[Post]
    verdicts: dict[str, Verdict]

    @classmethod
    def from_events(cls, name: str, events: Iterable[Event]) -> Incident:
        """Build an incident from the posts and verdicts in `events`, which may be in any order.

        Duplicate posts, withdrawn verdicts and verdicts on threads with no post are dropped.
        """
        posts: dict[str, Post] = {}
        verdicts, deduplicator = {}, VerdictDeduplicator()
        for event in sorted(events, key=attrgetter("created_at")):
            if isinstance(event, Post):
                posts.setdefault(event.id, event)
            elif isinstance(event, Verdict) and deduplicator.register_event(event) != NONE:
                verdicts[event.thread_id] = event
        thread_ids = {post.thread_id for post in posts.values()}
        current_verdicts = {
            thread_id: verdict
            for thread_id, verdict in verdicts.items()
            if thread_id in thread_ids and not verdict.withdrawn
        }
        return cls(name, list(posts.values()), current_verdicts)

    @cached_property
    def thread_start_times(self) -> dict[str, datetime]:
        """The time of each thread's first post, by thread id."""
        return {post.thread_id: post.created_at for post in reversed(self.posts)}

    def events(self, delay: timedelta | None = VERDICT_DELAY) -> list[Event]:
        """Return the posts and verdicts in time order.

        Each verdict is dated `delay` after its thread's first post. If `delay` is None, the
        verdicts are omitted.
        """
        events: list[Event] = list(self.posts)
        if delay is not None:
            events += (
                replace(verdict, created_at=self.thread_start_times[thread_id] + delay)
                for thread_id, verdict in self.verdicts.items()
            )
        return sorted(events, key=attrgetter("created_at"))
