"""The in-memory store, for a run without Redis or Kafka."""

import heapq
import threading
import time
import uuid
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from spreadwatch.core.errors import StaleStateError
from spreadwatch.engine.results import UNRANKED, Ranking, Totals, User
from spreadwatch.log.entries import LogEntry
from spreadwatch.stream.store.interface import (
    MAX_ENTRIES_PER_READ,
    Commit,
    IncidentMetadata,
    OutputCheckpoint,
    PendingWrite,
    Store,
)


@dataclass
class _IncidentState:
    """All stored data of one incident."""

    metadata: IncidentMetadata
    log: list[LogEntry] = field(default_factory=list)
    users: dict[str, User] = field(default_factory=dict)
    ranks: defaultdict[Ranking, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    texts: dict[str, str] = field(default_factory=dict)
    # For each user, the id of the neighbour in each reply, so a neighbour can repeat.
    links: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def batch_count(self) -> int:
        return self.log[-1].stop.batch_count if self.log else 0

    def find_entry_index(self, after_batch: int) -> int:
        """Return the index of the first log entry that ends after batch number `after_batch`."""
        return bisect_right(self.log, after_batch, key=lambda entry: entry.stop.batch_count)

    def apply_write(self, write: PendingWrite) -> None:
        """Store the log entry, totals, users, rankings, texts and links of `write`."""
        result = write.result
        batch_count = write.entry.stop.batch_count
        self.metadata = replace(
            self.metadata,
            totals=result.totals,
            updated=time.time(),
            batches=batch_count,
            has_trust=self.metadata.has_trust or write.has_trust,
        )
        self.log[self.find_entry_index(write.entry.start.batch_count) :] = [write.entry]
        self.users |= result.users.states
        for ranking, sort_keys in result.users.ranks.items():
            self.ranks[ranking] |= sort_keys
        self.texts |= result.texts
        for post_id in result.deleted_post_ids:
            self.texts.pop(post_id, None)
        for first_user_id, second_user_id, reply_count in zip(*result.links, strict=True):
            self.links[first_user_id] += [second_user_id] * reply_count
            self.links[second_user_id] += [first_user_id] * reply_count


@dataclass
class _PartitionState:
    """All stored data of one partition, other than its incidents."""

    offset: int = 0
    record_fingerprint: str = ""
    next_first_sequence: int = 0
    policy_digest: str = ""
    outbox: dict[bytes, bytes] = field(default_factory=dict)
    redaction_tokens: dict[str, str] = field(default_factory=dict)  # by pending incident

    def add_outbox_entry(self, outgoing: bytes) -> None:
        if outgoing:
            self.outbox[uuid.uuid4().bytes] = outgoing


class MemoryStore(Store):
    """A `Store` in the memory of this process."""

    def __init__(self, on_text_change: Callable[[str, Iterable[str]], None] | None = None) -> None:
        """Create an empty store.

        `on_text_change` is called with an incident and the ids of its deleted or redacted texts.
        """
        self._incidents: dict[str, _IncidentState] = {}
        self._partitions: defaultdict[int, _PartitionState] = defaultdict(_PartitionState)
        self._partition_by_incident: dict[str, int] = {}
        self._output_checkpoints: dict[str, OutputCheckpoint] = {}
        self._digests_by_erased_user: dict[str, set[str]] = {}
        self._faults: dict[str, str] = {}
        self._lock = threading.Lock()
        self._on_text_change = on_text_change

    def prepare_commit(self, commit: Commit) -> Callable[[], list[str]]:
        return partial(self._execute_commit, commit)

    def _execute_commit(self, commit: Commit) -> list[str]:
        """Apply `commit`, and return "" for each write: this store has no refreshed models."""
        with self._lock:
            partition = self._partitions[commit.partition]
            expected_positions = {
                write.result.incident: write.result.entry.start for write in reversed(commit.writes)
            }
            log_mismatches = (
                self._get_incident_state(name).batch_count != position.batch_count
                for name, position in expected_positions.items()
            )
            if partition.offset != commit.start or any(log_mismatches):
                raise StaleStateError(
                    f"cannot commit from offset {commit.start}: the stored offset is"
                    f" {partition.offset}, or a log has changed"
                )
            partition.offset, partition.record_fingerprint = commit.stop, commit.record_fingerprint
            partition.add_outbox_entry(commit.outgoing)
            partition.redaction_tokens |= {
                name: uuid.uuid4().hex for name in commit.incidents_to_redact
            }
            for write in commit.writes:
                if (name := write.result.incident) not in self._incidents:
                    metadata = IncidentMetadata(Totals(), uuid.uuid4().hex, write.first_sequence)
                    self._incidents[name] = _IncidentState(metadata)
                self._incidents[name].apply_write(write)
                if self._on_text_change and write.result.deleted_post_ids:
                    self._on_text_change(name, write.result.deleted_post_ids)
        return [""] * len(commit.writes)

    def delete_state(
        self, incident: str, expected_sequence: int, clear_count: int, outgoing: bytes
    ) -> bool:
        with self._lock:
            metadata = self._get_incident_state(incident).metadata
            if metadata.last_sequence != expected_sequence:
                return False
            partition = self._partitions[self._partition_by_incident.pop(incident, 0)]
            partition.next_first_sequence = max(
                partition.next_first_sequence,
                expected_sequence + clear_count,
                metadata.last_claim_sequence,
            )
            partition.add_outbox_entry(outgoing)
            self._incidents.pop(incident, None)
            self._output_checkpoints.pop(incident, None)
        return True

    def get_position(self, partition: int) -> tuple[int, str]:
        return self._partitions[partition].offset, self._partitions[partition].record_fingerprint

    def assign_partitions(self, incidents: Sequence[str], partition: int) -> dict[str, int]:
        return {name: self._partition_by_incident.setdefault(name, partition) for name in incidents}

    def get_partitions(self, incidents: Sequence[str] | None = None) -> dict[str, int]:
        assignments = self._partition_by_incident.copy()
        return (
            assignments
            if incidents is None
            else {name: assignments[name] for name in incidents if name in assignments}
        )

    def get_next_first_sequence(self, partition: int) -> int:
        return self._partitions[partition].next_first_sequence

    def get_outbox(self, partition: int) -> dict[bytes, bytes]:
        return self._partitions[partition].outbox.copy()

    def ack_outbox(self, partition: int, entry_ids: Sequence[bytes]) -> None:
        for entry_id in entry_ids:
            self._partitions[partition].outbox.pop(entry_id, None)

    def get_policy_digest(self, partition: int) -> str:
        return self._partitions[partition].policy_digest

    def set_policy_digest(self, partition: int, digest: str) -> None:
        self._partitions[partition].policy_digest = digest

    def get_faults(self) -> dict[str, str]:
        return self._faults.copy()

    def set_fault(self, name: str, cause: str | None) -> None:
        if cause is None:
            self._faults.pop(name, None)
        else:
            self._faults[name] = cause

    def _read_log(self, incident: str, after_batch: int) -> list[LogEntry]:
        with self._lock:
            first_index = (state := self._get_incident_state(incident)).find_entry_index(
                after_batch
            )
            return state.log[first_index : first_index + MAX_ENTRIES_PER_READ]

    def replace_entry(self, incident: str, old_entry: LogEntry, new_entry: LogEntry) -> bool:
        with self._lock:
            index = (state := self._get_incident_state(incident)).find_entry_index(
                old_entry.start.batch_count
            )
            if is_present := index < len(state.log) and state.log[index].events == old_entry.events:
                state.log[index] = new_entry
        return is_present

    def replace_texts(
        self, incident: str, texts: Mapping[str, str], deleted_ids: Sequence[str]
    ) -> None:
        with self._lock:
            stored_texts = self._get_incident_state(incident).texts
            stored_texts |= {
                post_id: text for post_id, text in texts.items() if post_id in stored_texts
            }
            for post_id in deleted_ids:
                stored_texts.pop(post_id, None)
        if self._on_text_change:
            self._on_text_change(incident, [*texts, *deleted_ids])

    def get_erased_users(self) -> dict[str, list[str]]:
        return {
            user_id: sorted(digests) for user_id, digests in self._digests_by_erased_user.items()
        }

    def get_erasure_revision(self) -> int:
        return len(self._digests_by_erased_user) + sum(
            map(len, self._digests_by_erased_user.values())
        )

    def add_erased_user(self, user_id: str, digests: Iterable[str]) -> None:
        self._digests_by_erased_user.setdefault(user_id, set()).update(digests)

    def get_pending_redactions(self, partition: int) -> dict[str, str]:
        return self._partitions[partition].redaction_tokens.copy()

    def mark_pending_redaction(self, partition: int, incident: str) -> None:
        self._partitions[partition].redaction_tokens[incident] = uuid.uuid4().hex

    def complete_redaction(self, partition: int, incident: str, token: str) -> None:
        with self._lock:
            state, tokens = (
                self._get_incident_state(incident),
                self._partitions[partition].redaction_tokens,
            )
            state.metadata = replace(state.metadata, scrubs=state.metadata.scrubs + 1)
            if tokens.get(incident) == token:
                del tokens[incident]

    def get_metadata(self, incident: str) -> IncidentMetadata | None:
        state = self._incidents.get(incident)
        return state.metadata if state else None

    def get_users(self, incident: str, user_ids: Sequence[str]) -> list[User | None]:
        return list(map(self._get_incident_state(incident).users.get, user_ids))

    def get_user_incidents(self, user_id: str) -> list[str]:
        return [
            name
            for name in self.list_incidents()
            if user_id in self._get_incident_state(name).users
        ]

    def get_ego_network(self, incident: str, user_id: str) -> dict[str, int]:
        with self._lock:
            return Counter(self._get_incident_state(incident).links.get(user_id, ()))

    def get_ranking(self, incident: str, ranking: Ranking, limit: int | None = None) -> list[str]:
        with self._lock:
            sort_keys = self._get_incident_state(incident).ranks[ranking].items()
            pairs = [(key, user_id) for user_id, key in sort_keys if key != UNRANKED]
        return [user_id for _, user_id in heapq.nlargest(limit or len(pairs), pairs)]

    def get_texts(self, incident: str, post_ids: Sequence[str]) -> dict[str, str]:
        texts = self._get_incident_state(incident).texts
        return {post_id: text for post_id in post_ids if (text := texts.get(post_id)) is not None}

    def get_output_checkpoint(self, incident: str) -> OutputCheckpoint | None:
        return self._output_checkpoints.get(incident)

    def set_output_checkpoint(self, incident: str, checkpoint: OutputCheckpoint) -> None:
        self._output_checkpoints[incident] = checkpoint

    def _get_incident_state(self, name: str) -> _IncidentState:
        """Return the state of the incident `name`, or a new empty state if it is unknown."""
        return self._incidents.get(name) or _IncidentState(IncidentMetadata(Totals(), ""))
