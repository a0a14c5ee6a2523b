"""The contract of every store. Each test runs on Redis and in memory."""

import json
from datetime import timedelta, timezone
from itertools import islice, pairwise, permutations

import pytest
from msgspec.structs import replace

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Erase, FactCheck, Post, Trust, encode_json
from spreadwatch.core.policy import ALERT_ROLES, Policy
from spreadwatch.log.entries import LOG_START
from spreadwatch.log.merging import MERGE_THRESHOLD_BATCHES, merge_entries
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.stream.outgoing import decode_outbox_entry
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.training.fit.stance import load_stance_weights
from tests.events import (
    build_reference_store,
    diff_stores,
    dump_state,
    generate_events,
    make_delete,
    make_fact_check,
    make_intensity_model,
    make_post,
    make_timestamp,
    make_verdict,
)
from tests.stream.batches import SAMPLE_EVENTS, apply_events, make_partition


@pytest.fixture
def store(any_store):
    return any_store


def test_state_is_independent_of_restarts_and_evictions(store, model):
    events = generate_events(2500, 1, 2)
    events.append(make_delete(events[0].id, incident=events[0].incident))
    for start in range(0, len(events), 3000):
        harness = make_partition(store, model)
        apply_events(harness, events[start : start + 100])
        harness.run_maintenance_pass(idle_seconds=0)
        assert not harness.engines
        apply_events(harness, events[start + 100 : start + 3000])
    assert diff_stores(store, build_reference_store(events, model)) == []


def test_stale_worker_cannot_overwrite_a_commit(store):
    first_harness, stale_harness = make_partition(store), make_partition(store)
    apply_events(first_harness, SAMPLE_EVENTS)
    with pytest.raises(StaleStateError):
        apply_events(stale_harness, SAMPLE_EVENTS)
    assert apply_events(make_partition(store), SAMPLE_EVENTS, start=0) == []
    assert store.get_ego_network("flood", "ann") == {"bo": 2}
    assert len(store.get_outbox(0)) == 1


def test_incident_names_with_special_characters_do_not_collide(store):
    names = ["a", "a:ego:b", "a%3Aego%3Ab", "{1}", "a}", "é\n*", "a:ego"]
    events = [
        event
        for index, name in enumerate(names)
        for event in (
            make_post("1", "b:users", incident=name),
            make_post("2", f"u\n{index}", thread="1", incident=name),
        )
    ]
    apply_events(make_partition(store), events)
    delete_incident(store, "a")
    remaining_events = [event for event in events if event.incident != "a"]
    assert diff_stores(store, build_reference_store(remaining_events, make_intensity_model())) == []


def get_outbox_alerts(store, partition_index=0):
    """Return (user id, status, sequence) for each alert in the outbox of `partition_index`."""
    entries = map(decode_outbox_entry, store.get_outbox(partition_index).values())
    alerts = [json.loads(value) for entry in entries for _, value in entry.alerts]
    return [(alert["user_id"], alert["status"], alert["sequence"]) for alert in alerts]


def test_deleting_an_incident_removes_its_state(store):
    apply_events(make_partition(store), SAMPLE_EVENTS)
    assert delete_incident(store, "flood") == 1
    assert store.list_incidents() == [] == list(store.read_entries("flood"))
    assert not store.get_metadata("flood")


def test_replay_after_a_deletion_continues_the_alert_sequence(store):
    harness = make_partition(store)
    apply_events(harness, SAMPLE_EVENTS)
    delete_incident(store, "flood")
    with pytest.raises(StaleStateError):
        apply_events(harness, [make_post("4", "cy", thread="1")])
    apply_events(make_partition(store), SAMPLE_EVENTS)
    assert get_outbox_alerts(store) == [
        ("ann", "raised", 1),
        ("ann", "cleared", 2),
        ("ann", "raised", 3),
    ]


def test_replay_after_a_deletion_numbers_its_claim_updates_after_the_first(store):
    events = [
        make_post("1", "ann"),
        make_verdict("1", rumour=False),
        make_verdict("1", veracity="true", minute=70),
    ]
    for _ in range(2):
        apply_events(make_partition(store), events)
        assert delete_incident(store, "flood") == 0
    entries = map(decode_outbox_entry, store.get_outbox(0).values())
    records = [record for entry in entries for record in entry.claim_updates]
    assert [json.loads(value)["sequence"] for _, value in records] == [1, 2, 3, 4]
    assert {key for key, _ in records} == {b'["flood","1"]'}


def get_trusted_ids(store, incident="flood"):
    """Return the ids of the trusted users of `incident`."""
    users = dump_state(store, incident)["users"]
    return [user_id for user_id, user in users.items() if user.trusted]


