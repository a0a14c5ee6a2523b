"""Comparison of the offsets in Redis with those in Kafka, to measure a worker's lag."""

import asyncio
import time
from collections.abc import Set

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.processing.monitor import Monitor, get_commit_component
from spreadwatch.stream.store.redis import RedisStore

# Limits on a stall: the time for which a partition has had events waiting and has committed none.
_REWIND_AFTER_SECONDS, _UNHEALTHY_AFTER_SECONDS = 3, 20


class LagMonitor:
    """A tracker of each partition's lag, which also detects stalled partitions."""

    def __init__(self, broker: Broker, store: RedisStore, monitor: Monitor) -> None:
        self._broker, self._store, self._monitor = broker, store, monitor
        self._previous_end_offsets: dict[int, int] = {}
        # For each lagging partition: its offset, and the time at which that was first seen.
        self._stalls: dict[int, tuple[int, float]] = {}
        self._was_topic_missing = False
        # The partitions that have committed up to the end offsets of the previous measurement.
        self.caught_up_partitions: set[int] = set()

    async def measure_lag(self, owned_partitions: Set[int]) -> set[int]:
        """Update the lag gauges and `caught_up_partitions`, and return the partitions to rewind.

        Those are the partitions whose read position may differ from the offset in Redis.
        """
        mismatched_partitions = set[int]()
        # Read Redis first. If read second, its offsets could exceed the end offsets from Kafka.
        offsets = await asyncio.to_thread(
            lambda: {partition: self._store.get_offset(partition) for partition in owned_partitions}
        )
        try:
            offset_ranges = await self._broker.get_offset_ranges(self._broker.events_topic)
        except BaseException:
            self.caught_up_partitions = set()
            raise
        if not offset_ranges:
            self.caught_up_partitions, self._was_topic_missing = set(), True
            raise SpreadwatchError(f"the topic {self._broker.events_topic} does not exist")
        await asyncio.to_thread(self._store.register_partition_count, len(offset_ranges))
        if self._was_topic_missing:  # it was recreated, so the offsets may be the old topic's
            mismatched_partitions, self._was_topic_missing = set(owned_partitions), False
        self._monitor.lag_gauge.clear()
        for partition, offset_range in offset_ranges.items():
            offset = offsets.get(partition, offset_range.stop)
            if partition in owned_partitions:
                self._monitor.lag_gauge.labels(partition).set(max(offset_range.stop - offset, 0))
            if (
                self._track_stall(partition, offset, offset_range.stop) > _REWIND_AFTER_SECONDS
                or offset > offset_range.stop
            ):
                mismatched_partitions.add(partition)
        self.caught_up_partitions = {
            partition
            for partition, end_offset in self._previous_end_offsets.items()
            if offsets.get(partition, -1) >= end_offset
        }
        self._previous_end_offsets = {
            partition: offset_range.stop for partition, offset_range in offset_ranges.items()
        }
        return mismatched_partitions

    def _track_stall(self, partition: int, offset: int, end_offset: int) -> float:
        """Return the seconds for which `partition` has stayed at `offset`, short of `end_offset`.

        Report a health problem if that is too long, and clear it once the partition has caught up.
        """
        previous_offset, stall_start = self._stalls.pop(partition, (None, 0))
        if offset >= end_offset:
            self._monitor.clear_problem(get_commit_component(partition))
            return 0
        now = time.monotonic()
        self._stalls[partition] = (
            offset,
            (stall_start := stall_start if offset == previous_offset else now),
        )
        if now - stall_start > _UNHEALTHY_AFTER_SECONDS:
            self._monitor.report_problem(
                get_commit_component(partition), f"events have waited for {now - stall_start:.0f} s"
            )
        return now - stall_start
