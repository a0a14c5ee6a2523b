"""Takes items from the topics to the endpoint: select, gather, send, and then commit."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from itertools import batched

from spreadwatch.core.days import get_feed_name
from spreadwatch.core.events import Alert
from spreadwatch.delivery.items import Item
from spreadwatch.delivery.progress import DELIVERED, OffsetTracker, RequestJournal
from spreadwatch.delivery.reading import MAX_RECORDS_PER_READ, ItemReader
from spreadwatch.delivery.redis_retry import call_with_redis_retry
from spreadwatch.delivery.selection import Selector
from spreadwatch.delivery.sender import RequestSender
from spreadwatch.delivery.windows import FeedWindow, IncidentClock
from spreadwatch.engine.alerts.clearing import compute_alert_id
from spreadwatch.stream.health import Health
from spreadwatch.stream.store.redis import RedisStore

DIGEST_THRESHOLD = 5  # with no window, a read with more items than this is sent as digests


class DeliveryPipeline:
    """Delivers what `reader` reads and `selector` selects, at least once and in order.

    Unsent items are only in memory. Their offsets are uncommitted, so a restart reads them again.
    """

    def __init__(
        self,
        reader: ItemReader,
        selector: Selector,
        sender: RequestSender,
        store: RedisStore,
        health: Health,
        group: str,
        window_seconds: float,
        max_request_size: int,
    ) -> None:
        self._reader, self._selector, self._sender = reader, selector, sender
        self._store, self._health = store, health
        self._window_seconds, self._max_request_size = window_seconds, max_request_size
        self._windows = defaultdict[str, FeedWindow](partial(FeedWindow, window_seconds))
        self._offsets, self._journal = OffsetTracker(), RequestJournal(store, group)

    async def deliver_next_items(self) -> None:
        """Read the topics once, and send every request that is due."""
        records, candidates = await self._reader.read_items()
        self._offsets.add_records(records)
        records_by_id = {item.id: record for item, record in candidates}
        items = []
        if candidates:
            pairs = await call_with_redis_retry(
                self._health, self._selector.select_items, [item for item, _ in candidates]
            )
            items = [
                item
                for candidate, item in pairs
                if self._offsets.add_item(item, records_by_id[candidate.id])
            ]
        requests, items = await self._resume_requests(items)
        if self._window_seconds:
            messages = await self._gather_messages(items, len(records) < MAX_RECORDS_PER_READ)
        else:
            messages = [items] if len(items) > DIGEST_THRESHOLD else [[item] for item in items]
        for message in messages:
            requests += map(list, batched(message, self._max_request_size, strict=False))
        for request in requests:
            await self._send_request(request)
        await self._commit_delivered([])

    async def _resume_requests(self, items: list[Item]) -> tuple[list[list[Item]], list[Item]]:
        """Return the requests among `items` that a past process began, and the unattempted items.

        Items that it delivered are in neither.
        """
        if not items:
            return [], []
        request_ids = await call_with_redis_retry(
            self._health, self._journal.get_request_ids, items
        )
        items_by_request_id = defaultdict[bytes | None, list[Item]](list)
        last_attempted_indices = {
            (item.incident, item.user_id): index
            for index, item in enumerate(items)
            if request_ids[index] and isinstance(item, Alert)
        }
        for index, item in enumerate(items):
            # An alert before an attempted one on the same user was delivered, and its commit
            # failed. Sending it after that one would reverse their order.
            is_superseded = isinstance(item, Alert) and index < last_attempted_indices.get(
                (item.incident, item.user_id), 0
            )
            request_id = request_ids[index] or (DELIVERED if is_superseded else None)
            items_by_request_id[request_id].append(item)
        self._offsets.mark_delivered(items_by_request_id.pop(DELIVERED, []))
        unattempted_items = items_by_request_id.pop(None, [])
        return list(items_by_request_id.values()), unattempted_items

    async def _gather_messages(self, items: Sequence[Item], is_caught_up: bool) -> list[list[Item]]:
        """Add `items` to their feeds' windows, and return the items of each window that has closed.

        Unless the reader `is_caught_up`, the incidents' clocks are ahead of it, and are not used.
        """
        for item in items:
            self._windows[get_feed_name(item.incident)].add_items([item])
        messages = []
        for window in self._windows.values():
            if incidents := window.get_incidents():
                clocks = await call_with_redis_retry(
                    self._health, self._load_clocks, incidents if is_caught_up else ()
                )
                messages += window.pop_messages(time.monotonic(), clocks)
        return messages

    def _load_clocks(self, incidents: Collection[str]) -> dict[str, IncidentClock]:
        return {
            incident: IncidentClock(
                metadata.totals.clock, time.time() - metadata.updated, metadata.generation
            )
            for incident in incidents
            if (metadata := self._store.get_metadata(incident))
        }

    async def _send_request(self, items: Sequence[Item]) -> None:
        """Send `items` and commit them. If they are too large or are rejected, send each half."""
        item_ids = [item.id for item in items]
        # Another process may interleave the two topics in another order.
        request_id = compute_alert_id(*sorted(item_ids) if self._reader.has_claims else item_ids)
        await call_with_redis_retry(
            self._health, self._journal.set_request_id, items, request_id.encode()
        )
        if await self._sender.send_items(items, request_id):
            await self._commit_delivered(items)
        else:
            await self._send_request(items[: len(items) // 2])
            await self._send_request(items[len(items) // 2 :])

    async def _commit_delivered(self, delivered_items: Sequence[Item]) -> None:
        """Mark `delivered_items`, and commit each record that no undelivered item precedes.

        The journal marks them before the commit, and is cleaned only after it. So an item that was
        accepted is repeated only if the process dies before it is marked, or the commit fails.
        """
        self._offsets.mark_delivered(delivered_items)
        if delivered_items:
            await call_with_redis_retry(
                self._health, self._journal.set_request_id, delivered_items, DELIVERED
            )
        records, items = self._offsets.pop_committable()
        if records:
            await self._reader.commit_records(records)
            await call_with_redis_retry(self._health, self._selector.delete_cleared_users, items)
            await call_with_redis_retry(self._health, self._journal.delete_items, items)