def test_changed_trust_list_reaches_incidents_that_have_no_alerts(store):
    apply_events(harness := make_partition(store), [make_post("1", "7", screen_name="Police")])
    harness.run_maintenance(Policy(trusted=frozenset(["police"])), idle_seconds=60)
    assert get_trusted_ids(store) == ["7"]
    harness.run_maintenance(Policy(), idle_seconds=60)
    assert get_trusted_ids(store) == []


def test_incident_gets_the_trust_list_before_its_next_event(store):
    apply_events(make_partition(store), [make_post("1", "ann")])
    harness = make_partition(store, policy=Policy(trusted=frozenset(["ann"])))
    apply_events(harness, [make_fact_check("the bridge is closed")])
    event_types = [type(event) for event in store.read_events("flood")]
    assert event_types == [Post, Trust, FactCheck]


def test_erasure_without_a_worker_keeps_the_logged_trust_list(store):
    harness = make_partition(store, policy=Policy(trusted=frozenset(["ann"])))
    apply_events(harness, [make_post("1", "ann"), make_post("2", "bo")])
    make_partition(store).apply_erasures([Erase("flood", "bo", make_timestamp(5))])
    assert get_trusted_ids(store) == ["ann"]


def test_deletion_clears_an_alert_that_is_raised_concurrently(store, monkeypatch):
    harness = make_partition(store, policy=Policy(min_claims=1))
    original_delete_state = store.delete_state
    apply_events(harness, SAMPLE_EVENTS)

    def raise_alert_then_delete(*arguments):
        apply_events(harness, [make_post("4", "cy", thread="1", repost=True)])
        return original_delete_state(*arguments)

    monkeypatch.setattr(store, "delete_state", raise_alert_then_delete)
    assert delete_incident(store, "flood") == 2
    assert get_outbox_alerts(store)[2:] == [("ann", "cleared", 3), ("cy", "cleared", 4)]


def test_new_policy_clears_disallowed_alerts_once(store):
    all_roles_policy = Policy(roles=frozenset(ALERT_ROLES), min_claims=1)
    apply_events(
        make_partition(store, policy=all_roles_policy),
        [*SAMPLE_EVENTS, make_post("4", "cy", thread="1", repost=True)],
    )
    for _ in range(2):
        policy = Policy(muted=frozenset(["ann"]), min_claims=1)
        make_partition(store, policy=policy).run_maintenance_pass()
    assert get_outbox_alerts(store)[3:] == [("ann", "cleared", 4), ("bo", "cleared", 5)]
    assert [
        user.user_id
        for user in IncidentQueries(store, "flood").users.get_ranked_profiles(alerted_only=True)
    ] == ["cy"]
    apply_events(make_partition(store), [make_post("5", "ann", thread="1", repost=True)])
    assert get_outbox_alerts(store)[5:] == [("ann", "raised", 6)]


def test_ranking_ties_are_broken_by_action_and_then_by_reach(store):
    events = [
        make_post("1", "a-starter"),
        make_post("2", "b-reposter", thread="1", repost=True),
        make_post("3", "c-famous", thread="1", text="wow", followers=10**6),
        make_post("4", "d-unknown", thread="1", text="wow", followers=5),
        make_verdict("1"),
    ]
    apply_events(make_partition(store), events)
    ranked_users = IncidentQueries(store, "flood").users.get_ranked_profiles()
    assert len({user.score for user in ranked_users}) == 1
    assert [user.user_id for user in ranked_users] == [event.user_id for event in events[:4]]


def test_ranking_read_during_writes_lists_each_user_once(store, monkeypatch):
    harness, original_get_users = make_partition(store), store.get_users
    apply_events(harness, [make_post(str(index), f"u{index}") for index in range(9000)])
    verdicts = (make_verdict(str(index), rumour=index % 2 == 0) for index in range(9000))

    def write_then_get_users(*arguments):
        apply_events(harness, list(islice(verdicts, 500)))
        return original_get_users(*arguments)

    monkeypatch.setattr(store, "get_users", write_then_get_users)
    ranked_users = list(IncidentQueries(store, "flood").users.get_ranked_profiles())
    assert sorted(user.user_id for user in ranked_users) == sorted(
        f"u{index}" for index in range(9000)
    )
    assert all(higher.score >= lower.score for higher, lower in pairwise(ranked_users))


