"""Queries about claims: their ranking, threads, verdicts and spread."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import compress
from typing import Literal

import numpy as np
from msgspec import Struct

from spreadwatch.core.events import FactCheck, VerdictLabel
from spreadwatch.queries.history.claim_ranking import ClaimOrder
from spreadwatch.queries.history.views import ClaimView
from spreadwatch.queries.incident.activity import Activity, compute_activity
from spreadwatch.queries.incident.marks import Mark, MarkLabel, build_marks
from spreadwatch.queries.incident.search import find_thread_ids
from spreadwatch.queries.incident.source import IncidentSource
from spreadwatch.queries.incident.threads import Judged, ThreadQueries
from spreadwatch.queries.search_query import parse_search_query
from spreadwatch.queries.store import NotFoundError

_MAX_SPREAD_POINTS = 1500  # applies separately to thread starts and to the sample of all posts
_MAX_SPREAD_BUCKETS = 80


class Named(Struct):  # a user who spread or challenged a claim
    user_id: str
    screen_name: str | None
    alerted: bool
    reposts_drawn: int  # by their posts that started or passed on this claim


class Member(Struct):
    """A thread of a claim."""

    id: str
    risk: float
    posts: int
    verdict: VerdictLabel | None
    denial: bool
    text: str | None = None  # set only when a single claim is requested


class FirstPost(Struct):
    id: str
    user_id: str
    screen_name: str | None
    time: datetime
    is_repost: bool  # the original was not collected, so this post's author is not the source


class Claim(Struct):
    claim_id: str
    wording: str | None  # null if the posts were deleted
    first_post: FirstPost
    state: Literal["unchecked", "to confirm", "checked"]
    verdicts: dict[VerdictLabel, int]  # thread count by verdict, excluding denials
    risk: float
    reach: float
    posts: int
    last_hour: int  # post count, in the incident's event time
    hour_before: int
    spreaders: list[Named]
    challengers: list[Named]
    fact_checks: list[FactCheck]
    threads: list[Member]
    reposts: int
    challenge_share: float  # of its posts
    source: Named | None  # the author of its first thread, who may be known only from reposts


# A row of the claims list.
class ClaimRow(Struct):
    claim: Claim
    waiting: int  # the count of threads with a pending verdict
    # These two count the threads that assert the claim, and include pending verdicts.
    rulings: dict[VerdictLabel, int]
    unjudged: int


class VerdictGroup(Struct):
    """The threads of a claim whose current verdicts have the same label, author and note."""

    verdict: Judged
    threads: list[Member]


# One post in the spread chart.
class Dot(Struct, array_like=True):
    time: datetime
    thread_index: int  # an index into the claim's threads
    kind: Literal["start", "passed on", "challenge", "reply"]


# The data of the spread chart.
class ClaimSpread(Struct):
    growth: Activity
    dots: list[Dot]  # in a large claim, a sample of the replies
    marks: list[Mark]  # oldest first


class ClaimQueries:
    """Queries about claims. They all need the history."""

    def __init__(self, source: IncidentSource, threads: ThreadQueries) -> None:
        self._source, self._threads = source, threads

    def list_ids(
        self,
        to_check: bool = False,
        search: str = "",
        order: ClaimOrder = "urgency",
        new_only: bool = False,
    ) -> list[str]:
        """Return claim ids in `order`, which `ClaimRanking.rank_claims` defines.

        `to_check` keeps the claims with unjudged threads. `search` keeps those with an opening post
        that contains all of its words. `new_only` keeps those that began in the last hour.
        """
        matching_thread_ids = self._search_threads(search) if search.strip() else None
        return self._source.history.list_claim_ids(to_check, matching_thread_ids, order, new_only)

    def list_desk_judged_ids(self) -> list[str]:
        """Return the ranked ids of the claims with a thread whose current verdict is a person's."""
        history = self._source.history
        thread_ids = [
            thread_id
            for thread_id in history.list_thread_ids(judged=True)
            if history.get_verdicts(thread_id)[-1].correction
        ]
        pending_thread_ids = self._source.pending_decisions.verdicts
        return history.list_claim_ids(thread_ids=[*thread_ids, *pending_thread_ids])

    def list_thread_ids(self, claim_id: str) -> list[str]:
        """Return the ids of the threads of `claim_id`, in order of arrival."""
        claims = self._source.history.get_claims([claim_id])
        return [thread.id for claim in claims for thread in claim.threads]

    def get_claims(self, claim_ids: Sequence[str]) -> list[Claim]:
        """Return each distinct claim in `claim_ids`, without the texts of its threads."""
        return [
            self._build_claim(claim, include_thread_texts=False)
            for claim in self._source.history.get_claims(claim_ids)
        ]

    def get_claim_rows(self, claim_ids: Sequence[str]) -> list[ClaimRow]:
        """Return each claim in `claim_ids` with the counts of its threads' latest verdicts."""
        pending_verdicts, rows = self._source.pending_decisions.verdicts, []
        for claim in self.get_claims(claim_ids):
            threads = [thread for thread in claim.threads if not thread.denial] or claim.threads
            labels = [self._threads.get_current_label(thread.id) for thread in threads]
            rows.append(
                ClaimRow(
                    claim,
                    sum(thread.id in pending_verdicts for thread in claim.threads),
                    dict(Counter(filter(None, labels)).most_common()),
                    labels.count(None),
                )
            )
        return rows

    def require_id(self, thread_id: str) -> str:
        """Return the id of the claim that contains `thread_id`, or raise `NotFoundError`."""
        if not ((thread := self._source.history.get_thread(thread_id)) and thread.claim_id):
            raise NotFoundError(
                f"thread {thread_id} is in no claim, as its opening post is missing"
            )
        return thread.claim_id

    def get_thread_claim(self, thread_id: str) -> Claim:
        """Return the claim that contains `thread_id`, with the text of each of its threads."""
        (claim,) = self._source.history.get_claims([self.require_id(thread_id)])
        return self._build_claim(claim, include_thread_texts=True)

    def group_current_verdicts(self, claim: Claim) -> list[VerdictGroup]:
        """Group the judged threads of `claim` by their latest verdict, even if that is pending."""
        groups: dict[object, VerdictGroup] = {}
        for thread in claim.threads:
            if self._threads.get_current_label(thread.id):
                verdict = self._threads.get_verdicts(thread.id)[-1]
                key = verdict.ruling, verdict.by, verdict.note, verdict.waiting
                groups.setdefault(key, VerdictGroup(verdict, [])).threads.append(thread)
        return list(groups.values())

    def get_spread(self, claim_id: str) -> ClaimSpread:
        """Return the claim's post counts over time, a point per post (or a sample), and marks."""
        history = self._source.history
        if not (claims := history.get_claims([claim_id])):
            raise self._source.make_not_found_error("claim", claim_id)
        spread = history.get_spread(claims[0])
        times = spread.times
        kinds = np.select(
            [spread.is_root_post, spread.is_challenge, spread.is_amplification],
            ["start", "challenge", "passed on"],
            "reply",
        )
        sample_indices = np.union1d(
            np.flatnonzero(spread.is_root_post)[:_MAX_SPREAD_POINTS],
            np.arange(0, len(times), 1 + len(times) // _MAX_SPREAD_POINTS),
        )
        columns = (
            column[sample_indices].tolist() for column in (times, spread.thread_indices, kinds)
        )
        points = [
            Dot(datetime.fromtimestamp(timestamp, UTC), thread_index, kind)
            for timestamp, thread_index, kind in zip(*columns, strict=True)
        ]
        growth = compute_activity(times, times[:0], _MAX_SPREAD_BUCKETS)
        is_asserting = np.array(_flag_asserting_threads(claims[0]))[spread.thread_indices]
        marks = build_marks(
            self._list_mark_events(claims[0]),
            times[is_asserting & ~spread.is_challenge],
            history.get_clock(),
            growth.seconds,
        )
        return ClaimSpread(growth, points, marks)

    def _list_mark_events(self, claim: ClaimView) -> list[tuple[float, MarkLabel]]:
        """Return the time and label of each denial of `claim`, and of each current verdict."""
        history, events = self._source.history, list[tuple[float, MarkLabel]]()
        for thread, is_asserting in zip(claim.threads, _flag_asserting_threads(claim), strict=True):
            if not is_asserting:
                events.append((history.get_first_post(thread).time.timestamp(), "denial"))
            elif thread.verdict:
                events.append((history.get_label_time(thread.id), thread.verdict))
        return events

    def _search_threads(self, search: str) -> list[str]:
        """Return the ids of the threads that match `search`, as `find_thread_ids` does."""
        return find_thread_ids(self._source, parse_search_query(search))

    def _build_claim(self, claim: ClaimView, include_thread_texts: bool) -> Claim:
        """Return `claim` with its texts, users and fact-checks from the store."""
        source, threads = self._source, claim.threads
        texts = source.get_texts(
            [thread.opening_post_id or "" for thread in threads]
            if include_thread_texts
            else claim.representative_post_ids
        )
        asserting_threads = list(compress(threads, _flag_asserting_threads(claim)))
        verdict_counts = Counter(thread.verdict for thread in asserting_threads if thread.verdict)
        first_post = source.history.get_first_post(asserting_threads[0])
        users = self._get_named_users(claim)
        fact_checks = {id(thread.fact_check): thread.fact_check for thread in threads}
        return Claim(
            claim.id,
            next(filter(None, map(texts.get, claim.representative_post_ids)), None),
            FirstPost(*first_post[:4], first_post.is_repost),
            "checked"
            if verdict_counts.total() == len(asserting_threads)
            else "to confirm"
            if verdict_counts
            else "unchecked",
            dict(verdict_counts.most_common()),
            round(claim.risk, 3),
            round(claim.reach, 3),
            claim.post_count,
            claim.last_hour_post_count,
            claim.previous_hour_post_count,
            list(filter(None, map(users.get, claim.spreader_ids))),
            list(filter(None, map(users.get, claim.challenger_ids))),
            list(map(source.restore_fact_check_text, filter(None, fact_checks.values()))),
            [
                Member(
                    thread.id,
                    round(thread.risk, 3),
                    thread.post_count,
                    thread.verdict,
                    thread.is_denial,
                    texts.get(thread.opening_post_id or "") if include_thread_texts else None,
                )
                for thread in threads
            ],
            claim.repost_count,
            round(claim.challenge_count / claim.post_count, 3),
            users.get(claim.source_id or ""),
        )

    def _get_named_users(self, claim: ClaimView) -> dict[str, Named]:
        """Return the source, spreaders and challengers of `claim`, by user id."""
        user_ids = [*claim.reposts_drawn, *claim.challenger_ids]
        users = self._source.store.get_users(self._source.incident, user_ids)
        return {
            user_id: Named(
                user_id, user.screen_name, user.alerted, claim.reposts_drawn.get(user_id, 0)
            )
            for user_id, user in zip(user_ids, users, strict=True)
            if user
        }


def _flag_asserting_threads(claim: ClaimView) -> list[bool]:
    """Return whether each thread of `claim` asserts it. If all are denials, all count."""
    flags = [not thread.is_denial for thread in claim.threads]
    return flags if any(flags) else [True] * len(flags)
