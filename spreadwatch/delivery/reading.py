"""Reads the alerts topic, and optionally the claims topic, as one sequence of items."""

import heapq
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from spreadwatch.app.alerts import (
    AlertDeduplicator,
    ClaimUpdateDeduplicator,
    validate_consumer_group,
)
from spreadwatch.core.days import get_feed_name
from spreadwatch.core.events import encode_json
from spreadwatch.delivery.items import Item
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.kafka.group import GroupReader, open_group_reader
from spreadwatch.stream.store.redis import RedisStore

MAX_RECORDS_PER_READ = 20_000
_LINGER_SECONDS = 1


class ItemReader:
    """Decodes the records of `incidents`, or of all if it is empty, and drops duplicates.

    `claim_start_offsets` has the first claim update to read in each partition, by default the
    earliest. It is None if the claims topic is not read.
    """

    def __init__(
        self,
        reader: GroupReader,
        broker: Broker,
        incidents: Collection[str],
        claim_start_offsets: dict[int, int] | None,
    ) -> None:
        self._reader, self._claims_topic = reader, broker.claims_topic
        self._decode_alert = AlertDeduplicator(incidents)
        self._decode_update = ClaimUpdateDeduplicator(incidents)
        self._claim_start_offsets = claim_start_offsets or {}
        self.has_claims = claim_start_offsets is not None

    async def read_items(self) -> tuple[list[ConsumerRecord], list[tuple[Item, ConsumerRecord]]]:
        """Return the next records, and an (item, record) pair for each that has a new item.

        The pairs keep each partition's order. Each feed's partitions are merged by event time.
        """
        records = await self._reader.poll_records(MAX_RECORDS_PER_READ, _LINGER_SECONDS)
        pairs = [(item, record) for record in records if (item := self._decode_record(record))]
        if len({(record.topic, record.partition) for record in records}) == 1:
            return records, pairs
        queues: dict[str, dict[tuple[str, int], list[tuple[Item, ConsumerRecord]]]] = {}
        for item, record in pairs:
            feed_queues = queues.setdefault(get_feed_name(item.incident), defaultdict(list))
            feed_queues[record.topic, record.partition].append((item, record))
        return records, [
            pair
            for feed_queues in queues.values()
            for pair in heapq.merge(*feed_queues.values(), key=lambda pair: pair[0].created_at)
        ]

    async def commit_records(self, records: Sequence[ConsumerRecord]) -> None:
        await self._reader.commit_records(records)

    def _decode_record(self, record: ConsumerRecord) -> Item | None:
        if record.topic != self._claims_topic:
            return self._decode_alert(record.value)
        is_skipped = record.offset < self._claim_start_offsets.get(record.partition, 0)
        return None if is_skipped else self._decode_update(record.value)


@asynccontextmanager
async def open_item_reader(
    broker: Broker,
    group: str,
    from_start: bool,
    incidents: Collection[str],
    claim_start_offsets: dict[int, int] | None,
) -> AsyncIterator[ItemReader]:
    """Join `group`, and yield an `ItemReader` with `incidents` and `claim_start_offsets`."""
    topics = [broker.alerts_topic, *[broker.claims_topic] * (claim_start_offsets is not None)]
    async with open_group_reader(
        broker, validate_consumer_group(broker, group), from_start, topics
    ) as reader:
        yield ItemReader(reader, broker, incidents, claim_start_offsets)


async def load_claim_start_offsets(broker: Broker, store: RedisStore, group: str) -> dict[int, int]:
    """Return the offset, by partition, before which `group` skips claim updates.

    A group that has so far read only alerts starts at the end, since the earlier updates are old
    news to it. Redis keeps the choice until the group has committed past it.
    """
    await broker.ensure_topics(broker.claims_topic)
    claim_ranges = await broker.get_offset_ranges(broker.claims_topic)
    alert_ranges = await broker.get_offset_ranges(broker.alerts_topic)
    async with broker.open_client(
        AIOKafkaConsumer, group_id=group, enable_auto_commit=False
    ) as consumer:
        alert_offsets, claim_offsets = [
            {
                partition: offset
                for partition in ranges
                if (offset := await consumer.committed(TopicPartition(topic, partition)))
                is not None
            }
            for topic, ranges in [
                (broker.alerts_topic, alert_ranges),
                (broker.claims_topic, claim_ranges),
            ]
        ]
    key, start_offsets = store.keys.get_shared_key(f"claims-start:{group}"), {}
    if encoded_offsets := store.redis.get(key):
        start_offsets = msgspec.json.decode(encoded_offsets, type=dict[int, int])
    elif alert_offsets and not claim_offsets:
        start_offsets = {partition: offsets.stop for partition, offsets in claim_ranges.items()}
    start_offsets = {
        partition: offset
        for partition, offset in start_offsets.items()
        if claim_offsets.get(partition, 0) < offset
    }
    store.redis.set(key, encode_json(start_offsets))
    return start_offsets
