"""Finds in a log the threads, users and posts that decisions refer to. It needs no engine.

A decision's anchor is the post that it rests on. Its digest identifies that post in a later run.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from spreadwatch.core.events import FactCheck, Review, Verdict
from spreadwatch.log.entries import LOG_START, LogEntry
from spreadwatch.log.erasure.identity import POST, compute_digest
from spreadwatch.log.id_tables import IdTables


class IdMatch(NamedTuple):
    """The id of a post or a thread that matches a search, with the id of its thread."""

    id: str
    thread_id: str
    is_quote: bool


class AnchorIndex:
    """An index of an incident's log: thread ids, alerted users and the digests of `anchor_ids`."""

    def __init__(self, anchor_ids: Collection[str]) -> None:
        self.log_position, self._anchor_ids = LOG_START, set(anchor_ids)
        self.thread_ids: set[str] = set()  # includes threads whose verdict came from another day
        self.alerted_ids: set[str] = set()  # the users who have had an alert
        self.digests: dict[str, str] = {}  # by post id
        self._ids = IdTables()

    def add_entries(self, entries: Iterable[LogEntry]) -> None:
        """Index `entries`, which must start at `log_position`, and advance it past them."""
        for entry in entries:
            events, rows = entry.events, entry.get_rows()
            self._ids.add_entry(entry)
            copied_post_ids = (
                event.post_id
                for _, event in events.non_posts
                if type(event) is FactCheck and event.post_id
            )
            self.thread_ids.update(events.new_thread_ids, copied_post_ids)
            self.alerted_ids.update(alert.user_id for alert in entry.alerts)
            for post_index, post_id in enumerate(events.post_ids):
                if post_id in self._anchor_ids:
                    user_index, time = rows[["user", "time"]][post_index].item()
                    identity = f"{post_id} {self._ids.user_ids[user_index]} {time:.0f}"
                    self.digests[post_id] = compute_digest(POST, identity)
            self.log_position = entry.stop


def find_anchor_ids(
    log: Sequence[LogEntry], decisions: Sequence[Verdict | Review]
) -> list[str | None]:
    """Return each decision's anchor: a thread's first post id, or a user's latest evidence id."""
    ids, first_post_ids, evidence_ids = IdTables(log), dict[str, str](), dict[str, str]()
    for entry in log:
        for post_id, thread_id in zip(entry.post_ids, ids.resolve_thread_ids(entry), strict=True):
            first_post_ids.setdefault(thread_id, post_id)
        evidence_ids |= {
            alert.user_id: alert.evidence_id for alert in entry.alerts if alert.evidence_id
        }
    return [
        first_post_ids.get(decision.thread_id)
        if isinstance(decision, Verdict)
        else evidence_ids.get(decision.user_id)
        for decision in decisions
    ]


def find_id_matches(log: Iterable[LogEntry], substring: str) -> Iterator[IdMatch]:
    """Yield the id of each post in `log`, and of its thread, if that id contains `substring`."""
    ids = IdTables()
    for entry in log:
        ids.add_entry(entry)
        quote_ids = set(entry.get_quote_post_ids())
        for post_id, thread_id in zip(entry.post_ids, ids.resolve_thread_ids(entry), strict=True):
            if substring in post_id:
                yield IdMatch(post_id, thread_id, post_id in quote_ids)
            if substring in thread_id:
                yield IdMatch(thread_id, thread_id, is_quote=False)
