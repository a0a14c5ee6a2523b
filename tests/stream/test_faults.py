"""Fault isolation: a fault in one incident, or one unusable model, stops no other work."""

import pytest

from spreadwatch import load_model
from spreadwatch.core.events import Erase
from spreadwatch.engine.engine import Engine
from spreadwatch.model.model import Model
from spreadwatch.stream.processing.model_cache import ReaderModelCache
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.stream.store.model_registry import ModelRegistry
from tests.deployment import build_patched_command, fetch_url
from tests.events import make_intensity_model, make_post, make_timestamp, make_verdict
from tests.services import wait_until
from tests.stream.batches import apply_events, make_partition

FAIL_FIRE_INCIDENT_PATCH = """
from spreadwatch.engine.engine import Engine
step = Engine.process_batch
Engine.process_batch = lambda self, events: 1 / 0 if self.incident == "fire" else step(self, events)
"""


def test_faulty_incident_is_set_aside_without_losing_events(deployment):
    worker = deployment.start_worker(command=build_patched_command(FAIL_FIRE_INCIDENT_PATCH))
    deployment.store.assign_partitions(["flood", "fire"], 0)
    for post_id in "12":
        deployment.send_events(
            [make_post(post_id, "ann", incident=name) for name in ("fire", "flood")]
        )
        deployment.wait_until_drained()
    assert deployment.store.get_metadata("flood").totals.posts == 2
    assert "fire is set aside: ZeroDivisionError" in deployment.run_cli("status").stdout
    wait_until(lambda: "incident fire" in fetch_url(f"http://127.0.0.1:{worker.port}/health")[1])
    assert worker.is_healthy()

    worker.terminate()
    worker.wait()
    deployment.start_worker()
    deployment.run_cli("dead-letters", "--resend")
    deployment.wait_until_drained()
    assert deployment.store.get_metadata("fire").totals.posts == 2
    assert deployment.run_cli_json("status")["set_aside"] == {}


def test_erasure_applies_to_an_incident_that_is_set_aside(store, monkeypatch):
    apply_events(harness := make_partition(store, isolates_faults=True), [make_post("1", "ann")])
    monkeypatch.setattr(Engine, "process_batch", None)
    apply_events(harness, [Erase("flood", "ann", make_timestamp(5))])
    assert list(store.get_faults()) == ["flood"]
    assert store.get_texts("flood", ["1"]) == {}


def test_incident_with_a_corrupt_log_is_set_aside_until_it_is_deleted(store):
    apply_events(make_partition(store), [make_post("1", "ann")])
    store.redis.delete(store.get_key_prefix("flood") + "derived")
    harness = make_partition(store, isolates_faults=True)
    (commit_stats,) = apply_events(
        harness, [make_post("2", "ann"), make_post("1", "bo", incident="fire")]
    )
    assert commit_stats.dead_letter_count == 1
    assert store.get_metadata("fire").totals.posts == 1
    delete_incident(store, "flood")
    assert store.get_faults() == {}


def test_days_in_year_1_do_not_stop_the_worker(deployment):
    worker = deployment.start_worker("--retention", "30d")
    names = "a@0001-01-01", "a@0001-01-02"
    deployment.send_events(
        [
            *(make_post("1", "ann", incident=name) for name in names),
            make_verdict("1", incident=names[0]),
        ]
    )
    deployment.send_events([make_post("1", "ann", incident=f"b@2021-03-0{day}") for day in "12"])
    deployment.send_events(
        [make_verdict("1", incident="b@2021-03-01"), make_post("2", "bo", incident="b@2021-03-02")]
    )
    wait_until(
        lambda: (
            deployment.count_posts() == 5
            and deployment.store.get_metadata("b@2021-03-02").totals.fact_checks
        )
    )
    assert worker.is_healthy()


@pytest.fixture
def unloadable_model(tmp_path):
    """Return the multilingual model, with an empty directory as its encoder."""
    model = load_model("multilingual")
    (tmp_path / "encoder").mkdir()
    card_fields = {"encoder": "sentences", "encoder_source": str(tmp_path / "encoder")}
    return Model.from_tensors(model.tensors, trained_on=[], groups=model.card.groups, **card_fields)


def test_model_with_an_unloadable_encoder_is_not_published(deployment, unloadable_model, tmp_path):
    unloadable_model.save(tmp_path / "model")
    stderr = deployment.run_cli("models", "publish", tmp_path / "model", status=1).stderr
    assert "Nothing was published" in stderr
    assert ModelRegistry(deployment.store).get_published_versions() == []


def test_new_incident_uses_the_last_loadable_model(store, unloadable_model):
    registry, loadable_model = ModelRegistry(store), make_intensity_model()
    for model in loadable_model, unloadable_model:
        registry.publish_base(model.serialize())
    apply_events(harness := make_partition(store), [make_post("1", "ann")])
    assert store.get_metadata("flood").totals.model == loadable_model.version
    assert list(harness.models.faults) == [unloadable_model.version]
    assert ReaderModelCache(registry).get_base_model("flood").version == loadable_model.version
