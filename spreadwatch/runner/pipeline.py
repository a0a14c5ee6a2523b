"""The whole pipeline through Kafka and Redis: a replay, a worker and a refresher in one command."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

from spreadwatch.app.feed import Feed
from spreadwatch.app.in_process import find_new_incident_threads
from spreadwatch.app.model_selector import ModelSelector, load_model
from spreadwatch.app.refresh_service import RefreshService
from spreadwatch.app.sending import iterate_in_thread, open_events_producer
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.policy import Policy
from spreadwatch.model.model import Model
from spreadwatch.output.run_writer import OutputWriter
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.processing.model_cache import ModelCache, ReaderModelCache
from spreadwatch.stream.store.model_registry import ModelRegistry
from spreadwatch.stream.store.redis import RedisStore
from spreadwatch.stream.worker import Worker, WorkerOptions

_POLL_INTERVAL_SECONDS = 0.05
log = logging.getLogger(__name__)


class KafkaPipeline:
    """Sends a feed to Kafka, and scores it into Redis with a worker in this process."""

    def __init__(
        self,
        broker: Broker,
        store: RedisStore,
        selector: ModelSelector,
        get_policy: Callable[[], Policy],
        refresh_interval: timedelta | None,
        retention: timedelta | None = None,
        accept_loss: bool = False,
    ) -> None:
        self._worker_options = WorkerOptions(
            get_policy, retention=retention, accept_loss=accept_loss, health_port=0
        )
        self._broker, self._store, self._selector = broker, store, selector
        self._get_policy, self._refresh_interval, self._registry = (
            get_policy,
            refresh_interval,
            ModelRegistry(store),
        )
        self._incidents: list[str] = []

    @contextmanager
    def run_services(self) -> Iterator[None]:
        """Pin the selected models, and run a worker and a refresher on threads until exit."""
        for incident, model in self._selector.models.items():
            self._pin_model(incident, model)
        # The topic may hold other incidents too, which the worker cannot skip.
        fallback_model = next(iter(self._selector.models.values()), None) or load_model("starter")
        models = ModelCache(self._registry, fallback_model)
        self._worker = worker = Worker(self._broker, self._store, models, self._worker_options)
        stop_event = threading.Event()
        with ThreadPoolExecutor(2) as executor:
            self._service_futures = [executor.submit(asyncio.run, worker.run(stop_event))]
            if self._refresh_interval:
                service = RefreshService(
                    self._store, ReaderModelCache(self._registry), self._refresh_interval
                )
                self._service_futures.append(
                    executor.submit(service.run_until_stopped, stop_event, self._incidents)
                )
            try:
                yield
            finally:
                stop_event.set()

    async def replay_feed(self, feed: Feed, output_writer: OutputWriter) -> None:
        """Send `feed`, and wait until all of it is scored and its alerts are published."""
        async with open_events_producer(self._broker, self._store.get_partitions()) as producer:
            async for batch in iterate_in_thread(feed.batches):
                for incident, thread_ids in find_new_incident_threads(
                    batch, self._incidents
                ).items():
                    self._register_incident(incident, thread_ids, feed.is_resumed)
                    output_writer.watch_incident(incident)
                await producer.send_batch(batch, wait=feed.is_persistent)
                self._poll_services(output_writer)
        for partition, offset_range in (
            await self._broker.get_offset_ranges(self._broker.events_topic)
        ).items():
            while not (
                self._is_policy_applied(partition)
                and self._store.is_drained(partition, offset_range.stop)
            ):
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
                self._poll_services(output_writer)
        for incident, cause in self._store.get_faults().items():
            if incident in self._incidents:
                raise SpreadwatchError(
                    f"{incident!r} was set aside, and is not fully scored: {cause}"
                )

    def _is_policy_applied(self, partition: int) -> bool:
        """Return whether `partition` has this run's policy, or belongs to another worker."""
        if self._store.get_policy_digest(partition) == self._get_policy().digest:
            return True
        return self._worker.has_assignment and partition not in self._worker.owned_partitions

    def _register_incident(self, incident: str, thread_ids: set[str], is_resumed: bool) -> None:
        """Add `incident` to this run and pin its model. Warn if Redis unexpectedly has it."""
        if not is_resumed and (metadata := self._store.get_metadata(incident)):
            log.warning(
                "%r is already in Redis with %s posts, which count once; for a fresh replay,"
                " use --as NAME or `spreadwatch forget`",
                *(incident, f"{metadata.totals.posts:,}"),
            )
        if incident not in self._selector.models:
            self._pin_model(incident, self._selector.select_model(incident, thread_ids))
        self._incidents.append(incident)

    def _pin_model(self, incident: str, model: Model) -> None:
        model.load_encoder()  # fail here, or the worker would fall back to another model
        self._registry.pin_base(incident, model.serialize())

    def _poll_services(self, output_writer: OutputWriter) -> None:
        """Raise the error of a failed service thread, if any, and update `output_writer`."""
        for future in self._service_futures:
            if future.done():
                future.result()  # re-raises the exception that ended the thread
        output_writer.write_pending_throttled()
