"""Consumption of the alerts and claims topics."""

import logging
from collections.abc import AsyncIterator, Collection

import msgspec
from cachetools import FIFOCache

from spreadwatch.core.days import get_feed_name
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Alert, ClaimUpdate
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.kafka.group import open_group_reader

_MAX_SEEN_ID_COUNT = 200_000  # a duplicate is at most one outbox behind its original
_MAX_RECORDS_PER_COMMIT = 1000
log = logging.getLogger(__name__)


class RecordDeduplicator[Record: Alert | ClaimUpdate]:
    """A filter that decodes a topic's records as `record_type`, and drops duplicates.

    If `incidents` is not empty, it also drops the records of other incidents and feeds.
    """

    record_type: type[Record]
    record_name: str  # for warnings

    def __init__(self, incidents: Collection[str]) -> None:
        self._incidents = set(incidents)
        self._seen_ids = FIFOCache[str, None](_MAX_SEEN_ID_COUNT)

    def __call__(self, value: bytes | None) -> Record | None:
        """Return the record in `value`, or None if it is invalid, a duplicate or filtered out."""
        try:
            record = msgspec.json.decode(value or b"", type=self.record_type)
        except ValueError as error:
            log.warning("passed over a record that is no %s: %s", self.record_name, error)
            return None
        incident_and_feed = record.incident, get_feed_name(record.incident)
        if record.id in self._seen_ids or (
            self._incidents and self._incidents.isdisjoint(incident_and_feed)
        ):
            return None
        self._seen_ids[record.id] = None
        return record


class AlertDeduplicator(RecordDeduplicator[Alert]):
    record_type, record_name = Alert, "alert"


class ClaimUpdateDeduplicator(RecordDeduplicator[ClaimUpdate]):
    record_type, record_name = ClaimUpdate, "claim update"


def validate_consumer_group(broker: Broker, group: str) -> str:
    """Return `group`. Raise `SpreadwatchError` if it is the workers' consumer group."""
    if group == broker.prefix:
        raise SpreadwatchError(f"{group!r} is the workers' group; choose another name")
    return group


async def read_records(
    broker: Broker, topic: str, group: str | None, from_start: bool, follow: bool
) -> AsyncIterator[bytes | None]:
    """Yield the record values of `topic`, up to its current end unless `follow` is set.

    With a consumer `group`, a record's offset is committed only after the caller has requested a
    later record.
    """
    if follow:
        await broker.ensure_topics(topic)
    if not group:
        async for value in broker.read_values(topic, from_start, follow):
            yield value
    elif offset_ranges := await broker.get_offset_ranges(topic):
        async with open_group_reader(
            broker, validate_consumer_group(broker, group), from_start, [topic]
        ) as reader:
            while follow or not await reader.has_reached_end(offset_ranges):
                for record in (records := await reader.poll_records(_MAX_RECORDS_PER_COMMIT)):
                    yield record.value
                await reader.commit_records(records)
