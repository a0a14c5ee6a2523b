"""Publishing, swapping and rolling back models."""

import pytest

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.policy import Policy
from spreadwatch.model.model import Model
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.stream.processing.model_cache import ModelCache
from spreadwatch.stream.store.model_registry import MAX_REFRESHES_WITH_WEIGHTS, ModelRegistry
from tests.events import get_logged_alerts, make_intensity_model, make_post
from tests.services import wait_until
from tests.stream.batches import SAMPLE_EVENTS, apply_events, make_partition


def test_new_base_model_is_swapped_in_without_repeating_alerts(store):
    registry, first_model = ModelRegistry(store), make_intensity_model()
    registry.publish_base(first_model.serialize())
    apply_events(harness := make_partition(store, policy=Policy(min_claims=1)), SAMPLE_EVENTS)
    second_model = Model.from_tensors(
        first_model.tensors | {"own2": 2 * first_model.tensors["own2"]}, trained_on=[], groups=[]
    )
    registry.publish_base(second_model.serialize())
    harness.run_maintenance_pass()
    wait_until(
        lambda: (
            apply_events(harness, SAMPLE_EVENTS[:1])
            and store.get_metadata("flood").totals.model == second_model.version
        )
    )
    assert store.get_model_swaps("flood")[1] == {
        "model": second_model.version,
        "offset": harness.offset - 1,
    }

    previous_score = IncidentQueries(store, "flood").users.get_ego("ann").score
    apply_events(
        harness, [make_post(user, user, thread="1", repost=True) for user in ("ann", "cy")]
    )
    assert IncidentQueries(store, "flood").users.get_ego("ann").score > previous_score
    alerts = [
        (alert.user_id, alert.model, alert.sequence) for alert in get_logged_alerts(store).values()
    ]
    assert alerts == [("ann", first_model.version, 1), ("cy", second_model.version, 2)]


def make_refreshed_model(model, cutoff_row):
    """Return a refresh of `model` with the same weights. `cutoff_row` makes its version unique."""
    return Model.from_tensors(
        model.tensors, trained_on=[], groups=[], base=model.version, rows=cutoff_row
    )


def test_only_the_first_of_two_concurrent_refreshes_is_published(store, model):
    harness, registry = make_partition(store, model), ModelRegistry(store)
    apply_events(harness, SAMPLE_EVENTS)
    metadata, first_refresh = store.get_metadata("flood"), make_refreshed_model(model, 1)
    assert registry.publish_refreshed("flood", metadata, first_refresh.serialize())
    assert not registry.publish_refreshed(
        "flood", metadata, make_refreshed_model(model, 3).serialize()
    )
    apply_events(harness, SAMPLE_EVENTS[:1])
    apply_events(harness, SAMPLE_EVENTS[:1])
    versions = [swap["model"] for swap in store.get_model_swaps("flood")]
    assert versions == [model.version, first_refresh.version]


def test_corrupt_refresh_does_not_replace_the_current_model(store, model):
    harness, registry = make_partition(store, model), ModelRegistry(store)
    apply_events(harness, SAMPLE_EVENTS)
    valid, corrupt = make_refreshed_model(model, 1), make_refreshed_model(model, 2).serialize()
    assert registry.publish_refreshed("flood", store.get_metadata("flood"), valid.serialize())
    apply_events(harness, SAMPLE_EVENTS[:1])
    apply_events(harness, SAMPLE_EVENTS[:1])
    corrupt.weights = corrupt.weights[:-50]
    assert registry.publish_refreshed("flood", store.get_metadata("flood"), corrupt)
    apply_events(harness, SAMPLE_EVENTS[:1])
    apply_events(harness, SAMPLE_EVENTS[:1])
    assert [swap["model"] for swap in store.get_model_swaps("flood")] == [
        model.version,
        valid.version,
    ]


def test_rollback_never_restores_a_withdrawn_refresh(store, model):
    apply_events(make_partition(store, model), SAMPLE_EVENTS)
    registry = ModelRegistry(store)
    first, second, third = (make_refreshed_model(model, cutoff_row) for cutoff_row in (1, 2, 3))
    for refresh in first, second, None, third, None:  # None is a rollback
        if refresh:
            assert registry.publish_refreshed(
                "flood", store.get_metadata("flood"), refresh.serialize()
            )
        else:
            assert (
                registry.roll_back_refreshed("flood", store.get_metadata("flood")) == first.version
            )


def test_rollback_never_restores_a_withdrawn_base_model(store, model):
    registry, other_model = ModelRegistry(store), make_intensity_model()
    for base_model in model, other_model, model:
        registry.publish_base(base_model.serialize())
    assert registry.roll_back_base() == other_model.version
    with pytest.raises(SpreadwatchError, match="no earlier"):
        registry.roll_back_base()


def test_corrupt_base_model_is_skipped_until_it_is_republished(store, model):
    registry, first_model = ModelRegistry(store), make_intensity_model()
    registry.publish_base(first_model.serialize())
    registry.publish_base(model.serialize())
    store.redis.hset(store.keys.get_shared_key("models"), model.version, b"damaged")
    model_cache = ModelCache(registry)
    assert model_cache.get_base_model().version == first_model.version
    registry.publish_base(model.serialize())
    wait_until(lambda: model_cache.get_base_model().version == model.version)


def test_only_the_latest_refreshes_keep_their_weights(store, model):
    apply_events(make_partition(store, model), SAMPLE_EVENTS)
    registry, refreshes = (
        ModelRegistry(store),
        [
            make_refreshed_model(model, cutoff_row)
            for cutoff_row in range(MAX_REFRESHES_WITH_WEIGHTS + 2)
        ],
    )
    for refresh in refreshes:
        assert registry.publish_refreshed("flood", store.get_metadata("flood"), refresh.serialize())
    assert len(registry.get_cards("flood")) == len(refreshes)
    restored_versions = [
        registry.roll_back_refreshed("flood", store.get_metadata("flood")) for _ in refreshes[2:]
    ]
    assert restored_versions == [*(refresh.version for refresh in refreshes[-2:1:-1]), ""]
