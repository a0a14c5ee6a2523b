"""The store interfaces, with the logic that the Redis and in-memory stores share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from spreadwatch.core.events import Event, Trust
from spreadwatch.engine.results import BatchResult, Ranking, Totals, User
from spreadwatch.log.decoder import decode_log
from spreadwatch.log.entries import LOG_START, LogEntry, LogPosition
from spreadwatch.queries.store import NotFoundError

STORE_FORMAT_VERSION = 3
MAX_ENTRIES_PER_READ = 32
_MAX_LISTED_INCIDENTS = 10  # in the error message for an unknown incident


class IncidentMetadata(Struct):
    """An incident's stored metadata. The field names are those of its Redis `state` hash."""

    totals: Totals
    generation: str  # changes when the incident is deleted and created again
    first_sequence: int = 0  # its first alert has the next sequence number
    refreshed: str = ""  # the version of its refreshed model
    updated: float = 0  # wall-clock time of the last commit
    format: int = STORE_FORMAT_VERSION
    batches: int = 0  # the number of batches in its log
    scrubs: int = 0  # the number of completed redactions of its log and texts
    has_trust: bool = False  # whether its log has a `Trust` event

    @property
    def last_sequence(self) -> int:
        """The sequence number of the incident's latest alert."""
        return (
            self.first_sequence + self.totals.raised + self.totals.cleared + self.totals.confirmed
        )

    @property
    def last_claim_sequence(self) -> int:
        """The sequence number of the incident's latest claim update."""
        return self.first_sequence + self.totals.claim_updates

    def is_continuation_of(self, earlier: IncidentMetadata) -> bool:
        """Return False if the incident was deleted, or Redis lost writes, since `earlier`."""
        return self.generation == earlier.generation and self.totals.posts >= earlier.totals.posts


class OutputCheckpoint(NamedTuple):
    """How much of an incident the `run` command has written to its output files."""

    generation: str | None = None  # None if the incident had no state yet
    posts: int = 0  # the number of posts written
    sequence: int = 0  # the sequence number of the last alert written
    claim_sequence: int = 0  # and of the last claim update


class PendingWrite(NamedTuple):
    """One incident's batch result, ready to be committed."""

    result: BatchResult
    entry: LogEntry  # `result.entry`, possibly merged with the last few entries, which it replaces
    first_sequence: int  # the incident's first alert has the next sequence number

    @property
    def has_trust(self) -> bool:
        """Whether the batch has a `Trust` event."""
        non_posts = self.result.entry.events.non_posts
        return any(type(event) is Trust for _, event in non_posts)


class Commit(NamedTuple):
    """The changes caused by a partition's records at offsets in [`start`, `stop`)."""

    partition: int
    start: int
    stop: int
    writes: Sequence[PendingWrite] = ()
    outgoing: bytes = b""  # an encoded `OutboxEntry`
    record_fingerprint: str = ""  # identifies the last record
    incidents_to_redact: Sequence[str] = ()  # the incidents in which it erases a user


