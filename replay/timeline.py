"""The order and pace of a replay."""

import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from spreadwatch.core.events import Event, encode_json
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.replay.spool import MAX_BATCH_SIZE, EventSpool

_MAX_SLEEP_SECONDS = 0.2


class EncodedBatch(NamedTuple):
    """Encoded events that are due together, in order, each with its incident's name."""

    incidents: list[str]
    records: list[bytes]


def encode_batch(*events: Event) -> EncodedBatch:
    return EncodedBatch([event.incident for event in events], list(map(encode_json, events)))


class Timeline:
    """One or more incidents of a spool, started together and each in its own time order.

    `names` maps each incident to the name that it is replayed under. A gap between two events of an
    incident is shortened to `max_silence`.
    """

    def __init__(
        self,
        spool: EventSpool,
        names: Mapping[str, str],
        include_verdicts: bool = True,
        max_silence: timedelta = timedelta.max,
    ) -> None:
        self._spool = spool
        self._has_renamed_incidents = any(old != new for old, new in names.items())
        times, record_indices = zip(
            *(spool.index_by_incident[name].get_time_order(include_verdicts) for name in names),
            strict=True,
        )
        max_gap_seconds = max_silence.total_seconds()
        start_times = (
            min(spool.index_by_incident[name].start_time, timestamps.max(initial=0))
            for name, timestamps in zip(names, times, strict=True)
        )
        clamped_times = map(np.maximum, times, start_times, strict=True)
        due_seconds = np.concatenate(
            [
                np.diff(timestamps, prepend=timestamps[:1]).clip(max=max_gap_seconds).cumsum()
                for timestamps in clamped_times
            ]
        )
        order = np.argsort(due_seconds, kind="stable")
        self._due_seconds = due_seconds[order]
        self._record_indices = np.concatenate(record_indices)[order]
        self._incidents = np.array([*names.values()], object).repeat([*map(len, times)])[order]

    def __len__(self) -> int:
        return len(self._due_seconds)

    @property
    def duration_seconds(self) -> float:
        """The duration of the replay at speed 1."""
        return float(self._due_seconds.max(initial=0))

    def play_batches(self, speed: float | None = None) -> Iterator[EncodedBatch]:
        """Yield events as they become due at `speed` times real time, or with no delay if None.

        While no event is due, yield an empty batch five times a second, so that callers stay
        responsive.
        """
        start_time, start_index = time.monotonic(), 0
        while start_index < len(self):
            end_index = min(start_index + MAX_BATCH_SIZE, len(self))
            if speed is not None:
                wait_seconds = self._due_seconds[start_index] / speed - (
                    time.monotonic() - start_time
                )
                time.sleep(min(max(wait_seconds, 0), _MAX_SLEEP_SECONDS))
                replay_seconds = (time.monotonic() - start_time) * speed
                end_index = min(
                    end_index, int(np.searchsorted(self._due_seconds, replay_seconds, "right"))
                )
            incidents = self._incidents[start_index:end_index].tolist()
            records = self._spool.read_records(self._record_indices[start_index:end_index])
            if self._has_renamed_incidents:
                records = list(map(_rename_incident, records, incidents, strict=True))
            yield EncodedBatch(incidents, records)
            start_index = end_index


def _rename_incident(record: bytes, incident: str) -> bytes:
    """Return the encoded event `record` with its incident set to `incident`."""
    event = decode_event(record)
    event.incident = incident
    return encode_json(event)
