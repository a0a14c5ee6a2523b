"""Serves the console for an in-process pipeline, or for one that uses Redis and Kafka."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache

import uvicorn

from spreadwatch.app.decision_channel import KafkaDecisionChannel
from spreadwatch.app.in_process import InProcessPipeline
from spreadwatch.app.model_selector import load_model
from spreadwatch.console.address import Listener
from spreadwatch.console.app import build_app
from spreadwatch.console.backend import Backend
from spreadwatch.core import days
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.model.card import ModelCard
from spreadwatch.model.model import Model
from spreadwatch.output.terminal import print_diagnostic
from spreadwatch.stream.gc_tuning import tune_garbage_collector
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.processing.model_cache import ReaderModelCache
from spreadwatch.stream.store.connection import REDIS_ERRORS
from spreadwatch.stream.store.model_registry import ModelRegistry
from spreadwatch.stream.store.redis import RedisStore

_LAG_POLL_INTERVAL_SECONDS = 2
_EVICTION_INTERVAL_SECONDS = 2
_PRELOAD_INTERVAL_SECONDS = 15
_GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS = 2
_THREAD_JOIN_TIMEOUT_SECONDS = 5
_CARD_CACHE_SIZE = 64


def serve_in_process_console(
    listener: Listener, pipeline: InProcessPipeline, replay_ended: threading.Event
) -> AbstractContextManager[None]:
    """Return a context manager that serves the console for the in-process `pipeline`."""
    backend = Backend(
        pipeline.store,
        pipeline.selector.select_model,
        pipeline,
        lambda _: 0,
        pipeline.get_refresh_cards,
        replay_ended,
    )
    return _run_server(listener, backend)


@contextmanager
def serve_redis_console(
    listener: Listener,
    store: RedisStore,
    broker: Broker,
    replay_ended: threading.Event | None = None,
) -> Iterator[None]:
    """Serve the console until the context exits. It reads `store`, and sends to `broker`."""
    models, stop_event = (
        ReaderModelCache(ModelRegistry(store), load_model("starter")),
        threading.Event(),
    )
    lag_by_partition: dict[int, int] = {}

    def get_base_model(incident: str) -> Model:
        models.poll_registry()
        return models.get_base_model(incident)

    def get_lag(incident: str) -> int | None:
        """Return the last measured lag of the partition of `incident`, or None if unknown."""
        return lag_by_partition.get(store.get_partitions([incident]).get(incident, -1))

    def get_refresh_cards(incident: str) -> list[ModelCard]:
        return load_cards(incident, store.require_metadata(incident).refreshed)

    @lru_cache(_CARD_CACHE_SIZE)
    def load_cards(incident: str, latest_version: str) -> list[ModelCard]:
        """Return the cards of the refreshes of `incident`, cached by `latest_version`."""
        return [card for _, card in models.registry.get_cards(incident)] if latest_version else []

    def poll_lag() -> None:
        """Measure each partition's lag periodically, until `stop_event` is set.

        This runs on its own thread, so that an unreachable broker delays no request.
        """
        from spreadwatch.stream.kafka.backlog import measure_backlog  # slow to import

        nonlocal lag_by_partition
        while not stop_event.is_set():
            try:
                lag_by_partition = asyncio.run(measure_backlog(store, broker))
            except (SpreadwatchError, *REDIS_ERRORS):
                lag_by_partition = {}
            stop_event.wait(_LAG_POLL_INTERVAL_SECONDS)

    def preload_latest_incident() -> None:
        """Keep the most recently updated incident cached: it is the likeliest to be requested."""
        previous_incident = None
        while not stop_event.is_set():
            with suppress(SpreadwatchError, *REDIS_ERRORS):
                ended_days = days.get_ended_days(partitions := store.get_partitions())
                metadata_by_incident = store.get_metadata_by_incident(
                    {
                        incident: partition
                        for incident, partition in partitions.items()
                        if incident not in ended_days
                    }
                )
                update_times = {
                    incident: metadata.updated
                    for incident, metadata in metadata_by_incident.items()
                }
                if update_times:
                    with backend.open_incident(
                        max(update_times, key=update_times.__getitem__)
                    ) as queries:
                        if previous_incident == queries.incident:
                            # A search builds the index of screen names.
                            queries.users.search_ids("", 1)
                        previous_incident = queries.incident
            stop_event.wait(_PRELOAD_INTERVAL_SECONDS)

    backend = Backend(
        store,
        get_base_model,
        KafkaDecisionChannel(store, broker),
        get_lag,
        get_refresh_cards,
        replay_ended or threading.Event(),
    )
    for task in poll_lag, preload_latest_incident:
        threading.Thread(target=task, daemon=True).start()
    try:
        with _run_server(listener, backend):
            yield
    finally:
        stop_event.set()


@contextmanager
def _run_server(listener: Listener, backend: Backend) -> Iterator[None]:
    """Run the HTTP server and cache eviction on background threads until the context exits."""

    def evict_periodically() -> None:
        while not server.should_exit:
            with suppress(SpreadwatchError, *REDIS_ERRORS):
                backend.history_cache.evict_stale_entries()
            time.sleep(_EVICTION_INTERVAL_SECONDS)

    app = build_app(backend, listener.token, listener.user_header)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS,
    )
    server = uvicorn.Server(config)
    server_thread = threading.Thread(target=server.run, args=([listener.socket],), daemon=True)
    tune_garbage_collector()
    server_thread.start()
    threading.Thread(target=evict_periodically, daemon=True).start()
    print_diagnostic(f"The console is at {listener.url}", "bold")
    try:
        yield
    finally:
        server.should_exit = True
        server_thread.join(_THREAD_JOIN_TIMEOUT_SECONDS)
