"""Benchmarks of how an erasure, and fact-check propagation between days, scale with input size."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.inputs import BenchmarkInputs, ResultRow, measure_seconds
from spreadwatch.core.events import Erase
from spreadwatch.stream.store.connection import connect_to_redis
from spreadwatch.stream.store.redis import RedisStore
from tests.deployment import run_cli
from tests.events import make_fact_check, make_post, make_timestamp, write_events
from tests.services import RedisServer
from tests.stream.batches import apply_events, make_partition

_MINUTES_PER_DAY, _FACT_CHECK_COUNT = 24 * 60, 1000


def measure_scaling(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure how the times of an erasure and of propagation grow with ten times the input."""
    small_seconds, large_seconds = (
        median(_time_erasure(inputs, post_count) for _ in range(3)) for post_count in (1000, 10_000)
    )
    yield _compare_times(
        "erasing 10,000 posts in one thread against 1,000", large_seconds, small_seconds
    )
    one_day_seconds, small_seconds, large_seconds = (
        _time_propagation(inputs, day_count) for day_count in (1, 30, 300)
    )
    yield _compare_times(
        "carrying fact-checks through 300 days against 30",
        large_seconds - one_day_seconds,
        small_seconds - one_day_seconds,
    )


def _compare_times(description: str, large_seconds: float, small_seconds: float) -> ResultRow:
    """Return a row with the ratio of the two durations, which is about 10 for linear growth."""
    ratio = large_seconds / small_seconds
    measurement = f"{ratio:.1f}x ({large_seconds:.2f} against {small_seconds:.2f} s)"
    return ResultRow(description, measurement)


def _time_erasure(inputs: BenchmarkInputs, post_count: int) -> float:
    """Return the seconds to erase, in Redis, a user with `post_count` posts in one thread.

    Each of the posts is quoted by a reply.
    """
    events = []
    for index in range(post_count):
        text = f"Update {index} from the road beside the bridge"
        events.append(make_post(str(index), "alice", "0", text=text))
        events.append(make_post(f"reply{index}", f"user{index}", "0", text=f'"{text}" is this so?'))
    with RedisServer() as server, connect_to_redis(server.url) as client:
        apply_events(worker := make_partition(RedisStore(client, "bench"), inputs.model), events)
        return measure_seconds(
            partial(apply_events, worker, [Erase("flood", "alice", make_timestamp(5))]), 1
        )


def _time_propagation(inputs: BenchmarkInputs, day_count: int) -> float:
    """Return the seconds to run a feed of fact-checks, then two posts on each of `day_count` days.

    The feed has no retention limit.
    """
    fact_checks = [
        make_fact_check(f"The dam at site {index} has burst and the valley is flooded", minute=0)
        for index in range(_FACT_CHECK_COUNT)
    ]
    posts = [
        make_post(str(index), "ann", minute=index // 2 * _MINUTES_PER_DAY)
        for index in range(2 * day_count)
    ]
    path = write_events(inputs.directory / "days.jsonl", [*fact_checks, *posts])
    return measure_seconds(partial(run_cli, "run", path, "--roll", "1d", "--json"))
