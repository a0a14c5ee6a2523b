"""The Faust worker: an agent that scores batches, and its background tasks."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, cast

import faust
from aiokafka.errors import KafkaError

from spreadwatch.core.errors import DataIntegrityError, SpreadwatchError, StaleStateError
from spreadwatch.core.policy import Policy
from spreadwatch.stream.kafka import offsets
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.kafka.connection import KafkaFatalError
from spreadwatch.stream.kafka.faust_adapter import (
    BatchConsumer,
    create_batch_app,
    create_batch_topic,
)
from spreadwatch.stream.kafka.lag import LagMonitor
from spreadwatch.stream.kafka.publishing import OutboxPublisher, send_forwarded_records
from spreadwatch.stream.kafka.sender import Sender
from spreadwatch.stream.processing.executor import PartitionExecutor
from spreadwatch.stream.processing.maintenance import Maintenance
from spreadwatch.stream.processing.model_cache import ModelCache
from spreadwatch.stream.processing.monitor import Monitor, get_commit_component
from spreadwatch.stream.processing.partition import CommitSummary, OffsetMismatchError
from spreadwatch.stream.store.connection import REDIS_ERRORS
from spreadwatch.stream.store.persistence import FilePurger
from spreadwatch.stream.store.redis import RedisStore

_REBALANCE_MARGIN_SECONDS = 14  # a rebalance may take the session timeout plus this
_TASK_TIMEOUT_SECONDS = 6  # for one lag measurement, and for stopping Faust
_PARTITION_MAINTENANCE_INTERVAL_SECONDS = 0.5
_INCIDENT_MAINTENANCE_INTERVAL_SECONDS = 1
_LAG_INTERVAL_SECONDS = 2
_GROUP_CHECK_INTERVAL_SECONDS = 0.5
_COMPACTION_CHECK_INTERVAL_SECONDS = 10
_OUTBOX_SWEEP_INTERVAL_SECONDS = 1
_STOP_POLL_INTERVAL_SECONDS = 0.1
_TASK_RETRY_DELAY_SECONDS = 0.5
_REWIND_DELAY_SECONDS = 0.2
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerOptions:
    """A worker's settings."""

    get_policy: Callable[[], Policy] = Policy  # polled twice a second, as it may change
    idle_timeout: timedelta = timedelta(minutes=30)  # until eviction from memory
    retention: timedelta | None = None  # until an idle incident or ended day is deleted from Redis
    accept_loss: bool = False
    health_host: str = "127.0.0.1"
    health_port: int | None = None


