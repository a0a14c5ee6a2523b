"""A benchmark of memory over 14 days of a continuous feed, with every process running."""

import random
import time
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import psutil

from benchmarks.inputs import BenchmarkInputs, ResultRow
from spreadwatch.core.events import Verdict
from spreadwatch.replay.generated import generate_incident
from spreadwatch.training.fit.model_cache import STARTER_DIRECTORY
from tests.bluesky import FakeJetstream
from tests.deployment import Deployment, fetch_url
from tests.events import START_TIME
from tests.replay.formats import make_bluesky_uri
from tests.services import RedisServer, reserve_port, wait_until

_DAY_COUNT, _TOTAL_POST_COUNT, _VERDICTS_PER_DAY = 14, 1_000_000, 200
_REFERENCE_DAY = 5  # counted from 1; the last day's memory is compared with this day's
_LATE_DAY_COUNT, _LATE_REPLIES_PER_DAY = 5, 100
_CLOCK_TOLERANCE_SECONDS = 60
_STARTUP_TIMEOUT_SECONDS, _DAY_TIMEOUT_SECONDS = 120, 300
_SAMPLE_DELAY_SECONDS = 5  # before each day's memory is read
_MIDNIGHT = START_TIME.replace(hour=0)


def _send_day(server: FakeJetstream, day_index: int, deferred_by_day: list) -> list[Verdict]:
    """Publish the generated posts of day `day_index` on `server`, and return the day's verdicts.

    The threads span the whole day. Some replies are appended to `deferred_by_day`, with their root
    posts, and are published over the next `_LATE_DAY_COUNT` days. One post in 50 is deleted.
    """
    incident, rng = (
        generate_incident(_TOTAL_POST_COUNT // _DAY_COUNT + 1, 100 + day_index),
        random.Random(day_index),
    )
    on_time_posts, day_start = (
        {post.id: post for post in incident.posts},
        _MIDNIGHT + timedelta(days=day_index),
    )
    late_replies = [
        post for post in incident.posts if post.parent_id == post.thread_id and not post.repost
    ]
    for post in (late_replies := rng.sample(late_replies, _LATE_DAY_COUNT * _LATE_REPLIES_PER_DAY)):
        del on_time_posts[post.id]
    posts_by_id = {post.id: post for post in incident.posts}
    for post in incident.posts:
        post.user_id = f"did:plc:{day_index % 3}-{post.user_id}"
        if post.parent_id and (
            post.parent_id not in on_time_posts or posts_by_id[post.parent_id].repost
        ):
            post.parent_id = post.thread_id
    outgoing_posts = list(on_time_posts.values())
    for earlier_roots, pending_replies in deferred_by_day[-_LATE_DAY_COUNT:]:
        for post in (pending_replies.pop() for _ in range(_LATE_REPLIES_PER_DAY)):
            outgoing_posts.insert(rng.randrange(len(outgoing_posts)), post)
            posts_by_id[post.thread_id] = earlier_roots[post.thread_id]
    deferred_by_day.append(
        ({post.thread_id: posts_by_id[post.thread_id] for post in late_replies}, late_replies)
    )
    for post_index, post in enumerate(outgoing_posts):
        post.created_at = day_start + timedelta(days=post_index / len(outgoing_posts))
        server.create_post(post, posts_by_id)
        if post_index % 50 == 49:
            server.delete_post(outgoing_posts[post_index - 40], post.created_at)
    judged_roots = [
        posts_by_id[thread_id]
        for thread_id in rng.sample(sorted(incident.verdicts), _VERDICTS_PER_DAY)
    ]
    incident_name = f"sky@{day_start:%F}"
    return [
        Verdict(
            incident_name,
            make_bluesky_uri(root),
            incident.verdicts[root.id].rumour,
            outgoing_posts[-1].created_at,
        )
        for root in judged_roots
    ]


def _has_reached(deployment: Deployment, incident: str, timestamp: float) -> bool:
    """Return whether the last stored post of `incident` is no older than `timestamp` - 60 s."""
    metadata = deployment.store.get_metadata(incident)
    return bool(metadata and metadata.totals.clock >= timestamp - _CLOCK_TOLERANCE_SECONDS)


def measure_memory_growth(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Compare the memory of each process and of Redis on the last day with the reference day's."""
    port, daily_bytes, deferred_by_day = reserve_port(), [], []
    with (
        RedisServer() as redis,
        FakeJetstream() as server,
        Deployment(
            inputs.kafka_address, redis.url, "fortnight", STARTER_DIRECTORY, inputs.directory
        ) as deployment,
    ):
        feed_arguments = (
            f"{server.url}?cursor=1",
            "--incident",
            "sky",
            "--retention",
            "3d",
            "--bluesky-api",
            "off",
        )
        processes = {"worker": deployment.start_worker("--retention", "3d")}
        wait_until(processes["worker"].is_healthy, _STARTUP_TIMEOUT_SECONDS)
        state_arguments = (
            ("--state", inputs.directory / name) for name in ("replay.sqlite", "run.sqlite")
        )
        processes |= {
            "`replay`": deployment.start_process("replay", *feed_arguments, *next(state_arguments)),
            "refresher": deployment.start_process("refresh"),
            "console": deployment.start_process("console", "--port", port),
        }
        standalone_arguments = "--kafka", "", "--redis", "", "--scores", inputs.directory / "scores"
        processes["`run` with no services"] = deployment.start_process(
            "run", *feed_arguments, *next(state_arguments), *standalone_arguments
        )
        for day_index in range(_DAY_COUNT):
            verdicts = _send_day(server, day_index, deferred_by_day)
            name, end_time = verdicts[0].incident, verdicts[0].created_at.timestamp()
            wait_until(partial(_has_reached, deployment, name, end_time), _DAY_TIMEOUT_SECONDS)
            deployment.send_events(verdicts)
            deployment.wait_until_drained()
            fetch_url(f"http://127.0.0.1:{port}/api/claims?incident={name}")
            wait_until(lambda: len(deployment.store.list_incidents()) <= 4)
            time.sleep(_SAMPLE_DELAY_SECONDS)
            resident_bytes = {
                process_name: psutil.Process(process.pid).memory_info().rss
                for process_name, process in processes.items()
            }
            daily_bytes.append(
                resident_bytes | {"Redis": deployment.store.redis.info("memory")["used_memory"]}
            )
    for name, last_bytes in daily_bytes[-1].items():
        reference_bytes = daily_bytes[_REFERENCE_DAY - 1][name]
        measurement = (
            f"{last_bytes / reference_bytes:.2f}x"
            f" ({last_bytes / 1e6:.0f} against {reference_bytes / 1e6:.0f} MB)"
        )
        yield ResultRow(f"memory on day 14 against day 5: {name}", measurement)
