"""Benchmarks of a real worker process between a real broker and Redis."""

import asyncio
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx
import numpy as np
import psutil
from msgspec.structs import replace

from benchmarks.engine import measure_microseconds_per_post
from benchmarks.inputs import (
    BenchmarkInputs,
    ResultRow,
    count_posts,
    encode_records,
    measure_seconds,
)
from spreadwatch.app.sending import open_events_producer
from spreadwatch.console.lists import LISTS
from spreadwatch.core.events import Verdict
from spreadwatch.engine.engine import Engine
from spreadwatch.queries.restoration import restore_engine
from spreadwatch.replay.generated import generate_incident
from spreadwatch.replay.timeline import EncodedBatch
from spreadwatch.stream.processing.batches import RecordBatch
from spreadwatch.stream.store.connection import connect_to_redis
from spreadwatch.stream.store.redis import RedisStore
from spreadwatch.training.fit.model_cache import STARTER_DIRECTORY
from tests.deployment import Deployment
from tests.services import RedisServer, reserve_port, wait_until
from tests.stream.batches import make_partition

_PARTITIONS = range(4)
_QUIX_PYTHON = ".venv/quix/bin/python"
_DRAIN_TIMEOUT_SECONDS = 300
_QUIX_TIMEOUT_SECONDS = 120
_HTTP_TIMEOUT_SECONDS = 120
_LAST_COMMIT_TIMEOUT_SECONDS = 60
_PACED_BATCH_SIZE, _PACED_DURATION_SECONDS = 10, 20  # of the latency benchmark
_POLL_INTERVAL_SECONDS = 2  # of an open console page


@contextmanager
def create_deployment(inputs: BenchmarkInputs) -> Iterator[Deployment]:
    """Yield a deployment with a new Redis server and a unique topic prefix."""
    prefix = f"bench-{time.time_ns()}"
    with (
        RedisServer() as redis,
        Deployment(
            inputs.kafka_address, redis.url, prefix, STARTER_DIRECTORY, inputs.directory
        ) as deployment,
    ):
        yield deployment


def count_committed_records(deployment: Deployment) -> int:
    """Return the sum of the offsets that the store has committed, over all partitions."""
    return sum(map(deployment.store.get_offset, _PARTITIONS))


def time_drain(deployment: Deployment, event_count: int, worker_count: int = 1) -> float:
    """Start `worker_count` workers, and wait until they have committed `event_count` events.

    Return the seconds from the assignment of partitions to the publication of the last alert.
    """
    workers = [deployment.start_worker() for _ in range(worker_count)]
    wait_until(lambda: any("scoring partitions" in worker.log.read_text() for worker in workers))
    start_time = time.perf_counter()
    wait_until(
        lambda: (
            count_committed_records(deployment) >= event_count
            and not any(map(deployment.store.get_outbox, _PARTITIONS))
        ),
        _DRAIN_TIMEOUT_SECONDS,
    )
    return time.perf_counter() - start_time


def time_replay(deployment: Deployment, inputs: BenchmarkInputs, records: list[bytes]) -> float:
    """Send `records` with `spreadwatch replay` at maximum speed, and return the seconds taken."""
    path = inputs.write_records("events.jsonl", records)
    return measure_seconds(partial(deployment.run_cli, "replay", path, "--speed", "max"), 1)


def measure_worker_rate(
    inputs: BenchmarkInputs, records: list[bytes], worker_count: int = 1
) -> tuple[float, list[float]]:
    """Score `records` in a new deployment; return posts a second, and each worker's event share."""
    with create_deployment(inputs) as deployment:
        time_replay(deployment, inputs, records)
        elapsed_seconds = time_drain(deployment, len(records), worker_count)
        shares = [
            worker.get_metric("events_total") / len(records) for worker in deployment.processes
        ]
    return count_posts(records) / elapsed_seconds, shares