class Worker:
    """A Kafka consumer that scores its assigned partitions into Redis.

    The offset in Redis decides which events are counted, so correctness does not depend on Faust's
    acknowledgements. The executor's threads call `rewind_partition`, `on_commit` and
    `check_partition_count`.
    """

    def __init__(
        self, broker: Broker, store: RedisStore, models: ModelCache, options: WorkerOptions
    ) -> None:
        self.broker, self.monitor = broker, Monitor()
        self._store, self._options = store, options
        self._executor = PartitionExecutor(
            self, self.monitor, store, models, options.get_policy, self._fail_threadsafe
        )
        self._lag_monitor = LagMonitor(broker, store, self.monitor)
        self._maintenance, self._file_purger = (
            Maintenance(store, options.retention),
            FilePurger(store),
        )
        self.owned_partitions: set[int] = set()
        self.has_assignment = False  # whether it has joined its group

    async def run(self, stop_event: threading.Event | None = None) -> None:
        """Process events until cancelled, or until `stop_event` is set or a fatal error occurs.

        Raise `DataIntegrityError` if continuing would give wrong counts.
        """
        self._loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[None] = self._loop.create_future()
        # The queue holds the partitions that have a new outbox entry.
        self._outbox_notifications, self._last_sweep_time = asyncio.Queue[int](), 0.0
        partition_count = await self.broker.ensure_topics()
        await self.broker.check_not_compacted()
        await asyncio.to_thread(self._store.register_partition_count, partition_count)
        await self._executor.warm_up()
        self._start_rebalance_timer()
        app = create_batch_app(self)
        app.agent(create_batch_topic(app, self.broker.events_topic), name="score")(
            self._consume_batches
        )
        app.on_partitions_assigned.connect(self._on_partitions_assigned)
        app.on_partitions_revoked.connect(self._on_partitions_revoked)
        self._consumer = cast(BatchConsumer, app.consumer)
        options = self._options
        async with (
            self.broker.open_sender() as sender,
            self.monitor.serve_metrics(options.health_host, options.health_port),
        ):
            publisher = OutboxPublisher(self._store, sender, self.broker)
            await publisher.send_claim_updates([])  # warns at once if the topic is refused
            background_tasks = [
                self._run_periodically(
                    "Redis", _PARTITION_MAINTENANCE_INTERVAL_SECONDS, self._maintain_partitions
                ),
                self._run_periodically("measuring lag", _LAG_INTERVAL_SECONDS, self._measure_lag),
                self._run_periodically("publishing", 0, partial(self._publish_outboxes, publisher)),
                self._run_periodically(
                    "upkeep",
                    _INCIDENT_MAINTENANCE_INTERVAL_SECONDS,
                    partial(self._run_incident_maintenance, sender),
                ),
                self._run_periodically(
                    "joining", _GROUP_CHECK_INTERVAL_SECONDS, self._check_group_error
                ),
                self._run_periodically(
                    "the topic's policy",
                    _COMPACTION_CHECK_INTERVAL_SECONDS,
                    self.broker.check_not_compacted,
                ),
                self._run_faust(app),
                _wait_until_set(stop_event or threading.Event()),
            ]
            tasks = list(map(asyncio.ensure_future, background_tasks))
            try:
                finished_tasks, _ = await asyncio.wait(
                    [self._failure, *tasks], return_when="FIRST_COMPLETED"
                )
                finished_tasks.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(
                    [asyncio.ensure_future(app.stop())], timeout=_TASK_TIMEOUT_SECONDS
                )

    async def _run_faust(self, app: faust.App) -> None:
        """Run `app` until it stops, and then raise a `SpreadwatchError` with the cause."""
        try:
            await app.start()
        except KafkaError as error:
            cause: BaseException | None = error
        else:
            await app.wait_until_stopped()
            cause = app.crash_reason
        generic_error = SpreadwatchError(f"Faust stopped: {cause!r}")
        raise self.broker.translate_fatal_error(cause, self.broker.prefix) or generic_error

    async def _consume_batches(self, batches: faust.StreamT) -> None:
        """Submit each fetched batch to the executor. This is the Faust agent."""
        async for event in batches.events():
            await self._executor.submit_batch(event.message.partition, event.value)

    async def _on_partitions_assigned(self, app: Any, /, *signal_arguments: Any, **_: Any) -> None:
        self.owned_partitions = {tp.partition for tp in signal_arguments[0]}
        self.has_assignment = True
        self._rebalance_timer.cancel()
        self.monitor.clear_problem("start")
        self.monitor.clear_problem("group")
        log.info("scoring partitions %s", sorted(self.owned_partitions))

    async def _on_partitions_revoked(self, app: Any, /, *signal_arguments: Any, **_: Any) -> None:
        self._rebalance_timer.cancel()
        self._start_rebalance_timer()

    def _start_rebalance_timer(self) -> None:
        """Schedule a health problem, which the next partition assignment cancels."""
        problem = "the broker has not finished a rebalance"
        self._rebalance_timer = self._loop.call_later(
            self.broker.session_seconds + _REBALANCE_MARGIN_SECONDS,
            self.monitor.report_problem,
            "group",
            problem,
        )

    def rewind_partition(self, partition: int, cause: Exception) -> None:
        """Schedule a rewind. If `cause` is a service failure, also report it and back off."""
        self._consumer.rewind_partition(partition)
        if not isinstance(cause, StaleStateError | OffsetMismatchError):
            self.monitor.report_problem(get_commit_component(partition), cause)
            time.sleep(_REWIND_DELAY_SECONDS)

    def on_commit(self, partition: int, summary: CommitSummary) -> None:
        """Update the health and metrics, and wake the publisher if the commit has any output."""
        self.monitor.clear_problem(get_commit_component(partition))
        self.monitor.record_commit(summary)
        if summary.has_outbox_entry:
            self._loop.call_soon_threadsafe(self._outbox_notifications.put_nowait, partition)

    def check_partition_count(self) -> None:
        asyncio.run_coroutine_threadsafe(self._check_partition_count(), self._loop).result()

    def get_offset(self, partition: int) -> int | None:
        return self._executor.get_offset(partition)

    async def resolve_start_offsets(self, partitions: Set[int]) -> dict[int, int]:
        """Return the validated start offsets, or {} on an error. A fatal one stops the worker."""
        try:
            accept_loss = self._options.accept_loss
            return await offsets.resolve_start_offsets(
                self._store, self.broker, partitions, accept_loss
            )
        except (DataIntegrityError, KafkaFatalError) as error:
            self._set_failure(error)
        except (StaleStateError, SpreadwatchError, *REDIS_ERRORS):
            pass  # the background tasks report an unreachable service
        return {}

    async def _check_partition_count(self) -> None:
        if offset_ranges := await self.broker.get_offset_ranges(self.broker.events_topic):
            await asyncio.to_thread(self._store.register_partition_count, len(offset_ranges))

    async def _check_group_error(self) -> None:
        """Stop the worker if joining the consumer group failed with a fatal error."""
        if fatal_error := self.broker.translate_fatal_error(
            self._consumer.get_group_error(), self.broker.prefix
        ):
            self._set_failure(fatal_error)

    def _fail_threadsafe(self, error: Exception) -> None:
        """Call `_set_failure` on the event loop, from any thread."""
        self._loop.call_soon_threadsafe(self._set_failure, error)

    def _set_failure(self, error: Exception) -> None:
        """Make `run` raise `error`, unless an earlier failure is already set."""
        if not self._failure.done():
            self._failure.set_exception(error)

    async def _run_periodically(
        self, component: str, interval_seconds: float, task: Callable[[], Awaitable[None]]
    ) -> None:
        """Await `task` repeatedly, sleeping `interval_seconds` between calls.

        A service error is reported as a health problem of `component` until a call succeeds.
        `DataIntegrityError` propagates.
        """
        while True:
            try:
                await task()
                self.monitor.clear_problem(component)
            except DataIntegrityError:
                raise
            except (SpreadwatchError, KafkaError, TimeoutError, *REDIS_ERRORS) as error:
                self.monitor.report_problem(component, str(error) or "no answer")
                await asyncio.sleep(_TASK_RETRY_DELAY_SECONDS)
            await asyncio.sleep(interval_seconds)

    async def _maintain_partitions(self) -> None:
        await self._executor.maintain_partitions(self.owned_partitions, self._options.idle_timeout)

    async def _measure_lag(self) -> None:
        """Measure the lag, and mark the partitions with a possible offset mismatch for a rewind."""
        mismatched_partitions = await asyncio.wait_for(
            self._lag_monitor.measure_lag(self.owned_partitions), _TASK_TIMEOUT_SECONDS
        )
        self._executor.partitions_to_rewind |= mismatched_partitions

    async def _publish_outboxes(self, publisher: OutboxPublisher) -> None:
        """Publish the outboxes with a new entry immediately, and all owned outboxes each second."""
        partitions = set()
        with suppress(TimeoutError):
            partitions.add(
                await asyncio.wait_for(
                    self._outbox_notifications.get(), _OUTBOX_SWEEP_INTERVAL_SECONDS
                )
            )
        partitions.update(
            self._outbox_notifications.get_nowait()
            for _ in range(self._outbox_notifications.qsize())
        )
        if time.monotonic() >= self._last_sweep_time + _OUTBOX_SWEEP_INTERVAL_SECONDS:
            partitions, self._last_sweep_time = self.owned_partitions, time.monotonic()
        for partition in sorted(partitions & self.owned_partitions):
            await publisher.publish_outbox(partition)

    async def _run_incident_maintenance(self, sender: Sender) -> None:
        """Propagate verdicts, delete expired incidents, and purge Redis's persistence files.

        Propagation comes first, so that a day's verdicts reach later days before it is deleted.
        """
        maintenance = self._maintenance
        try:
            forwarded_records = await asyncio.to_thread(
                maintenance.collect_propagated_events, self.owned_partitions
            )
            await send_forwarded_records(forwarded_records, sender, self.broker)
        except BaseException:
            maintenance.reset_propagators()
            raise
        await asyncio.to_thread(
            maintenance.delete_expired_incidents, self._lag_monitor.caught_up_partitions
        )
        if 0 in self.owned_partitions:  # so that only one worker does it
            await asyncio.to_thread(self._file_purger.purge_if_due)


async def _wait_until_set(event: threading.Event) -> None:
    while not event.is_set():
        await asyncio.sleep(_STOP_POLL_INTERVAL_SECONDS)
