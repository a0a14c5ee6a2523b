"""The benchmarks' shared inputs, their result row, and timing helpers."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from msgspec.structs import replace

from spreadwatch.core.events import Event, encode_json
from spreadwatch.model.model import Model
from spreadwatch.replay.generated import generate_incident
from spreadwatch.replay.sources import open_source
from spreadwatch.training.fit.model_cache import STARTER_DIRECTORY
from tests.kafka.cluster import KafkaCluster


class ResultRow(NamedTuple):
    """One row of the results table."""

    description: str
    measurement: str


@dataclass
class BenchmarkInputs:
    """The datasets, model, broker and temporary directory that benchmarks share, built lazily."""

    pheme_source: str  # the dataset's archive or directory, or "pheme"
    directory: Path
    exit_stack: ExitStack

    @cached_property
    def kafka_address(self) -> str:
        """The address of the one broker that every benchmark uses, so that its JVM is warm."""
        external_address = os.environ.get("SPREADWATCH_TEST_KAFKA")
        return external_address or self.exit_stack.enter_context(KafkaCluster()).address

    @cached_property
    def model(self) -> Model:
        """The starter, which has the default architecture and costs the same on any incident."""
        return Model.load(STARTER_DIRECTORY)

    @cached_property
    def charliehebdo_events(self) -> list[Event]:
        """The events of PHEME's charliehebdo incident."""
        return open_source(self.pheme_source).incident("charliehebdo").events()

    @cached_property
    def pheme_records(self) -> list[bytes]:
        """The encoded events of every PHEME incident."""
        source = open_source(self.pheme_source)
        return encode_records(
            event for name in source.select_incidents() for event in source.incident(name).events()
        )

    @cached_property
    def large_records(self) -> list[bytes]:
        """The encoded events of "large", a generated incident of 1,000,000 posts."""
        return encode_records(generate_incident(1_000_000, 1, "large").events())

    @cached_property
    def medium_records(self) -> list[bytes]:
        """The encoded events of "medium", a generated incident of 100,000 posts."""
        return encode_records(generate_incident(100_000, 2, "medium").events())

    def generate_hub_events(self) -> list[Event]:
        """Generate one thread with 100,000 repliers, whose author answers every tenth reply."""
        root, *other_posts = generate_incident(100_000, 3, "hub").posts
        events: list[Event] = [root]
        for index, template in enumerate([*other_posts, root]):
            ids = {"id": f"r{index}", "thread_id": root.id, "parent_id": root.id}
            reply = replace(template, **ids, user_id=f"u{index}", parent_user_id=root.user_id)
            reply.created_at = root.created_at + timedelta(seconds=index / 100)
            events.append(reply)
            if index % 10 == 0:
                answer_ids = {
                    "id": f"a{index}",
                    "parent_id": reply.id,
                    "parent_user_id": reply.user_id,
                }
                events.append(replace(reply, **answer_ids, user_id=root.user_id))
        return events

    def write_records(self, file_name: str, records: Iterable[bytes]) -> Path:
        """Write `records` as lines to `file_name` in `directory`, and return the path."""
        with (self.directory / file_name).open("wb") as file:
            file.writelines(record + b"\n" for record in records)
        return self.directory / file_name


def encode_records(events: Iterable[Event]) -> list[bytes]:
    """Encode each of `events` as a JSON record."""
    return list(map(encode_json, events))


def count_posts(records: Iterable[bytes]) -> int:
    """Count the posts among the JSON `records`."""
    return sum(record.startswith(b'{"type":"post"') for record in records)


def measure_seconds(function: Callable[[], object], repeat_count: int = 3) -> float:
    """Call `function` `repeat_count` times, and return the median duration in seconds."""
    durations = []
    for _ in range(repeat_count):
        start_time = perf_counter()
        function()
        durations.append(perf_counter() - start_time)
    return median(durations)