def measure_throughput(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Compare the throughput of the worker and of Quix's counter, alternating on the same topic."""
    records, pairs = inputs.pheme_records, []
    for _ in range(5):
        with create_deployment(inputs) as deployment:
            time_replay(deployment, inputs, records)
            quix_rate = _measure_quix_rate(deployment, len(records))
            pairs.append((len(records) / time_drain(deployment, len(records)), quix_rate))
    worker_rate, quix_rate = np.median(pairs, 0)
    measurement = (
        f"{worker_rate / quix_rate:.2f}x ({worker_rate:,.0f} against {quix_rate:,.0f} records/s)"
    )
    yield ResultRow("**pipeline against Quix Streams' counter**", measurement)


def _measure_quix_rate(deployment: Deployment, record_count: int) -> float:
    """Run the Quix counter on `record_count` events, and return its records a second."""
    script = Path(__file__).with_name("quix_counter.py")
    command = [
        _QUIX_PYTHON,
        script,
        deployment.broker.servers,
        deployment.broker.events_topic,
        str(record_count),
        deployment.directory,
    ]
    return float(subprocess.check_output(command, timeout=_QUIX_TIMEOUT_SECONDS))


def measure_load_distribution(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure the pipeline on 1,000 incidents, with two workers, and on a verdict on a hub."""
    one_incident_rate, _ = measure_worker_rate(inputs, inputs.medium_records)
    many_incidents_rate, _ = measure_worker_rate(
        inputs,
        encode_records(
            event for seed in range(1000) for event in generate_incident(100, seed).events()
        ),
    )
    measurement = (
        f"{one_incident_rate / many_incidents_rate:.2f}x"
        f" ({1e6 / many_incidents_rate:.0f} against {1e6 / one_incident_rate:.0f} µs)"
    )
    yield ResultRow("cost per post: 1,000 incidents against one", measurement)

    copied_records = encode_records(
        replace(event, incident=f"copy-{copy_index}")
        for copy_index in range(8)
        for event in inputs.charliehebdo_events
    )
    (one_worker_rate, _), (two_worker_rate, shares) = (
        measure_worker_rate(inputs, copied_records),
        measure_worker_rate(inputs, copied_records, worker_count=2),
    )
    measurement = (
        f"{shares[0]:.0%} and {shares[1]:.0%} of the events,"
        f" at {two_worker_rate / one_worker_rate:.2f}x one's rate"
    )
    yield ResultRow("two workers on eight incidents", measurement)

    with create_deployment(inputs) as deployment:
        hub_events = inputs.generate_hub_events()
        deployment.send_events(hub_events)
        time_drain(deployment, len(hub_events))
        start_time = time.perf_counter()
        deployment.send_events(
            [Verdict("hub", hub_events[0].thread_id, True, hub_events[-1].created_at)]
        )
        wait_until(lambda: count_committed_records(deployment) > len(hub_events))
        elapsed_seconds = time.perf_counter() - start_time
    yield ResultRow("a verdict on that hub's thread, to Redis", f"{elapsed_seconds:.2f} s")


def measure_latency(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure the latency from producing an event to its commit, with a refresher running.

    Ten posts are sent every 5 ms for 20 s. Redis keyspace notifications signal each commit.
    """
    records, send_times, commit_times = (
        encode_records(generate_incident(40_000, 4, "paced").events()),
        [],
        [],
    )

    async def send_records() -> None:
        async with open_events_producer(deployment.broker, {"paced": 0}) as producer:
            start_time = time.perf_counter()
            for start_index in range(0, len(records), _PACED_BATCH_SIZE):
                await asyncio.sleep(
                    start_time
                    + start_index / len(records) * _PACED_DURATION_SECONDS
                    - time.perf_counter()
                )
                batch = records[start_index : start_index + _PACED_BATCH_SIZE]
                send_times.extend([time.perf_counter()] * len(batch))
                await producer.send_batch(EncodedBatch(["paced"] * len(batch), batch))

    def record_commit_times() -> None:
        while len(commit_times) < len(records):
            subscription.get_message(timeout=1)
            offset = deployment.store.get_offset(0)
            commit_times.extend([time.perf_counter()] * (offset - len(commit_times)))

    with create_deployment(inputs) as deployment:
        refresher = deployment.start_process("refresh", "--refresh-every", "30m")
        wait_until(deployment.start_worker().is_healthy)
        wait_until(lambda: "refreshing" in refresher.log.read_text())
        deployment.store.redis.config_set("notify-keyspace-events", "K$")
        subscription = deployment.store.redis.pubsub()
        subscription.subscribe(
            f"__keyspace@0__:{deployment.store.keys.get_partition_prefix(0)}offset"
        )
        watcher = threading.Thread(target=record_commit_times, daemon=True)
        watcher.start()
        asyncio.run(send_records())
        watcher.join(_LAST_COMMIT_TIMEOUT_SECONDS)
        swap_count = len(deployment.store.get_model_swaps("paced")) - 1
    median_ms, p99_ms = np.percentile(np.subtract(commit_times, send_times), [50, 99]) * 1000
    measurement = f"{p99_ms:.0f} ms (median {median_ms:.0f} ms, {swap_count} model swaps)"
    yield ResultRow("produce to Redis at 2,000 posts/s, p99", measurement)


def measure_large_incident(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure `replay`, memory, a restore, commands and the console on 1,000,000 posts."""
    records = inputs.large_records
    with create_deployment(inputs) as deployment:
        replay_seconds = time_replay(deployment, inputs, records)
        worker_seconds = time_drain(deployment, len(records))
        measurement = (
            f"{worker_seconds / replay_seconds:.1f}x"
            f" ({len(records) / replay_seconds:,.0f} events/s, start to end)"
        )
        yield ResultRow("`replay` flat out against the worker", measurement)
        worker_bytes_per_post = psutil.Process(deployment.processes[0].pid).memory_info().rss / 1e6
        redis_bytes_per_post = deployment.store.redis.info()["used_memory"] / 1e6
        measurement = (
            f"{worker_bytes_per_post:.0f} B in the worker, {redis_bytes_per_post:.0f} B in Redis"
        )
        yield ResultRow("memory per post at 1,000,000", measurement)
        elapsed_seconds = measure_seconds(
            lambda: restore_engine(deployment.store, Engine("large", inputs.model))
        )
        # Microseconds for each post, which for 1,000,000 posts equals the total in seconds.
        engine_seconds = measure_microseconds_per_post(inputs, records, 1)
        measurement = (
            f"{worker_seconds / elapsed_seconds:.1f}x the worker,"
            f" {engine_seconds / elapsed_seconds:.1f}x the bare engine"
        )
        yield ResultRow("restoring 1,000,000 posts against scoring them", measurement)
        for command in ("user", "large", "1"), ("top", "large"), ("status",):
            elapsed_seconds = measure_seconds(partial(deployment.run_cli, *command))
            yield ResultRow(f"`{command[0]}` on that incident", f"{elapsed_seconds:.2f} s")
        elapsed_seconds = measure_seconds(partial(deployment.run_cli, "claims", "large"), 1)
        yield ResultRow("`claims` on that incident, which restores it", f"{elapsed_seconds:.1f} s")
        yield from _measure_console_calls(deployment)
        elapsed_seconds = measure_seconds(partial(deployment.run_cli, "erase", "1", "--yes"), 1)
        yield ResultRow("`erase` of that incident's busiest user", f"{elapsed_seconds:.1f} s")


def measure_paced_restore(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Compare restore times for 1,000,000 posts committed one at a time and as one backlog.

    No broker is used.
    """
    records = [
        SimpleNamespace(offset=offset, value=record, timestamp=0)
        for offset, record in enumerate(inputs.large_records)
    ]

    def time_restore(store: RedisStore) -> float:
        return measure_seconds(lambda: restore_engine(store, Engine("large", inputs.model)), 1)

    with RedisServer() as server, connect_to_redis(server.url) as client:
        stores = {
            batch_size: RedisStore(client, f"by-{batch_size}") for batch_size in (len(records), 1)
        }
        for batch_size, store in stores.items():
            worker = make_partition(store, inputs.model)
            for start_index in range(0, len(records), batch_size):
                worker.process_batch(
                    RecordBatch(
                        start_index,
                        start_index + batch_size,
                        records[start_index : start_index + batch_size],
                    )
                )
                worker.commits.clear()
        backlog_seconds, paced_seconds = np.median(
            [list(map(time_restore, stores.values())) for _ in range(5)], 0
        )
    measurement = (
        f"{paced_seconds / backlog_seconds:.2f}x"
        f" ({paced_seconds:.1f} against {backlog_seconds:.1f} s)"
    )
    description = "restoring 1,000,000 posts that came one at a time, against a backlog"
    yield ResultRow(description, measurement)


def _open_console(deployment: Deployment) -> httpx.Client:
    """Start a console in `deployment`, and return an HTTP client for its API."""
    console = deployment.start_process("console", "--port", port := reserve_port())
    wait_until(lambda: "The console is at" in console.log.read_text())
    return httpx.Client(
        base_url=f"http://127.0.0.1:{port}/api/", timeout=_HTTP_TIMEOUT_SECONDS, trust_env=False
    )


def _measure_console_calls(deployment: Deployment) -> Iterator[ResultRow]:
    """Time the console's first load of the incident "large", and every list and page of it.

    The calls are for the busiest user, thread and claim, and a search phrase with no matches.
    """

    def call_api(path: str, **overrides: object) -> Any:
        parameters = {
            "incident": "large",
            "user": "1",
            "q": "nobody at all",
            "limit": 25,
        } | overrides
        if path == "rows":
            return client.post(path, json=parameters).raise_for_status().json()
        return client.get(path, params=parameters).raise_for_status().json()

    with _open_console(deployment) as client:
        first_response_seconds = measure_seconds(
            lambda: (call_api("pulse"), call_api("ranking", alerted=True)), 1
        )
        total_seconds = first_response_seconds + measure_seconds(partial(call_api, "incident"), 1)
        measurement = (
            f"{total_seconds:.1f} s;"
            f" its counts and top alerts show after {first_response_seconds:.2f} s"
        )
        yield ResultRow("opening it in a console that has just started", measurement)
        search_seconds = measure_seconds(partial(call_api, "order", list="found-posts"), 1)
        claim_id = call_api("order", list="claims", q="")["keys"][0]
        paths = "incidents pulse incident alerts ranking search user posts threads thread claims"
        paths += " claim spread"
        calls = {
            path: partial(call_api, path, claim=claim_id, thread=claim_id) for path in paths.split()
        }
        for name in LISTS:
            list_parameters = {
                "list": name,
                "of": "1" if name in ("posts", "neighbours") else claim_id,
            }
            calls[f"order?list={name}"] = partial(call_api, "order", **list_parameters, limit=300)
            keys = call_api("order", **list_parameters, q="")["keys"] if "found" not in name else []
            calls[f"rows?list={name}"] = partial(call_api, "rows", **list_parameters, keys=keys)
        slowest_seconds, path = max(
            (measure_seconds(call, 5), path) for path, call in calls.items()
        )
    measurement = (
        f"{slowest_seconds * 1000:.0f} ms (`/api/{path}`);"
        f" text search is ready {search_seconds:.1f} s later"
    )
    yield ResultRow("slowest console call on that incident", measurement)


def measure_console_load(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure the throughput that a saturated worker loses while an incident page polls the API."""
    records = inputs.large_records[:400_000]

    def time_scoring(is_polled: bool) -> float:
        with create_deployment(inputs) as deployment, _open_console(deployment) as client:
            stop = threading.Event()

            def poll_console() -> None:
                while is_polled and not stop.wait(_POLL_INTERVAL_SECONDS):
                    parameters = {"incident": "large", "list": "alerts", "limit": 300}
                    *_, order_response = (
                        client.get(path, params=parameters)
                        for path in ("pulse", "incident", "order")
                    )
                    client.post(
                        "rows",
                        json=parameters | {"keys": order_response.json().get("keys", [])[:15]},
                    )

            time_replay(deployment, inputs, records)
            (poller := threading.Thread(target=poll_console)).start()
            elapsed_seconds = time_drain(deployment, len(records))
            stop.set()
            poller.join()
            return elapsed_seconds

    throughput_loss = 1 - np.median([time_scoring(False) / time_scoring(True) for _ in range(3)])
    yield ResultRow("scoring lost to an open console", f"{throughput_loss:.0%}")
