"""Ordered sending of records, in the largest batches that their topic accepts."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from aiokafka import AIOKafkaProducer
from aiokafka.errors import (
    MessageSizeTooLargeError,
    RecordListTooLargeError,
    TopicAuthorizationFailedError,
)
from aiokafka.partitioner import DefaultPartitioner

from spreadwatch.stream.kafka.connection import Connection, KafkaFatalError

MAX_BATCH_BYTES = 900_000  # a topic accepts about 1 MB by default
KeyedRecord = tuple[bytes, bytes]  # a record's key and value
ShortenCallback = Callable[[bytes], bytes | None]


class Sender:
    """A producer that keeps the order of each partition's records.

    It infers a topic's size limit from rejected batches, since reading the limit needs another ACL.
    """

    def __init__(self, client: AIOKafkaProducer, connection: Connection) -> None:
        self._client, self._connection = client, connection
        self._batch_bytes_by_topic: dict[str, int] = {}

    async def send_by_partition(
        self,
        topic: str,
        records_by_partition: Mapping[int, Sequence[KeyedRecord]],
        shorten: ShortenCallback | None = None,
    ) -> None:
        """Send `records_by_partition` to `topic`, and wait until Kafka acknowledges them.

        The value of a record that is too large on its own is passed to `shorten`, which returns a
        replacement value, or None if it has handled the record itself.
        """
        try:
            coroutines = (
                self._send_to_partition(topic, *partition_and_records, shorten)
                for partition_and_records in records_by_partition.items()
            )
            for error in await asyncio.gather(*coroutines, return_exceptions=True):
                if error:
                    raise error
        except TopicAuthorizationFailedError:
            raise self._connection.make_acl_error("Write", f"the topic {topic}") from None

    async def send_by_key(
        self, topic: str, records: Sequence[KeyedRecord], shorten: ShortenCallback
    ) -> None:
        """Send `records` to `topic` like `send_by_partition`, partitioning them by their keys."""
        try:
            partitions = sorted(await self._client.partitions_for(topic)) if records else []
        except TopicAuthorizationFailedError:
            raise self._connection.make_acl_error("Write", f"the topic {topic}") from None
        records_by_partition: dict[int, list[KeyedRecord]] = {
            partition: [] for partition in partitions
        }
        partitioner = DefaultPartitioner()  # pure Python, so skipped for a single partition
        for record in records:
            records_by_partition[
                partitioner(record[0], partitions, partitions) if len(partitions) > 1 else 0
            ].append(record)
        await self.send_by_partition(topic, records_by_partition, shorten)

    async def _send_to_partition(
        self,
        topic: str,
        partition: int,
        records: Sequence[KeyedRecord],
        shorten: ShortenCallback | None,
    ) -> None:
        """Send `records` one batch at a time, so that a failure cannot reorder them."""
        start, records = 0, list(records)
        while start < len(records):
            batch, limit_bytes, stop = (
                self._client.create_batch(),
                self._batch_bytes_by_topic.get(topic),
                start,
            )
            append_record = batch.append
            while stop < len(records) and not (
                limit_bytes and stop > start and batch.size() > limit_bytes
            ):
                key, value = records[stop]
                if append_record(key=key, value=value, timestamp=None) is None:
                    break
                stop += 1
            try:
                await (await self._client.send_batch(batch, topic, partition=partition))
                start = stop
            except MessageSizeTooLargeError, RecordListTooLargeError:
                key, value = records[start]
                if stop > start + 1:
                    self._batch_bytes_by_topic[topic] = (
                        min(limit_bytes or batch.size(), batch.size()) // 2 or 1
                    )
                elif not shorten or (shortened_value := shorten(value)) == value:
                    raise KafkaFatalError(
                        f"the topic {topic} takes no record of {len(value):,} bytes; raise its"
                        " max.message.bytes"
                    ) from None
                else:
                    records[start : start + 1] = [(key, shortened_value)] if shortened_value else []