class PartitionStore(ABC):
    """Storage of each partition's offset, outbox and incidents."""

    @abstractmethod
    def get_position(self, partition: int) -> tuple[int, str]:
        """Return the offset of the next record to read, and the previous record's fingerprint."""

    def get_offset(self, partition: int) -> int:
        """Return the offset of the next record to read."""
        return self.get_position(partition)[0]

    @abstractmethod
    def assign_partitions(self, incidents: Sequence[str], partition: int) -> dict[str, int]:
        """Assign the unassigned `incidents` to `partition`, and return each one's partition."""

    @abstractmethod
    def get_partitions(self, incidents: Sequence[str] | None = None) -> dict[str, int]:
        """Return the partition of each known incident in `incidents`, or of all if that is None."""

    def list_incidents(self) -> list[str]:
        """Return the names of all incidents, sorted."""
        return sorted(self.get_partitions())

    def find_deleted_incidents(self, partition: int, incidents: Sequence[str]) -> set[str]:
        """Return those of `incidents`, which `partition` has cached, that have been deleted."""
        return set(incidents) - self.get_partitions(incidents).keys()

    @abstractmethod
    def get_next_first_sequence(self, partition: int) -> int:
        """Return the `first_sequence` for a new incident in `partition`.

        Its alerts and claim updates are then numbered after those of every deleted incident.
        """

    @abstractmethod
    def get_outbox(self, partition: int) -> dict[bytes, bytes]:
        """Return the encoded outbox entries that Kafka may not have yet, by id, oldest first."""

    @abstractmethod
    def ack_outbox(self, partition: int, entry_ids: Sequence[bytes]) -> None:
        """Remove `entry_ids` from the outbox of `partition`, once they have been delivered."""

    @abstractmethod
    def get_policy_digest(self, partition: int) -> str:
        """Return the digest of the policy that the partition's active alerts are known to meet."""

    @abstractmethod
    def set_policy_digest(self, partition: int, digest: str) -> None:
        """Record that the active alerts of `partition` meet the policy with `digest`."""

    @abstractmethod
    def get_faults(self) -> dict[str, str]:
        """Return the cause for each quarantined incident, or feed as "FEED@".

        Messages and the user manual call these "set aside".
        """

    @abstractmethod
    def set_fault(self, name: str, cause: str | None) -> None:
        """Quarantine the incident or feed `name` for `cause`, or release it if `cause` is None."""


class LogStore(ABC):
    """Storage of each incident's log and post texts."""

    @abstractmethod
    def _read_log(self, incident: str, after_batch: int) -> list[LogEntry]:
        """Atomically read the next `MAX_ENTRIES_PER_READ` entries that end after `after_batch`."""

    def read_entries(self, incident: str, position: LogPosition = LOG_START) -> Iterator[LogEntry]:
        """Yield the log entries of `incident` from `position` on.

        Raise `StaleStateError` if the log was recreated since `position` was read.
        """
        while True:
            for entry in (entries := self._read_log(incident, position.batch_count)):
                yield entry.slice_from(position)
                position = entry.stop
            if len(entries) < MAX_ENTRIES_PER_READ:
                return

    def read_events(self, incident: str) -> Iterator[Event]:
        """Return the deduplicated events of `incident`, in order of arrival."""
        return decode_log(incident, self.read_entries(incident), partial(self.get_texts, incident))

    @abstractmethod
    def get_texts(self, incident: str, post_ids: Sequence[str]) -> dict[str, str]:
        """Return the stored text of each of `post_ids`, omitting deleted and erased texts."""

    @abstractmethod
    def replace_texts(
        self, incident: str, texts: Mapping[str, str], deleted_ids: Sequence[str]
    ) -> None:
        """Overwrite `texts`, by post id, and delete the texts of `deleted_ids`.

        A text that has been deleted in the meantime stays deleted.
        """

    @abstractmethod
    def replace_entry(self, incident: str, old_entry: LogEntry, new_entry: LogEntry) -> bool:
        """Replace `old_entry` with `new_entry`, and return whether it was replaced.

        Nothing changes unless the log still has an entry with exactly the events of `old_entry`.
        """


class ErasureStore(ABC):
    """Storage of the erased users, and of the incidents that have yet to be redacted."""

    @abstractmethod
    def get_erased_users(self) -> dict[str, list[str]]:
        """Return the digests of each user who is excluded from every incident, by user id."""

    @abstractmethod
    def get_erasure_revision(self) -> int:
        """Return a number that increases whenever the result of `get_erased_users` changes."""

    @abstractmethod
    def add_erased_user(self, user_id: str, digests: Iterable[str]) -> None:
        """Record `user_id` as erased, adding `digests` to those already stored."""

    @abstractmethod
    def get_pending_redactions(self, partition: int) -> dict[str, str]:
        """Return the incidents that may still contain erased data, each with a redaction token.

        Every new erasure in an incident changes its token.
        """

    @abstractmethod
    def mark_pending_redaction(self, partition: int, incident: str) -> None:
        """Mark `incident` as pending redaction, with a new token."""

    @abstractmethod
    def complete_redaction(self, partition: int, incident: str, token: str) -> None:
        """Increment the redaction count of `incident`, and clear its pending mark.

        The incident stays pending if its token no longer equals `token`.
        """


