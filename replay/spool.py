"""A source's events on disk, so that a file of any size can be replayed in time order."""

import io
import tempfile
import threading
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from spreadwatch.core.events import Erase, Event, FactCheck, Post, Verdict, encode_json
from spreadwatch.core.paths import report_full_disk
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.replay.threads import get_target_post_id

MAX_BATCH_SIZE = 4096  # records per read
_WRITE_BUFFER_BYTES = 1 << 20
compute_key = hash  # maps (incident, id) to a 64-bit key that is valid only within one process


@dataclass
class IncidentIndex:
    """The index of one incident's records: each one's timestamp and its index in the spool."""

    times: array = field(default_factory=lambda: array("d"))
    record_indices: array = field(default_factory=lambda: array("q"))
    # These three lists hold indices into the two arrays above.
    verdict_indices: list[int] = field(default_factory=list)
    fact_check_indices: list[int] = field(default_factory=list)
    dropped_indices: list[int] = field(default_factory=list)

    @property
    def start_time(self) -> float:
        """The timestamp of the first event, excluding fact-checks, which may be years older."""
        return float(np.delete(self.times, self.fact_check_indices).min(initial=np.inf))

    def get_time_order(self, include_verdicts: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return timestamps and record indices, sorted by time. Ties keep the source's order."""
        excluded_indices = self.dropped_indices if include_verdicts else self.verdict_indices
        times, record_indices = (
            np.delete(self.times, excluded_indices),
            np.delete(self.record_indices, excluded_indices),
        )
        order = np.argsort(times, kind="stable")
        return times[order], record_indices[order]


class EventSpool:
    """Encoded events in an anonymous temporary file, with a 40-byte in-memory index entry each."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.index_by_incident: dict[str, IncidentIndex] = {}
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._file_lock = threading.Lock()  # held from each seek to its read or write
        self._offsets = array("q", [0])
        # For each record, two keys from `compute_key`, or 0: that of a post's id, and that of its
        # subject, which is the thread of a post or verdict, or the post of a deletion.
        self.post_keys, self.subject_keys = array("q"), array("q")
        self.erased_user_ids: dict[int, str] = {}  # by the record index of the erasure
        # Flattened pairs: the record index of a repost that changes if its original is in the
        # source, and the key of that original. It has no text, or has a `parent_screen_name`.
        self.dependent_reposts = array("q")
        self.extend(events)

    def __del__(self) -> None:
        self._file.close()

    def extend(self, events: Iterable[Event]) -> None:
        """Append and index `events`, and set the `replay` flag of each in place."""
        offsets, offset, buffer = self._offsets, self._offsets[-1], bytearray()
        for record_index, event in enumerate(events, len(self.post_keys)):
            incident_index = self.index_by_incident.get(event.incident)
            if incident_index is None:
                incident_index = self.index_by_incident[event.incident] = IncidentIndex()
            post_key = subject_key = 0
            if isinstance(event, Post):
                post_key, subject_key = (
                    compute_key((event.incident, event.id)),
                    compute_key((event.incident, event.thread_id)),
                )
                if event.repost and (event.parent_screen_name or not event.text):
                    original_key = compute_key((event.incident, event.parent_id or event.thread_id))
                    self.dependent_reposts.extend((record_index, original_key))
            else:
                if subject_id := get_target_post_id(event):
                    subject_key = compute_key((event.incident, subject_id))
                if type(event) is Verdict:
                    incident_index.verdict_indices.append(len(incident_index.times))
                elif type(event) is FactCheck:
                    incident_index.fact_check_indices.append(len(incident_index.times))
                elif type(event) is Erase:
                    self.erased_user_ids[record_index] = event.user_id
            event.replay = True
            self.post_keys.append(post_key)
            self.subject_keys.append(subject_key)
            incident_index.times.append(event.created_at.timestamp())
            incident_index.record_indices.append(record_index)
            buffer += (line := encode_json(event) + b"\n")
            offsets.append(offset := offset + len(line))
            if len(buffer) >= _WRITE_BUFFER_BYTES:
                self._flush_buffer(buffer)
        self._flush_buffer(buffer)

    def __iter__(self) -> Iterator[Event]:
        """Iterate over all events, in the source's order."""
        return self.read_events(np.arange(len(self._offsets) - 1))

    def read_thread_ids(self, incident: str) -> set[str]:
        """Return the ids of the threads that have a post in `incident`."""
        record_indices = np.array(self.index_by_incident[incident].record_indices)
        record_indices = record_indices[np.asarray(self.post_keys)[record_indices] != 0]
        first_post_indices = record_indices[
            np.unique(np.asarray(self.subject_keys)[record_indices], return_index=True)[1]
        ]
        return {
            post.thread_id
            for post in self.read_events(np.sort(first_post_indices))
            if type(post) is Post
        }

    def read_events(self, record_indices: np.ndarray) -> Iterator[Event]:
        """Yield the decoded events at `record_indices`, in that order."""
        for start in range(0, len(record_indices), MAX_BATCH_SIZE):
            yield from map(
                decode_event, self.read_records(record_indices[start : start + MAX_BATCH_SIZE])
            )

    def read_record(self, record_index: int) -> bytes:
        """Return the encoded event at `record_index`."""
        start, end = self._offsets[record_index : record_index + 2]
        return self._read_range(start, end - 1)

    def read_records(self, record_indices: np.ndarray) -> list[bytes]:
        """Return the encoded events at `record_indices`, with one read for each consecutive run."""
        records: list[bytes] = []
        if len(record_indices):
            run_starts = np.flatnonzero(np.diff(record_indices) != 1) + 1
            index_list, offsets = record_indices.tolist(), self._offsets
            for run_start, run_end in pairwise([0, *run_starts.tolist(), len(index_list)]):
                start, end = offsets[index_list[run_start]], offsets[index_list[run_end - 1] + 1]
                records += self._read_range(start, end - 1).split(b"\n")
        return records

    def _read_range(self, start: int, stop: int) -> bytes:
        with self._file_lock:
            self._file.seek(start)
            return self._file.read(stop - start)

    def _flush_buffer(self, buffer: bytearray) -> None:
        """Move the content of `buffer` to the end of the file."""
        with self._file_lock, report_full_disk(f"a temporary file in {tempfile.gettempdir()}"):
            self._file.seek(0, io.SEEK_END)
            while buffer:
                del buffer[: self._file.write(buffer)]
