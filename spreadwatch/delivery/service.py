"""The `deliver` service: one consumer group that posts to one endpoint, with its health check."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import timedelta

import aiohttp

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.delivery.context import ContextLoader
from spreadwatch.delivery.pipeline import DeliveryPipeline
from spreadwatch.delivery.reading import load_claim_start_offsets, open_item_reader
from spreadwatch.delivery.selection import Filters, Selector
from spreadwatch.delivery.sender import RequestSender
from spreadwatch.delivery.targets import Target
from spreadwatch.stream.health import Health
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.kafka.connection import KafkaFatalError
from spreadwatch.stream.store.redis import RedisStore

DEFAULT_HEALTH_PORT = 9465
_BROKER_CHECK_INTERVAL_SECONDS = 5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeliverySettings:
    """What `deliver` sends, and to which endpoint."""

    url: str
    target: Target
    filters: Filters
    console_url: str
    from_start: bool = True  # where a new consumer group starts
    group: str | None = None  # None to derive it from `url` and `filters`
    claims: bool | None = None  # whether to send claim updates; None for the target's default
    window: timedelta | None = None  # None for the target's default


class DeliveryService:
    """A Kafka consumer that posts each selected item to the endpoint, at least once."""

    def __init__(self, settings: DeliverySettings, broker: Broker, store: RedisStore) -> None:
        self._settings, self._broker, self._store = settings, broker, store
        self._group = settings.group or settings.filters.derive_group_name(
            store.keys.prefix, settings.url
        )
        self._health = Health()

    async def run(self, host: str, port: int | None) -> None:
        """Deliver until the endpoint fails permanently. `host` and `port` are for /health."""
        settings = self._settings
        includes_claims = (
            settings.target.IS_READ_BY_PEOPLE if settings.claims is None else settings.claims
        )
        async with self._health.serve_health(host, port, DEFAULT_HEALTH_PORT):
            broker_check_task = asyncio.create_task(self._monitor_broker())
            try:
                await self._deliver_items(includes_claims)
            except KafkaFatalError as error:
                is_claims_topic_required = settings.claims or settings.filters.only_false
                if (
                    is_claims_topic_required
                    or not includes_claims
                    or f"the topic {self._broker.claims_topic}" not in str(error)
                ):
                    raise
                log.warning("%s; delivering alerts without claim updates", error)
                self._health.warnings["claim updates"] = str(error)
                await self._deliver_items(includes_claims=False)
            finally:
                broker_check_task.cancel()

    async def _deliver_items(self, includes_claims: bool) -> None:
        """Join the consumer group, and deliver from its committed offsets on."""
        settings, broker, store, group = self._settings, self._broker, self._store, self._group
        target, filters = settings.target, settings.filters
        claim_start_offsets = None
        if filters.only_false:  # none is skipped, since a false verdict's update releases alerts
            claim_start_offsets = dict[int, int]()
        elif includes_claims:
            claim_start_offsets = await load_claim_start_offsets(broker, store, group)
        window = target.DEFAULT_WINDOW if settings.window is None else settings.window
        async with (
            open_item_reader(
                broker, group, settings.from_start, filters.incident, claim_start_offsets
            ) as reader,
            aiohttp.ClientSession(trust_env=True) as session,
        ):
            loader = ContextLoader(store, settings.console_url)
            pipeline = DeliveryPipeline(
                reader,
                Selector(filters, store, group, includes_claims, target.IS_READ_BY_PEOPLE),
                RequestSender(session, settings.url, target, loader, self._health, group),
                store,
                self._health,
                group,
                window.total_seconds(),
                target.MAX_ITEMS_PER_REQUEST,
            )
            subject = "alerts and claim updates" if includes_claims else "alerts"
            log.info("delivering %s as the group %s", subject, group)
            self._health.clear_problem("start")
            while True:
                await pipeline.deliver_next_items()

    async def _monitor_broker(self) -> None:
        """Poll the broker for /health: to a consumer, an unreachable one looks like no news."""
        while True:
            await asyncio.sleep(_BROKER_CHECK_INTERVAL_SECONDS)
            try:
                await asyncio.wait_for(
                    self._broker.get_offset_ranges(self._broker.alerts_topic),
                    2 * _BROKER_CHECK_INTERVAL_SECONDS,
                )
                self._health.clear_problem("Kafka")
            except (SpreadwatchError, TimeoutError) as error:
                self._health.report_problem("Kafka", str(error) or "no answer")
