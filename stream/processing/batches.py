"""Decoding of a partition's records into commit batches, with events grouped by incident."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from spreadwatch.core.errors import InvalidEventError
from spreadwatch.core.events import Erase, Event
from spreadwatch.engine.event_kinds.decoding import decode_event, decode_events
from spreadwatch.stream.outgoing import DeadLetter, ForwardedRecord

MAX_INCIDENTS_PER_COMMIT = 1024
COMMIT_BATCH_RECORDS = 3000  # the minimum size of a commit batch that is split off a record batch
_EXTRA_RECORDS_PER_INCIDENT = 200  # added to that minimum
_CHUNK_RECORDS = 250  # decoded between two checks of a commit batch's size
# Takes incident names, and returns the partition of each that another partition owns.
OwnerLookup = Callable[[Iterable[str]], Mapping[str, int]]


class Record(Protocol):
    """The attributes of a Kafka record that processing uses."""

    @property
    def offset(self) -> int: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def timestamp(self) -> int: ...  # when it was produced, in milliseconds since 1970


class RecordBatch(NamedTuple):
    """All records of one partition at offsets in [`start`, `stop`)."""

    start: int
    stop: int
    records: Sequence[Record]
    has_more: bool = False  # whether the partition has records after `stop`


def merge_contiguous_batches(
    batches: Iterable[tuple[int, RecordBatch]],
) -> Iterator[tuple[int, RecordBatch]]:
    """Yield the (partition, batch) pairs, with each partition's contiguous batches merged."""
    pending_batches: dict[int, RecordBatch] = {}
    for partition, batch in batches:
        if (pending := pending_batches.get(partition)) and pending.stop == batch.start:
            batch = batch._replace(start=pending.start, records=[*pending.records, *batch.records])
        elif pending:
            yield partition, pending
        pending_batches[partition] = batch
    yield from pending_batches.items()


def compute_record_fingerprint(record: Record) -> str:
    """Return the timestamp and CRC of `record`, as a string.

    It distinguishes `record` from another at the same offset in a recreated topic.
    """
    return f"{record.timestamp}-{zlib.crc32(record.value or b''):08x}"


@dataclass
class CommitBatch:
    """The records at offsets in [`start`, `stop`) that form one commit, decoded by incident."""

    start: int
    stop: int
    records: list[Record] = field(default_factory=list)
    events: defaultdict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    dead_letters: list[DeadLetter] = field(default_factory=list)
    forwarded_records: list[ForwardedRecord] = field(default_factory=list)
    erasures: list[Erase] = field(default_factory=list)  # those among `events`

    @property
    def record_fingerprint(self) -> str:
        """The fingerprint of the record at offset `stop - 1`, or "" if there is none."""
        ends_with_record = self.records and self.records[-1].offset == self.stop - 1
        return compute_record_fingerprint(self.records[-1]) if ends_with_record else ""

    @property
    def is_full(self) -> bool:
        """Whether the batch has reached its limit of incidents or of records.

        Each incident has a fixed cost in a commit, so the record limit grows with the incidents.
        """
        incident_count = len(self.events)
        return (
            incident_count >= MAX_INCIDENTS_PER_COMMIT
            or len(self.records)
            >= COMMIT_BATCH_RECORDS + _EXTRA_RECORDS_PER_INCIDENT * incident_count
        )


def split_into_commit_batches(
    batch: RecordBatch, start: int, partition: int, find_other_owners: OwnerLookup
) -> Iterator[CommitBatch]:
    """Decode the records of `batch` from offset `start` on, and yield them as commit batches.

    Invalid records become dead letters, and those of another partition's incidents are forwarded.
    """
    records = batch.records
    if batch.start < start:
        records = [record for record in records if record.offset >= start]
    commit_batch = CommitBatch(start, batch.stop)
    for chunk_start in range(0, len(records), _CHUNK_RECORDS):
        if commit_batch.is_full:
            commit_batch.stop = records[chunk_start].offset
            yield _forward_foreign_events(commit_batch, find_other_owners)
            commit_batch = CommitBatch(commit_batch.stop, batch.stop)
        commit_batch.records += (chunk := records[chunk_start : chunk_start + _CHUNK_RECORDS])
        for record, event in _decode_records(chunk):
            if isinstance(event, InvalidEventError):
                record_id, value = f"{partition}-{record.offset}", record.value or b""
                commit_batch.dead_letters.append(
                    DeadLetter.from_record(record_id, value, str(event))
                )
                continue
            commit_batch.events[event.incident].append(event)
            if type(event) is Erase:
                commit_batch.erasures.append(event)
    yield _forward_foreign_events(commit_batch, find_other_owners)


def _forward_foreign_events(batch: CommitBatch, find_other_owners: OwnerLookup) -> CommitBatch:
    """Move the events of other partitions' incidents to `forwarded_records`, and return `batch`."""
    if other_owners := find_other_owners(batch.events):
        for record, event in _decode_records(batch.records):
            if (
                not isinstance(event, InvalidEventError)
                and (name := event.incident) in other_owners
            ):
                batch.forwarded_records.append(
                    ForwardedRecord(other_owners[name], name.encode(), record.value or b"")
                )
                batch.events.pop(name, None)
        batch.erasures = [erase for erase in batch.erasures if erase.incident not in other_owners]
    return batch


def dead_letter_incident(batch: CommitBatch, partition: int, incident: str, reason: str) -> None:
    """Add a dead letter with `reason` to `batch` for each of its records of `incident`."""
    for record, event in _decode_records(batch.records):
        if not isinstance(event, InvalidEventError) and event.incident == incident:
            record_id = f"{partition}-{record.offset}"
            batch.dead_letters.append(
                DeadLetter.from_record(record_id, record.value or b"", reason)
            )


def _decode_records(
    records: Sequence[Record],
) -> Iterator[tuple[Record, Event | InvalidEventError]]:
    """Pair each of `records` with its event, or with the error that decoding it raised."""
    values = [record.value or b"" for record in records]
    try:
        return zip(records, decode_events(values), strict=True)
    except InvalidEventError:
        return zip(records, map(_try_decode_event, values), strict=True)


def _try_decode_event(value: bytes) -> Event | InvalidEventError:
    """Return the event in `value`, or the `InvalidEventError` that decoding it raised."""
    try:
        return decode_event(value)
    except InvalidEventError as error:
        return error
