"""Benchmarks of whole commands, from start to exit."""

import subprocess
import sys
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import numpy as np
from msgspec.structs import replace

from benchmarks.inputs import BenchmarkInputs, ResultRow, encode_records, measure_seconds
from spreadwatch.replay.generated import generate_incident
from tests.deployment import run_cli
from tests.replay.formats import WRITERS

_NOTEBOOK_SCRIPT = """
import sys, pandas, spreadwatch
results = spreadwatch.run(pandas.read_csv(sys.argv[1], dtype=str), "starter")
results.scores, results.alerts
"""


def measure_commands(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Time `--help`, a second `run` of one incident, and `train` on PHEME."""
    run_arguments = "run", inputs.pheme_source, "--incident", "germanwings-crash"
    run_cli(*run_arguments)
    for description, arguments, repeat_count in (
        ("`--help`", ["--help"], 3),
        ("a second `run` of germanwings-crash", run_arguments, 3),
        (
            "`train` on all of PHEME",
            ["train", inputs.pheme_source, "--out", inputs.directory / "model"],
            1,
        ),
    ):
        elapsed_seconds = measure_seconds(partial(run_cli, *arguments), repeat_count)
        yield ResultRow(description, f"{elapsed_seconds:.2f} s")


def measure_python_api(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Time a script that calls `spreadwatch.run`, alternately with the `run` command.

    The script's time includes its imports and `read_csv`.
    """
    path, output_path = inputs.directory / "posts.csv", inputs.directory / "scores.jsonl"
    run_script = partial(subprocess.run, [sys.executable, "-c", _NOTEBOOK_SCRIPT, path], check=True)
    run_command = partial(run_cli, "run", path, "--model", "starter", "--scores", output_path)
    for post_count in 5000, 300_000:
        WRITERS["twarc-csv"](
            path, {post.id: post for post in generate_incident(post_count, 6).posts}
        )
        script_seconds, command_seconds = np.median(
            [(measure_seconds(run_script, 1), measure_seconds(run_command, 1)) for _ in range(3)], 0
        )
        measurement = (
            f"{script_seconds / command_seconds:.2f}x"
            f" ({script_seconds:.1f} against {command_seconds:.1f} s)"
        )
        description = f"`spreadwatch.run` on a frame of {post_count:,} posts, against the command"
        yield ResultRow(description, measurement)


def measure_interleaved_clocks(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Time `run -` on ordered events, and with every other thread and its verdict a year late."""
    events, durations = generate_incident(100_000, 6).events(), []
    late_thread_ids = set(sorted({event.thread_id for event in events})[::2])
    interleaved_events = [
        replace(
            event,
            created_at=event.created_at + timedelta(365) * (event.thread_id in late_thread_ids),
        )
        for event in events
    ]
    for input_events in events, interleaved_events:
        stdin_text = inputs.write_records("piped.jsonl", encode_records(input_events)).read_text()
        durations.append(
            measure_seconds(partial(run_cli, "run", "-", "--model", "starter", input=stdin_text))
        )
    measurement = (
        f"{durations[1] / durations[0]:.2f}x ({durations[1]:.1f} against {durations[0]:.1f} s)"
    )
    description = "`run -` on 100,000 posts with interleaved clocks, against ordered ones"
    yield ResultRow(description, measurement)
