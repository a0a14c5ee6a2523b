"""The Kafka producer of events, which are keyed by incident."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

from aiokafka.partitioner import DefaultPartitioner

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.replay.timeline import EncodedBatch

SEND_TIMEOUT_SECONDS = 60
SendRecords = Callable[[Mapping[int, Sequence[tuple[bytes, bytes]]]], Coroutine[Any, Any, None]]


class Producer:
    """A sender of encoded batches, with at most one batch in flight.

    `send_records` takes (key, value) pairs by partition. `partition_by_incident` holds the existing
    assignments. Kafka's default partitioner assigns the other incidents.
    """

    def __init__(
        self,
        send_records: SendRecords,
        partition_count: int,
        partition_by_incident: Mapping[str, int],
    ) -> None:
        self._send_records, self._partitions, self._partition_by_incident = (
            send_records,
            list(range(partition_count)),
            dict(partition_by_incident),
        )
        self._send_task: asyncio.Task[None] | None = None

    async def send_batch(self, batch: EncodedBatch, wait: bool = False) -> None:
        """Start sending `batch` after the previous one completes. If `wait`, await it as well."""
        records_by_partition = defaultdict[int, list[tuple[bytes, bytes]]](list)
        routes = {
            incident: (incident.encode(), records_by_partition[self._get_partition(incident)])
            for incident in {*batch.incidents}
        }
        for incident, record in zip(batch.incidents, batch.records, strict=True):
            key, partition_records = routes[incident]
            partition_records.append((key, record))
        if records_by_partition:
            await self.flush()
            self._send_task = asyncio.create_task(self._send_records(records_by_partition))
        if wait:
            await self.flush()

    async def flush(self) -> None:
        """Wait for the batch in flight, for at most `SEND_TIMEOUT_SECONDS`."""
        send_task, self._send_task = self._send_task, None
        try:
            if send_task:
                await asyncio.wait_for(send_task, SEND_TIMEOUT_SECONDS)
        except TimeoutError:
            raise SpreadwatchError(
                f"Kafka took no events for {SEND_TIMEOUT_SECONDS} seconds"
            ) from None

    def _get_partition(self, incident: str) -> int:
        """Return the partition of `incident`, and assign one by hash if it has none."""
        if incident not in self._partition_by_incident:
            partitions = self._partitions
            self._partition_by_incident[incident] = DefaultPartitioner()(
                incident.encode(), partitions, partitions
            )
        return self._partition_by_incident[incident]
