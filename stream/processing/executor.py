"""A worker's partition processors, and the single thread that runs them."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Set
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

from spreadwatch.core.events import MIN_EVENT_TIME, Post
from spreadwatch.core.policy import Policy
from spreadwatch.engine.engine import Engine
from spreadwatch.stream.gc_tuning import tune_garbage_collector
from spreadwatch.stream.processing.batches import (
    COMMIT_BATCH_RECORDS,
    RecordBatch,
    merge_contiguous_batches,
)
from spreadwatch.stream.processing.model_cache import ModelCache
from spreadwatch.stream.processing.monitor import Monitor
from spreadwatch.stream.processing.partition import PartitionProcessor, Transport
from spreadwatch.stream.store.interface import Store


class PartitionExecutor:
    """An executor that runs all of a worker's partition processors on one thread."""

    def __init__(
        self,
        transport: Transport,
        monitor: Monitor,
        store: Store,
        models: ModelCache,
        get_policy: Callable[[], Policy],
        on_failure: Callable[[Exception], object],
    ) -> None:
        self._transport, self._monitor, self._on_failure = transport, monitor, on_failure
        self._store, self._models, self._get_policy = store, models, get_policy
        self._processors: dict[int, PartitionProcessor] = {}
        self._thread_pool = ThreadPoolExecutor(1, "scorer")
        self._queued_batches = deque[tuple[int, RecordBatch]]()  # each with its partition
        self.partitions_to_rewind: set[int] = set()  # rewound at their next maintenance

    def warm_up(self) -> Awaitable[None]:
        """Compile the engine, or load it from the cache, before any partition is assigned."""
        return self._run_on_thread(self._warm_up)

    async def submit_batch(self, partition: int, batch: RecordBatch) -> None:
        """Queue `batch`, and wait for it only if over `COMMIT_BATCH_RECORDS` records are queued.

        Batches that arrive while the thread is busy are merged, so one commit absorbs a pause.
        """
        self._queued_batches.append((partition, batch))
        queued_record_count = sum(
            queued_batch.stop - queued_batch.start
            for _, queued_batch in self._queued_batches.copy()
        )
        future = self._thread_pool.submit(self._process_queued_batches)
        if queued_record_count > COMMIT_BATCH_RECORDS:
            await asyncio.wrap_future(future)

    async def maintain_partitions(
        self, owned_partitions: Set[int], idle_timeout: timedelta
    ) -> None:
        """Handle a new model or policy, revoked partitions, idle incidents and lost writes."""
        await self._run_on_thread(self._sync_processors, owned_partitions)
        # One task for each partition, so that a batch never waits for all of them.
        for partition in owned_partitions:
            await self._run_on_thread(self._maintain_partition, partition, idle_timeout)

    def get_offset(self, partition: int) -> int | None:
        """Return the offset after the last commit on `partition`, or None if it is not open."""
        processor = self._processors.get(partition)
        return processor.offset if processor else None

    def _run_on_thread(self, function: Callable[..., None], *arguments: Any) -> Awaitable[None]:
        return asyncio.wrap_future(self._thread_pool.submit(function, *arguments))

    def _warm_up(self) -> None:
        """Score and restore a dummy post, and then tune the garbage collector."""
        model = self._models.get_base_model()
        result = Engine("", model).process_batch([Post("", "1", "1", "1", MIN_EVENT_TIME, "")])
        Engine("", model).restore_entry(result.entry)
        tune_garbage_collector()

    def _get_processor(self, partition: int) -> PartitionProcessor:
        """Return the processor of `partition`, creating it if necessary."""
        if partition not in self._processors:
            self._processors[partition] = PartitionProcessor(
                partition,
                self._store,
                self._models,
                self._get_policy(),
                self._transport,
                isolates_faults=True,
            )
        return self._processors[partition]

    def _process_queued_batches(self) -> None:
        """Merge and process all queued batches, and pass any error to `on_failure`."""
        batches = [self._queued_batches.popleft() for _ in range(len(self._queued_batches))]
        try:
            for partition, batch in merge_contiguous_batches(batches):
                self._get_processor(partition).process_batch(batch)
        except Exception as error:  # Faust would restart the agent and fail on the same batch
            self._on_failure(error)

    def _sync_processors(self, owned_partitions: Set[int]) -> None:
        """Keep processors only for `owned_partitions`; reload models, warnings and gauges."""
        self._models.poll_registry()
        faults = self._store.get_faults().items()
        warnings = {f"incident {name}": f"set aside: {cause}" for name, cause in faults}
        warnings |= {
            f"model {version}": f"not used: {cause}"
            for version, cause in self._models.faults.items()
        }
        self._monitor.warnings = warnings
        self._processors = {
            partition: self._get_processor(partition) for partition in owned_partitions
        }
        engines = [
            engine for processor in self._processors.values() for engine in processor.engines
        ]
        versions = {engine.model.version for engine in engines}
        self._monitor.update_gauges(
            len(engines),
            {version: self._models.publication_times.get(version) for version in versions},
        )

    def _maintain_partition(self, partition: int, idle_timeout: timedelta) -> None:
        should_rewind = partition in self.partitions_to_rewind
        self.partitions_to_rewind.discard(partition)
        self._get_processor(partition).run_maintenance(
            self._get_policy(), idle_timeout.total_seconds(), should_rewind
        )
