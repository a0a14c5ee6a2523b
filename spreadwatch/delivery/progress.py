"""Tracks which records have been delivered, so that a restart neither loses nor regroups items."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence

from aiokafka import ConsumerRecord

from spreadwatch.delivery.items import Item
from spreadwatch.stream.store.redis import RedisStore

DELIVERED = b"delivered"  # in place of a request id
type _Position = tuple[str, int, int]  # a record's topic, partition and offset


class OffsetTracker:
    """The uncommitted records. One can be committed once it and all before it are delivered."""

    def __init__(self) -> None:
        self._records = defaultdict[tuple[str, int], deque[ConsumerRecord]](deque)
        self._items = defaultdict[_Position, list[Item]](list)
        self._undelivered_counts = Counter[_Position]()
        self._undelivered_positions: dict[str, _Position] = {}  # by item id

    def add_records(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            self._records[record.topic, record.partition].append(record)

    def add_item(self, item: Item, record: ConsumerRecord) -> bool:
        """Hold `record` until `item` is delivered. Return False if `item` already holds one."""
        if item.id in self._undelivered_positions:
            return False
        position = self._undelivered_positions[item.id] = _get_position(record)
        self._undelivered_counts[position] += 1
        self._items[position].append(item)
        return True

    def mark_delivered(self, items: Iterable[Item]) -> None:
        for item in items:
            self._undelivered_counts[self._undelivered_positions.pop(item.id)] -= 1

    def pop_committable(self) -> tuple[list[ConsumerRecord], list[Item]]:
        """Remove and return the records that can be committed, and their items."""
        records, items = [], []
        for queue in self._records.values():
            while queue and not self._undelivered_counts[position := _get_position(queue[0])]:
                records.append(queue.popleft())
                items += self._items.pop(position, [])
                del self._undelivered_counts[position]
        return records, items


class RequestJournal:
    """A Redis hash with the request id of each attempted item, until its record is committed.

    A delivered item whose record waits behind an undelivered one has `DELIVERED`.
    """

    def __init__(self, store: RedisStore, group: str) -> None:
        self._redis, self._key = store.redis, store.keys.get_shared_key(f"requests:{group}")

    def get_request_ids(self, items: Sequence[Item]) -> list[bytes | None]:
        return self._redis.hmget(self._key, [item.id for item in items]) if items else []

    def set_request_id(self, items: Sequence[Item], request_id: bytes) -> None:
        if items:
            self._redis.hset(self._key, mapping={item.id: request_id for item in items})

    def delete_items(self, items: Sequence[Item]) -> None:
        if items:
            self._redis.hdel(self._key, *(item.id for item in items))


def _get_position(record: ConsumerRecord) -> _Position:
    return record.topic, record.partition, record.offset
