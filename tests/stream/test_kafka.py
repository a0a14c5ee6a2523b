"""Topics, transactions, size limits and expiry on Apache Kafka."""

import asyncio
import time
import zlib
from dataclasses import replace

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.metadata import MetadataRequest

from spreadwatch.core.events import Post, encode_json
from tests.deployment import Deployment, fetch_url
from tests.events import (
    build_reference_store,
    diff_stores,
    generate_events,
    get_logged_alerts,
    make_post,
    write_events,
)
from tests.kafka.admin import call_admin, create_topic, delete_topic, list_topics
from tests.kafka.cluster import FAST_START_OPTIONS, KafkaCluster
from tests.services import RedisServer, wait_until
from tests.stream.batches import apply_events, make_batch, make_partition


def test_events_topic_is_created_with_the_delete_cleanup_policy(deployment):
    asyncio.run(deployment.broker.ensure_topics())
    topic = ConfigResource(ConfigResourceType.TOPIC, deployment.broker.events_topic)
    (response,) = call_admin(deployment.broker, lambda client: client.describe_configs([topic]))
    assert ("cleanup.policy", "delete") in [entry[:2] for entry in response.resources[0][4]]


def test_compacted_events_topic_is_rejected(deployment):
    create_topic(deployment.broker, deployment.broker.events_topic, cleanup_policy="compact,delete")
    for command in ["worker", "--model", deployment.model_dir], ["replay", "generated:20"]:
        assert "set its cleanup.policy to delete" in deployment.run_cli(*command, status=1).stderr


def test_worker_is_unhealthy_without_a_deleted_topic_and_does_not_recreate_it(deployment):
    worker = deployment.start_worker()
    wait_until(worker.is_healthy)
    delete_topic(deployment.broker, deployment.broker.events_topic)
    wait_until(
        lambda: "does not exist" in fetch_url(f"http://127.0.0.1:{worker.port}/health")[1], 20
    )
    time.sleep(2)
    assert not worker.is_healthy()
    assert deployment.broker.events_topic not in list_topics(deployment.broker)
    deployment.send_events(generate_events(50, 1))
    wait_until(lambda: deployment.count_posts() == 50 and worker.is_healthy(), 90)


def test_no_client_allows_automatic_topic_creation(deployment, monkeypatch):
    auto_create_flags, original_send = [], AIOKafkaConnection.send

    def record_and_send(self, request, *arguments, **options):
        if isinstance(request, MetadataRequest) and request._topics:
            auto_create_flags.append(request._allow_auto_topic_creation)
        return original_send(self, request, *arguments, **options)

    monkeypatch.setattr(AIOKafkaConnection, "send", record_and_send)
    deployment.send_events([make_post("1", "ann")])
    asyncio.run(deployment.broker.get_offset_ranges(deployment.broker.events_topic))
    assert auto_create_flags
    assert set(auto_create_flags) == {False}


def test_offsets_without_records_are_skipped(store):
    harness = make_partition(store)
    harness.process_batch(make_batch([make_post("1", "ann")])._replace(stop=2))
    harness.process_batch(make_batch([], 2)._replace(stop=5))
    apply_events(harness, [make_post("2", "ann")])
    assert store.get_offset(0) == 6
    assert store.get_metadata("flood").totals.posts == 2


def test_only_committed_transactions_are_scored_and_cause_no_lag(deployment):
    deployment.broker = replace(deployment.broker, partition_count=8)

    async def produce_transactions():
        await deployment.broker.ensure_topics()
        async with deployment.broker.open_client(
            AIOKafkaProducer, transactional_id=deployment.broker.prefix
        ) as producer:
            for post_id, end_transaction in (
                ("a", producer.commit_transaction),
                ("b", producer.abort_transaction),
            ):
                await producer.begin_transaction()
                for partition_index in range(8):
                    record = encode_json(
                        make_post(post_id, "ann", incident=f"flood-{partition_index}")
                    )
                    await producer.send_and_wait(
                        deployment.broker.events_topic, record, partition=partition_index
                    )
                await end_transaction()

    asyncio.run(produce_transactions())
    for _ in range(2):
        wait_until((worker := deployment.start_worker()).is_healthy)
        deployment.wait_until_drained()
        time.sleep(5)
        assert worker.is_healthy()
        assert deployment.count_posts() == 8
        assert "lag" not in worker.log.read_text()
        worker.terminate()
        worker.wait()


