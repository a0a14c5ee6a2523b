"""Behaviour that is specific to the Redis store."""

import asyncio

import pytest
import redis

from spreadwatch.core.errors import DataIntegrityError, SpreadwatchError, StaleStateError
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.stream.kafka.offsets import resolve_start_offsets
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.stream.store.redis import RedisStore
from tests.deployment import run_cli
from tests.events import make_post
from tests.services import RedisServer
from tests.stream.batches import SAMPLE_EVENTS, apply_events, make_partition


def test_counts_and_ego_networks_are_plain_redis_values(store):
    apply_events(make_partition(store), SAMPLE_EVENTS)
    key_prefix = f"{store.keys.prefix}:{{0}}:incident:flood:"
    assert store.redis.hgetall(key_prefix + "ego:ann") == {b"bo": b"2"}
    assert b'"posts":2,"judged":2,"rumours":2' in store.redis.hget(key_prefix + "users", "bo")
    assert IncidentQueries(store, "flood").users.get_ego("ann").user_imp == 1


def test_changed_partition_count_is_rejected_once_an_incident_is_stored(store):
    store.register_partition_count(2)
    store.register_partition_count(4)
    apply_events(make_partition(store), SAMPLE_EVENTS)
    with pytest.raises(DataIntegrityError, match="has 8 partitions"):
        store.register_partition_count(8)


def test_unknown_storage_format_is_rejected(store):
    apply_events(make_partition(store), SAMPLE_EVENTS)
    store.redis.hset(store.keys.get_shared_key("meta"), "format", 99)
    with pytest.raises(SpreadwatchError, match="format 99"):
        RedisStore(store.redis, store.keys.prefix)


def test_partial_commit_blocks_later_commits_until_loss_is_accepted(deployment):
    store = deployment.store
    store.redis.set(store.keys.get_incident_prefix(0, "flood") + "texts", "not a hash")
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        apply_events(make_partition(store), SAMPLE_EVENTS)
    with pytest.raises(StaleStateError):
        apply_events(make_partition(store), [make_post("1", "ann", incident="fire")])
    with pytest.raises(DataIntegrityError, match="cut short a commit"):
        asyncio.run(resolve_start_offsets(store, deployment.broker, {0}, accept_loss=False))
    asyncio.run(resolve_start_offsets(store, deployment.broker, {0}, accept_loss=True))
    assert apply_events(make_partition(store), [make_post("1", "ann", incident="fire")])


def test_worker_rejects_a_redis_with_an_eviction_policy():
    with RedisServer("--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru") as server:
        completed = run_cli("worker", "--model", "starter", "--redis", server.url, status=1)
    assert "allkeys-lru" in completed.stderr


def test_deleting_an_incident_leaves_no_key(store):
    apply_events(make_partition(store), SAMPLE_EVENTS)
    delete_incident(store, "flood")
    assert store.redis.keys(f"{store.keys.prefix}:*flood*") == []
