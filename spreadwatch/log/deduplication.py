"""Idempotency filters that decide which verdicts and other decisions take effect."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from spreadwatch.core.events import (
    FactCheck,
    Review,
    Trust,
    Verdict,
    VerdictLabel,
    get_verdict_label,
)
from spreadwatch.log.schema import NONE, FactCheckKind, ReviewKind, TrustKind, VerdictKind

# The label of a thread that has each verdict. An unverified rumour is logged as a rumour.
VERDICT_LABELS: dict[int, VerdictLabel] = {
    VerdictKind.FALSE_RUMOUR: "false",
    VerdictKind.RUMOUR: "rumour",
    VerdictKind.TRUE_RUMOUR: "proved true",
    VerdictKind.NON_RUMOUR: "non-rumour",
}
_KINDS_BY_LABEL = {label: VerdictKind(kind) for kind, label in VERDICT_LABELS.items()} | {
    "unverified": VerdictKind.RUMOUR,
    "withdrawn": VerdictKind.WITHDRAWAL,
}


class Deduplicator(Struct, tag=True):
    """The filter for one type of event in one incident. Its fields are its whole state."""

    def register_event(self, event: Any, /) -> int:
        """Record the new `event` and return its row kind, or return NONE if it has no effect."""
        raise NotImplementedError

    def record_event(self, event: Any, /) -> None:
        """Record that `event` took effect.

        A restore calls this, so it follows the log even where redaction has made two events equal.
        """
        raise NotImplementedError


class VerdictDeduplicator(Deduplicator):
    """Filters out duplicate and outdated verdicts."""

    applied_keys: set[tuple[str, float, int]] = set()  # thread id, time and row kind
    latest_times: dict[str, float] = {}  # the latest verdict time, by thread id
    corrected_threads: set[str] = set()

    def register_event(self, verdict: Verdict) -> int:
        """Record `verdict` and return its row kind, or return NONE if it has no effect.

        A correction takes effect once. Any other verdict must also be its thread's latest, and a
        replayed one never undoes a correction.
        """
        thread_id, time = verdict.thread_id, verdict.created_at.timestamp()
        kind = get_verdict_kind(verdict)
        is_older = time < self.latest_times.get(thread_id, time)
        is_outdated = is_older or (verdict.replay and thread_id in self.corrected_threads)
        if (thread_id, time, kind) in self.applied_keys or (is_outdated and not verdict.correction):
            return NONE
        self.record_event(verdict)
        return kind

    def record_event(self, verdict: Verdict) -> None:
        """Record that `verdict` took effect."""
        thread_id, time = verdict.thread_id, verdict.created_at.timestamp()
        if verdict.correction:
            self.corrected_threads.add(thread_id)
        self.applied_keys.add((thread_id, time, get_verdict_kind(verdict)))
        self.latest_times[thread_id] = max(time, self.latest_times.get(thread_id, time))


class FactCheckDeduplicator(Deduplicator):
    """Filters out duplicate and outdated fact-checks. The last one on each subject is active."""

    applied: list[FactCheck] = []  # those that took effect, in order; the indices refer to this
    applied_keys: set[tuple[str, datetime, int]] = set()
    latest_dates: dict[str, datetime] = {}  # by subject
    active_indices: dict[str, int] = {}  # by subject
    replaced_indices: list[int] = []  # the index that each one replaced, or NONE
    first_index_by_post_id: dict[str, int] = {}  # of the first one that copies each post

    def register_event(self, fact_check: FactCheck) -> int:
        """Record `fact_check` and return its row kind, or return NONE if it has no effect.

        Each takes effect once. A dated one has no effect if its subject has one with a later date.
        An undated one has none if it repeats the verdict and URL of the active one.
        """
        subject, time, kind = identity = identify_fact_check(fact_check)
        if fact_check.is_dated:
            is_ignored = time < self.latest_dates.get(subject, time)
        else:
            active = self.get_active_fact_check(subject)
            is_ignored = bool(
                active and (get_verdict_kind(active), active.url) == (kind, fact_check.url)
            )
        if is_ignored or identity in self.applied_keys:
            return NONE
        self.record_event(fact_check, subject)
        return FactCheckKind[kind.name]

    def try_register_event(self, fact_check: FactCheck) -> bool:
        """Call `register_event`, and return whether `fact_check` took effect."""
        return self.register_event(fact_check) != NONE

    def record_event(self, fact_check: FactCheck, subject: str | None = None) -> None:
        """Append `fact_check` as the active one for `subject`, which defaults to its own."""
        subject = subject or fact_check.subject
        self.applied_keys.add((subject, fact_check.created_at, get_verdict_kind(fact_check)))
        if fact_check.is_dated:
            self.latest_dates[subject] = fact_check.created_at
        if fact_check.post_id:
            self.first_index_by_post_id.setdefault(fact_check.post_id, len(self.applied))
        self.replaced_indices.append(self.active_indices.get(subject, NONE))
        self.active_indices[subject] = len(self.applied)
        self.applied.append(fact_check)

    def get_active_fact_check(self, subject: str) -> FactCheck | None:
        """Return the latest fact-check that took effect on `subject`, or None."""
        index = self.active_indices.get(subject)
        return None if index is None else self.applied[index]


class ReviewDeduplicator(Deduplicator):
    """Filters out duplicate reviews."""

    applied_keys: set[tuple[str, datetime, str]] = set()

    def register_event(self, review: Review) -> int:
        """Record `review` and return its row kind, or return NONE if it is a duplicate."""
        if (review.user_id, review.created_at, review.decision) in self.applied_keys:
            return NONE
        self.record_event(review)
        return ReviewKind.DISMISSAL if review.decision == "dismissed" else ReviewKind.CONFIRMATION

    def record_event(self, review: Review) -> None:
        """Record that `review` took effect."""
        self.applied_keys.add((review.user_id, review.created_at, review.decision))


class TrustDeduplicator(Deduplicator):
    """Filters out duplicate and outdated trust decisions."""

    decisions: dict[str, tuple[datetime, bool]] = {}  # a person's latest, by user id
    listed_user_ids: set[str] = set()  # the users on the policy's trust list

    def register_event(self, trust: Trust) -> int:
        """Record `trust` and return its row kind, or return NONE if it has no effect."""
        latest = self.decisions.get(trust.user_id)
        if trust.listed:
            is_ignored = trust.trusted == (trust.user_id in self.listed_user_ids)
        else:  # of two with the same date, the one that trusts wins
            is_ignored = latest is not None and (trust.created_at, trust.trusted) <= latest
        if is_ignored:
            return NONE
        self.record_event(trust)
        is_trusted = latest[1] if trust.listed and latest else trust.trusted
        return TrustKind.TRUSTED if is_trusted else TrustKind.UNTRUSTED

    def record_event(self, trust: Trust) -> None:
        """Record that `trust` took effect."""
        if not trust.listed:
            self.decisions[trust.user_id] = trust.created_at, trust.trusted
        elif trust.trusted:
            self.listed_user_ids.add(trust.user_id)
        else:
            self.listed_user_ids.discard(trust.user_id)


def identify_fact_check(fact_check: FactCheck) -> tuple[str, datetime, VerdictKind]:
    """Return (subject, time, verdict kind), which copies in other incidents also have."""
    return fact_check.subject, fact_check.created_at, get_verdict_kind(fact_check)


def get_verdict_kind(verdict: Verdict | FactCheck) -> VerdictKind:
    """Return the kind of verdict that `verdict` states."""
    return _KINDS_BY_LABEL[get_verdict_label(verdict)]
