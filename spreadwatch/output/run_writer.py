"""Tails a run's logs in its store, writes its output files, and reports its progress."""

import heapq
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from operator import attrgetter
from typing import NamedTuple

import msgspec

from spreadwatch.core.days import get_stale_days
from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Alert, ClaimUpdate, Score
from spreadwatch.core.progress import ProgressCallback
from spreadwatch.engine.alerts.clearing import (
    INCIDENT_DELETED_REASON,
    clear_alerts,
    update_active_alerts,
)
from spreadwatch.log.entries import LOG_START, LogEntry, LogPosition
from spreadwatch.log.id_tables import IdTables
from spreadwatch.output.feed_lines import FeedPrinter
from spreadwatch.output.files import LinesFile
from spreadwatch.stream.store.interface import (
    MAX_ENTRIES_PER_READ,
    IncidentMetadata,
    OutputCheckpoint,
    Store,
)

_encode_json_lines = msgspec.json.Encoder().encode_lines
_MIN_WRITE_INTERVAL_SECONDS = 0.1


class OutputFiles(NamedTuple):
    """The JSON Lines files of a run. Each is None if it was not requested."""

    alerts: LinesFile | None
    claim_updates: LinesFile | None
    scores: LinesFile | None


@dataclass
class _ReadState:
    """The read position in an incident's log, and the state accumulated up to it."""

    metadata: IncidentMetadata | None = None
    cursor: LogPosition = LOG_START
    post_count: int = 0
    id_tables: IdTables = field(default_factory=IdTables)
    active_alerts: dict[str, Alert] = field(default_factory=dict)


