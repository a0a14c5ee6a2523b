"""Benchmarks of the engine's cost for new threads and for fact-checks."""

import csv
import random
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from benchmarks.engine import BATCH_SIZE, measure_microseconds_per_post, score_records
from benchmarks.inputs import BenchmarkInputs, ResultRow, encode_records, measure_seconds
from spreadwatch.core.events import MIN_EVENT_TIME, FactCheck, Post, encode_json
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.replay.sources import open_source
from tests.deployment import run_cli


def measure_claims(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure the cost of a post that starts a thread, and what 100,000 fact-checks add."""
    posts = [event for event in inputs.charliehebdo_events if isinstance(event, Post)]
    root_records = encode_records(
        replace(post, thread_id=post.id, parent_id=None) for post in posts
    )
    score_records(inputs, root_records)
    usual_microseconds, root_microseconds = (
        measure_microseconds_per_post(inputs, encode_records(inputs.charliehebdo_events)),
        measure_microseconds_per_post(inputs, root_records),
    )
    measurement = (
        f"{root_microseconds / usual_microseconds:.1f}x"
        f" ({root_microseconds:.1f} against {usual_microseconds:.1f} µs)"
    )
    yield ResultRow("cost per post when every post starts a thread", measurement)

    # Drawn from the incidents' own words, so that common terms have long posting lists.
    source, rng = open_source(inputs.pheme_source), random.Random(0)
    texts = (
        post.text for name in source.select_incidents() for post in source.incident(name).posts
    )
    words = [word for text in texts for word in text.split() if word.isalpha()]
    claims = [" ".join(rng.choices(words, k=14)) for _ in range(100_000)]
    fact_check_records = encode_records(
        FactCheck("large", claim, True, MIN_EVENT_TIME, "false") for claim in claims
    )

    def time_new_threads(preloaded_records: list[bytes]) -> float:
        """Return the seconds to score `root_records` after `preloaded_records`."""
        engine = score_records(inputs, preloaded_records)
        batches = (
            root_records[start_index : start_index + BATCH_SIZE]
            for start_index in range(0, len(root_records), BATCH_SIZE)
        )
        return measure_seconds(
            lambda: [
                encode_json(engine.process(map(decode_event, batch)).alerts) for batch in batches
            ],
            1,
        )

    ratio = sorted(time_new_threads(fact_check_records) / time_new_threads([]) for _ in range(3))[1]
    yield ResultRow("cost of a new thread with 100,000 fact-checks", f"{ratio:.2f}x")

    with (path := inputs.directory / "checks.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("claim", "rating"), *((claim, "False") for claim in claims)])
    run_command = partial(run_cli, "run", inputs.write_records("few.jsonl", root_records[:100]))
    run_command()
    added_seconds = measure_seconds(
        partial(run_command, "--fact-checks", path), 1
    ) - measure_seconds(run_command, 1)
    yield ResultRow("what `--fact-checks` with those adds to a `run`", f"{added_seconds:.1f} s")
