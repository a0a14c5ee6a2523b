"""Writes an events file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from xopen import xopen

from spreadwatch.core.events import MAX_RECORD_BYTES
from spreadwatch.core.paths import atomic_write, report_full_disk
from spreadwatch.output.files import is_stdout
from spreadwatch.replay.timeline import EncodedBatch

_COMPRESSED_SUFFIXES = ".gz", ".bz2", ".xz", ".zst"


def write_events(
    batches: Iterable[EncodedBatch], output_path: Path, is_atomic: bool, is_resumed: bool
) -> Iterator[int]:
    """Write `batches` to `output_path`, and yield the cumulative event count after each one.

    The first event replaces the file's content, unless `is_resumed`. With `is_atomic`, for a
    recorded source, a temporary file is renamed at the end. A stream cannot be read again, so each
    of its batches is complete in the file before the next is requested.
    """
    is_piped, event_count = is_stdout(output_path), 0
    reopen_per_batch = not (is_atomic or is_piped) and output_path.suffix in _COMPRESSED_SUFFIXES
    with report_full_disk("standard output" if is_piped else output_path), ExitStack() as stack:
        target_path = (
            stack.enter_context(atomic_write(output_path))
            if is_atomic and not is_piped
            else output_path
        )
        if is_resumed and not (is_piped or reopen_per_batch):
            _drop_unfinished_line(target_path)
        file = None
        for batch in (batch for batch in batches if batch.records):
            mode: Literal["ab", "wb"] = "ab" if event_count or is_resumed else "wb"
            file = file or stack.enter_context(
                xopen("-" if is_piped else target_path, mode, threads=0)
            )
            file.write(b"\n".join([*batch.records, b""]))
            file.flush()
            if reopen_per_batch:
                stack.close()
                file = None
            yield (event_count := event_count + len(batch.records))
        if not (event_count or is_piped):
            target_path.touch()


def _drop_unfinished_line(path: Path) -> None:
    """Truncate a partly written event at the end of `path`. Its batch will be sent again."""
    if path.is_file():
        with path.open("r+b") as file:
            tail_offset = file.seek(max(file.seek(0, os.SEEK_END) - MAX_RECORD_BYTES, 0))
            tail = file.read()
            if (last_line := tail.rpartition(b"\n")[2]) and b'{"type":"'.startswith(last_line[:9]):
                file.truncate(tail_offset + len(tail) - len(last_line))
