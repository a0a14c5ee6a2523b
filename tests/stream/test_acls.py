"""Each command works with the ACLs that docs/operations.md lists, and reports a missing one."""

import asyncio
from dataclasses import replace

import pytest

from spreadwatch.stream.kafka import publishing
from tests.deployment import Deployment, fetch_url
from tests.events import (
    build_reference_store,
    generate_events,
    get_logged_alerts,
    get_logged_claim_updates,
    make_post,
    make_verdict,
)
from tests.kafka.admin import grant_permission
from tests.kafka.shared_broker import PASSWORD, RESTRICTED_USER
from tests.services import wait_until
from tests.stream.batches import apply_events, make_partition

# Each is (operation, resource type, suffix of the resource name after the prefix).
WORKER_PERMISSIONS = [
    ("Read", "topic", ".events"),
    ("Write", "topic", ".events"),
    ("DescribeConfigs", "topic", ".events"),
    ("Write", "topic", ".alerts"),
    ("Write", "topic", ".claims"),
    ("Write", "topic", ".dead-letters"),
    ("Read", "group", ""),
]
REPLAY_COMMAND = "replay generated:5 --speed max"


@pytest.fixture
def deployment(shared_broker, redis_url, prefix, model_dir, tmp_path):
    """Yield a deployment whose commands log in as a user with no permissions.

    Its `broker` has every permission.
    """
    with Deployment(shared_broker.address, redis_url, prefix, model_dir, tmp_path) as deployment:
        deployment.env |= {
            "SPREADWATCH_KAFKA": shared_broker.scram_256_address,
            "SPREADWATCH_KAFKA_SASL_MECHANISM": "SCRAM-SHA-256",
            "SPREADWATCH_KAFKA_USERNAME": RESTRICTED_USER,
            "SPREADWATCH_KAFKA_PASSWORD": PASSWORD,
        }
        yield deployment


def create_topics_and_grant(deployment, permissions):
    """Create the deployment's topics, and grant `permissions` to `RESTRICTED_USER`."""
    asyncio.run(deployment.broker.ensure_topics())
    for operation, resource_type, suffix in permissions:
        name = deployment.broker.prefix + suffix
        grant_permission(deployment.broker, RESTRICTED_USER, operation, resource_type, name)


@pytest.mark.parametrize(
    ("command", "operation", "suffix"),
    [
        (REPLAY_COMMAND, "Write", ".events"),
        ("status", "Describe", ".events"),
        ("alerts --no-follow", "Read", ".alerts"),
        ("dead-letters", "Read", ".dead-letters"),
    ],
)
def test_command_needs_one_permission_and_reports_its_topic_without_it(
    deployment, command, operation, suffix
):
    create_topics_and_grant(deployment, [])
    process = deployment.start_process(*command.split())
    process.wait(60)
    assert (
        f"right to Describe the topic {deployment.broker.prefix}{suffix}" in process.log.read_text()
    )

    create_topics_and_grant(deployment, [(operation, "topic", suffix)])
    assert "right to" not in deployment.run_cli(*command.split()).stderr


def test_worker_needs_only_the_documented_permissions(deployment, model):
    create_topics_and_grant(deployment, WORKER_PERMISSIONS)
    events, worker = generate_events(300, 1), deployment.start_worker()
    deployment.send_events(events)
    deployment.send_records(["flood"], [b"{"])
    deployment.wait_until_drained()
    assert deployment.read_alerts() == get_logged_alerts(build_reference_store(events, model))
    assert deployment.read_claim_updates() == get_logged_claim_updates(deployment.store) != {}
    assert len(deployment.read_topic(deployment.broker.dead_letters_topic)) == 1
    assert worker.is_healthy()


@pytest.mark.parametrize(
    "missing_permission",
    [("Read", "topic", ".events"), ("DescribeConfigs", "topic", ".events"), ("Read", "group", "")],
)
def test_worker_exits_and_reports_a_missing_permission(deployment, missing_permission):
    create_topics_and_grant(
        deployment,
        [permission for permission in WORKER_PERMISSIONS if permission != missing_permission],
    )
    operation, resource_type, suffix = missing_permission
    expected = f"right to {operation} the {resource_type} {deployment.broker.prefix}{suffix}"
    worker = deployment.start_worker()
    assert worker.wait(60) == 1
    assert expected in worker.log.read_text()


