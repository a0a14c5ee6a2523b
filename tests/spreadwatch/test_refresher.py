"""Refresher processes that run concurrently with a worker."""

import signal
import time

import pytest

from tests.deployment import build_patched_command
from tests.events import build_reference_store, diff_stores, generate_events, invert_model
from tests.services import wait_until

INCIDENT_NAME = "generated-1"
EVENTS = generate_events(6000, 1)
BATCH_INTERVAL_SECONDS = 0.1

# Kills the process after it has sent half of the new model to Redis.
KILL_MID_PUBLISH_PATCH = """
import redis
original_send = redis.connection.AbstractConnection.send_packed_command
def send_half(self, parts, **options):
    if len(payload := b"".join(parts)) > 5000:
        original_send(self, [payload[: len(payload) // 2]], **options)
        die()
    original_send(self, parts, **options)
redis.connection.AbstractConnection.send_packed_command = send_half
"""


@pytest.fixture(scope="module")
def inverted_model(model):
    """Return `model` with its output weights negated, so that any refresh improves it."""
    return invert_model(model)


@pytest.fixture
def send_until(deployment, inverted_model, tmp_path):
    """Start a worker with `inverted_model`, and return a function of `condition`.

    That function sends `EVENTS` in small batches until `condition()` is true, and returns the
    number of events sent so far.
    """
    deployment.model_dir = tmp_path / "inverted-model"
    inverted_model.save(deployment.model_dir)
    deployment.start_worker()
    sent_count = 0

    def send_next_batch(condition):
        """Send one batch, wait until it is scored, and return `sent_count` if `condition()`."""
        nonlocal sent_count
        # Keep events in reserve: a model is swapped in only when there is an event to score.
        batch_size = 40 if sent_count < 4000 else 1
        deployment.send_events(EVENTS[sent_count : (sent_count := sent_count + batch_size)])
        deployment.wait_until_drained()
        time.sleep(BATCH_INTERVAL_SECONDS)
        return condition() and sent_count

    send_next_batch(bool)
    return lambda condition: wait_until(lambda: send_next_batch(condition), timeout_seconds=120)


def test_two_refreshers_publish_a_model_once_and_no_post_is_lost(
    deployment, send_until, inverted_model
):
    refreshers = [deployment.start_process("refresh", "--refresh-every", "10m") for _ in range(2)]
    sent_count = send_until(
        lambda: deployment.store.get_metadata(INCIDENT_NAME).totals.model != inverted_model.version
    )
    deployment.send_events(EVENTS[sent_count:])
    deployment.wait_until_drained()
    first_swap, second_swap, *_ = deployment.store.get_model_swaps(INCIDENT_NAME)
    assert first_swap == {"model": inverted_model.version, "offset": 0}
    assert 0 < second_swap["offset"] <= sent_count
    mismatches = diff_stores(deployment.store, build_reference_store(EVENTS, inverted_model))
    assert f"{INCIDENT_NAME}: scores" in mismatches
    assert {f"{INCIDENT_NAME}: ego", f"{INCIDENT_NAME}: texts"}.isdisjoint(mismatches)
    assert deployment.store.get_metadata(INCIDENT_NAME).totals.posts == 6000
    assert any(
        row["incident"] == INCIDENT_NAME and row["figures"]["auc"]
        for row in deployment.run_cli_json("models")
    )
    for refresher in refreshers:
        assert refresher.poll() is None
        refresher.kill()
    logs = "".join(refresher.log.read_text() for refresher in refreshers)
    assert logs.count(f"published {second_swap['model']}") == 1

    refreshed_before_rollback = deployment.store.get_metadata(INCIDENT_NAME).refreshed
    deployment.run_cli("models", "rollback", "--incident", INCIDENT_NAME)
    assert deployment.store.get_metadata(INCIDENT_NAME).refreshed != refreshed_before_rollback


def test_a_refresher_killed_mid_publish_leaves_the_current_model_serving(
    deployment, send_until, inverted_model
):
    refresher = deployment.start_process(
        "refresh", "--refresh-every", "10m", command=build_patched_command(KILL_MID_PUBLISH_PATCH)
    )
    sent_count = send_until(lambda: refresher.poll() is not None)
    assert refresher.returncode == -signal.SIGKILL
    deployment.send_events(EVENTS[sent_count:])
    deployment.wait_until_drained()
    assert diff_stores(deployment.store, build_reference_store(EVENTS, inverted_model)) == []
    assert [row["version"] for row in deployment.run_cli_json("models")] == [inverted_model.version]
