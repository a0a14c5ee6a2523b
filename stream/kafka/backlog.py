"""The number of events that are waiting for a worker."""

from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.store.interface import PartitionStore


async def measure_backlog(store: PartitionStore, broker: Broker) -> dict[int, int]:
    """Return the number of uncommitted events in each partition."""
    offset_ranges = await broker.get_offset_ranges(broker.events_topic)
    return {
        partition: max(offset_range.stop - store.get_offset(partition), 0)
        for partition, offset_range in offset_ranges.items()
    }
