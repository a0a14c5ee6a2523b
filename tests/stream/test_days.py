"""Propagation of verdicts, fact-checks, trust and models between the days of a continuous feed."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from spreadwatch.app.decisions import draft_verdict, locate_verdict
from spreadwatch.core.events import Erase
from spreadwatch.engine.engine import Engine
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.engine.schedule import score_events
from spreadwatch.log.erasure.identity import make_placeholder_user_id
from spreadwatch.model.model import Model
from spreadwatch.queries.restoration import restore_engine
from spreadwatch.stream.outgoing import decode_outbox_entry
from spreadwatch.stream.processing.maintenance import Maintenance
from spreadwatch.stream.processing.propagation import VerdictPropagator
from spreadwatch.stream.processing.retention import find_expired_days
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.stream.store.memory import MemoryStore
from spreadwatch.training.fit.model_cache import STARTER_DIRECTORY
from spreadwatch.training.refresh.refresher import Refresher
from tests.events import (
    commit_result,
    make_delete,
    make_fact_check,
    make_post,
    make_timestamp,
    make_trust,
    make_unseen_vocabulary_events,
    make_verdict,
)
from tests.profiling import count_function_calls
from tests.stream.batches import apply_events, make_partition

DAY_1, DAY_2, DAY_3 = (f"flood@2021-03-0{day}" for day in (1, 2, 3))
RUMOUR_TEXT = "Witnesses claim the Tessen dam has burst and the lower city is flooded"
MINUTES_PER_DAY = 24 * 60


@pytest.fixture
def score_in_day(any_store):
    """Return a function that scores events and propagates their verdicts between days.

    The function returns the propagated events, which it also scores. It restores a new engine for
    each event, and uses a new propagator for each round.
    """
    model = Model.load(STARTER_DIRECTORY)

    def score_and_propagate(*events):
        for event in events:
            restore_engine(any_store, engine := Engine(event.incident, model))
            commit_result(any_store, engine.process_batch([event]))
        propagated = VerdictPropagator(any_store).collect_pending_events(any_store.list_incidents())
        return [*propagated, *score_and_propagate(*propagated)] if propagated else []

    return score_and_propagate


def test_late_verdict_and_its_withdrawal_propagate_to_later_days(any_store, score_in_day):
    assert not score_in_day(
        make_post("1", "ann", text=RUMOUR_TEXT, incident=DAY_1),
        make_post("2", "bo", minute=MINUTES_PER_DAY, text=RUMOUR_TEXT, incident=DAY_2),
    )
    late_verdict = make_verdict("1", minute=MINUTES_PER_DAY + 9, incident=DAY_1, veracity="false")
    assert len(score_in_day(late_verdict)) == 1
    score_in_day(make_post("3", "cy", minute=2 * MINUTES_PER_DAY, text=RUMOUR_TEXT, incident=DAY_3))
    assert [any_store.get_ranking(day, "priority") for day in (DAY_2, DAY_3)] == [["bo"], ["cy"]]
    score_in_day(make_delete("1", incident=DAY_1))
    assert not any(any_store.get_texts(day, ["1"]) for day in (DAY_1, DAY_2, DAY_3))
    assert not any(RUMOUR_TEXT in repr(entry) for entry in any_store.read_entries(DAY_2))
    score_in_day(
        make_verdict("1", rumour=None, minute=5, incident=DAY_1, withdrawn=True, correction=True)
    )
    assert [any_store.get_ranking(day, "priority") for day in (DAY_2, DAY_3)] == [[], []]


def test_fact_checks_propagate_indefinitely_but_verdicts_expire_after_30_days(score_in_day):
    score_in_day(
        make_post("1", "ann", text=RUMOUR_TEXT, incident=DAY_1),
        make_verdict("1", incident=DAY_1),
        make_fact_check("a b c", incident=DAY_1),
    )
    propagated = score_in_day(
        *(
            make_post(post_id, "bo", minute=40 * MINUTES_PER_DAY, incident="flood@2021-04-10")
            for post_id in "23"
        )
    )
    assert [check.text for check in propagated] == ["a b c"]


def test_new_day_inherits_the_refreshed_model_of_the_previous_day():
    base_model, events = Model.load(STARTER_DIRECTORY), make_unseen_vocabulary_events(600)
    first_day = Refresher("flood", base_model)
    score_events(Engine("flood", base_model), events[:1500], first_day)
    second_day = Refresher("flood", base_model, inherited=first_day.current_model)
    assert first_day.published_cards
    assert second_day.current_model.card.rows == 0
    assert (
        second_day.current_model.tensors["learnt"] == first_day.current_model.tensors["learnt"]
    ).all()
    rumour_thread_ids = {event.thread_id for event in events[2::3] if event.rumour}

    def compute_total_margin(refresher):
        results = score_events(Engine("flood", base_model), events[1500:], refresher)
        scores = [
            (post_id in rumour_thread_ids, post_score)
            for batch_result in results
            for post_id, _, post_score, *_ in zip(
                *batch_result.entry.get_post_scores(), strict=True
            )
            if post_id[0] == "t"
        ]
        return sum(
            post_score - 0.5 if is_rumour else 0.5 - post_score for is_rumour, post_score in scores
        )

    assert (
        compute_total_margin(second_day) > compute_total_margin(Refresher("flood", base_model)) + 5
    )


def test_interleaved_timestamps_cause_no_more_batches_than_ordered_ones():
    events = [
        make_post(str(index), "ann", minute=index / 10 + 300 * (index % 2)) for index in range(1000)
    ]
    refresher = Refresher("flood", Model.load(STARTER_DIRECTORY), timedelta(hours=1))
    assert len(list(refresher.split_by_model(events))) == 4


def test_propagated_verdict_can_be_withdrawn_after_its_day_is_deleted(any_store, score_in_day):
    score_in_day(
        make_post("1", "ann", text=RUMOUR_TEXT, incident=DAY_1),
        make_verdict("1", incident=DAY_1, veracity="false"),
    )
    score_in_day(make_post("2", "bo", minute=MINUTES_PER_DAY, text=RUMOUR_TEXT, incident=DAY_2))
    score_in_day(make_post("3", "cy", minute=2 * MINUTES_PER_DAY, text=RUMOUR_TEXT, incident=DAY_3))
    delete_incident(any_store, DAY_1)
    score_in_day(locate_verdict(any_store, draft_verdict(DAY_1, "1", None)))
    assert [any_store.get_ranking(day, "priority") for day in (DAY_2, DAY_3)] == [[], []]


def test_undated_correction_propagates_to_every_day(any_store, score_in_day):
    score_in_day(
        make_fact_check(RUMOUR_TEXT, incident=DAY_1),
        make_post("1", "ann", text=RUMOUR_TEXT, incident=DAY_1),
    )
    score_in_day(make_post("2", "bo", minute=MINUTES_PER_DAY, text=RUMOUR_TEXT, incident=DAY_2))
    score_in_day(
        make_fact_check(
            RUMOUR_TEXT, minute=3 * MINUTES_PER_DAY, incident=DAY_2, veracity="true", undated=True
        )
    )
    score_in_day(make_post("3", "cy", minute=2 * MINUTES_PER_DAY, text=RUMOUR_TEXT, incident=DAY_3))
    assert [any_store.get_ranking(day, "priority") for day in (DAY_1, DAY_2, DAY_3)] == [[], [], []]


def test_expiry_of_an_idle_feed_deletes_posts_and_keeps_fact_checks(any_store, score_in_day):
    score_in_day(
        make_fact_check("a b c", incident=DAY_1),
        make_post("1", "ann", text=RUMOUR_TEXT, incident=DAY_1),
    )
    score_in_day(
        make_verdict("1", incident=DAY_1), make_post("2", "bo", text="lunch", incident=DAY_1)
    )
    Maintenance(any_store, timedelta(seconds=-5)).delete_expired_incidents({0})
    assert any_store.list_incidents() == []
    (outgoing,) = map(decode_outbox_entry, any_store.get_outbox(0).values())
    score_in_day(*(decode_event(forwarded.record) for forwarded in outgoing.forwarded_records))
    Maintenance(any_store, timedelta(seconds=-5)).delete_expired_incidents({0})
    propagated = score_in_day(make_post("3", "cy", minute=MINUTES_PER_DAY, incident=DAY_2))
    assert {check.text for check in propagated} == {"a b c", RUMOUR_TEXT}


def open_days(*days):
    """Return two posts in each of `days`, which is enough to advance the feed's clock."""
    return [
        make_post(
            f"{day}{suffix}", "zed", minute=(int(day[-1]) - 1) * MINUTES_PER_DAY, incident=day
        )
        for day in days
        for suffix in "ab"
    ]


