import random

import pytest
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from spreadwatch.core.events import Post, Verdict
from spreadwatch.engine.claim_window import SLOT_COUNT
from spreadwatch.engine.engine import Engine
from spreadwatch.engine.schedule import FixedModelSchedule, score_events
from spreadwatch.model.model import Model
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.replay.generated import generate_incident
from spreadwatch.training.fit.model_cache import STARTER_DIRECTORY
from spreadwatch.training.fit.network import Network
from spreadwatch.training.refresh import claims, refresher
from spreadwatch.training.refresh.refresher import Refresher
from tests.events import (
    invert_model,
    make_delete,
    make_post,
    make_unseen_vocabulary_events,
    make_verdict,
)

EVENTS, UNSEEN_VOCABULARY_EVENTS = (
    generate_incident(5000, 1).events(),
    make_unseen_vocabulary_events(),
)


def build_refresher(model, events, **options):
    """Return a `Refresher` with base `model` and `options` that has observed `events`."""
    incident_refresher = Refresher("x", model, **options)
    incident_refresher.observe_result(Engine("x", model).process_batch(events))
    return incident_refresher


def predict_rumour_probabilities(model, events):
    """Return the rumour probability that `model` gives each post in `events` on its arrival."""
    (history := IncidentHistory("x", model)).process(events)
    return history.get_arrivals().rumour_probabilities


def get_post_labels(events):
    """Return, for each post in `events`, whether its thread has a rumour verdict in `events`."""
    rumour_thread_ids = {
        event.thread_id for event in events if isinstance(event, Verdict) and event.rumour
    }
    return [event.thread_id in rumour_thread_ids for event in events if isinstance(event, Post)]


def map_verdicts(events, transform):
    """Return `events` with each verdict replaced by `transform(verdict)`."""
    return [transform(event) if isinstance(event, Verdict) else event for event in events]


@pytest.fixture(scope="module")
def inverted_model(model):
    """Return a model with negated output weights, which any refresh improves."""
    return invert_model(model)


def test_a_better_model_is_published_with_its_base_version_and_its_gain(inverted_model):
    refreshed_model, reason = build_refresher(inverted_model, EVENTS).refresh_model(inverted_model)
    assert refreshed_model.base_version == inverted_model.version
    assert refreshed_model.version != inverted_model.version
    assert (
        refreshed_model.card.figures["log_loss"] < refreshed_model.card.figures["log_loss_before"]
    )
    assert f"to {refreshed_model.card.figures['log_loss']:.3f}" in reason
    assert (
        Model.deserialize(refreshed_model.serialize(), inverted_model).gcn_weights
        == refreshed_model.gcn_weights
    )


def test_a_model_that_is_worse_than_the_current_one_is_not_published(inverted_model, model):
    outcome = build_refresher(inverted_model, EVENTS).refresh_model(model)
    assert outcome.model is None
    assert "nothing did clearly better" in outcome.reason


def test_a_refresh_reports_too_few_verdicts(model):
    assert "too few verdicts" in str(build_refresher(model, EVENTS[:100]).refresh_model(model))


def test_single_class_or_random_verdicts_publish_no_model(model):
    next_random = random.Random(0).random
    for get_label in (lambda: True), (lambda: next_random() < 0.4):
        events = map_verdicts(
            UNSEEN_VOCABULARY_EVENTS,
            lambda event, get_label=get_label: replace(event, rumour=get_label()),
        )
        assert build_refresher(model, events, parts=["claims"]).refresh_model(model).model is None


def test_a_refresh_learns_incident_specific_rumour_features_that_outlast_the_window():
    model = Model.load(STARTER_DIRECTORY)
    refreshed_model = build_refresher(model, UNSEEN_VOCABULARY_EVENTS).refresh_model(model).model
    assert (
        refreshed_model.card.figures["claims_auc"]
        > refreshed_model.card.figures["claims_auc_before"]
    )
    later_events = make_unseen_vocabulary_events(SLOT_COUNT + 200, seed=1)
    posts, labels = (
        [event for event in later_events if isinstance(event, Post)],
        get_post_labels(later_events),
    )
    deserialised_model = Model.deserialize(refreshed_model.serialize(), model)
    assert roc_auc_score(labels, predict_rumour_probabilities(deserialised_model, posts)) > 0.95
    assert roc_auc_score(labels, predict_rumour_probabilities(model, posts)) < 0.7


def test_words_of_proved_true_claims_raise_the_rumour_probability_but_not_the_risk(model):
    events = map_verdicts(
        UNSEEN_VOCABULARY_EVENTS,
        lambda event: replace(event, veracity="true") if event.rumour else event,
    )
    history = IncidentHistory("x", build_refresher(model, events).refresh_model(model).model)
    rumour_post = next(
        event
        for event, label in zip(
            UNSEEN_VOCABULARY_EVENTS[::3],
            get_post_labels(UNSEEN_VOCABULARY_EVENTS)[::2],
            strict=True,
        )
        if label
    )
    history.process([rumour_post])
    assert history.get_arrivals().rumour_probabilities[0] > 0.5
    assert history.get_thread(rumour_post.id).risk < 0.2


