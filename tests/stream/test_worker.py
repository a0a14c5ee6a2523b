"""Worker processes on real Kafka and Redis."""

import asyncio
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaProducer

from spreadwatch.app.model_selector import load_model
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import encode_json
from spreadwatch.core.policy import Policy
from spreadwatch.stream.processing.model_cache import ModelCache
from spreadwatch.stream.processing.partition import PartitionProcessor
from spreadwatch.stream.store.model_registry import ModelRegistry
from tests.deployment import Deployment
from tests.events import (
    build_reference_store,
    diff_stores,
    generate_events,
    get_logged_alerts,
    get_logged_claim_updates,
    make_post,
)
from tests.fault_injection import FAULTS, create_fault_injector
from tests.kafka.admin import delete_topic
from tests.services import RedisServer, wait_until
from tests.stream.batches import make_batch


@pytest.mark.slow
def test_state_after_every_fault_equals_that_of_a_fault_free_run(tmp_path, model_dir):
    with create_fault_injector(tmp_path, model_dir, seed=1) as injector:
        assert injector.inject_faults(FAULTS) == []
        base_model_count, refresh_count = injector.count_models_used()
        assert base_model_count == 2
        assert refresh_count > 0
        assert injector.format1_events


@pytest.mark.slow
def test_killed_leaders_among_three_brokers_lose_no_event_and_no_alert(tmp_path, model_dir):
    with create_fault_injector(tmp_path, model_dir, seed=2, broker_count=3) as injector:
        assert injector.inject_faults(["kill_partition_leader", "kill_partition_leader"]) == []


def test_worker_uses_the_starter_model_if_redis_has_none(deployment):
    deployment.start_process("worker")
    deployment.send_events([make_post("1", "ann")])
    deployment.wait_until_drained()
    assert deployment.store.get_metadata("flood").totals.model == load_model("starter").version


def test_worker_dead_letters_invalid_records_and_its_successor_resumes(deployment, model):
    events, worker = generate_events(800, 1, 2), deployment.start_worker()
    invalid_records = [
        b"{",
        b"\xff" * 600_000,
        b"[" * 100_000,
        encode_json(make_post("1", "a")).replace(b"2021", b"0001"),
    ]
    deployment.send_events(events[:700])
    deployment.send_records(["generated-1"] * len(invalid_records), invalid_records)
    deployment.wait_until_drained()
    assert worker.is_healthy()
    assert worker.get_metric("dead_letters_total") == len(invalid_records)
    assert worker.get_metric("events_total") == 700 + len(invalid_records)
    worker.terminate()
    assert worker.wait(20) == 0
    assert "Traceback" not in worker.log.read_text()

    (working_directory := deployment.directory / "home").mkdir()
    successor = deployment.start_process(
        "worker", cwd=working_directory
    )  # the model is in Redis now
    wait_until(successor.is_healthy)
    time.sleep(1)  # it checks its offsets against a topic that it has read to the end
    deployment.send_events(events[600:])
    deployment.wait_until_drained()
    expected = build_reference_store(events, model)
    assert diff_stores(deployment.store, expected) == []
    assert deployment.read_alerts() == get_logged_alerts(expected)
    assert deployment.read_claim_updates() == get_logged_claim_updates(expected) != {}
    assert not any(working_directory.iterdir())
    dead_letters = deployment.run_cli_json("dead-letters")
    for letter, reason in zip(dead_letters, ["truncated", "limit", "nested", "years"], strict=True):
        assert reason in letter["reason"]
    assert deployment.run_cli_json("dead-letters", "--resend") == {"sent": 3, "too_large": 1}
    deployment.wait_until_drained()
    assert len(deployment.run_cli_json("dead-letters")) == 7


def recreate_events_topic(deployment, partition_count):
    """Delete the events topic, and create it again with `partition_count` partitions."""
    delete_topic(deployment.broker, deployment.broker.events_topic)
    asyncio.run(replace(deployment.broker, partition_count=partition_count).ensure_topics())


def test_worker_exits_if_the_topic_is_recreated_unless_loss_is_accepted(deployment):
    worker = deployment.start_worker()
    deployment.send_events(generate_events(50, 1))
    deployment.wait_until_drained()
    recreate_events_topic(deployment, deployment.broker.partition_count)
    assert worker.wait(60) == 1
    assert "was made again" in worker.log.read_text()

    later_events = [make_post(str(index), "ann", incident="generated-1") for index in range(100)]
    deployment.send_events(later_events)  # so the new topic is longer than the old
    assert "was made again" in deployment.run_cli("worker", status=1).stderr
    deployment.start_worker("--accept-loss", "--retention", "4s")
    wait_until(lambda: deployment.count_posts() == 150)
    wait_until(lambda: not deployment.store.list_incidents(), description="the retention to pass")


def test_worker_exits_if_the_partition_count_changes_with_an_incident_stored(deployment):
    worker = deployment.start_worker()
    deployment.send_events(generate_events(50, 1))
    deployment.wait_until_drained()
    recreate_events_topic(deployment, 6)
    assert worker.wait(60) == 1
    assert "has 6 partitions" in worker.log.read_text()
    assert "has 6 partitions" in deployment.run_cli("worker", status=1).stderr
    assert deployment.count_posts() == 50


def test_worker_reads_every_compression_codec(deployment, model):
    events, codecs = generate_events(400, 1), ["gzip", "snappy", "lz4", "zstd"]
    topic, chunk_size = deployment.broker.events_topic, len(events) // len(codecs) + 1

    async def produce_events():
        await deployment.broker.ensure_topics()
        for index, codec in enumerate(codecs):
            async with deployment.broker.open_client(
                AIOKafkaProducer, compression_type=codec
            ) as producer:
                for event in events[index * chunk_size : (index + 1) * chunk_size]:
                    await producer.send(topic, encode_json(event), partition=0)

    asyncio.run(produce_events())
    worker = deployment.start_worker()
    deployment.wait_until_drained()
    assert diff_stores(deployment.store, build_reference_store(events, model)) == []
    assert worker.get_metric("events_total") == len(events) == deployment.store.get_offset(0)


def test_lost_redis_writes_are_replayed_on_an_idle_topic(
    kafka_address, prefix, model_dir, tmp_path
):
    with (
        RedisServer() as redis,
        Deployment(kafka_address, redis.url, prefix, model_dir, tmp_path) as deployment,
    ):
        wait_until((first_worker := deployment.start_worker()).is_healthy)
        deployment.store.redis.save()
        deployment.send_events(generate_events(50, 1))
        deployment.wait_until_drained()
        first_worker.terminate()
        first_worker.wait()
        wait_until(deployment.start_worker().is_healthy)
        time.sleep(1)  # it finds nothing to read
        redis.kill()
        redis.start()
        wait_until(deployment.ping_redis)
        deployment.wait_until_drained()
        assert deployment.count_posts() == 50


def test_misrouted_event_causes_a_rewind_during_a_broker_outage(store, model):
    def raise_broker_error():
        raise SpreadwatchError("cannot use Kafka")

    store.assign_partitions(["flood"], 1)
    causes = []
    transport = SimpleNamespace(
        rewind_partition=lambda _, cause: causes.append(cause),
        check_partition_count=raise_broker_error,
    )
    processor = PartitionProcessor(
        0, store, ModelCache(ModelRegistry(store), model), Policy(), transport
    )
    processor.process_batch(make_batch([make_post("1", "ann")]))
    assert list(map(str, causes)) == ["cannot use Kafka"]
    assert store.get_offset(0) == 0