def get_trusted_days(store, user_id):
    """Return the days in which `user_id` is trusted."""
    users = {day: store.get_users(day, [user_id])[0] for day in store.list_incidents()}
    return [day for day, user in users.items() if user and user.trusted]


def test_latest_trust_decision_holds_in_every_later_day(any_store, score_in_day):
    score_in_day(*open_days(DAY_1, DAY_2, DAY_3))
    assert not score_in_day(make_trust("bo", incident=DAY_1, listed=True))
    score_in_day(make_trust("ann", minute=50, incident=DAY_2))
    assert get_trusted_days(any_store, "ann") == [DAY_2, DAY_3]
    score_in_day(make_trust("ann", False, minute=40, incident=DAY_1))
    assert get_trusted_days(any_store, "ann") == [DAY_1, DAY_2, DAY_3]
    score_in_day(make_trust("ann", False, minute=60, incident=DAY_3))
    assert get_trusted_days(any_store, "ann") == []


def test_trust_in_a_source_follows_it_to_its_real_id(any_store, score_in_day):
    score_in_day(
        make_post("2", "bo", thread="1", incident=DAY_1, repost=True, parent_screen_name="Police"),
        make_trust(make_placeholder_user_id("Police"), incident=DAY_1),
        make_post("3", "7", thread="1", text="stay away", incident=DAY_1, screen_name="Police"),
        *open_days(DAY_2),
    )
    assert get_trusted_days(any_store, "7") == [DAY_1, DAY_2]


