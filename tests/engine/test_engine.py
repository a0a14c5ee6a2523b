import gc
import weakref

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from spreadwatch.core.events import Post, Verdict
from spreadwatch.engine.engine import Engine
from spreadwatch.model.model import Model
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.queries.restoration import restore_engine
from spreadwatch.replay.generated import generate_incident
from spreadwatch.stream.store.memory import MemoryStore
from spreadwatch.training.fit.network import Network
from tests.engine.reference_scorer import ReferenceScorer
from tests.events import (
    build_reference_store,
    commit_result,
    dump_state,
    make_delete,
    make_intensity_model,
    make_post,
    make_verdict,
)

TEXTS = ["bridge closed", "BREAKING: harbour flooded", "is this true?", "stay safe", ""]


@st.composite
def event_streams(draw):
    """Draw a small incident in any order, with duplicates, missing parents and changed verdicts."""
    events, user_ids = [], st.sampled_from("abcdefghijklmn")
    for index in range(draw(st.integers(1, 40))):
        thread_id = f"p{draw(st.integers(0, min(index, 3)))}"
        parent_id = draw(st.none() | st.integers(0, 45).map("p{}".format))
        fields = {
            "parent_id": parent_id,
            "parent_user_id": draw(st.none() | user_ids) if parent_id else None,
            "followers": draw(st.none() | st.integers(0, 10**7)),
            "verified": draw(st.none() | st.booleans()),
        }
        text = draw(st.sampled_from(TEXTS))
        events.append(
            make_post(
                f"p{index}", draw(user_ids), thread=thread_id, minute=index, text=text, **fields
            )
        )
    for minute in range(draw(st.integers(0, 6))):
        events.append(
            make_verdict(f"p{draw(st.integers(0, 4))}", rumour=draw(st.booleans()), minute=minute)
        )
    return draw(st.permutations(events + events[:3]))


@pytest.fixture(scope="module")
def random_weight_model(model):
    """Return a model with random GCN weights, large enough to expose an error in any term."""
    torch.manual_seed(0)
    random_tensors = {
        name: tensor for name, tensor in Network().to_tensors().items() if name[-1].isdigit()
    }
    return Model.from_tensors(dict(model.tensors) | random_tensors, trained_on=[], groups=[])


def split_into_batches(events, batch_sizes):
    """Yield consecutive batches of `events`, each with one of `batch_sizes` as its size limit."""
    while events:
        batch_size = batch_sizes[len(events) % len(batch_sizes)]
        yield events[:batch_size]
        events = events[batch_size:]


@settings(max_examples=60)
@given(event_streams(), st.lists(st.integers(1, 9), min_size=1))
def test_scores_equal_torch_geometrics_on_any_prefix(random_weight_model, events, batch_sizes):
    reference = ReferenceScorer(random_weight_model)
    for batch in split_into_batches(events, batch_sizes):
        actual, expected = reference.score_batch(batch)
        assert actual == pytest.approx(expected, abs=1e-4)


def test_scores_equal_torch_geometrics_among_hubs(random_weight_model):
    reference, batch_count = ReferenceScorer(random_weight_model), 0
    for batch in split_into_batches(generate_incident(3000, 1).events(), [97, 31]):
        actual, expected = reference.score_batch(batch)
        assert actual == pytest.approx(expected, abs=1e-4)
        batch_count += bool(actual)
    assert batch_count > 30


@settings(max_examples=60)
@given(event_streams(), st.lists(st.integers(1, 9), min_size=1))
def test_state_does_not_depend_on_batches_or_restores(random_weight_model, events, batch_sizes):
    store = MemoryStore()
    for batch in split_into_batches(events, batch_sizes):
        restore_engine(store, engine := Engine("flood", random_weight_model))
        commit_result(store, engine.process_batch(batch))
    assert dump_state(store, "flood") == dump_state(
        build_reference_store(events, random_weight_model), "flood"
    )


