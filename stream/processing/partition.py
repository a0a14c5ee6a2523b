"""Scoring of one partition's records into the store, independent of the transport.

A partition is closed or open. It opens at the store's offset when it is first used, and then keeps
incidents in memory as a cache of the store. Every fault has the same recovery, in
`_run_with_recovery`: close, and ask the transport to read again from the store's offset. The
exception is a fault in processing one incident, which would recur. `_isolate_faults` quarantines
that incident.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Protocol

from spreadwatch.core.days import get_stale_days
from spreadwatch.core.errors import (
    DataIntegrityError,
    NoModelError,
    SpreadwatchError,
    StaleStateError,
    describe_fault,
)
from spreadwatch.core.events import Erase
from spreadwatch.core.policy import Policy
from spreadwatch.engine.engine import Engine
from spreadwatch.log.erasure.identity import digest_feed
from spreadwatch.stream.outgoing import encode_outbox_entry
from spreadwatch.stream.processing.batches import (
    CommitBatch,
    RecordBatch,
    dead_letter_incident,
    split_into_commit_batches,
)
from spreadwatch.stream.processing.erasure_propagation import propagate_erasures
from spreadwatch.stream.processing.erasures import ErasureProcessor
from spreadwatch.stream.processing.incident import IncidentProcessor, ModelSource
from spreadwatch.stream.store.connection import REDIS_ERRORS
from spreadwatch.stream.store.interface import STORE_FORMAT_VERSION, Commit, PendingWrite, Store

MAX_OPEN_INCIDENTS = 1024  # cached in memory; the others are restored on demand
_commit_executor = ThreadPoolExecutor(1, "commit")
log = logging.getLogger(__name__)


class OffsetMismatchError(Exception):
    """The transport's offset may differ from the store's. The cached incidents are still valid."""


class CommitSummary(NamedTuple):
    """The record counts of one commit."""

    event_count: int
    alert_count: int
    dead_letter_count: int
    claim_update_count: int
    has_outbox_entry: bool
    first_record_time: float | None  # the Unix time at which its first record was produced


class Transport(Protocol):
    """The callbacks through which a `PartitionProcessor` reaches the source of its records."""

    def rewind_partition(self, partition: int, cause: Exception) -> None:
        """Read `partition` again from the store's offset, because of the error `cause`."""

    def on_commit(self, partition: int, summary: CommitSummary) -> None:
        """Handle a successful commit on `partition`. This is called on the commit thread."""

    def check_partition_count(self) -> None:
        """Raise `DataIntegrityError` if the number of partitions has changed."""


