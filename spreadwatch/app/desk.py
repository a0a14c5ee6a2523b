"""Anchors a reviewer's decisions to posts, and replays them only on data that has those posts."""

from collections.abc import Sequence

from msgspec.structs import replace

from spreadwatch.app.decision_log import DecisionEvent, DecisionLog, DecisionOrigin, SavedDecision
from spreadwatch.core.events import Trust, Verdict
from spreadwatch.log.erasure.identity import is_placeholder_user
from spreadwatch.queries.decision_targets import AnchorIndex, find_anchor_ids
from spreadwatch.queries.trust_scan import TrustScan, find_first_mention_id
from spreadwatch.stream.store.interface import Store


class Desk:
    """Saves decisions and replays each at the event time when it was made, to avoid look-ahead."""

    def __init__(self, decision_log: DecisionLog, store: Store) -> None:
        self._decision_log, self._store = decision_log, store
        self._anchor_indices: dict[str, AnchorIndex] = {}  # by incident
        self._last_due_decisions: list[SavedDecision] = []  # they may not be applied yet
        self.replayed_count = 0
        self.unanchored_count = 0  # replayed decisions that could be matched only by id

    def save_decisions(self, events: Sequence[DecisionEvent]) -> None:
        """Append `events`, which belong to one incident, to the decision log with their origins."""
        incident = events[0].incident
        totals, entries = (
            self._store.require_metadata(incident).totals,
            list(self._store.read_entries(incident)),
        )
        other_anchor_ids = iter(
            find_anchor_ids(entries, [event for event in events if not isinstance(event, Trust)])
        )
        anchor_ids = [
            find_first_mention_id(entries, event.user_id)
            if isinstance(event, Trust)
            else next(other_anchor_ids)
            for event in events
        ]
        anchor_index = AnchorIndex([anchor_id for anchor_id in anchor_ids if anchor_id])
        anchor_index.add_entries(entries)
        self._decision_log.append_decisions(
            [
                SavedDecision(
                    event,
                    DecisionOrigin(
                        totals.posts,
                        totals.clock,
                        anchor_id,
                        anchor_index.digests.get(anchor_id or ""),
                    ),
                )
                for event, anchor_id in zip(events, anchor_ids, strict=True)
            ]
        )

    def pop_due_decisions(self, is_at_end: bool) -> list[DecisionEvent]:
        """Remove and return the saved decisions whose subject and event time have both arrived.

        With `is_at_end`, the event time is ignored.
        """
        pending_decisions = self._decision_log.pending_decisions
        metadata_by_incident = self._store.get_metadata_by_incident(
            self._store.get_partitions(
                list({decision.event.incident for decision in pending_decisions})
            )
        )
        self._anchor_indices = {
            incident: anchor_index
            for incident, anchor_index in self._anchor_indices.items()
            if incident in metadata_by_incident
        }
        for incident in metadata_by_incident:
            if incident not in self._anchor_indices:
                self._anchor_indices[incident] = AnchorIndex(
                    {decision.origin.anchor_id or "" for decision in pending_decisions}
                )
            anchor_index = self._anchor_indices[incident]
            anchor_index.add_entries(self._store.read_entries(incident, anchor_index.log_position))

        def is_due(decision: SavedDecision) -> bool:
            totals, origin = metadata_by_incident[decision.event.incident].totals, decision.origin
            if origin.clock is None:
                return is_at_end or totals.posts >= origin.posts_before
            return is_at_end or totals.clock >= origin.clock

        due_decisions = self._decision_log.pop_due_decisions(self._is_applicable, is_due)
        self._last_due_decisions = due_decisions
        self.replayed_count += len(due_decisions)
        self.unanchored_count += sum(decision.origin.clock is None for decision in due_decisions)
        return [self._resolve_placeholder(decision.event) for decision in due_decisions]

    def get_waiting_decisions(self, incident: str) -> list[DecisionEvent]:
        """Return the saved decisions on `incident` that wait only for their event time."""
        return [
            decision.event
            for decision in (*self._last_due_decisions, *self._decision_log.pending_decisions)
            if decision.event.incident == incident and self._is_applicable(decision)
        ]

    def count_unmatched(self) -> int:
        """Count the pending decisions that name one of this run's incidents."""
        return sum(
            decision.event.incident in self._anchor_indices
            for decision in self._decision_log.pending_decisions
        )

    def _resolve_placeholder(self, event: DecisionEvent) -> DecisionEvent:
        """Return `event`, with the user's id if it trusts a placeholder that has been joined."""
        if not (isinstance(event, Trust) and is_placeholder_user(event.user_id)):
            return event
        scan = TrustScan(self._store, event.incident)
        for entry in self._store.read_entries(event.incident):
            scan.apply_entry(entry)
        return replace(event, user_id=scan.resolve_user_id(event.user_id))

    def _is_applicable(self, decision: SavedDecision) -> bool:
        """Return whether the log has `decision`'s anchor post, and its thread or alerted user.

        A `Trust` needs no alert.
        """
        event, origin = decision
        if not (anchor_index := self._anchor_indices.get(event.incident)):
            return False
        if origin.anchor_id and anchor_index.digests.get(origin.anchor_id) != origin.anchor_digest:
            return False
        if isinstance(event, Verdict):
            return event.thread_id in anchor_index.thread_ids
        return isinstance(event, Trust) or event.user_id in anchor_index.alerted_ids