def test_copy_of_a_trust_decision_never_has_an_erased_note(any_store):
    harness, propagator = make_partition(any_store), VerdictPropagator(any_store)
    trust = make_trust("ann", incident=DAY_1, note="Ann's home address")
    apply_events(harness, [make_post("1", "ann", incident=DAY_1), trust, *open_days(DAY_2)])
    apply_events(harness, propagator.collect_pending_events([DAY_1, DAY_2]))
    apply_events(harness, [Erase(DAY_1, "ann", make_timestamp(90)), *open_days(DAY_3)])
    propagated = propagator.collect_pending_events([DAY_1, DAY_2, DAY_3])
    assert propagated == [replace(trust, incident=DAY_3, note=None)]


@pytest.mark.parametrize(
    ("retention", "expected_day"), [(timedelta(days=1), DAY_2), (timedelta(seconds=-5), DAY_3)]
)
def test_expired_day_forwards_trust_that_was_not_propagated_yet(any_store, retention, expected_day):
    events = [make_trust("ann", incident=DAY_1), *open_days(DAY_1, DAY_2, DAY_3)]
    apply_events(make_partition(any_store), events)
    Maintenance(any_store, retention).delete_expired_incidents({0})
    entries = map(decode_outbox_entry, any_store.get_outbox(0).values())
    records = [forwarded.record for entry in entries for forwarded in entry.forwarded_records]
    assert list(map(decode_event, records)) == [make_trust("ann", incident=expected_day)]


def test_one_post_in_a_later_day_expires_no_day(any_store, score_in_day):
    score_in_day(
        make_post("1", "ann", incident=DAY_1),
        make_post("2", "bo", minute=MINUTES_PER_DAY, incident=DAY_2),
    )
    score_in_day(make_post("3", "cy", minute=7 * MINUTES_PER_DAY, incident="flood@2021-03-08"))
    assert find_expired_days(any_store, any_store.list_incidents(), timedelta(days=2)) == []


def test_propagation_cost_is_independent_of_the_day_count():
    harness, call_counts = make_partition(MemoryStore()), []
    propagator, fact_checks = (
        VerdictPropagator(harness.store),
        [make_fact_check(f"{RUMOUR_TEXT} {index}") for index in range(500)],
    )
    propagated = []

    def collect_events():
        propagated.extend(propagator.collect_pending_events(harness.store.list_incidents()))

    for index in range(40):
        day = f"flood@{make_timestamp(index * MINUTES_PER_DAY):%F}"
        events = [
            make_post(f"{index}{suffix}", "ann", minute=index * MINUTES_PER_DAY) for suffix in "ab"
        ]
        apply_events(
            harness,
            [
                replace(event, incident=day)
                for event in (*events, *fact_checks[: 500 * (not index)])
            ],
        )
        propagated.clear()
        call_counts.append(count_function_calls(collect_events))
        apply_events(harness, propagated)
    assert harness.store.get_metadata(day).totals.fact_checks == 500
    assert call_counts[-1] < 1.2 * call_counts[4]
