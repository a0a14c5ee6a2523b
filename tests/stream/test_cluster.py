"""The store on a Redis Cluster."""

import subprocess
from contextlib import ExitStack

import pytest
import redis

from spreadwatch.stream.store.connection import REDIS_ERRORS, connect_to_redis
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.stream.store.redis import RedisStore
from tests.events import build_reference_store, diff_stores, generate_events, write_events
from tests.services import RedisServer, reserve_port, wait_until
from tests.stream.batches import apply_events, make_partition


@pytest.fixture(scope="module")
def clients_by_port():
    """Yield a single-node client for each node of a three-node cluster, by port."""
    with ExitStack() as stack:
        settings = "--cluster-enabled", "yes", "--cluster-port"
        servers = [
            stack.enter_context(RedisServer(*settings, str(reserve_port()))) for _ in range(3)
        ]
        create_command = [
            "redis-cli",
            "--cluster",
            "create",
            *(server.address for server in servers),
        ]
        subprocess.run(
            [*create_command, "--cluster-yes"], check=True, capture_output=True, timeout=60
        )
        clients = [stack.enter_context(redis.Redis.from_url(server.url)) for server in servers]
        wait_until(lambda: all(node.cluster("info")["cluster_state"] == "ok" for node in clients))
        yield {server.port: node for server, node in zip(servers, clients, strict=True)}


@pytest.fixture
def cluster_store(clients_by_port, prefix):
    with connect_to_redis(f"127.0.0.1:{max(clients_by_port)}") as client:
        yield RedisStore(client, prefix)


def test_run_distributes_incidents_across_cluster_nodes(
    clients_by_port, cluster_store, deployment, model
):
    deployment.env["SPREADWATCH_REDIS"] = f"redis://127.0.0.1:{min(clients_by_port)}"
    events = generate_events(500, *range(8))
    source = write_events(deployment.directory / "events", events)
    deployment.run_cli("run", source, "--model", deployment.model_dir, "--no-refresh")
    assert diff_stores(cluster_store, build_reference_store(events, model)) == []
    assert sum(node.dbsize() > 100 for node in clients_by_port.values()) > 1
    assert events[0].incident in cluster_store.get_user_incidents(events[0].user_id)
    delete_incident(cluster_store, "generated-0")
    assert len(deployment.run_cli_json("status")["incidents"]) == 7


def test_no_partial_write_occurs_during_a_slot_migration(clients_by_port, cluster_store, model):
    events = generate_events(300, 1)
    apply_events(make_partition(cluster_store, model), events[:200])
    offset_key = cluster_store.keys.get_partition_prefix(0) + "offset"
    slot, source_port = (
        cluster_store.redis.keyslot(offset_key),
        cluster_store.redis.get_node_from_key(offset_key).port,
    )
    target_port = next(port for port in clients_by_port if port != source_port)
    source, target = clients_by_port[source_port], clients_by_port[target_port]

    def set_slot_state(node, state, peer):
        node.execute_command("CLUSTER", "SETSLOT", slot, state, peer.cluster("myid"))

    def migrate_keys(keys):
        source.migrate("127.0.0.1", target_port, keys, 0, 5000)

    def assert_writes_are_rejected():
        with pytest.raises(REDIS_ERRORS):
            apply_events(make_partition(cluster_store, model), events, start=0)
        with pytest.raises(REDIS_ERRORS):
            delete_incident(cluster_store, "generated-1")
        assert cluster_store.get_offset(0) == 200

    set_slot_state(target, "IMPORTING", source)
    set_slot_state(source, "MIGRATING", target)
    assert_writes_are_rejected()
    keys = source.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 10**6)
    migrate_keys([key for key in keys if b":ego:" not in key])
    assert_writes_are_rejected()
    migrate_keys(keys)
    for node in target, source:
        set_slot_state(node, "NODE", target)
    apply_events(make_partition(cluster_store, model), events, start=0)
    assert diff_stores(cluster_store, build_reference_store(events, model)) == []
