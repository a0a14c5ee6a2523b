"""The evidence on one account or one claim, for a reader outside the desk.

It leaves out reviewers' names and notes, replies and reposts by bystanders, and erased users.
"""

import heapq
from datetime import UTC, datetime
from itertools import islice
from typing import Literal

from msgspec import Struct

from spreadwatch.core.events import FactCheck, Role, VerdictLabel, get_verdict_label
from spreadwatch.core.text import truncate_text
from spreadwatch.log.erasure.identity import is_placeholder_user
from spreadwatch.queries.history.views import PostView, ThreadView
from spreadwatch.queries.incident.alerts import AlertQueries, Case
from spreadwatch.queries.incident.claims import ClaimQueries
from spreadwatch.queries.incident.source import IncidentSource
from spreadwatch.queries.incident.threads import ThreadQueries
from spreadwatch.queries.post_urls import build_post_url, build_profile_url
from spreadwatch.queries.store import NotFoundError

MAX_POSTS = 50
_MAX_SCANNED_POSTS = 10_000  # of one account's evidence, newest first
_MAX_TEXT_CHARACTERS = 1000
_MAX_FACT_CHECKS = 10
_MAX_SOURCE_AGE_DAYS = 365  # of an uncollected post, at the time of a repost of it
_CLEARED_LABELS = "non-rumour", "proved true"


class CitedAccount(Struct):
    """An account, with the state of its alert. A pending review counts as applied."""

    user_id: str | None  # null if only its handle is known
    screen_name: str | None
    url: str | None
    alert_state: Literal["confirmed", "not reviewed", "dismissed", "cleared", "none"]
    alert_time: datetime | None  # of its latest alert record
    review_time: datetime | None
    reposts_drawn: int  # in a claim's evidence, only in that claim


class CitedVerdict(Struct):
    """The latest verdict on a thread, even if it is pending."""

    label: VerdictLabel
    time: datetime
    is_by_desk: bool  # false if it came with the data


class CitedFactCheck(Struct):
    """A fact-check that a model matched to a thread."""

    label: VerdictLabel
    time: datetime | None
    is_by_desk: bool  # a verdict on a post of another incident; the next three are then null
    by: str | None
    url: str | None
    text: str | None


class CitedPost(Struct):
    """A post, with the grounds on which its thread is suspect.

    If `is_implied`, the post was not collected: `time` and `text` are those of a repost of it.
    """

    id: str | None  # null if it is implied, and no repost gives its id
    url: str | None
    time: datetime
    text: str | None  # null if it was deleted
    action: Role | None
    is_repost: bool
    is_implied: bool
    repost_url: str | None  # of the repost that shows an implied post
    reposts_drawn: int
    claim_id: str | None
    thread_text: str | None  # of the post that opened its thread, if that differs from `text`
    verdict: CitedVerdict | None
    fact_check: CitedFactCheck | None
    matches_false_post: bool  # a model matched it to a post or a fact-check that was found false
    risk: float  # a model's estimate
    author: CitedAccount | None = None  # set in a claim's evidence, while their alert stands


class UserEvidence(Struct):
    """An account's posts in suspect threads."""

    incident: str
    latest_post: datetime | None  # in the incident
    account: CitedAccount
    trusted: bool
    claim_count: int
    h_index: int
    post_count: int  # `posts` may be truncated
    posts: list[CitedPost]  # the most reposted first


class ClaimEvidence(Struct):
    """A claim's threads, and the alerted accounts that spread it most."""

    incident: str
    latest_post: datetime | None  # in the incident
    claim_id: str
    wording: str | None
    first_post_time: datetime
    post_count: int
    repost_count: int
    challenge_share: float
    risk: float
    verdicts: dict[VerdictLabel, int]  # these two count the threads that assert it
    unjudged_count: int
    denial_count: int
    fact_checks: list[CitedFactCheck]
    spreaders: list[CitedAccount]
    # The opening posts, the most reposted first. Denials and threads that were cleared are left
    # out, as are those whose author was erased or has a dismissed alert.
    posts: list[CitedPost]


