"""Faust's Kafka consumer, with four changes. This is the only module that uses Faust's internals.

- Faust's overhead is per message, so all the records of one fetch become one `RecordBatch`.
- Records are passed on as aiokafka parsed them, not copied into a `ConsumerRecord` each.
- Each partition is read from the offset in Redis, not from the consumer group's offset.
- The group's offsets are still committed, for lag monitors, but a failure to do so is harmless.
"""

import asyncio
from collections.abc import Mapping, Set
from typing import Any, Protocol

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.processing.batches import RecordBatch

_MAX_FETCH_BYTES = 4 << 20
# A fetch omits the partitions whose records are still buffered. Their next records wait this long.
_FETCH_WAIT_MS = 10
_FETCH_TIMEOUT_SECONDS = 0.2
_COMMIT_TIMEOUT_SECONDS = 2
_START_OFFSET_RETRY_SECONDS = 0.25


class OffsetSource(Protocol):
    """The interface through which the consumer gets the worker's offsets."""

    broker: Broker

    async def resolve_start_offsets(self, partitions: Set[int]) -> dict[int, int]:
        """Return the offset to read from in each of `partitions`, omitting any not yet known."""

    def get_offset(self, partition: int) -> int | None:
        """Return the offset after the last commit on `partition`, or None if it is not open."""


class _UncopiedPartitionRecords(fetcher.PartitionRecords):
    """A fetch result that skips the `ConsumerRecord` copy for `_skip_deserialization` consumers.

    aiokafka has no hook for this, so it replaces the class for every consumer. The others behave
    as before.
    """

    def _consumer_record(self, tp: Any, record: Any) -> Any:
        if self._value_deserializer is _skip_deserialization:
            return record
        return super()._consumer_record(tp, record)


def _skip_deserialization(value: bytes) -> bytes:
    """Return `value` unchanged. As a deserialiser, it marks a consumer of uncopied records."""
    return value


fetcher.PartitionRecords = _UncopiedPartitionRecords


class _BatchConsumerThread(driver.AIOKafkaConsumerThread):
    """The fetch thread. It seeks only in `_fetch_records`, so a batch's start offset is known."""

    consumer: BatchConsumer
    _assignment: Any = None

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        broker = self.consumer.source.broker
        return AIOKafkaConsumer(
            **broker.get_client_options(),
            group_id=broker.prefix,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            value_deserializer=_skip_deserialization,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=_FETCH_WAIT_MS,
            max_partition_fetch_bytes=_MAX_FETCH_BYTES,
            session_timeout_ms=broker.session_seconds * 1000,
            heartbeat_interval_ms=1000,
            # An idle worker, or one waiting for Redis, fetches nothing, and must stay in the group.
            max_poll_interval_ms=2**31 - 1,
            request_timeout_ms=broker.group_request_timeout_seconds * 1000,
            metadata_max_age_ms=30_000,
        )

    async def _fetch_records(
        self, consumer: AIOKafkaConsumer, active_partitions: set[TP], *args: Any, **options: Any
    ) -> Any:
        """Apply the pending seeks, fetch, and return one `RecordBatch` message per partition."""
        positions, pending_seeks = self.consumer.positions, self.consumer.pending_seeks
        assignment = consumer._subscription.subscription.assignment
        if assignment is not self._assignment:  # aiokafka has reset every position
            self._assignment = assignment
            positions.clear()
        assigned_partitions = consumer.assignment()
        while pending_seeks:
            tp, offset = pending_seeks.popitem()
            if tp in assigned_partitions:
                consumer.seek(tp, offset)
                positions[tp] = offset
        start_offsets = positions.copy()
        if not (fetchable_partitions := start_offsets.keys() & active_partitions):
            return {}
        try:
            records_by_partition = await super()._fetch_records(
                consumer, fetchable_partitions, timeout=_FETCH_TIMEOUT_SECONDS
            )
        except OffsetOutOfRangeError, NoOffsetForPartitionError:
            positions.clear()  # `resolve_start_offsets` diagnoses the cause
            return {}
        if consumer._subscription.subscription.assignment is not assignment:
            return {}
        batches = {}
        for tp in fetchable_partitions:
            # The position also advances past non-records, such as transaction markers.
            state = assignment.state_value(tp)
            if state.position > start_offsets[tp]:
                stop = positions[tp] = state.position
                batch = RecordBatch(
                    start_offsets[tp],
                    stop,
                    records_by_partition.get(tp, []),
                    stop < (state.lso or 0),
                )
                batches[tp] = [ConsumerRecord(*tp, stop - 1, 0, 0, None, batch, None, 0, 0, ())]
        return batches

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        kafka_offsets = {TopicPartition(*tp): offset for tp, offset in offsets.items()}
        try:
            await asyncio.wait_for(
                self._ensure_consumer().commit(kafka_offsets), _COMMIT_TIMEOUT_SECONDS
            )
        except KafkaError, TimeoutError:
            return False
        return True