class OutputWriter:
    """Writes each score, alert and claim update once, across all runs over an incident in Redis.

    The store keeps a checkpoint for that. A file is truncated only when there is output for it, and
    is appended to if the run continues an existing incident.
    """

    def __init__(
        self,
        store: Store,
        files: OutputFiles,
        printer: FeedPrinter | None,
        progress: ProgressCallback,
        total_event_count: int | None,
    ) -> None:
        self.new_post_count = self.event_count = self.alert_count = 0
        self._store, self._files, self._printer = store, files, printer
        self._progress, self._total_event_count, self._last_write_time = (
            progress,
            total_event_count,
            0.0,
        )
        self._read_states: dict[str, _ReadState] = {}
        self._checkpoints: dict[str, OutputCheckpoint] = {}
        self._has_files = any(files)
        self._files_to_truncate = list(filter(None, files))

    def disable_truncation(self) -> None:
        """Keep the existing content of the output files, and append to it."""
        self._files_to_truncate = []

    def watch_incident(self, incident: str) -> None:
        """Start tailing `incident` from its checkpoint or, without one, from its log's end."""
        if incident in self._read_states:
            return
        self._read_states[incident], metadata = _ReadState(), self._store.get_metadata(incident)
        checkpoint = self._store.get_output_checkpoint(incident) if self._has_files else None
        if metadata is None:
            checkpoint = OutputCheckpoint()
        else:
            self._files_to_truncate = []
            if checkpoint is None or checkpoint.generation not in (None, metadata.generation):
                checkpoint = OutputCheckpoint(
                    metadata.generation,
                    metadata.totals.posts,
                    metadata.last_sequence,
                    metadata.last_claim_sequence,
                )
        self._save_checkpoint(incident, checkpoint)

    def write_pending_throttled(self) -> None:
        """Call `write_pending`, at most once per `_MIN_WRITE_INTERVAL_SECONDS`."""
        if time.monotonic() - self._last_write_time > _MIN_WRITE_INTERVAL_SECONDS:
            self.write_pending()
            self._last_write_time = time.monotonic()

    def write_pending(self) -> None:
        """Write the outputs of all unread entries of the watched incidents, and report progress."""
        long_ended_days = get_stale_days(self._read_states)
        for incident, read_state in list(self._read_states.items()):
            if incident in long_ended_days and read_state.metadata == self._store.get_metadata(
                incident
            ):
                # Free the ids. They are read again if the incident gets more events.
                read_state.id_tables.user_ids, read_state.id_tables.thread_ids = [], []
                continue
            if (
                self._files.scores
                and len(read_state.id_tables.user_ids) < read_state.cursor.user_count
            ):
                self._read_states[incident] = _ReadState(read_state.metadata)
            while self._read_next_entries(incident):
                pass
        task = f"Scoring\t{self.new_post_count:,} posts, {self.alert_count:,} alerts"
        self._progress(task, self.event_count, self._total_event_count)

    def _read_next_entries(self, incident: str) -> bool:
        """Read and write out the next log entries of `incident`. Return whether more may follow."""
        read_state = self._read_states[incident]
        if not (previous_metadata := read_state.metadata or self._store.get_metadata(incident)):
            return False
        try:
            entries = list(
                islice(self._store.read_entries(incident, read_state.cursor), MAX_ENTRIES_PER_READ)
            )
        except StaleStateError:
            entries = None
        # Read after the entries, so that it reveals a deletion or rollback during their read.
        metadata = self._store.get_metadata(incident)
        if metadata is None or metadata.generation != previous_metadata.generation:
            self._handle_deleted_incident(
                incident, read_state.active_alerts, previous_metadata.totals.clock
            )
            return True
        if entries is None or not metadata.is_continuation_of(previous_metadata):
            # Redis lost writes, and the log is being rebuilt.
            self._read_states[incident] = _ReadState()
            return True
        read_state.metadata = metadata
        for entry in entries:
            if self._files.scores:
                read_state.id_tables.add_entry(entry)
            update_active_alerts(read_state.active_alerts, entry.alerts)
            self._write_entry(incident, entry, read_state, metadata.generation)
            read_state.cursor, read_state.post_count = (
                entry.stop,
                read_state.post_count + len(entry.post_ids),
            )
        if entries:
            self._save_checkpoint(incident, self._checkpoints[incident])
        return len(entries) == MAX_ENTRIES_PER_READ

    def _handle_deleted_incident(
        self, incident: str, active_alerts: dict[str, Alert], clock: float
    ) -> None:
        """Write a clearing alert for each of `active_alerts`, and reset the state of `incident`."""
        reasons = ((alert, INCIDENT_DELETED_REASON) for alert in active_alerts.values())
        self._write_records([], clear_alerts(reasons, self._checkpoints[incident].sequence, clock))
        self._read_states[incident], self._checkpoints[incident] = _ReadState(), OutputCheckpoint()

    def _save_checkpoint(self, incident: str, checkpoint: OutputCheckpoint) -> None:
        """Set the checkpoint of `incident`, and save it in the store if there are output files."""
        self._checkpoints[incident] = checkpoint
        if self._has_files:
            self._store.set_output_checkpoint(incident, checkpoint)

    def _write_entry(
        self, incident: str, entry: LogEntry, read_state: _ReadState, generation: str
    ) -> None:
        """Write the records and scores in `entry` that follow the checkpoint, and advance it."""
        _, written_post_count, written_sequence, written_claim_sequence = self._checkpoints[
            incident
        ]
        skipped_post_count = max(written_post_count - read_state.post_count, 0)
        new_post_count = max(len(entry.post_ids) - skipped_post_count, 0)
        alerts = [alert for alert in entry.alerts if alert.sequence > written_sequence]
        updates = [
            update for update in entry.claim_updates if update.sequence > written_claim_sequence
        ]
        self._checkpoints[incident] = OutputCheckpoint(
            generation,
            written_post_count + new_post_count,
            alerts[-1].sequence if alerts else written_sequence,
            updates[-1].sequence if updates else written_claim_sequence,
        )
        self.new_post_count += new_post_count
        self.event_count += new_post_count
        if not skipped_post_count:
            start, stop = entry.start, entry.stop
            self.event_count += stop.duplicate_count - start.duplicate_count
            self.event_count += stop.non_post_count - start.non_post_count
        while (new_post_count or alerts or updates) and self._files_to_truncate:
            self._files_to_truncate.pop().truncate_file()
        self._write_records(updates, alerts)
        if self._files.scores and new_post_count:
            columns = read_state.id_tables.resolve_scores(entry)
            score_records = map(
                Score,
                repeat(incident),
                columns.post_id,
                columns.user_id,
                columns.score.tolist(),
                columns.challenge.tolist(),
                columns.claim_id,
            )
            self._files.scores.write_lines(
                _encode_json_lines(islice(score_records, skipped_post_count, None))
            )

    def _write_records(self, updates: list[ClaimUpdate], alerts: list[Alert]) -> None:
        """Write `updates` and `alerts` to their files, and print them merged by time."""
        self.alert_count += len(alerts)
        for file, records in (self._files.claim_updates, updates), (self._files.alerts, alerts):
            if file and records:
                file.write_lines(_encode_json_lines(records))
        if self._printer:
            streams: list[Sequence[ClaimUpdate | Alert]] = [updates, alerts]
            for record in heapq.merge(*streams, key=attrgetter("created_at")):
                self._printer.print_record(record)