def test_event_on_the_wrong_partition_is_forwarded_to_its_owner(store):
    apply_events(make_partition(store), SAMPLE_EVENTS)
    misrouted_events = [make_post("4", "cy", thread="1"), Erase("flood", "cy", make_timestamp(5))]
    events = [misrouted_events[0], make_post("9", "cy", incident="fire"), misrouted_events[1]]
    assert apply_events(make_partition(store, partition_index=1), events)[0].dead_letter_count == 0
    forwarded_records = decode_outbox_entry(*store.get_outbox(1).values()).forwarded_records
    assert forwarded_records == [(0, b"flood", encode_json(event)) for event in misrouted_events]
    assert store.get_partitions() == {"flood": 0, "fire": 1}
    assert not store.get_erased_users()
    assert [store.get_metadata(name).totals.posts for name in ("flood", "fire")] == [3, 1]


def test_events_round_trip_with_every_field_and_verdict(store):
    local_time = (
        make_timestamp(1)
        .astimezone(timezone(timedelta(hours=5, minutes=30)))
        .replace(microsecond=123_457)
    )
    events = [
        make_post("1", "ann", parent_id="0", parent_user_id="zed", repost=False, followers=0),
        replace(
            make_post("2", "bo", thread="1", text="", parent_id="1", verified=False),
            created_at=local_time,
        ),
        make_verdict("1", minute=60, veracity="unverified", by="Kim", note="asked the police"),
        make_post(
            "3", "cy", thread="1", repost=True, parent_user_id="ann", screen_name="Cy", replay=True
        ),
        make_verdict("1", minute=70, veracity="false", by="Lou"),
        make_verdict("1", rumour=False, minute=65, note="came too late to count"),
        make_verdict("1", rumour=None, minute=80, withdrawn=True, correction=True),
        make_delete("9"),
    ]
    apply_events(make_partition(store), events[:5])
    apply_events(make_partition(store), events)
    assert list(map(encode_json, store.read_events("flood"))) == list(map(encode_json, events))
    assert store.get_metadata("flood").totals.repeats == 5


def test_reader_misses_no_event_while_log_entries_are_merged(store, model):
    events, harness = generate_events(3 * MERGE_THRESHOLD_BATCHES, 1), make_partition(store, model)
    name, position, read_entries = events[0].incident, LOG_START, []
    for index, event in enumerate([*events, events[0]]):
        apply_events(harness, [event])
        for entry in store.read_entries(name, position) if index % 50 == 0 else ():
            read_entries.append(entry)
            position = entry.stop
    all_entries = list(store.read_entries(name))
    assert [entry.events.batch_count for entry in all_entries[:3]] == [MERGE_THRESHOLD_BATCHES] * 3
    assert merge_entries([*read_entries, *store.read_entries(name, position)]) == merge_entries(
        all_entries
    )
    assert diff_stores(store, build_reference_store(events, model)) == []


def test_reading_a_rewritten_log_from_a_stale_position_fails(store):
    apply_events(make_partition(store), SAMPLE_EVENTS)
    (entry,) = store.read_entries("flood")
    delete_incident(store, "flood")
    for event in SAMPLE_EVENTS:
        apply_events(make_partition(store), [event])
    with pytest.raises(StaleStateError):
        list(store.read_entries("flood", entry.stop))


@pytest.mark.parametrize("order", list(permutations(range(4))), ids=str)
def test_deleting_a_post_also_deletes_its_text_from_reposts(store, order):
    events = [
        make_post("2", "bo", thread="1", text="secret", parent_id="1"),
        make_post(
            "3", "cy", thread="1", text="RT secret", parent_id="2", parent_user_id="bo", repost=True
        ),
        make_post("4", "di", thread="1", text="RT RT secret", parent_id="3", repost=True),
        make_delete("2"),
    ]
    apply_events(
        make_partition(store),
        [make_post("1", "ann"), make_post("5", "ed", thread="1", repost=True)],
    )
    for index in order:
        apply_events(make_partition(store), [events[index]])
    assert sorted(dump_state(store, "flood")["texts"]) == ["1", "5"]


def test_challenger_with_deleted_denials_keeps_the_role_under_a_new_model(store):
    denials = [
        make_post(post_id, "bo", thread="1", text="That is not true, it is fake")
        for post_id in "34"
    ]
    events = [make_post("1", "ann"), make_post("2", "bo", thread="1", repost=True), *denials]
    apply_events(make_partition(store), [*events, make_delete("3"), make_delete("4")])
    other_model = make_intensity_model(load_stance_weights())
    apply_events(make_partition(store, other_model), [make_verdict("1")])
    assert IncidentQueries(store, "flood").users.get_ego("bo").role == "challenger"
    assert store.get_ranking("flood", "priority") == ["ann"]
    assert {entry.model_outputs.extractor_version for entry in store.read_entries("flood")} == {
        other_model.extractor_version
    }
