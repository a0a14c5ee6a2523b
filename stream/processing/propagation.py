"""Propagation of a feed's fact-checks, verdicts and trust decisions between its days."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from operator import attrgetter

from msgspec.structs import replace

from spreadwatch.core.days import VERDICT_CARRYOVER_TTL, get_days_ended_by
from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Delete, Event, FactCheck
from spreadwatch.log.deduplication import FactCheckDeduplicator, identify_fact_check
from spreadwatch.queries.verdict_projection import VerdictProjection
from spreadwatch.stream.processing.retention import get_feed_clock
from spreadwatch.stream.processing.trust_propagation import copy_trust_decisions
from spreadwatch.stream.store.interface import IncidentMetadata, Store

MAX_PROPAGATED_VERDICTS = 10_000  # the newest verdicts are kept
# The `incident` of a fact-check that was sent to a day, until it is read back from that day's log.
_IN_TRANSIT = ""


class VerdictPropagator:
    """The generator of the events that synchronise the days of one feed with each other.

    A current day gets every fact-check of the other days, and their recent verdicts as fact-checks.
    Any day that has a copy also gets its correction, and the deletion of the post whose text it
    copies. Every day gets the trust decisions of earlier days. All state is derived from the logs,
    so a new propagator can replace one that was killed. The work is proportional to what has
    changed.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._state_by_day: dict[str, tuple[IncidentMetadata, VerdictProjection]] = {}
        self._reset_feed_fact_checks()

    def _reset_feed_fact_checks(self) -> None:
        self._feed_fact_checks = FactCheckDeduplicator()  # of all days
        self._days_by_subject = defaultdict[str, set[str]](set)  # the days that have each subject
        self._synchronised_days: set[str] = set()  # those sent all of the feed's fact-checks

    def collect_pending_events(self, days: Sequence[str]) -> list[Event]:
        """Return the events to send to `days`, and record them as sent.

        If sending them fails, discard this propagator and create a new one.
        """
        if len(days) < 2 and not self._state_by_day:
            return []
        try:
            updated_days = self._read_new_entries(days)
        except StaleStateError:
            self._state_by_day = {}
            self._reset_feed_fact_checks()
            return []
        if not updated_days:
            return []
        subjects_by_day = self._update_feed_fact_checks(updated_days)
        trust_by_day = {name: state[1].trust for name, state in self._state_by_day.items()}
        # Trust comes first, so that the fact-checks raise no alert that it would clear.
        events: list[Event] = [*copy_trust_decisions(trust_by_day)]
        events += self._find_deletions(updated_days)
        known_days = sorted(self._state_by_day)
        clock = get_feed_clock(self._store, known_days)
        current_days = known_days[len(get_days_ended_by(known_days, clock)) :]
        changed_subjects = set[str]().union(*subjects_by_day.values())
        for name in current_days:
            is_new = name not in self._synchronised_days
            candidates = self._feed_fact_checks.active_indices if is_new else changed_subjects
            subjects_by_day[name] |= self._select_missing_subjects(name, candidates, clock)
        self._synchronised_days = set(current_days)
        for name, subjects in sorted(subjects_by_day.items()):
            events += self._copy_fact_checks(name, subjects)
        return events

    def _read_new_entries(self, days: Sequence[str]) -> list[str]:
        """Apply the new log entries of `days`, and return the days that changed, oldest first."""
        metadata_by_day = self._store.get_metadata_by_incident(self._store.get_partitions(days))
        for name in list(self._state_by_day):
            if not (
                name in metadata_by_day
                and metadata_by_day[name].is_continuation_of(self._state_by_day[name][0])
            ):
                del self._state_by_day[name]
                self._synchronised_days.discard(name)
        if not self._state_by_day:  # no state may outlive a deleted feed
            self._reset_feed_fact_checks()
        if not self._state_by_day and not any(
            metadata.totals.verdicts or metadata.totals.fact_checks or metadata.has_trust
            for metadata in metadata_by_day.values()
        ):
            return []
        updated_days = []
        for name, metadata in sorted(metadata_by_day.items()):
            previous_metadata, projection = self._state_by_day.get(name) or (
                None,
                VerdictProjection(),
            )
            if metadata != previous_metadata:
                projection.has_deleted_text |= metadata.scrubs != (
                    previous_metadata.scrubs if previous_metadata else 0
                )
                for entry in self._store.read_entries(name, projection.log_position):
                    projection.apply_entry(entry)
                self._state_by_day[name] = metadata, projection
                updated_days.append(name)
        return updated_days

    def _update_feed_fact_checks(self, updated_days: Iterable[str]) -> defaultdict[str, set[str]]:
        """Merge the updates of `updated_days`, and return each day's possibly stale subjects."""
        subjects_by_day, changed_subjects = defaultdict[str, set[str]](set), set[str]()
        for name in updated_days:
            projection = self._state_by_day[name][1]
            for check in projection.pending_updates:
                self._days_by_subject[subject := check.subject].add(name)
                subjects_by_day[name].add(subject)
                if (
                    self._feed_fact_checks.try_register_event(check)
                    or projection.own_fact_checks.get(subject) is check
                ):
                    changed_subjects.add(subject)
            projection.pending_updates = []
        for subject in changed_subjects:
            self._days_by_subject[subject] &= self._state_by_day.keys()
            for name in self._days_by_subject[subject]:
                subjects_by_day[name].add(subject)
        return subjects_by_day

    def _select_missing_subjects(self, day: str, subjects: Iterable[str], clock: float) -> set[str]:
        """Return the `subjects` that `day` lacks and that are still propagated at `clock`."""
        projection = self._state_by_day[day][1]
        missing = (
            subject
            for subject in subjects
            if subject not in projection.received_fact_checks
            and subject not in projection.own_fact_checks
        )
        checks = select_checks_to_propagate(
            filter(None, map(self._feed_fact_checks.get_active_fact_check, missing)), clock
        )
        return {check.subject for check in checks}

    def _copy_fact_checks(self, day: str, subjects: Iterable[str]) -> Iterator[FactCheck]:
        """Yield a copy for `day` of the current fact-check on each of `subjects`.

        Skip those that `day` already has or originated. Each copy is recorded as in transit.
        """
        projection, checks = self._state_by_day[day][1], []
        for subject in sorted(subjects, key=self._feed_fact_checks.active_indices.__getitem__):
            check = self._feed_fact_checks.applied[self._feed_fact_checks.active_indices[subject]]
            day_copy = projection.received_fact_checks.get(subject)
            is_outdated = day_copy and identify_fact_check(day_copy) != identify_fact_check(check)
            if is_outdated or not (day_copy or subject in projection.own_fact_checks):
                checks.append(check)
        texts = self._read_texts([check.post_id for check in checks if check.post_id])
        for check in checks:
            text = texts.get(check.post_id, "") if check.post_id else check.text
            if text or check.subject in projection.received_fact_checks:
                projection.received_fact_checks[check.subject] = replace(
                    check, incident=_IN_TRANSIT
                )
                self._days_by_subject[check.subject].add(day)
                yield replace(check, incident=day, text=text)

    def _read_texts(self, thread_ids: Iterable[str]) -> dict[str, str]:
        """Read each thread's text from the oldest day that has it, so a deletion there applies."""
        threads_by_day, texts = defaultdict[str, list[str]](list), dict[str, str]()
        for thread_id in thread_ids:
            if days := self._days_by_subject[thread_id] & self._state_by_day.keys():
                threads_by_day[min(days)].append(thread_id)
        for name, day_thread_ids in threads_by_day.items():
            texts |= read_thread_texts(
                self._store, name, self._state_by_day[name][1], day_thread_ids
            )
        return texts

    def _find_deletions(self, updated_days: Iterable[str]) -> Iterator[Delete]:
        """Yield a deletion for each copy of a text that was deleted from one of `updated_days`."""
        for name in updated_days:
            projection = self._state_by_day[name][1]
            if not projection.has_deleted_text:
                continue
            projection.has_deleted_text = False
            copied_post_ids = (
                check.post_id
                for check in projection.received_fact_checks.values()
                if check.incident != _IN_TRANSIT
            )
            thread_ids = {*projection.own_fact_checks, *filter(None, copied_post_ids)}
            deleted_ids = thread_ids.difference(
                read_thread_texts(self._store, name, projection, thread_ids)
            )
            copies_by_day = defaultdict[str, dict[str, FactCheck]](dict)
            for thread_id in deleted_ids:
                for other_day in self._days_by_subject[thread_id] & self._state_by_day.keys() - {
                    name
                }:
                    if check := self._state_by_day[other_day][1].received_fact_checks.get(
                        thread_id
                    ):
                        copies_by_day[other_day][thread_id] = check
            for other_day, checks in sorted(copies_by_day.items()):
                in_transit_ids = (
                    thread_id
                    for thread_id, check in checks.items()
                    if check.incident == _IN_TRANSIT
                )
                for thread_id in sorted(
                    {*self._store.get_texts(other_day, list(checks)), *in_transit_ids}
                ):
                    yield Delete(other_day, thread_id, checks[thread_id].created_at)


