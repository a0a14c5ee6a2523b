"""The offset at which each partition's reading starts, and detection of lost events."""

import asyncio
import logging
from collections.abc import Set

from spreadwatch.core.errors import DataIntegrityError
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.processing.batches import compute_record_fingerprint
from spreadwatch.stream.store.interface import Commit
from spreadwatch.stream.store.redis import RedisStore

log = logging.getLogger(__name__)


async def resolve_start_offsets(
    store: RedisStore, broker: Broker, partitions: Set[int], accept_loss: bool
) -> dict[int, int]:
    """Return the offset in Redis of each of `partitions`, after validating it against Kafka.

    The caller must retry for any partition that is omitted. If events were lost, raise
    `DataIntegrityError`, or with `accept_loss` reset that partition's offset to the earliest in
    Kafka, and omit it.
    """
    positions = await asyncio.to_thread(_read_positions, store, partitions, accept_loss)
    if not (offset_ranges := await broker.get_offset_ranges(broker.events_topic)):
        return {}
    await asyncio.to_thread(store.register_partition_count, len(offset_ranges))
    positions = {partition: positions[partition] for partition in positions.keys() & offset_ranges}
    last_offsets = {
        partition: offset - 1
        for partition, (offset, fingerprint) in positions.items()
        if fingerprint and offset - 1 in offset_ranges[partition]
    }
    last_records, start_offsets = (
        await broker.fetch_records_at(broker.events_topic, last_offsets),
        {},
    )
    for partition, (offset, fingerprint) in positions.items():
        offset_range = offset_ranges[partition]
        if offset < offset_range.start:
            loss_description = (
                f"{offset_range.start - offset:,} events expired unread from partition {partition}"
            )
        elif offset > offset_range.stop or (
            partition in last_records
            and compute_record_fingerprint(last_records[partition]) != fingerprint
        ):
            loss_description = (
                f"partition {partition} lacks the last event that Redis counted, at offset"
                f" {offset - 1}: the topic has lost events or was made again"
            )
        else:
            start_offsets[partition] = offset
            continue
        _report_loss(loss_description, accept_loss)
        await asyncio.to_thread(store.prepare_commit(Commit(partition, offset, offset_range.start)))
    return start_offsets


def _read_positions(
    store: RedisStore, partitions: Set[int], accept_loss: bool
) -> dict[int, tuple[int, str]]:
    """Return each partition's offset and fingerprint. An incomplete commit counts as a loss."""
    for partition in filter(store.has_incomplete_commit, partitions):
        _report_loss(f"an error in Redis cut short a commit on partition {partition}", accept_loss)
        store.clear_commit_marker(partition)
    return {partition: store.get_position(partition) for partition in partitions}


def _report_loss(description: str, accept_loss: bool) -> None:
    """Raise `DataIntegrityError` with `description`, or only log it if `accept_loss` is set."""
    if not accept_loss:
        raise DataIntegrityError(f"{description}; --accept-loss carries on regardless")
    log.warning("%s; carrying on regardless", description)