class EvidenceQueries:
    """Queries for evidence reports. They all need the history."""

    def __init__(
        self,
        source: IncidentSource,
        threads: ThreadQueries,
        claims: ClaimQueries,
        alerts: AlertQueries,
    ) -> None:
        self._source, self._threads, self._claims, self._alerts = source, threads, claims, alerts

    def get_user_evidence(self, user_id: str) -> UserEvidence:
        """Return the evidence on `user_id`. Raise `NotFoundError` if unknown or erased."""
        history = self._source.history
        if not (cases := self._alerts.get_cases([user_id])):
            raise self._source.make_not_found_error("user", user_id)
        if history.engine.has_erased_user(user_id):
            raise NotFoundError(f"user {user_id!r} was erased, so there is no report on them")
        user, posts = cases[0].user, history.get_review_status(user_id, _MAX_SCANNED_POSTS).evidence
        if not user.alerted:  # the post that raised a past alert may have been taken over since
            posts = [
                post
                for post in posts
                if post.user_id == user_id or history.get_source(post.thread_id).user_id == user_id
            ]
        top_posts = heapq.nlargest(
            MAX_POSTS, posts, lambda post: self._count_reposts(post, post.user_id != user_id)
        )
        cited_posts = [self._cite_post(post, post.user_id != user_id) for post in top_posts]
        return UserEvidence(
            self._source.incident,
            self._get_latest_post_time(),
            _cite_account(cases[0], user.reposts_drawn),
            user.trusted,
            user.claim_count,
            user.h_index,
            len(posts),
            cited_posts,
        )

    def get_claim_evidence(self, post_or_thread_id: str) -> ClaimEvidence:
        """Return the evidence on the claim of a post or a thread, or raise `NotFoundError`."""
        history = self._source.history
        claim_id = self._claims.require_id(self._threads.require_id(post_or_thread_id))
        (row,) = self._claims.get_claim_rows([claim_id])
        claim, thread_ids = row.claim, [thread.id for thread in row.claim.threads]
        suspect_ids = [
            thread.id
            for thread in claim.threads
            if not (thread.denial or self._threads.get_current_label(thread.id) in _CLEARED_LABELS)
        ]
        suspect_ids.sort(key=lambda thread_id: -history.get_source(thread_id).repost_count)
        posts = filter(None, map(self._cite_opening_post, suspect_ids))
        repost_counts = {
            user.user_id: user.reposts_drawn for user in claim.spreaders if user.reposts_drawn
        }
        cases = self._alerts.get_cases(list(repost_counts))
        accounts = [_cite_account(case, repost_counts[case.user.user_id]) for case in cases]
        fact_checks = self._threads.find_fact_checks(thread_ids)[:_MAX_FACT_CHECKS]
        return ClaimEvidence(
            self._source.incident,
            self._get_latest_post_time(),
            claim.claim_id,
            _truncate_cited_text(claim.wording),
            claim.first_post.time,
            claim.posts,
            claim.reposts,
            claim.challenge_share,
            claim.risk,
            row.rulings,
            row.unjudged,
            sum(thread.denial for thread in claim.threads),
            list(map(_cite_fact_check, fact_checks)),
            list(filter(_has_standing_alert, accounts)),
            list(islice(posts, MAX_POSTS)),
        )

    def _cite_opening_post(self, thread_id: str) -> CitedPost | None:
        """Return the root post of `thread_id`, or None if its author is erased or dismissed."""
        history = self._source.history
        (thread,) = history.get_threads([thread_id])
        source, post = history.get_source(thread_id), history.get_first_post(thread)
        if history.engine.has_erased_user(source.user_id or ""):
            return None
        cited_post = self._cite_post(post, post.is_repost)
        for case in self._alerts.get_cases([source.user_id] if source.user_id else []):
            author = _cite_account(case, source.repost_count)
            if author.alert_state == "dismissed":
                return None
            cited_post.author = author if _has_standing_alert(author) else None
        return cited_post

    def _cite_post(self, post: PostView, is_implied: bool) -> CitedPost:
        """Return `post` or, if `is_implied`, the uncollected root post that it is a repost of."""
        history = self._source.history
        (thread,) = history.get_threads([post.thread_id])
        opening_post_id = thread.opening_post_id or ""
        texts = self._source.get_texts([post.id, opening_post_id])
        text, thread_text = texts.get(post.id), texts.get(opening_post_id)
        if post.is_repost and text == "":  # some feeds give a repost no text of its own
            text = thread_text
        post_id: str | None = post.id
        url, repost_url = build_post_url(post.id, None, post.time), None
        if is_implied:
            url, repost_url = build_post_url(thread.id, None, post.time, _MAX_SOURCE_AGE_DAYS), url
            post_id = thread.id if url else None
            if history.engine.has_erased_user(post.user_id):
                repost_url = None
        fact_check = thread.fact_check and self._source.restore_fact_check_text(thread.fact_check)
        return CitedPost(
            post_id,
            url,
            post.time,
            _truncate_cited_text(text),
            "originator" if is_implied else post.action,
            post.is_repost and not is_implied,
            is_implied,
            repost_url,
            self._count_reposts(post, is_implied),
            thread.claim_id,
            None if (thread_text or "") in (text or "") else _truncate_cited_text(thread_text),
            self._cite_verdict(thread),
            _cite_fact_check(fact_check) if fact_check else None,
            thread.is_refuted,
            round(thread.risk, 3),
        )

    def _cite_verdict(self, thread: ThreadView) -> CitedVerdict | None:
        if not self._threads.get_current_label(thread.id):
            return None
        verdict = self._threads.get_verdicts(thread.id)[-1]
        return CitedVerdict(verdict.ruling, verdict.time.astimezone(UTC), verdict.correction)

    def _count_reposts(self, post: PostView, is_implied: bool) -> int:
        """Return the reposts that `post` drew or, if `is_implied`, that its original drew."""
        history = self._source.history
        return history.get_source(post.thread_id).repost_count if is_implied else post.repost_count

    def _get_latest_post_time(self) -> datetime | None:
        clock = self._source.history.get_clock()
        return datetime.fromtimestamp(clock, UTC) if clock else None