@settings(max_examples=60)
@given(event_streams())
def test_counts_and_links_are_correct_in_any_event_order(events):
    posts = {event.id: event for event in events if isinstance(event, Post)}
    sorted_verdicts = sorted(
        (event for event in events if isinstance(event, Verdict)),
        key=lambda event: event.created_at,
    )
    is_rumour_by_thread = {event.thread_id: event.rumour for event in sorted_verdicts}
    state = dump_state(build_reference_store(events, make_intensity_model()), "flood")
    expected_ego_networks = {user: {} for user in state["users"]}
    for event in posts.values():
        parent = posts.get(event.parent_id)
        root_author = (
            posts[event.thread_id].user_id
            if posts[event.thread_id].thread_id == event.thread_id
            else None
        )
        targets = {root_author, event.parent_user_id or (parent and parent.user_id)}
        for target in targets - {None, event.user_id} if event.id != event.thread_id else ():
            for user_id, neighbour_id in (event.user_id, target), (target, event.user_id):
                expected_ego_networks[user_id][neighbour_id] = (
                    expected_ego_networks[user_id].get(neighbour_id, 0) + 1
                )
    assert state["ego"] == expected_ego_networks
    for user_id, user in state["users"].items():
        labels = [
            is_rumour_by_thread.get(event.thread_id)
            for event in posts.values()
            if event.user_id == user_id
        ]
        expected_counts = len(labels), len(labels) - labels.count(None), labels.count(True)
        assert (user.posts, user.judged, user.rumours) == expected_counts


def test_truncating_a_stream_leaves_earlier_scores_unchanged(model):
    events = generate_incident(3000, 2).events()
    full_scores, prefix_scores = (
        Engine("x", model).process(stream).model_outputs.score_updates
        for stream in (events, events[:1500])
    )
    assert full_scores.startswith(prefix_scores)
    assert len(full_scores) > len(prefix_scores) > 0


def test_a_verdict_rescores_only_its_threads_participants():
    engine = Engine("flood", make_intensity_model())
    engine.process(
        [
            make_post("1", "ann"),
            make_post("2", "bo", thread="1"),
            make_post("3", "bo", thread="1"),
            make_post("4", "cy"),
        ]
    )
    batch_result = engine.process_batch([make_verdict("1")])
    assert sorted(batch_result.users.states) == ["ann", "bo"]
    assert len(batch_result.entry.get_score_updates()) == 2
    assert batch_result.users.states["bo"].scored_at == make_verdict("1").created_at.timestamp()


def test_an_older_verdict_sent_again_does_not_undo_a_correction():
    original, correction = (
        make_verdict("1", rumour=True, minute=60),
        make_verdict("1", rumour=False, minute=70),
    )
    batch_result = Engine("flood", make_intensity_model()).process_batch(
        [make_post("1", "ann"), original, correction, original]
    )
    assert (
        batch_result.users.states["ann"].judged,
        batch_result.users.states["ann"].rumours,
        batch_result.totals.repeats,
    ) == (1, 0, 1)


def test_a_deletion_erases_text_and_keeps_counts_in_either_order():
    events = [
        make_post("1", "ann"),
        make_delete("1"),
        make_delete("2"),
        make_post("2", "bo", thread="1"),
        make_post("3", "cy", thread="1"),
    ]
    state = dump_state(build_reference_store(events, make_intensity_model()), "flood")
    assert list(state["texts"]) == ["3"]
    assert state["totals"].posts == 3


def test_a_restore_under_a_new_base_model_gives_that_models_later_scores(model):
    events = generate_incident(1000, 3).events()
    old_model_result = Engine("x", make_intensity_model()).process_batch(events[:600])
    restored, fresh = Engine("x", model), Engine("x", model)
    restored.restore_entry(old_model_result.entry, old_model_result.texts)
    fresh.process(events[:600])
    actual, expected = (
        engine.process(events[600:]).get_score_updates() for engine in (restored, fresh)
    )
    assert actual["score"].tolist() == expected["score"].tolist()


@pytest.mark.parametrize("engine_class", [Engine, IncidentHistory])
def test_an_engine_is_freed_without_garbage_collection(model, engine_class):
    entry = Engine("flood", model).process(generate_incident(200, 1, "flood").events())
    (engine := engine_class("flood", model)).restore_entry(entry)
    core_engine = engine if engine_class is Engine else engine.engine
    weak_references = [
        weakref.ref(referent) for referent in (engine, core_engine.ids, core_engine.state.posts)
    ]
    gc.disable()
    del engine, core_engine
    alive_flags = [reference() is not None for reference in weak_references]
    gc.enable()
    assert alive_flags == [False] * 3