def test_alerts_stay_in_the_outbox_until_write_permission_is_granted(deployment, model):
    missing_permission = "Write", "topic", ".alerts"
    # A deployment of release 0.2.0 has no rights on the claims topic either.
    permissions = [
        permission
        for permission in WORKER_PERMISSIONS
        if permission[2] not in (".alerts", ".claims")
    ]
    create_topics_and_grant(deployment, [*permissions, ("Describe", "topic", ".alerts")])
    events, worker = generate_events(300, 1), deployment.start_worker()
    wait_until(worker.is_healthy)
    deployment.send_events(events)
    expected = f"right to Write the topic {deployment.broker.alerts_topic}"
    wait_until(lambda: expected in fetch_url(f"http://127.0.0.1:{worker.port}/health")[1])

    create_topics_and_grant(deployment, [missing_permission])
    deployment.wait_until_drained()
    assert deployment.read_alerts() == get_logged_alerts(build_reference_store(events, model))
    assert worker.log.read_text().count(f"Describe the topic {deployment.broker.claims_topic}") == 1
    wait_until(worker.is_healthy)


@pytest.mark.parametrize(
    ("permission", "missing_operation"), [("Write", "Create"), ("Create", "Write")]
)
def test_claim_updates_are_skipped_only_while_their_topic_is_refused(
    deployment, shared_broker, monkeypatch, caplog, permission, missing_operation
):
    monkeypatch.setattr(publishing, "CLAIMS_RETRY_INTERVAL_SECONDS", 0)
    broker, store = deployment.broker, deployment.store
    asyncio.run(broker.ensure_topics(broker.alerts_topic))
    restricted_broker = replace(
        broker,
        servers=shared_broker.scram_256_address,
        sasl_mechanism="SCRAM-SHA-256",
        username=RESTRICTED_USER,
        password=PASSWORD,
    )
    grant_permission(broker, RESTRICTED_USER, "Write", "topic", broker.alerts_topic)
    for operation in "Describe", permission:
        grant_permission(broker, RESTRICTED_USER, operation, "topic", broker.claims_topic)

    async def publish_before_and_after_the_grant():
        async with restricted_broker.open_sender() as sender:
            publisher = publishing.OutboxPublisher(store, sender, restricted_broker)
            for incident in "before", "after":
                events = [
                    make_post("1", "ann", incident=incident),
                    make_verdict("1", incident=incident),
                ]
                apply_events(make_partition(store), events)
                await publisher.publish_outbox(0)
                arguments = RESTRICTED_USER, missing_operation, "topic", broker.claims_topic
                await asyncio.to_thread(grant_permission, broker, *arguments)

    asyncio.run(publish_before_and_after_the_grant())
    assert f"right to {missing_operation} the topic {broker.claims_topic}" in caplog.text
    assert [alert.incident for alert in deployment.read_alerts().values()] == ["before", "after"]
    assert [update.incident for update in deployment.read_claim_updates().values()] == ["after"]
    assert not store.get_outbox(0)


def test_missing_write_permission_is_reported(deployment):
    create_topics_and_grant(deployment, [("Describe", "topic", ".events")])
    stderr = deployment.run_cli(*REPLAY_COMMAND.split(), status=1).stderr
    assert f"right to Write the topic {deployment.broker.events_topic}" in stderr


def test_missing_create_permission_is_reported(deployment):
    grant_permission(
        deployment.broker, RESTRICTED_USER, "Write", "topic", deployment.broker.events_topic
    )
    stderr = deployment.run_cli(*REPLAY_COMMAND.split(), status=1).stderr
    assert f"right to Create the topic {deployment.broker.events_topic}" in stderr


def test_consumer_group_needs_its_own_permission(deployment):
    create_topics_and_grant(deployment, [("Read", "topic", ".alerts")])
    group = f"{deployment.broker.prefix}.reader"
    command = "alerts", "--no-follow", "--group", group
    assert f"right to Read the group {group}" in deployment.run_cli(*command, status=1).stderr

    create_topics_and_grant(deployment, [("Read", "group", ".*")])
    assert deployment.run_cli(*command).stderr == ""
