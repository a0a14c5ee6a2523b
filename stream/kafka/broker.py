"""Creation, inspection and reading of the topics. Each call needs ACLs only for its own topic."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    IncompatibleBrokerVersion,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)
from aiokafka.protocol.metadata import MetadataRequest

from spreadwatch.core.errors import DataIntegrityError, SpreadwatchError
from spreadwatch.stream.kafka.connection import CONNECT_TIMEOUT_SECONDS, Connection, KafkaFatalError
from spreadwatch.stream.kafka.sender import MAX_BATCH_BYTES, Sender

_AUTHORIZATION_ERROR_CODES = (
    TopicAuthorizationFailedError.errno,
    ClusterAuthorizationFailedError.errno,
)
_READ_COMMITTED: dict[str, Any] = {"isolation_level": "read_committed"}  # as a worker reads


class Broker(Connection):
    """A Kafka connection, with the topics of its `prefix`."""

    @property
    def events_topic(self) -> str:
        return f"{self.prefix}.events"

    @property
    def alerts_topic(self) -> str:
        return f"{self.prefix}.alerts"

    @property
    def claims_topic(self) -> str:
        return f"{self.prefix}.claims"

    @property
    def dead_letters_topic(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def destination(self) -> str:
        """The servers and the events topic, as one string."""
        return f"{self.servers}/{self.events_topic}"

    @asynccontextmanager
    async def open_sender(self) -> AsyncIterator[Sender]:
        """Start a producer, and yield a `Sender` for it.

        The producer is not idempotent: the engine deduplicates events, and alerts have ids.
        """
        async with self.open_client(
            AIOKafkaProducer, acks="all", max_batch_size=MAX_BATCH_BYTES
        ) as client:
            yield Sender(client, self)

    async def ensure_topics(self, *topics: str) -> int:
        """Create those of `topics` that are missing, and return the first one's partition count.

        `topics` defaults to all four. The claims topic is then skipped if Kafka refuses it, since
        a worker can run without it.
        """
        async with self.open_client(AIOKafkaAdminClient) as admin:
            required_topics = topics or (
                self.events_topic,
                self.alerts_topic,
                self.dead_letters_topic,
            )
            partition_counts = [await self._ensure_topic(admin, topic) for topic in required_topics]
            if not topics:
                with suppress(KafkaFatalError):
                    await self._ensure_topic(admin, self.claims_topic)
        return partition_counts[0]

    async def _ensure_topic(self, admin: AIOKafkaAdminClient, topic: str) -> int:
        """Create `topic` if it is missing, and return its partition count."""
        # A new topic takes some time to appear in the metadata.
        for attempt in range(10 * CONNECT_TIMEOUT_SECONDS):
            if partitions := await self._list_partitions(admin, topic):
                return len(partitions)
            if attempt:
                await asyncio.sleep(0.1)
                continue
            partition_count = self.partition_count if topic == self.events_topic else 1
            new_topic = NewTopic(
                topic, partition_count, 1, topic_configs={"cleanup.policy": "delete"}
            )
            new_topic.replication_factor = -1  # the broker's default, which NewTopic() rejects
            for _, error_code, *_ in (await admin.create_topics([new_topic])).topic_errors:
                if error_code in _AUTHORIZATION_ERROR_CODES:
                    raise self.make_acl_error("Create", f"the topic {topic}, which does not exist")
                if error_code == PolicyViolationError.errno:
                    raise KafkaFatalError(f"Kafka's policy forbids creating the topic {topic}")
                if error_code not in (0, TopicAlreadyExistsError.errno):
                    raise for_code(error_code)(f"cannot make the topic {topic}")
        raise SpreadwatchError(f"the topic {topic} has no partitions")

    async def _list_partitions(self, client: Any, topic: str) -> list[int]:
        """Return the partition numbers of `topic`, or an empty list if it does not exist."""
        request = MetadataRequest([topic], allow_auto_topic_creation=False)
        response = await client._client.send(client._client.get_random_node(), request)
        (metadata,) = response.to_object()["topics"]
        if metadata["error_code"] in _AUTHORIZATION_ERROR_CODES:
            raise self.make_acl_error(
                "Describe", f"the topic {topic}, which Read or Write would include"
            )
        return sorted(partition["partition"] for partition in metadata["partitions"])

    async def check_not_compacted(self, skip_if_unauthorized: bool = False) -> None:
        """Raise `DataIntegrityError` if the events topic is compacted.

        Events are keyed by incident, so compaction would keep only one event of each incident. With
        `skip_if_unauthorized`, a missing DescribeConfigs ACL is not an error.
        """
        async with self.open_client(AIOKafkaAdminClient) as admin:
            if not await self._list_partitions(admin, self.events_topic):
                return
            try:
                resource = ConfigResource(ConfigResourceType.TOPIC, self.events_topic)
                (response,) = await admin.describe_configs([resource])
            except IncompatibleBrokerVersion:  # a service that does not expose topic settings
                return
        ((error_code, _, _, _, settings),) = response.resources
        if error_code in _AUTHORIZATION_ERROR_CODES and not skip_if_unauthorized:
            raise self.make_acl_error(
                "DescribeConfigs", f"the topic {self.events_topic}, to see that it does not compact"
            )
        if any(
            name == "cleanup.policy" and "compact" in (value or "") for name, value, *_ in settings
        ):
            raise DataIntegrityError(
                f"the topic {self.events_topic} compacts, which would drop events unseen; set its"
                " cleanup.policy to delete"
            )

    async def get_offset_ranges(self, topic: str) -> dict[int, range]:
        """Return the readable offsets of each partition of `topic`, or {} if it does not exist."""
        async with self.open_client(AIOKafkaConsumer, **_READ_COMMITTED) as consumer:
            partitions = await self._list_partitions(consumer, topic)
            if not (
                topic_partitions := [TopicPartition(topic, partition) for partition in partitions]
            ):
                return {}
            start_offsets = await consumer.beginning_offsets(topic_partitions)
            end_offsets = await consumer.end_offsets(topic_partitions)
            return {
                tp.partition: range(start_offsets[tp], end_offsets[tp]) for tp in topic_partitions
            }

    async def fetch_records_at(
        self, topic: str, offsets: Mapping[int, int]
    ) -> dict[int, ConsumerRecord]:
        """Return the record at each of `offsets`, by partition, omitting offsets that have none."""
        if not offsets:
            return {}
        async with self.open_client(AIOKafkaConsumer, fetch_max_wait_ms=200) as consumer:
            records = await _fetch_first_records(
                consumer,
                {TopicPartition(topic, partition): offset for partition, offset in offsets.items()},
            )
        return {
            record.partition: record
            for record in records
            if record.offset == offsets[record.partition]
        }

    async def read_values(self, topic: str, from_start: bool, follow: bool) -> AsyncIterator[bytes]:
        """Yield the values of `topic`, from its earliest offsets if `from_start`, else its end.

        With `follow`, continue as new records arrive. Otherwise stop at the current end.
        """
        if not (offset_ranges := await self.get_offset_ranges(topic)):
            return
        async with self.open_client(
            AIOKafkaConsumer, fetch_max_wait_ms=100, **_READ_COMMITTED
        ) as consumer:
            end_offsets = {
                TopicPartition(topic, partition): offset_range.stop
                for partition, offset_range in offset_ranges.items()
            }
            consumer.assign(list(end_offsets))
            for tp, end_offset in end_offsets.items():
                consumer.seek(tp, offset_ranges[tp.partition].start if from_start else end_offset)
            while follow or any(
                [await consumer.position(tp) < end_offset for tp, end_offset in end_offsets.items()]
            ):
                for records in (await consumer.getmany(timeout_ms=500)).values():
                    for record in records:
                        yield record.value or b""


async def _fetch_first_records(
    consumer: AIOKafkaConsumer, offsets: Mapping[TopicPartition, int]
) -> list[ConsumerRecord]:
    """Return the first record at or after each of `offsets`, under one shared timeout."""
    consumer.assign(list(offsets))
    for tp, offset in offsets.items():
        consumer.seek(tp, offset)
    first_records, pending_partitions = [], set(offsets)
    with suppress(TimeoutError):
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            while pending_partitions:
                for tp, records in (
                    await consumer.getmany(*pending_partitions, timeout_ms=100, max_records=1)
                ).items():
                    first_records += records
                    consumer.pause(tp)
                pending_partitions = {
                    tp for tp in pending_partitions if await consumer.position(tp) == offsets[tp]
                }
    return first_records