class BatchConsumer(driver.Consumer):
    """A Faust consumer that yields `RecordBatch` messages, from the offsets that `source` gives."""

    source: OffsetSource

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.positions: dict[TP, int] = {}  # written by the fetch thread
        self.pending_seeks: dict[TP, int] = {}  # offsets for the fetch thread to seek to
        self._partitions_to_rewind: set[int] = set()

    def rewind_partition(self, partition: int) -> None:
        """Schedule a seek of `partition` to the offset from `resolve_start_offsets`."""
        self._partitions_to_rewind.add(partition)

    def get_group_error(self) -> BaseException | None:
        """Return the pending error from joining the consumer group, if any.

        aiokafka raises it only at the next fetch, which never happens without an assignment.
        """
        consumer = self._thread._consumer
        return getattr(consumer and consumer._coordinator, "_pending_exception", None)

    def _new_consumer_thread(self) -> _BatchConsumerThread:
        return _BatchConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        """Request a seek for each new or rewound partition, and then fetch."""
        self._read_offset.clear()  # otherwise Faust drops the records that a rewind fetches again
        active = set(active_partitions or ())
        unpositioned = (
            tp
            for tp in active
            if tp not in self.positions or tp.partition in self._partitions_to_rewind
        )
        if requested := {tp.partition: tp for tp in unpositioned}:
            self._partitions_to_rewind.difference_update(requested)
            start_offsets = await self.source.resolve_start_offsets(requested.keys())
            if len(start_offsets) < len(requested):
                self._partitions_to_rewind.update(requested)  # retried on the next call
                await asyncio.sleep(_START_OFFSET_RETRY_SECONDS)
                return {}
            self.pending_seeks.update(
                (requested[partition], start) for partition, start in start_offsets.items()
            )
        return await super()._getmany(active, timeout)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    def _new_offset(self, tp: TP) -> int | None:
        self._acked[tp].clear()
        self._acked_index[tp].clear()
        return self.source.get_offset(tp.partition)

    def on_buffer_full(self, tp: TP) -> None:
        """Do nothing: waiting for space in the agent's buffer gives enough back-pressure."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Do nothing: this watchdog needs Faust's monitor, and flags an idle partition."""


class _App(faust.App):
    """A Faust app with no producer, web server or data directories."""

    class BootStrategy(faust.app.BootStrategy):
        enable_kafka_producer = False
        enable_web = False  # Faust's own server listens on every address

    def _create_directories(self) -> None:
        """Do nothing: there are no Faust tables, and the working directory may be read-only."""


class _PassThroughSchema(faust.Schema):
    """A schema that passes each `RecordBatch` on without deserialising it."""

    def loads_value(self, app: Any, message: Any, **_: Any) -> RecordBatch:
        return message.value


def create_batch_app(source: OffsetSource) -> faust.App:
    """Create a Faust app whose consumer is a `BatchConsumer` that reads from `source`'s offsets."""
    app = _App(
        source.broker.prefix,
        broker="kafka://unused",  # `_BatchConsumerThread` uses the options of `source.broker`
        broker_session_timeout=source.broker.session_seconds,
        broker_request_timeout=source.broker.group_request_timeout_seconds,
        stream_buffer_maxsize=4,
        stream_recovery_delay=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        loop=asyncio.get_running_loop(),
    )
    transport: Any = app.transport
    transport.Consumer = type("Consumer", (BatchConsumer,), {"source": source})
    return app


def create_batch_topic(app: faust.App, name: str) -> faust.TopicT:
    """Create the Faust topic `name`, whose message values are `RecordBatch` objects."""
    return app.topic(name, schema=_PassThroughSchema())