def select_checks_to_propagate(checks: Iterable[FactCheck], clock: float) -> list[FactCheck]:
    """Return the `checks` to propagate at the feed time `clock`, excluding withdrawn ones.

    Those are all published fact-checks, and the newest `MAX_PROPAGATED_VERDICTS` verdicts that are
    within `VERDICT_CARRYOVER_TTL`.
    """
    checks, cutoff = (
        [check for check in checks if not check.withdrawn],
        datetime.fromtimestamp(clock, UTC) - VERDICT_CARRYOVER_TTL,
    )
    verdicts = (check for check in checks if check.post_id and check.created_at > cutoff)
    published = [check for check in checks if not check.post_id]
    return published + heapq.nlargest(MAX_PROPAGATED_VERDICTS, verdicts, attrgetter("created_at"))


def read_verdict_projection(store: Store, incident: str) -> VerdictProjection:
    """Build the projection of verdicts and fact-checks from the whole log of `incident`."""
    projection = VerdictProjection()
    for entry in store.read_entries(incident):
        projection.apply_entry(entry)
    return projection


def read_thread_texts(
    store: Store, incident: str, projection: VerdictProjection, thread_ids: Iterable[str]
) -> dict[str, str]:
    """Return each thread's root post text, or its copy, if `incident` still stores it."""
    threads_by_text_id = {projection.get_text_id(thread_id): thread_id for thread_id in thread_ids}
    texts = store.get_texts(incident, list(threads_by_text_id))
    return {threads_by_text_id[text_id]: text for text_id, text in texts.items()}
