"""Sends events to the events topic, and publishes outboxes without a worker."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.replay.producer import Producer
from spreadwatch.replay.timeline import EncodedBatch
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.kafka.publishing import OutboxPublisher
from spreadwatch.stream.store.interface import Store

_PUBLISH_TIMEOUT_SECONDS = 30


@asynccontextmanager
async def open_events_producer(
    broker: Broker, partition_by_incident: Mapping[str, int]
) -> AsyncIterator[Producer]:
    """Prepare the events topic and yield a producer for it, which is flushed on normal exit."""
    partition_count = await broker.ensure_topics(broker.events_topic)
    await broker.check_not_compacted(skip_if_unauthorized=True)
    async with broker.open_sender() as sender:
        producer = Producer(
            partial(sender.send_by_partition, broker.events_topic),
            partition_count,
            partition_by_incident,
        )
        yield producer
        await producer.flush()


async def iterate_in_thread(batches: Iterator[EncodedBatch]) -> AsyncIterator[EncodedBatch]:
    """Yield `batches`, calling the blocking `next` in a thread to keep the event loop free."""
    while (batch := await asyncio.to_thread(next, batches, None)) is not None:
        yield batch


async def send_batch(
    broker: Broker, partition_by_incident: Mapping[str, int], batch: EncodedBatch
) -> None:
    """Open a producer, send `batch` to the events topic, and wait until it is delivered."""
    async with open_events_producer(broker, partition_by_incident) as producer:
        await producer.send_batch(batch)


def flush_outboxes(
    store: Store, partitions: Collection[int], connection_settings: ConnectionSettings
) -> bool:
    """Publish the outboxes of `partitions`, and return whether they are now all empty.

    A command calls this because there may be no worker to publish them.
    """

    async def publish_outboxes() -> None:
        broker = connection_settings.create_broker()
        async with broker.open_sender() as sender, asyncio.timeout(_PUBLISH_TIMEOUT_SECONDS):
            for partition in partitions:
                await OutboxPublisher(store, sender, broker).publish_outbox(partition)

    if connection_settings.has_matching_broker:
        with suppress(SpreadwatchError, TimeoutError):
            asyncio.run(publish_outboxes())
    return not any(map(store.get_outbox, partitions))
