"""Sends one request to the endpoint, until it is accepted or has to be split."""

import asyncio
import logging
from collections.abc import Sequence
from itertools import count

import aiohttp

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Alert
from spreadwatch.core.retry import compute_backoff
from spreadwatch.delivery.context import ContextLoader, simplify_context
from spreadwatch.delivery.endpoint import Outcome, post_request
from spreadwatch.delivery.items import Item
from spreadwatch.delivery.redis_retry import MAX_BACKOFF_SECONDS, call_with_redis_retry
from spreadwatch.delivery.targets import Target
from spreadwatch.stream.health import Health

_MAX_RETRY_AFTER_SECONDS = 3600
log = logging.getLogger(__name__)


class RequestSender:
    """Posts items to `url` in the format of `target`. `group` is named in its errors."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        url: str,
        target: Target,
        loader: ContextLoader,
        health: Health,
        group: str,
    ) -> None:
        self._session, self._url, self._target = session, url, target
        self._loader, self._health, self._group = loader, health, group
        self._next_request_time = 0.0  # on the event loop's clock

    async def send_items(
        self, items: Sequence[Item], request_id: str, is_simplified: bool = False
    ) -> bool:
        """Post `items` in one request, with retries. Return False if they must be split.

        A single item that is too large or is rejected is sent again without texts and reasons.
        """
        loop = asyncio.get_running_loop()
        for failure_count in count(1):
            await asyncio.sleep(self._next_request_time - loop.time())
            request = await call_with_redis_retry(
                self._health, self._build_request, items, request_id, is_simplified
            )
            if not request:
                return True
            if len(request[0]) > self._target.MAX_BODY_BYTES and not is_simplified:
                break
            outcome, description, retry_after_seconds = await post_request(
                self._session, self._url, *request
            )
            self._next_request_time = loop.time() + self._target.REQUEST_INTERVAL_SECONDS
            if outcome is Outcome.ACCEPTED:
                self._health.clear_problem("endpoint")
                alert_count = sum(isinstance(item, Alert) for item in items)
                suffix = f"; claim updates: {len(items) - alert_count}" * (len(items) > alert_count)
                log.info("alerts delivered: %s%s", alert_count, suffix)
                return True
            if outcome is Outcome.TRANSIENT_FAILURE:
                self._health.report_problem("endpoint", f"it {description}")
                delay_seconds = max(
                    compute_backoff(failure_count, MAX_BACKOFF_SECONDS),
                    min(retry_after_seconds, _MAX_RETRY_AFTER_SECONDS),
                )
                log.warning("the endpoint %s; trying again in %.1f s", description, delay_seconds)
                await asyncio.sleep(delay_seconds)
            elif outcome is Outcome.REJECTED and not is_simplified:
                log.warning("the endpoint %s; trying a smaller message", description)
                break
            else:
                noun = "alert" if isinstance(items[0], Alert) else "claim update"
                raise SpreadwatchError(
                    f"the endpoint {description}. No alert is lost: the group {self._group}"
                    f" resumes at {noun} {items[0].id}"
                )
        return len(items) == 1 and await self.send_items(items, request_id, is_simplified=True)

    def _build_request(
        self, items: Sequence[Item], request_id: str, is_simplified: bool
    ) -> tuple[bytes, dict[str, str]] | None:
        """Return the body and headers for `items`, or None if erasures leave nothing to send.

        Call this for every attempt, so that a retry contains nothing that was erased meanwhile.
        """
        contexts = self._loader.load_contexts(items)
        if is_simplified:
            contexts = list(map(simplify_context, contexts))
        return self._target.build_request(contexts, request_id) if contexts else None