def _cite_account(case: Case, repost_count: int) -> CitedAccount:
    """Return the user of `case`. Their platform is taken to be that of their evidence."""
    user, alert = case.user, case.alert
    user_id = None if is_placeholder_user(user.user_id) else user.user_id
    decision = case.waiting.decision if case.waiting else case.review
    review = next((item for item in reversed(case.reviews) if item.decision == decision), None)
    post_url = case.evidence[0].post.url if case.evidence else None
    return CitedAccount(
        user_id,
        user.screen_name,
        build_profile_url(user_id, user.screen_name, post_url),
        "dismissed"
        if decision == "dismissed"
        else (decision or "not reviewed")
        if user.alerted
        else "cleared"
        if alert
        else "none",
        alert.created_at.astimezone(UTC) if alert else None,
        review.time.astimezone(UTC) if review else None,
        repost_count,
    )


def _has_standing_alert(account: CitedAccount) -> bool:
    return account.alert_state in ("confirmed", "not reviewed")


def _cite_fact_check(fact_check: FactCheck) -> CitedFactCheck:
    label = get_verdict_label(fact_check)
    time = fact_check.created_at.astimezone(UTC) if fact_check.is_dated else None
    if fact_check.post_id:
        return CitedFactCheck(label, time, True, None, None, None)
    return CitedFactCheck(
        label, time, False, fact_check.by, fact_check.url, _truncate_cited_text(fact_check.text)
    )


def _truncate_cited_text(text: str | None) -> str | None:
    return truncate_text(text, _MAX_TEXT_CHARACTERS) if text else None
