"""Benchmarks of each format's reader, through `export`, from start to exit."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from benchmarks.inputs import BenchmarkInputs, ResultRow, measure_seconds
from spreadwatch.core.events import Post
from spreadwatch.replay.generated import generate_incident
from tests.deployment import CLI_COMMAND, run_cli
from tests.replay.formats import WRITERS, make_v1_tweet

_POST_COUNT = 200_000
_REDUCED_POST_COUNTS = {"xlsx": 20_000, "rumour-scheme": 100_000}  # these are slow to write
# A child inherits its parent's peak memory, so a small intermediate process starts the command.
_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _measure_peak_megabytes(*arguments: object, stdin: Path | None = None) -> float:
    """Run `spreadwatch` with `arguments`, and return its peak resident memory in megabytes."""
    with (stdin or Path("/dev/null")).open("rb") as file:
        command = [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, *CLI_COMMAND, *map(str, arguments)]
        return int(subprocess.check_output(command, stdin=file)) / 1000


def _write_source(format_name: str, path: Path, posts: list[Post]) -> Path:
    """Replace the file or directory at `path` with `posts` in `format_name`, and return `path`."""
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    WRITERS[format_name](path, {post.id: post for post in posts})
    return path


def measure_reader_speed(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure the throughput of `export` for each input format."""
    posts, output_path = generate_incident(_POST_COUNT, 5).posts, inputs.directory / "out"
    for format_name in WRITERS:
        post_count = _REDUCED_POST_COUNTS.get(format_name, _POST_COUNT)
        source = _write_source(format_name, inputs.directory / "source", posts[:post_count])
        elapsed_seconds = measure_seconds(partial(run_cli, "export", source, "-o", output_path), 1)
        yield ResultRow(f"`export`: {format_name}", f"{post_count / elapsed_seconds:,.0f} posts/s")


def measure_reader_memory(inputs: BenchmarkInputs) -> Iterator[ResultRow]:
    """Measure the peak memory of `export` on files, on standard input, and on 2 GB of tweets."""
    posts, source, output_path = (
        generate_incident(400_000, 5).posts,
        inputs.directory / "source",
        inputs.directory / "out",
    )
    long_posts = [replace(post, text=post.text.ljust(500, ".")) for post in posts]
    bytes_per_post = {}
    for format_name in (
        "v1-array",
        "v1-folder",
        "zeeschuimer",
        "jetstream-v2",
        "bluesky",
        "mastodon",
        "reddit",
    ):
        source_paths = (
            _write_source(format_name, source, long_posts[:post_count])
            for post_count in (100_000, 400_000)
        )
        small_megabytes, large_megabytes = (
            _measure_peak_megabytes("export", path, "-o", output_path) for path in source_paths
        )
        bytes_per_post[format_name] = (
            large_megabytes - small_megabytes
        ) / 0.3  # megabytes over 0.3 million posts: bytes a post
    worst_format = max(bytes_per_post, key=bytes_per_post.__getitem__)
    measurement = (
        f"{bytes_per_post[worst_format]:.0f} B at most ({worst_format}), for posts of 500 B"
    )
    yield ResultRow("memory for each further post in a file", measurement)

    source_paths = (
        _write_source("jetstream-v2", source, posts[:post_count])
        for post_count in (100_000, 400_000)
    )
    small_megabytes, large_megabytes = (
        _measure_peak_megabytes("export", "-", "-o", output_path, stdin=path)
        for path in source_paths
    )
    measurement = f"{large_megabytes:.0f} MB against {small_megabytes:.0f} MB"
    yield ResultRow("`export -` of 400,000 posts against 100,000", measurement)

    # Short records are the worst case, since there are more of them to sort.
    posts_by_id = {post.id: post for post in posts}
    tweets = [make_v1_tweet(post, posts_by_id) for post in posts[:100_000]]
    with source.open("w") as file:
        while file.tell() < 2e9:
            id_offset = file.tell() * 10**13
            for tweet in tweets:
                parent_id = tweet.get("in_reply_to_status_id")
                ids = {
                    "id": tweet["id"] + id_offset,
                    "in_reply_to_status_id": parent_id and parent_id + id_offset,
                }
                print(json.dumps(tweet | ids | {"entities": " " * 700}), file=file)
    peak_gigabytes = _measure_peak_megabytes("export", source, "-o", output_path) / 1000
    yield ResultRow("memory to put 2 GB of 1 KB tweets in order", f"{peak_gigabytes:.2f} GB")
