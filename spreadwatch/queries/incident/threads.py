"""Queries about threads and their verdicts."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from spreadwatch.core.events import FactCheck, Verdict, VerdictLabel, get_verdict_label
from spreadwatch.log.id_tables import IdTables
from spreadwatch.queries.history.views import ThreadView
from spreadwatch.queries.incident.post_summaries import Quote, summarise_posts
from spreadwatch.queries.incident.source import IncidentSource

# `Thread.verdict` in the JSON API does not distinguish a false rumour from any other.
_THREAD_VERDICT_BY_LABEL: dict[VerdictLabel | None, Any] = {
    None: None,
    "false": "rumour",
    "unverified": "rumour",
    "rumour": "rumour",
    "proved true": "true rumour",
    "non-rumour": "non-rumour",
}


# One verdict on a thread.
class Judged(Struct):
    ruling: VerdictLabel
    time: datetime
    by: str | None
    note: str | None
    waiting: bool  # pending: made, and not yet applied by a worker
    correction: bool  # a person made it in the console or with `verdict`; false if from a source


# A thread, with its root post and its verdicts.
class Thread(Struct):
    id: str
    claim: Quote | None  # the root post
    risk: float
    verdict: Literal["rumour", "true rumour", "non-rumour"] | None
    posts: int
    claim_id: str | None
    denial: bool
    fact_check: FactCheck | None
    verdicts: list[Judged]  # oldest first


class ThreadRecord(NamedTuple):
    """A thread as a flat record. The field names are the columns of the `threads` frame."""

    thread_id: str
    claim_id: str | None
    user_id: str | None  # the root post's author
    created_at: datetime | None  # of the opening post, like `text`
    text: str | None
    posts: int
    risk: float
    verdict: VerdictLabel | None
    denial: bool


class ThreadQueries:
    """Queries about threads. They all need the history."""

    def __init__(self, source: IncidentSource) -> None:
        self._source = source

    def list_ids(self, judged: bool) -> list[str]:
        """Return the judged threads' ids by latest verdict, or else the others' by urgency."""
        return self._source.history.list_thread_ids(judged)

    def has_thread(self, thread_id: str) -> bool:
        """Return whether `thread_id` is the id of a thread that has a post."""
        return self._source.history.get_thread(thread_id) is not None

    def find_id(self, post_or_thread_id: str) -> str | None:
        """Return the id of the post's thread, or of the non-empty thread with this id, or None."""
        if post := self._source.history.get_post(post_or_thread_id):
            return post.thread_id
        return post_or_thread_id if self.has_thread(post_or_thread_id) else None

    def require_id(self, post_or_thread_id: str) -> str:
        """Return the result of `find_id`, or raise `NotFoundError` if it is None."""
        if not (thread_id := self.find_id(post_or_thread_id)):
            raise self._source.make_not_found_error("thread or post", post_or_thread_id)
        return thread_id

    def get_threads(self, thread_ids: Sequence[str]) -> list[Thread]:
        """Return each thread in `thread_ids` with its opening post, fact-check and verdicts."""
        threads = self._source.history.get_threads(thread_ids)
        posts = summarise_posts(self._source, [thread.opening_post_id for thread in threads])
        return [
            self._build_thread(thread, posts.get(thread.opening_post_id or ""))
            for thread in threads
        ]

    def get_verdicts(self, thread_id: str) -> list[Judged]:
        """Return the verdicts on `thread_id`, oldest first: the applied, then the pending."""
        applied = self._source.history.get_verdicts(thread_id)
        pending = self._source.pending_decisions.verdicts.get(thread_id, [])
        return [_build_judged(verdict, is_pending=False) for verdict in applied] + [
            _build_judged(verdict, is_pending=True) for verdict in pending
        ]

    def get_current_label(self, thread_id: str) -> VerdictLabel | None:
        """Return the latest verdict on `thread_id`, even if pending; None if none or withdrawn."""
        verdicts = self.get_verdicts(thread_id)
        return verdicts[-1].ruling if verdicts and verdicts[-1].ruling != "withdrawn" else None

    def find_fact_checks(self, thread_ids: Sequence[str]) -> list[FactCheck]:
        """Return the fact-checks that match any of `thread_ids`, the best match first."""
        fact_checks = self._source.history.find_fact_checks(thread_ids)
        return list(map(self._source.restore_fact_check_text, fact_checks))

    def get_all_records(self) -> list[ThreadRecord]:
        """Return a record of each thread that has a post, in order of arrival."""
        history = self._source.history
        thread_ids = IdTables(self._source.read_entries()).thread_ids
        threads = [thread for thread in history.get_threads(thread_ids) if thread.post_count]
        texts = self._source.get_texts([thread.opening_post_id or "" for thread in threads])
        records = []
        for thread in threads:
            root_post = history.get_post(thread.id)
            opening_post = history.get_post(thread.opening_post_id or "")
            records.append(
                ThreadRecord(
                    thread.id,
                    thread.claim_id,
                    root_post.user_id if root_post else None,
                    opening_post.time if opening_post else None,
                    texts.get(thread.opening_post_id or ""),
                    thread.post_count,
                    thread.risk,
                    "rumour" if thread.verdict == "unverified" else thread.verdict,
                    thread.is_denial,
                )
            )
        return records

    def _build_thread(self, thread: ThreadView, opening_post: Quote | None) -> Thread:
        """Return `thread` with `opening_post`, its fact-check's text and its verdicts."""
        return Thread(
            thread.id,
            opening_post,
            round(thread.risk, 3),
            _THREAD_VERDICT_BY_LABEL[thread.verdict],
            thread.post_count,
            thread.claim_id,
            thread.is_denial,
            thread.fact_check and self._source.restore_fact_check_text(thread.fact_check),
            self.get_verdicts(thread.id),
        )


def _build_judged(verdict: Verdict, is_pending: bool) -> Judged:
    """Return `verdict` in the form of the JSON API."""
    return Judged(
        get_verdict_label(verdict),
        verdict.created_at,
        verdict.by,
        verdict.note,
        is_pending,
        verdict.correction,
    )
