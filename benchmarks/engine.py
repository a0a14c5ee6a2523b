"""Benchmarks of the engine on one core, with no services."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import baselines
from benchmarks.inputs import (
    BenchmarkInputs,
    ResultRow,
    count_posts,
    encode_records,
    measure_seconds,
)
from spreadwatch.core.events import encode_json
from spreadwatch.engine.engine import Engine
from spreadwatch.engine.event_kinds.decoding import decode_events
from spreadwatch.model.model import Model
from spreadwatch.training.fit.model_cache import SHIPPED_MODEL_DIRECTORIES
from spreadwatch.training.refresh.refresher import Refresher

BATCH_SIZE = 1000  # records; the same as the baseline's


def score_records(
    inputs: BenchmarkInputs, records: list[bytes], refresher: Refresher | None = None
) -> Engine:
    """Decode and score the JSON `records` in batches with a new engine, and return the engine.

    Pass each batch's result to `refresher` if there is one; otherwise encode the alerts.
    """
    engine = Engine("benchmark", inputs.model)
    for start_index in range(0, len(records), BATCH_SIZE):
        events = decode_events(records[start_index : start_index + BATCH_SIZE])
        if refresher:
            refresher.observe_result(engine.process_batch(events))
        else:
            encode_json(engine.process(events).alerts)
    return engine


def measure_microseconds_per_post(
    inputs: BenchmarkInputs, records: list[bytes], repeat_count: int = 5
) -> float:
    """Return the median time to score `records`, in microseconds for each post."""
    return (
        measure_seconds(partial(score_records, inputs, records), repeat_count)
        / count_posts(records)
        * 1e6
    )


def measure_engine(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure the engine against the baseline and on large inputs, and time a refresh."""
    real_records = encode_records(inputs.charliehebdo_events)
    score_records(inputs, real_records)
    # Alternate the two, so that a load spike on the machine affects both.
    pairs = [
        (
            1e6 / measure_microseconds_per_post(inputs, real_records, 1),
            baselines.measure_baseline_rate(real_records),
        )
        for _ in range(7)
    ]
    engine_rate, baseline_rate = np.median(pairs, 0)
    measurement = (
        f"{engine_rate / baseline_rate:.1f}x"
        f" ({engine_rate:,.0f} against {baseline_rate:,.0f} posts/s)"
    )
    yield ResultRow("**engine against the cached baseline**", measurement)

    pairs = [
        (
            measure_microseconds_per_post(inputs, inputs.medium_records),
            measure_microseconds_per_post(inputs, inputs.large_records, 1),
        )
        for _ in range(7)
    ]
    medium_microseconds, large_microseconds = np.median(pairs, 0)
    measurement = (
        f"{large_microseconds / medium_microseconds:.2f}x"
        f" ({large_microseconds:.1f} against {medium_microseconds:.1f} µs)"
    )
    yield ResultRow("cost per post: 1,000,000 posts against 100,000", measurement)

    hub_events = inputs.generate_hub_events()
    ratio = measure_microseconds_per_post(inputs, encode_records(hub_events)) / min(
        medium_microseconds, 1e6 / engine_rate
    )
    yield ResultRow("cost per post: a hub with 100,000 repliers", f"{ratio:.2f}x")

    refresh_seconds = []
    for records in real_records, inputs.medium_records, inputs.large_records:
        refresher = Refresher("benchmark", inputs.model)
        score_records(inputs, records, refresher)
        refresh_seconds.append(measure_seconds(partial(refresher.refresh_model, inputs.model), 1))
    measurement = (
        f"{refresh_seconds[1]:.2f} s at 100,000 posts, {refresh_seconds[2]:.2f} s at 1,000,000"
    )
    yield ResultRow("a refresh", measurement)


def measure_encoder(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure the engine's throughput with the multilingual model, against the starter.

    It is timed once, since a second pass would find every embedding in the cache.
    """
    real_records, multilingual_inputs = (
        encode_records(inputs.charliehebdo_events),
        BenchmarkInputs(inputs.pheme_source, inputs.directory, inputs.exit_stack),
    )
    multilingual_inputs.model = Model.load(SHIPPED_MODEL_DIRECTORIES["multilingual"])
    score_records(multilingual_inputs, inputs.medium_records[:500])
    multilingual_rate, starter_rate = (
        1e6 / measure_microseconds_per_post(multilingual_inputs, real_records, 1),
        1e6 / measure_microseconds_per_post(inputs, real_records),
    )
    measurement = f"{multilingual_rate:,.0f} posts/s, against the starter's {starter_rate:,.0f}"
    yield ResultRow("engine with the multilingual model", measurement)