def test_refreshed_weights_are_reset_when_the_labels_invert(model):
    refreshed_model = (
        build_refresher(model, UNSEEN_VOCABULARY_EVENTS, parts=["claims"])
        .refresh_model(model)
        .model
    )
    inverted_events = map_verdicts(
        UNSEEN_VOCABULARY_EVENTS[1200:], lambda event: replace(event, rumour=not event.rumour)
    )
    refreshed_model.card.rows = 0
    reset_model = (
        build_refresher(model, UNSEEN_VOCABULARY_EVENTS[:1200] + inverted_events, parts=["claims"])
        .refresh_model(refreshed_model)
        .model
    )
    assert not reset_model.tensors["learnt"].any()


def test_deleted_texts_are_not_trained_on(model):
    deletions = [make_delete(event.id) for event in UNSEEN_VOCABULARY_EVENTS[::3]]
    assert (
        build_refresher(model, UNSEEN_VOCABULARY_EVENTS + deletions, parts=["claims"])
        .refresh_model(model)
        .model
        is None
    )


def test_the_refreshed_gcn_learns_from_an_authors_history_only_through_the_graph(model):
    generator, events = random.Random(0), []
    for thread_index in range(400):
        author, text = generator.randrange(20), " ".join(f"w{generator.random()}" for _ in range(5))
        events += [make_post(f"t{thread_index}", f"a{author}", minute=20 * thread_index, text=text)]
        events += [
            make_post(
                f"r{thread_index}.{reply_index}",
                f"b{thread_index}.{reply_index}",
                thread=f"t{thread_index}",
                minute=20 * thread_index + 1,
                text="oh",
            )
            for reply_index in range(3)
        ]
        events += [
            make_verdict(f"t{thread_index}", rumour=author < 8, minute=20 * thread_index + 10)
        ]
    graphless_network = Network.from_tensors(model.tensors)
    graphless_network.disable_neighbour_weights()
    base_model = Model.from_tensors(
        dict(model.tensors) | graphless_network.to_tensors(), trained_on=[], groups=[]
    )

    def compute_auc(*parts):
        refreshed_model = (
            build_refresher(base_model, events[:1500], parts=parts).refresh_model(base_model).model
            or base_model
        )
        (engine := Engine("x", base_model)).process(events[:1500])
        (batch_result,) = score_events(engine, events[1500:], FixedModelSchedule(refreshed_model))
        post_scores = batch_result.entry.get_post_scores()
        reply_mask = [post_id.startswith("r") for post_id in post_scores.post_ids]
        labels = [
            label
            for label, is_reply in zip(get_post_labels(events[1500:]), reply_mask, strict=True)
            if is_reply
        ]
        return roc_auc_score(labels, post_scores.scores[reply_mask])

    assert compute_auc("network", "graph") > 0.95
    assert compute_auc("network") < 0.7


def test_verdicts_after_the_training_cutoff_do_not_affect_the_fit(inverted_model, monkeypatch):
    cutoff_row = (
        build_refresher(inverted_model, EVENTS).refresh_model(inverted_model).model.card.rows
    )
    assert any(
        isinstance(event, Verdict)
        and event.thread_id in {earlier_event.thread_id for earlier_event in EVENTS[:cutoff_row]}
        for event in EVENTS[cutoff_row:]
    )
    flipped_events = EVENTS[:cutoff_row] + map_verdicts(
        EVENTS[cutoff_row:], lambda event: replace(event, rumour=not event.rumour)
    )
    fitted_tensors = []
    monkeypatch.setattr(
        claims.PromotionGate,
        "select_update",
        lambda _, base, fit, current: fitted_tensors.append(fit),
    )
    for events in EVENTS, flipped_events:
        build_refresher(inverted_model, events).refresh_model(inverted_model)
    tensor_bytes = [[tensor.tobytes() for tensor in tensors.values()] for tensors in fitted_tensors]
    assert len(fitted_tensors) == 4
    assert tensor_bytes[:2] == tensor_bytes[2:]


@pytest.mark.parametrize("events", [EVENTS, UNSEEN_VOCABULARY_EVENTS[:900]], ids=["gcn", "claims"])
def test_refreshes_occur_at_the_same_events_for_any_batch_size(inverted_model, monkeypatch, events):
    monkeypatch.setattr(refresher, "MAX_SAMPLES", 2000)

    def compute_scores(batch_size):
        engine, schedule, batch_results = (
            Engine("x", inverted_model),
            Refresher("x", inverted_model),
            [],
        )
        for start in range(0, len(events), batch_size):
            batch_results += score_events(engine, events[start : start + batch_size], schedule)
        assert engine.model is not inverted_model
        assert len(schedule.sampler.get_samples().user_ids) <= 2000
        return b"".join(
            batch_result.entry.model_outputs.score_updates for batch_result in batch_results
        )

    assert compute_scores(5000) == compute_scores(77)
