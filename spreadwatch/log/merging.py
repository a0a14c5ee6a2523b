"""Merges consecutive log entries, since each entry has a fixed cost to restore."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import astuple

from spreadwatch.log.entries import EventColumns, LogEntry, LogPosition, ModelOutputs

# Short entries are stored as one merged entry once they reach either threshold.
MERGE_THRESHOLD_BATCHES, MERGE_THRESHOLD_ROWS = 128, 1024
_MAX_RESTORE_RUN_ROWS = 4096  # enough to make the fixed cost of restoring an entry negligible


def merge_entries(entries: Sequence[LogEntry]) -> LogEntry:
    """Merge consecutive `entries` into one, which has the model version of the last."""
    if len(entries) == 1:
        return entries[0]
    events, model_outputs = (
        zip(*map(astuple, halves), strict=True) for halves in zip(*entries, strict=True)
    )
    return LogEntry(
        EventColumns(*map(_merge_field, events)), ModelOutputs(*map(_merge_field, model_outputs))
    )


def _merge_field(field_values: tuple[Any, ...]) -> Any:
    """Merge one field's values: the first position, last version, sum or concatenation."""
    match field_values[0]:
        case LogPosition():
            return field_values[0]
        case str():
            return field_values[-1]
        case int():
            return sum(field_values)
        case bytes():
            return b"".join(field_values)
    return list(chain.from_iterable(field_values))


def merge_entries_for_restore(
    entries: Iterable[LogEntry], extractor_version: str
) -> Iterator[LogEntry]:
    """Yield `entries`, with each run of short ones that have `extractor_version` merged."""

    def can_extend_run(first: LogEntry, entry: LogEntry) -> bool:
        return (
            first.model_outputs.extractor_version == extractor_version
            and entry.model_outputs.extractor_version == extractor_version
            and entry.stop.row_count - first.start.row_count <= _MAX_RESTORE_RUN_ROWS
        )

    return _merge_runs(entries, can_extend_run)


def merge_entries_by_model(entries: Iterable[LogEntry]) -> Iterator[LogEntry]:
    """Yield `entries` merged in runs of one model version and about `MERGE_THRESHOLD_ROWS` rows."""

    def can_extend_run(first: LogEntry, entry: LogEntry) -> bool:
        return (
            entry.model_outputs.model_version == first.model_outputs.model_version
            and entry.start.row_count - first.start.row_count < MERGE_THRESHOLD_ROWS
        )

    return _merge_runs(entries, can_extend_run)


def _merge_runs(
    entries: Iterable[LogEntry], can_extend_run: Callable[[LogEntry, LogEntry], bool]
) -> Iterator[LogEntry]:
    """Yield `entries` merged in runs, which grow while `can_extend_run(run[0], entry)` holds."""
    run: list[LogEntry] = []
    for entry in entries:
        if run and not can_extend_run(run[0], entry):
            yield merge_entries(run)
            run = []
        run.append(entry)
    if run:
        yield merge_entries(run)


class TailMerger:
    """Collects the short entries at the end of a log. A paced feed produces one for each post."""

    def __init__(self) -> None:
        self._entries: list[LogEntry] = []

    def add_entry(self, entry: LogEntry) -> LogEntry:
        """Return `entry`, or once the tail reaches a threshold, a merged entry that replaces it."""
        entries = self._entries
        if entries and entries[0].model_outputs.model_version != entry.model_outputs.model_version:
            entries.clear()
        entries.append(entry)
        row_count = entry.stop.row_count - entries[0].start.row_count
        if len(entries) < MERGE_THRESHOLD_BATCHES and row_count < MERGE_THRESHOLD_ROWS:
            return entry
        self._entries = []
        return merge_entries(entries)
