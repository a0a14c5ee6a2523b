"""Reading of alerts and claim updates as a consumer group, which commits its offsets."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from spreadwatch.stream.kafka.broker import Broker

_COMMIT_TIMEOUT_SECONDS = 5
_FIRST_FETCH_TIMEOUT_SECONDS = 0.5
_NEXT_FETCH_TIMEOUT_SECONDS = 0.1
log = logging.getLogger(__name__)


class GroupReader:
    """A member of a consumer group that commits its offsets explicitly."""

    def __init__(self, consumer: AIOKafkaConsumer, broker: Broker, group: str) -> None:
        self._consumer, self._broker, self._group = consumer, broker, group

    async def poll_records(self, max_count: int, linger_seconds: float = 0) -> list[ConsumerRecord]:
        """Return up to `max_count` records, or an empty list if none arrives soon.

        After the first records arrive, wait `linger_seconds` for more.
        """
        records = await self._fetch_records(max_count, _FIRST_FETCH_TIMEOUT_SECONDS)
        if records and linger_seconds and len(records) < max_count:
            await asyncio.sleep(linger_seconds)
            while len(records) < max_count and (
                more_records := await self._fetch_records(
                    max_count - len(records), _NEXT_FETCH_TIMEOUT_SECONDS
                )
            ):
                records += more_records
        return records

    async def _fetch_records(self, max_count: int, timeout_seconds: float) -> list[ConsumerRecord]:
        records_by_partition = await self._consumer.getmany(
            timeout_ms=int(1000 * timeout_seconds), max_records=max_count
        )
        return [record for records in records_by_partition.values() for record in records]

    async def commit_records(self, records: Sequence[ConsumerRecord]) -> None:
        """Commit the group's offsets past `records`. A failure only causes their redelivery."""
        offsets = {
            TopicPartition(record.topic, record.partition): record.offset + 1 for record in records
        }
        try:
            if offsets:
                await asyncio.wait_for(self._consumer.commit(offsets), _COMMIT_TIMEOUT_SECONDS)
        except (KafkaError, TimeoutError) as error:
            if fatal_error := self._broker.translate_fatal_error(error, self._group):
                raise fatal_error from None
            log.warning("Kafka did not note how far %s has come: %r", self._group, error)

    async def has_reached_end(self, offset_ranges: dict[int, range]) -> bool:
        """Return whether every assigned partition has been read to the end of `offset_ranges`."""
        assignment = self._consumer.assignment()
        return all(
            [
                await self._consumer.position(tp) >= offset_ranges[tp.partition].stop
                for tp in assignment
            ]
        )


@asynccontextmanager
async def open_group_reader(
    broker: Broker, group: str, from_start: bool, topics: Sequence[str] = ()
) -> AsyncIterator[GroupReader]:
    """Join `group` on `topics`, by default the alerts topic, and yield its reader.

    In a topic that is new to it, the group starts at the earliest record if `from_start` is set,
    and otherwise at the end.
    """
    topics = topics or [broker.alerts_topic]
    await broker.ensure_topics(*topics)
    offset_ranges = {topic: await broker.get_offset_ranges(topic) for topic in topics}
    async with broker.open_client(
        AIOKafkaConsumer,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=100,
        session_timeout_ms=broker.session_seconds * 1000,
        heartbeat_interval_ms=1000,
        request_timeout_ms=broker.group_request_timeout_seconds * 1000,
        max_poll_interval_ms=2**31 - 1,  # a delivery endpoint may be down for a long time
    ) as consumer:
        consumer.subscribe(list(topics))
        await consumer._subscription.wait_for_assignment()  # raises if the join is rejected
        for tp in consumer.assignment():
            offset = await consumer.committed(tp)
            offset_range = offset_ranges[tp.topic][tp.partition]
            if offset is None and not from_start:  # committed at once, so a restart misses nothing
                consumer.seek(tp, offset_range.stop)
                await consumer.commit({tp: offset_range.stop})
            elif offset is not None and offset < offset_range.start:
                log.warning(
                    "%s %s expired before %s read them",
                    offset_range.start - offset,
                    "alerts" if tp.topic == broker.alerts_topic else "claim updates",
                    group,
                )
        yield GroupReader(consumer, broker, group)
