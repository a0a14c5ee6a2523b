"""Benchmarks of the services around the worker: `status`, `deliver` and a live feed."""

import threading
import time
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from benchmarks.inputs import BenchmarkInputs, ResultRow, measure_seconds
from benchmarks.pipeline import create_deployment, time_drain, time_replay
from spreadwatch.replay.generated import generate_incident
from tests.bluesky import FakeJetstream
from tests.endpoint import SECRET, FakeWebhookServer
from tests.services import wait_until
from tests.stream.batches import apply_events, make_partition


def measure_status(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Time `status` on a store with 30,000 incidents."""
    first_post = generate_incident(100, 1).posts[0]
    with create_deployment(inputs) as deployment:
        deployment.send_events([first_post])
        events = [replace(first_post, incident=f"incident-{index}") for index in range(30_000)]
        apply_events(make_partition(deployment.store, inputs.model), events)
        elapsed_seconds = measure_seconds(partial(deployment.run_cli, "status"))
    yield ResultRow("`status` with 30,000 incidents", f"{elapsed_seconds:.2f} s")


def measure_delivery(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure the throughput of `deliver` on a backlog, to a webhook that responds immediately."""
    records = inputs.medium_records
    with create_deployment(inputs) as deployment, FakeWebhookServer() as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        time_replay(deployment, inputs, records)
        worker_seconds, alert_count = (
            time_drain(deployment, len(records)),
            len(deployment.read_alerts()),
        )
        deployment.env["SPREADWATCH_DELIVER_SECRET"] = SECRET
        deployment.start_process("deliver", endpoint.url, "--replays")
        wait_until(
            lambda: (
                sum(body.count(b'"sequence"') for body, _ in endpoint.accepted_requests)
                >= alert_count
            )
        )
        delivery_seconds = endpoint.request_times[-1] - endpoint.request_times[0]
        endpoint.shutdown()
    measurement = (
        f"{worker_seconds / delivery_seconds:.1f}x ({alert_count / delivery_seconds:,.0f} alerts/s)"
    )
    yield ResultRow("`deliver` against the worker that raised the alerts", measurement)


def measure_live_feed(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure a live feed's throughput on a backlog from a local Jetstream server.

    Every thread is kept, and Bluesky API look-ups are off.
    """
    posts = {
        post.id: replace(post, user_id=f"did:plc:{post.user_id}")
        for post in generate_incident(50_000, 8).posts
    }
    with create_deployment(inputs) as deployment, FakeJetstream() as server:
        deployment.env["SPREADWATCH_BLUESKY_API"] = "off"
        deployment.env["SPREADWATCH_STATE_FOLDER"] = str(inputs.directory / "feeds")
        for post in posts.values():
            server.create_post(post, posts)
        wait_until(deployment.start_worker().is_healthy)
        deployment.start_process("replay", f"{server.url}?cursor=1")
        wait_until(lambda: server.connection_cursors)
        start_time = time.perf_counter()
        wait_until(lambda: deployment.count_posts() == len(posts))
        elapsed_seconds = time.perf_counter() - start_time
    yield ResultRow(
        "a live feed, from Jetstream to Redis", f"{len(posts) / elapsed_seconds:,.0f} posts/s"
    )