class PartitionProcessor:
    """The processor of one partition: it scores batches, commits them, and recovers from faults."""

    def __init__(
        self,
        partition: int,
        store: Store,
        models: ModelSource,
        policy: Policy,
        transport: Transport,
        isolates_faults: bool = False,
    ) -> None:
        """Create a closed processor for `partition`.

        `isolates_faults` quarantines an incident whose processing fails, and needs a dead-letter
        topic. Without it, any such fault is raised.
        """
        self.partition, self._store, self._models = partition, store, models
        self._policy, self._transport = policy, transport
        self.offset: int | None = None  # of the first uncommitted record; None while closed
        self._scored_offset = 0  # `offset`, once the in-flight commit has succeeded
        self._incidents: dict[str, IncidentProcessor] = {}
        self._erasure_processor, self._isolates_faults = ErasureProcessor(store), isolates_faults
        self._faults: dict[str, str] = {}  # the cause, for each quarantined incident
        # Redaction tokens by incident. The redaction is retried when the incident is released.
        self._failed_redactions: dict[str, str] = {}
        self._commit_future: Future[None] | None = None

    @property
    def engines(self) -> list[Engine]:
        return [incident.engine for incident in self._incidents.values()]

    def process_batch(self, batch: RecordBatch) -> None:
        """Score and commit the records of `batch` that the store has not counted yet."""
        self._run_with_recovery(partial(self._process_batch, batch))

    def apply_erasures(self, erasures: Sequence[Erase]) -> None:
        """Commit and execute `erasures` at the current offset, without advancing it.

        They bypass the transport, since there may be no worker to read them. The logged trust
        list stays as it is, since the caller need not know the workers' policy.
        """
        self._run_with_recovery(partial(self._apply_erasures, erasures))

    def run_maintenance(
        self, policy: Policy, idle_seconds: float, should_rewind: bool = False
    ) -> None:
        """Between batches, handle lost writes, a new `policy`, and idle or deleted incidents.

        Incidents with no batch in `idle_seconds` are evicted. `should_rewind` forces a rewind.
        """
        if policy != self._policy:
            self._policy, self._incidents = policy, {}
        self._run_with_recovery(partial(self._run_maintenance, idle_seconds, should_rewind))

    def _run_with_recovery(self, operation: Callable[[int], None]) -> None:
        """Open the partition if necessary, and call `operation` with the next offset to score.

        On a recoverable error, close the partition and rewind the transport. After an
        `OffsetMismatchError` the partition stays open.
        """
        try:
            if self.offset is None:
                self.offset = self._scored_offset = self._store.get_offset(self.partition)
            operation(self._scored_offset)
        except DataIntegrityError:
            raise
        except (OffsetMismatchError, StaleStateError, SpreadwatchError, *REDIS_ERRORS) as cause:
            wait(filter(None, [self._commit_future]))
            if not isinstance(cause, OffsetMismatchError):  # memory may be ahead of the store
                self.offset, self._incidents, self._commit_future = None, {}, None
            self._transport.rewind_partition(self.partition, cause)

    def _process_batch(self, batch: RecordBatch, offset: int) -> None:
        """Score `batch` from `offset` on. Each commit overlaps with the scoring of the next."""
        if batch.start > offset:  # a rebalance or a failure dropped some batches
            raise OffsetMismatchError(
                f"the batch starts at offset {batch.start}; expected {offset} or less"
            )
        if batch.stop > offset:
            for commit_batch in split_into_commit_batches(
                batch, offset, self.partition, self._find_other_owners
            ):
                self._score_and_commit(
                    commit_batch, commit_batch.record_fingerprint, applies_trust_list=True
                )
        if not batch.has_more:
            self._wait_for_commit()

    def _score_and_commit(
        self, batch: CommitBatch, fingerprint: str, *, applies_trust_list: bool
    ) -> None:
        """Score `batch`, and start its commit. If it has erasures, also wait and execute them.

        With `applies_trust_list`, a newly opened incident first gets the policy's trust list.
        """
        if batch.erasures or not batch.events.keys() <= self._incidents.keys():
            self._models.poll_registry()  # a model may just have been pinned to a new incident
            self._erasure_processor.poll_erased_users()
            self._faults = self._store.get_faults()
        if batch.erasures:
            self._wait_for_commit()
            propagate_erasures(
                self._store, self._erasure_processor.erased_people, batch, self.partition
            )
        self._open_incidents(batch.events)
        writes = []
        for name, events in batch.events.items():
            if incident := self._incidents.get(name):
                with self._isolate_faults(name):
                    trust_writes = incident.apply_trust_list() if applies_trust_list else []
                    redacted_events = self._erasure_processor.redact_events(
                        events, incident.engine, batch
                    )
                    writes += trust_writes + incident.score_events(
                        redacted_events, self._wait_for_commit
                    )
            if name not in self._incidents:
                self._dead_letter_events(batch, name)
        self._start_commit(batch, writes, fingerprint)
        if batch.erasures:
            self._wait_for_commit()
            self._redact_pending_incidents()
        self._evict_least_recent(max(MAX_OPEN_INCIDENTS, len(batch.events)))

    @contextmanager
    def _isolate_faults(self, name: str) -> Iterator[None]:
        """Quarantine the incident `name` if the block fails with an error specific to it."""
        try:
            yield
        except (DataIntegrityError, StaleStateError, NoModelError, MemoryError, *REDIS_ERRORS):
            raise
        except Exception as error:
            if not self._isolates_faults:
                raise
            log.exception("setting %r aside", name)
            self._incidents.pop(name, None)
            self._faults[name] = describe_fault(error)
            self._store.set_fault(name, self._faults[name])

    def _dead_letter_events(self, batch: CommitBatch, name: str) -> None:
        """Turn the events of the quarantined incident `name` in `batch` into dead letters.

        Its erasures are still recorded.
        """
        dead_letter_incident(
            batch, self.partition, name, f"its incident is set aside: {self._faults[name]}"
        )
        for erase in batch.erasures:
            if erase.incident == name:
                self._store.add_erased_user(erase.user_id, [digest_feed(name)])

    def _apply_erasures(self, erasures: Sequence[Erase], offset: int) -> None:
        self._wait_for_commit()
        batch = CommitBatch(offset, offset, erasures=list(erasures))
        for erase in erasures:
            batch.events[erase.incident].append(erase)
        self._score_and_commit(
            batch, self._store.get_position(self.partition)[1], applies_trust_list=False
        )
        self._wait_for_commit()
        self._redact_pending_incidents()

    def _redact_pending_incidents(self) -> None:
        """Evict and redact each incident of this partition that is pending redaction."""
        for name, token in self._store.get_pending_redactions(self.partition).items():
            if incident := self._incidents.pop(name, None):  # its engine has the erased data
                incident.wait_for_rebuild()
            if self._failed_redactions.get(name) == token and name in self._faults:
                continue
            self._failed_redactions[name] = token
            with self._isolate_faults(name):
                self._erasure_processor.redact_incident(name)
                self._store.complete_redaction(self.partition, name, token)
                del self._failed_redactions[name]

    def _run_maintenance(self, idle_seconds: float, should_rewind: bool, offset: int) -> None:
        """Verify `offset`, finish redactions, enforce a new policy, and evict incidents.

        Then, if `should_rewind`, raise `OffsetMismatchError`, which rewinds the transport.
        """
        self._wait_for_commit()
        stored_offset, fingerprint = self._store.get_position(self.partition)
        if stored_offset != offset:
            raise StaleStateError(f"the stored offset is {stored_offset}; expected {offset}")
        self._erasure_processor.poll_erased_users()
        self._faults = self._store.get_faults()
        self._redact_pending_incidents()  # in case a worker was killed during a redaction
        if self._store.get_policy_digest(self.partition) != self._policy.digest:
            self._enforce_policy(offset, fingerprint)
            self._store.set_policy_digest(self.partition, self._policy.digest)
        cutoff = time.monotonic() - idle_seconds
        names_to_evict = self._store.find_deleted_incidents(self.partition, list(self._incidents))
        names_to_evict |= get_stale_days(self._incidents)  # late replies may keep them from idling
        self._incidents = {
            name: incident
            for name, incident in self._incidents.items()
            if incident.last_batch_time > cutoff and name not in names_to_evict
        }
        if should_rewind:
            raise OffsetMismatchError(f"the transport may not be at the stored offset {offset}")

    def _enforce_policy(self, offset: int, fingerprint: str) -> None:
        """Apply the trust list to each incident, and clear its alerts that violate the policy.

        Opening an incident also migrates it from an earlier format.
        """
        for name, partition in self._store.get_partitions().items():
            metadata = self._store.get_metadata(name) if partition == self.partition else None
            if not metadata or not (
                metadata.format < STORE_FORMAT_VERSION
                or metadata.totals.raised > metadata.totals.cleared
                or metadata.has_trust
                or self._policy.trusted
            ):
                continue
            was_open = name in self._incidents
            self._open_incidents([name])
            for change in IncidentProcessor.apply_trust_list, IncidentProcessor.enforce_policy:
                writes = []
                if incident := self._incidents.get(name):
                    with self._isolate_faults(name):
                        writes = change(incident)
                if writes:
                    self._start_commit(CommitBatch(offset, offset), writes, fingerprint)
                    self._wait_for_commit()
            if not was_open:
                self._incidents.pop(name, None)

    def _start_commit(
        self, batch: CommitBatch, writes: list[PendingWrite], fingerprint: str
    ) -> None:
        """Start to commit `batch` in the background, once the previous commit has succeeded."""
        alerts = [alert for write in writes for alert in write.result.entry.alerts]
        claim_updates = [update for write in writes for update in write.result.entry.claim_updates]
        outgoing = encode_outbox_entry(
            alerts, batch.dead_letters, batch.forwarded_records, claim_updates
        )
        incidents_to_redact = sorted({erase.incident for erase in batch.erasures})
        commit = Commit(
            self.partition,
            batch.start,
            batch.stop,
            writes,
            outgoing,
            fingerprint,
            incidents_to_redact,
        )
        first_record_time = batch.records[0].timestamp / 1000 if batch.records else None
        counts = len(batch.records), len(alerts), len(batch.dead_letters), len(claim_updates)
        summary = CommitSummary(*counts, bool(outgoing), first_record_time)
        execute_commit = self._store.prepare_commit(commit)
        incidents = [self._incidents[write.result.incident] for write in writes]

        def run_commit() -> None:
            for incident, version in zip(incidents, execute_commit(), strict=True):
                incident.refreshed_version = version
            self.offset = batch.stop
            self._transport.on_commit(self.partition, summary)

        self._wait_for_commit()
        self._commit_future, self._scored_offset = _commit_executor.submit(run_commit), batch.stop

    def _wait_for_commit(self) -> None:
        """Wait for the in-flight commit, if any, and raise its error if it failed."""
        if self._commit_future:
            self._commit_future.result()

    def _find_other_owners(self, names: Iterable[str]) -> dict[str, int]:
        """Return the partition of each incident in `names` that another partition owns.

        Incidents that have no partition yet are assigned to this one.
        """
        uncached_names = [name for name in names if name not in self._incidents]
        partition_by_incident = (
            self._store.assign_partitions(uncached_names, self.partition) if uncached_names else {}
        )
        if other_owners := {
            name: partition
            for name, partition in partition_by_incident.items()
            if partition != self.partition
        }:
            # A changed partition count would also cause this, and is fatal.
            self._transport.check_partition_count()
        return other_owners

    def _open_incidents(self, names: Iterable[str]) -> None:
        """Load each incident in `names` that is neither cached nor quarantined.

        Their metadata is read in one request, since a batch may have hundreds of incidents.
        """
        store, open_incidents = self._store, self._incidents
        if partition_by_incident := {
            name: self.partition
            for name in names
            if name not in open_incidents and name not in self._faults
        }:
            metadata_by_incident, first_sequence = (
                store.get_metadata_by_incident(partition_by_incident),
                store.get_next_first_sequence(self.partition),
            )
            for name in partition_by_incident:
                new_first_sequence = None if name in metadata_by_incident else first_sequence
                with self._isolate_faults(name):
                    open_incidents[name] = IncidentProcessor(
                        name, self.partition, store, self._models, self._policy, new_first_sequence
                    )

    def _evict_least_recent(self, max_count: int) -> None:
        """Evict the least recently used incidents until at most `max_count` remain."""
        if len(self._incidents) > max_count:
            by_last_use = sorted(self._incidents.items(), key=lambda pair: pair[1].last_batch_time)
            self._incidents = dict(by_last_use[-max_count:])
