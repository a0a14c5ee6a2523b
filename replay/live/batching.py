"""Batching of a stream's items as they arrive."""

import queue
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from spreadwatch.replay.spool import MAX_BATCH_SIZE

_POLL_TIMEOUT_SECONDS = 0.2
_MAX_QUEUE_SIZE = 2 * MAX_BATCH_SIZE  # items, above which the reader thread blocks


def read_batches[T](items: Iterable[T], linger_seconds: float = 0) -> Iterator[list[T]]:
    """Read `items` on a background thread, and yield those that have arrived as batches.

    After a batch's first item, wait `linger_seconds` for more unless the batch is full. While
    nothing arrives, yield empty lists. An exception from `items` is raised after the last batch.
    """
    pending_items: queue.SimpleQueue[T] = queue.SimpleQueue()
    has_capacity, outcome = threading.Event(), list[BaseException | None]()

    def enqueue_items() -> None:
        try:
            for item in items:
                pending_items.put(item)
                if pending_items.qsize() > _MAX_QUEUE_SIZE:
                    has_capacity.clear()
                    has_capacity.wait()
            outcome.append(None)
        except Exception as error:
            outcome.append(error)

    threading.Thread(target=enqueue_items, daemon=True).start()
    while not (outcome and pending_items.empty()):
        batch = []
        with suppress(queue.Empty):
            batch.append(pending_items.get(timeout=_POLL_TIMEOUT_SECONDS))
            time.sleep(linger_seconds * (pending_items.qsize() < MAX_BATCH_SIZE))
        batch += (pending_items.get() for _ in range(min(pending_items.qsize(), MAX_BATCH_SIZE)))
        has_capacity.set()
        yield batch
    if outcome[0]:
        raise outcome[0]