@pytest.mark.parametrize("is_keyed", [True, False])
def test_events_from_an_external_producer_count_once_on_any_partition(deployment, model, is_keyed):
    events = generate_events(60, 1, 2, 3, 4)
    for name in {event.incident for event in events}:
        deployment.store.assign_partitions([name], 0)

    async def produce_events():
        await deployment.broker.ensure_topics()
        async with deployment.broker.open_client(AIOKafkaProducer) as producer:
            for index, event in enumerate(events):
                key = event.incident.encode() if is_keyed else None
                # For a keyed record, this matches librdkafka's partitioner.
                partition_index = (zlib.crc32(key) if key else index) % 4
                await producer.send(
                    deployment.broker.events_topic, encode_json(event), key, partition_index
                )

    asyncio.run(produce_events())
    deployment.start_worker()
    wait_until(lambda: deployment.count_posts() == 240)
    deployment.wait_until_drained()
    assert deployment.run_cli_json("dead-letters") == []
    assert deployment.count_posts() == 240
    assert not is_keyed or diff_stores(deployment.store, build_reference_store(events, model)) == []


def test_batches_respect_the_max_message_bytes_of_a_topic(deployment, model, tmp_path):
    for topic in (
        deployment.broker.events_topic,
        deployment.broker.alerts_topic,
        deployment.broker.dead_letters_topic,
    ):
        create_topic(deployment.broker, topic, max_message_bytes=3000)
    events = generate_events(1500, 1)
    source = write_events(tmp_path / "events", events)
    assert deployment.start_process("replay", source, "--speed", "max").wait() == 0
    deployment.send_records(["flood"], [b"x" * 2500])
    deployment.start_worker()
    deployment.wait_until_drained()
    assert deployment.read_alerts() == get_logged_alerts(build_reference_store(events, model))
    assert len(deployment.read_alerts()) > 10
    assert [letter["whole"] for letter in deployment.run_cli_json("dead-letters")] == [False]
    source = write_events(tmp_path / "events", [make_post("1", "ann", text="x" * 4000)])
    assert (replay := deployment.start_process("replay", source)).wait() == 1
    assert "raise its max.message.bytes" in replay.log.read_text()


def test_session_timeout_that_the_broker_rejects_is_reported(deployment):
    deployment.env["SPREADWATCH_KAFKA_SESSION_SECONDS"] = (
        "3600"  # Kafka allows 30 minutes by default
    )
    assert "SPREADWATCH_KAFKA_SESSION_SECONDS" in deployment.run_cli("worker", status=1).stderr


def test_worker_exits_if_unread_events_expired_unless_loss_is_accepted(deployment):
    broker, expired_events = deployment.broker, generate_events(30, 1)
    create_topic(broker, broker.events_topic, retention_ms=1)
    deployment.send_events(expired_events)
    wait_until(
        lambda: not asyncio.run(broker.get_offset_ranges(broker.events_topic))[0],
        description="the events to expire",
    )
    assert f"{len(expired_events)} events expired" in deployment.run_cli("worker", status=1).stderr

    topic = ConfigResource(ConfigResourceType.TOPIC, broker.events_topic, {"retention.ms": "-1"})
    call_admin(broker, lambda client: client.alter_configs([topic]))
    wait_until(deployment.start_worker("--accept-loss").is_healthy)
    deployment.send_events([make_post("1", "ann")])
    deployment.wait_until_drained()
    assert deployment.count_posts() == 1


def test_verdict_survives_a_restart_of_kafka_and_a_persistent_redis(model, model_dir, tmp_path):
    events = generate_events(300, 1)
    posts = [event for event in events if isinstance(event, Post)]
    committed_verdict, *pending_verdicts = (event for event in events if event not in posts)
    with (
        KafkaCluster(java_options=FAST_START_OPTIONS) as kafka,
        RedisServer("--appendonly", "yes") as redis,
        Deployment(kafka.address, redis.url, "restart", model_dir, tmp_path) as deployment,
    ):
        worker = deployment.start_worker()
        deployment.send_events([*posts, committed_verdict])
        deployment.wait_until_drained()
        worker.terminate()
        worker.wait()
        deployment.send_events(pending_verdicts)
        for server in redis, *kafka.brokers:
            server.kill()
            server.start()
        wait_until(deployment.ping_redis)
        assert list(deployment.store.read_events("generated-1"))[-1] == committed_verdict

        deployment.start_worker()
        deployment.wait_until_drained()
        expected = build_reference_store([*posts, committed_verdict, *pending_verdicts], model)
        assert diff_stores(deployment.store, expected) == []
        assert deployment.read_alerts() == get_logged_alerts(expected)


def test_run_reports_data_loss_and_continues_with_accept_loss(deployment, tmp_path):
    deployment.store.redis.set(deployment.store.keys.get_partition_prefix(0) + "offset", 99)
    command = (
        "run",
        write_events(tmp_path / "events", [make_post("1", "ann")]),
        "--model",
        deployment.model_dir,
    )
    assert "--accept-loss" in deployment.run_cli(*command, status=1).stderr
    deployment.run_cli(*command, "--accept-loss")
    assert deployment.count_posts() == 1
