"""Stored data as each format's first release wrote it.

Add an archive for a new format; never regenerate an existing one.

An archive contains a generated incident's events file, a model directory, and a Redis snapshot
taken `UNSENT_EVENT_COUNT` events before the end, with unpublished alerts and a refreshed model that
is not yet in use.
"""

import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import msgspec
from aiokafka.partitioner import DefaultPartitioner
from msgspec.structs import replace

from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.model.model import Model
from spreadwatch.stream.store.connection import connect_to_redis
from spreadwatch.stream.store.redis import RedisStore
from tests.services import RedisServer

ARCHIVED_INCIDENT, UNSENT_EVENT_COUNT = "generated-1", 30
RELEASED_FORMATS = [1]


@contextmanager
def open_format_archive(format_version, directory):
    """Unpack the archive of `format_version` into `directory`, and start Redis on its snapshot.

    Yield a namespace with its `store`, `events` and `model`.
    """
    shutil.unpack_archive(Path(__file__).with_name(f"format-{format_version}.tar.xz"), directory)
    events = list(map(decode_event, (directory / "events.jsonl").read_bytes().splitlines()))
    with RedisServer("--dir", directory) as server, connect_to_redis(server.url) as client:
        store = RedisStore(client, "spreadwatch")
        yield SimpleNamespace(store=store, events=events, model=Model.load(directory / "model"))


def copy_format1_incident(archive, store, name, partition_count):
    """Copy the format-1 incident of `archive` into `store` as `name`, and return all its events.

    It is assigned to the partition that Kafka's default partitioner selects among
    `partition_count`.
    """
    partitions = list(range(partition_count))
    partition = DefaultPartitioner()(name.encode(), partitions, partitions)
    source_prefix, target_prefix = (
        archive.store.get_key_prefix(ARCHIVED_INCIDENT),
        store.keys.get_incident_prefix(partition, name),
    )
    pipeline = store.redis.pipeline(transaction=True)
    for key in archive.store.redis.keys(source_prefix + "*"):
        if key.decode() != source_prefix + "log":
            pipeline.restore(
                key.decode().replace(source_prefix, target_prefix), 0, archive.store.redis.dump(key)
            )
    for entry in map(
        msgspec.msgpack.decode, archive.store.redis.lrange(source_prefix + "log", 0, -1)
    ):
        entry[-1] = [alert | {"incident": name, "id": name + alert["id"]} for alert in entry[-1]]
        pipeline.rpush(target_prefix + "log", msgspec.msgpack.encode(entry))
    pipeline.hset(store.keys.get_shared_key("incidents"), name, partition).execute()
    return [replace(event, incident=name) for event in archive.events]