class IncidentStore(ABC):
    """Storage of each incident's totals, users, links and rankings."""

    @abstractmethod
    def get_metadata(self, incident: str) -> IncidentMetadata | None:
        """Return the metadata of `incident`, or None if it has no state."""

    def get_metadata_by_incident(
        self, partition_by_incident: Mapping[str, int]
    ) -> dict[str, IncidentMetadata]:
        """Return the metadata of each incident in `partition_by_incident` that has a state."""
        return {
            name: metadata
            for name in partition_by_incident
            if (metadata := self.get_metadata(name))
        }

    @abstractmethod
    def get_users(self, incident: str, user_ids: Sequence[str]) -> list[User | None]:
        """Return the state of each of `user_ids`, or None for a user who is not in `incident`."""

    @abstractmethod
    def get_user_incidents(self, user_id: str) -> list[str]:
        """Return the incidents that contain `user_id`, sorted."""

    @abstractmethod
    def get_ego_network(self, incident: str, user_id: str) -> dict[str, int]:
        """Return the number of replies between `user_id` and each neighbour, by neighbour id."""

    @abstractmethod
    def get_ranking(self, incident: str, ranking: Ranking, limit: int | None = None) -> list[str]:
        """Return the ids of the first `limit` users in `ranking`, or of all if that is None."""

    @abstractmethod
    def get_output_checkpoint(self, incident: str) -> OutputCheckpoint | None: ...

    @abstractmethod
    def set_output_checkpoint(self, incident: str, checkpoint: OutputCheckpoint) -> None: ...


class Store(PartitionStore, LogStore, ErasureStore, IncidentStore):
    """The complete store: the four interfaces, and the atomic writes that span them."""

    @abstractmethod
    def prepare_commit(self, commit: Commit) -> Callable[[], list[str]]:
        """Encode `commit`, and return a function that executes it.

        The function returns the refreshed model version of each write's incident. In one atomic
        step, it:
        1. Raises `StaleStateError` unless the offset and the end of each log match `commit`.
        2. Advances the offset, adds the outgoing records to the outbox, and marks the pending
           redactions.
        3. Writes each incident's log entry, totals, users, rankings, texts and links.

        The outbox is emptied only once Kafka has its content, so a crash can repeat an alert
        but never lose one.
        """

    @abstractmethod
    def delete_state(
        self, incident: str, expected_sequence: int, clear_count: int, outgoing: bytes
    ) -> bool:
        """Atomically delete `incident`, and add `outgoing` to its partition's outbox.

        `outgoing` contains `clear_count` cleared alerts, whose sequence numbers are reserved.
        Return False and change nothing unless the latest alert still has `expected_sequence`.
        """

    def require_metadata(self, incident: str) -> IncidentMetadata:
        """Return the metadata of `incident`, or raise `NotFoundError`."""
        if metadata := self.get_metadata(incident):
            return metadata
        known_names = ", ".join(self.list_incidents()[:_MAX_LISTED_INCIDENTS]) or "none"
        raise NotFoundError(f"unknown incident {incident!r}; the known ones are: {known_names}")

    def is_drained(self, partition: int, end_offset: int) -> bool:
        """Return whether all events before `end_offset` are committed, published and redacted."""
        is_committed = self.get_offset(partition) >= end_offset
        return is_committed and not (
            self.get_outbox(partition) or self.get_pending_redactions(partition)
        )
