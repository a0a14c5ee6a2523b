"""An incident's verdicts, fact-checks and trust decisions, as events for another incident."""

from datetime import timedelta

from msgspec.structs import replace

from spreadwatch.core.events import Delete, FactCheck, Trust, Verdict
from spreadwatch.log.entries import LOG_START, LogEntry
from spreadwatch.log.id_tables import IdTables
from spreadwatch.log.schema import NONE, PostKind

_TIME_RESOLUTION = timedelta(microseconds=1)
_MAX_BY_LENGTH = 512  # characters of `FactCheck.by`


def convert_to_fact_check(verdict: Verdict, text: str, author_id: str | None) -> FactCheck:
    """Return `verdict` as a fact-check on `text`, the text of its thread's opening post."""
    return FactCheck(
        verdict.incident,
        text,
        bool(verdict.rumour),
        verdict.created_at,
        verdict.veracity if verdict.rumour else None,
        by=f"{verdict.by or 'the desk'} in {verdict.incident}"[:_MAX_BY_LENGTH],
        post_id=verdict.thread_id,
        user_id=author_id,
        withdrawn=verdict.withdrawn,
    )


class TrustProjection:
    """The latest trust decision that a person made on each user.

    Notes are omitted. A note stays in one incident, so no copy can bring it back after an erasure.
    """

    def __init__(self) -> None:
        self.decisions: dict[str, Trust] = {}  # by user id
        self.has_changed = True  # reset by the owner
        self.joined_ids: dict[str, str] = {}  # the real id of each joined placeholder user

    def add_decision(self, decision: Trust) -> bool:
        """Record `decision` and return True, unless its user has an equal or a later one.

        Of two with the same date, the one that trusts wins, as in the engine.
        """
        latest = self.decisions.get(decision.user_id)
        if latest and (decision.created_at, decision.trusted) <= (
            latest.created_at,
            latest.trusted,
        ):
            return False
        self.decisions[decision.user_id], self.has_changed = replace(decision, note=None), True
        return True

    def copy_decision(self, user_id: str, incident: str) -> Trust:
        """Return the latest decision on `user_id`, as an event for `incident`."""
        return replace(self.decisions[user_id], incident=incident)


class VerdictProjection:
    """A projection of a log's verdicts, fact-checks and trust decisions. It needs no engine."""

    def __init__(self) -> None:
        self.log_position = LOG_START
        self.received_fact_checks: dict[str, FactCheck] = {}  # the latest on each subject
        # The incident's own verdicts as fact-checks with no text, by thread id.
        self.own_fact_checks: dict[str, FactCheck] = {}
        # The changes to either dict, in order, since the owner last emptied this list.
        self.pending_updates: list[FactCheck] = []
        self.has_deleted_text = False  # set by a deletion, and reset by the owner
        # By thread id: the id of its opening post, and that of its root post's author if known.
        self._opening_posts: dict[str, tuple[str, str | None]] = {}
        self._ids = IdTables()
        self.trust = TrustProjection()

    def has_opening_post(self, thread_id: str) -> bool:
        return thread_id in self._opening_posts

    def get_text_id(self, thread_id: str) -> str:
        """Return the id under which the incident stores a thread's text, or its copy of it."""
        return self._opening_posts.get(thread_id, (thread_id,))[0]

    def apply_entry(self, entry: LogEntry) -> None:
        """Apply the opening posts, decisions, fact-checks and deletions in the next `entry`."""
        events, start_row = entry.events, entry.start.row_count
        self._ids.add_entry(entry)
        claim_indices = entry.get_claim_features()["row"] - start_row
        rows = entry.get_rows()[claim_indices][["kind", "thread", "user", "parent_user"]].tolist()
        for index, (kind, thread_index, user_index, parent_user) in zip(
            claim_indices.tolist(), rows, strict=True
        ):
            if post_id := events.post_ids[index]:
                author_index = user_index if kind == PostKind.THREAD_START else parent_user
                thread_id = self._ids.thread_ids[thread_index]
                author_id = None if author_index == NONE else self._ids.user_ids[author_index]
                self._opening_posts[thread_id] = post_id, author_id
                if thread_id in self.own_fact_checks:
                    self.own_fact_checks[thread_id].user_id = author_id
                    self.pending_updates.append(self.own_fact_checks[thread_id])
        for event in entry.get_non_posts_by_row().values():
            if type(event) is Verdict:
                self._apply_verdict(event)
            elif type(event) is FactCheck:
                self.received_fact_checks[event.subject] = event
                self.pending_updates.append(event)
            elif type(event) is Trust and not event.listed:
                self.trust.add_decision(event)
        for _, placeholder_index, user_index in events.user_joins:
            user_ids = self._ids.user_ids
            self.trust.joined_ids[user_ids[placeholder_index]] = user_ids[user_index]
            self.trust.has_changed |= user_ids[placeholder_index] in self.trust.decisions
        self.has_deleted_text |= any(type(event) is Delete for _, event in events.non_posts)
        self.log_position = entry.stop

    def _apply_verdict(self, verdict: Verdict) -> None:
        """Record `verdict` as a fact-check that is dated after any previous one on its thread.

        A correction may have an earlier date than the verdict that it replaces, but only the
        fact-check with the latest date takes effect.
        """
        thread_id = verdict.thread_id
        fact_check = convert_to_fact_check(
            verdict, "", self._opening_posts.get(thread_id, ("", None))[1]
        )
        for previous in filter(
            None, [self.own_fact_checks.get(thread_id), self.received_fact_checks.get(thread_id)]
        ):
            fact_check.created_at = max(
                fact_check.created_at, previous.created_at + _TIME_RESOLUTION
            )
            fact_check.user_id = fact_check.user_id or previous.user_id
        self.own_fact_checks[thread_id] = fact_check
        self.pending_updates.append(fact_check)
