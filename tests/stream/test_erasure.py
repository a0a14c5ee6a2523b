"""Erasure of a user, on Redis and in memory."""

from itertools import pairwise
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from spreadwatch import load_model
from spreadwatch.core.events import Erase, Trust
from spreadwatch.core.policy import Policy
from spreadwatch.engine.engine import Engine
from spreadwatch.log.erasure.identity import make_placeholder_user_id
from spreadwatch.queries.accounts import find_user_by_handle
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.stream.store.memory import MemoryStore
from tests.events import (
    dump_counts,
    dump_state,
    make_fact_check,
    make_intensity_model,
    make_post,
    make_review,
    make_timestamp,
    make_verdict,
)
from tests.profiling import count_function_calls
from tests.stream.batches import apply_events, make_partition

ERASED_TEXT, ERASED_HANDLE = "My cousin saw the Orlen dam burst", "Marrow_Lane"
ERASE_EVENT = Erase("flood", "1", make_timestamp(200))
PLACEHOLDER_ID = make_placeholder_user_id(ERASED_HANDLE)


def make_erasure_events(incident="flood"):
    """Return events that contain the text, handle and profile of user "1" in many forms."""

    def make_user_post(user, post_id, text, thread="a", **fields):
        return make_post(post_id, user, thread=thread, text=text, incident=incident, **fields)

    return [
        make_user_post(
            "1", "a", ERASED_TEXT, screen_name=ERASED_HANDLE, followers=987654, verified=True
        ),
        make_user_post(
            "2", "b", "@marrow_lane.Is that so? See x.com/Marrow_Lane/status/1", parent_id="a"
        ),
        make_user_post("3", "c", ERASED_TEXT, parent_id="a", repost=True),
        make_user_post("4", "d", f"RT @marrow_lane: {ERASED_TEXT[:20]}"),
        make_user_post("5", "e", f"{ERASED_TEXT}, they say. Ask @marrow_lanes"),
        make_user_post("1", "f", "It is all over the valley", "g"),
        make_user_post("6", "g", "The ferry runs", "g", screen_name="ferry"),
        make_verdict("a", incident=incident, note=f"asked @{ERASED_HANDLE}"),
        make_review("1", decision="confirmed", incident=incident, note="Marrow_Lane lives there"),
        make_fact_check(ERASED_TEXT, incident=incident, post_id="elsewhere", user_id="1"),
    ]


def make_reposts(incident="flood", indices=range(12), thread="outside", **fields):
    """Return reposts of a post that `incident` lacks, which name `ERASED_HANDLE` as its author."""
    fields = {"text": ERASED_TEXT, "repost": True, "parent_screen_name": ERASED_HANDLE} | fields
    return [
        make_post(f"r{index}", f"u{index}", thread, incident=incident, **fields)
        for index in indices
    ]


def make_source_events(incident="flood"):
    """Return events that alert the placeholder of `ERASED_HANDLE`, also in a claim update."""
    return [
        *make_reposts(incident),
        make_post("q", "q", "outside", text=f"{ERASED_TEXT}? No.", incident=incident),
        make_post("t", "t", text="hello", parent_screen_name=ERASED_HANDLE, incident=incident),
        make_verdict("outside", veracity="false", incident=incident),
    ]


def find_leaked_strings(store):
    """Return the fragments of the text, handle and profile of user "1" that `store` contains."""
    names = store.list_incidents()
    states = [(dump_state(store, name), list(store.read_entries(name))) for name in names]
    state_text = repr(states).lower().replace("marrow_lanes", "")
    return [
        fragment
        for fragment in ("marrow_lane", "my cousin", "valley", "987654")
        if fragment in state_text
    ]


@pytest.fixture(params=["one batch for each event", "one batch"])
def erased_store(any_store, request):
    """Return a store with the incidents "flood" and "fire", after the erasure of user "1"."""
    harness, events = (
        make_partition(any_store, policy=Policy(min_claims=1)),
        [*make_erasure_events(), *make_erasure_events("fire"), ERASE_EVENT],
    )
    for batch in [events] if request.param == "one batch" else [[event] for event in events]:
        apply_events(harness, batch)
    return any_store


@pytest.fixture
def unerased_store():
    """Return a store with the same incidents as `erased_store`, and no erasure."""
    apply_events(
        harness := make_partition(MemoryStore()),
        [*make_erasure_events(), *make_erasure_events("fire")],
    )
    return harness.store


def test_erasure_removes_the_text_handle_and_profile_of_the_user(erased_store, unerased_store):
    assert find_leaked_strings(unerased_store)
    assert not find_leaked_strings(erased_store)
    for name in "flood", "fire":
        assert get_texts(erased_store, name) == {
            "b": "@[erased].Is that so? See x.com/[erased]/status/1",
            "d": "RT @[erased]: [erased]",
            "e": "[erased], they say. Ask @marrow_lanes",
            "g": "The ferry runs",
        }


def test_erasure_preserves_counts_and_ego_networks(erased_store, unerased_store):
    for name in "flood", "fire":
        actual, expected = dump_counts(erased_store, name), dump_counts(unerased_store, name)
        assert actual["counts"] == expected["counts"]
        assert actual["ego"] == expected["ego"]


def test_erasure_clears_only_the_alert_of_the_erased_user(erased_store):
    for name in "flood", "fire":
        last_alert = dump_state(erased_store, name)["alerts"][-1]
        assert last_alert.user_id == "1"
        assert last_alert.status == "cleared"
        assert last_alert.reasons == ["The person was erased."]
        assert erased_store.get_ranking(name, "priority") == ["3"]


def test_second_replay_does_not_restore_an_erased_user(any_store):
    harness = make_partition(any_store)
    apply_events(harness, [*make_erasure_events(), ERASE_EVENT])
    apply_events(harness, make_erasure_events())
    delete_incident(any_store, "flood")
    harness.run_maintenance_pass()
    for name in "flood", "again":
        apply_events(harness, make_erasure_events(name))
        apply_events(
            make_partition(any_store),
            [
                make_post("z", "1", text=ERASED_TEXT, incident=name),
                make_verdict("z", incident=name),
            ],
        )
        harness = make_partition(any_store)
        assert any_store.get_users(name, ["1"])[0].posts == 3
        assert "1" not in {alert.user_id for alert in dump_state(any_store, name)["alerts"]}
    assert not find_leaked_strings(any_store)


def test_interrupted_redaction_is_completed_by_the_next_worker(any_store, monkeypatch):
    apply_events(make_partition(any_store), make_erasure_events())
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(type(any_store), "replace_entry", Mock(side_effect=RuntimeError))
        apply_events(make_partition(any_store), [ERASE_EVENT])
    assert find_leaked_strings(any_store)
    assert not any_store.is_drained(0, 0)
    make_partition(any_store).run_maintenance_pass()
    assert not find_leaked_strings(any_store)
    assert not any_store.get_pending_redactions(0)


@settings(max_examples=25)
@given(st.integers(0, 10), st.sets(st.integers(1, 11)))
def test_scores_and_alerts_do_not_depend_on_batches_or_on_a_restore(erase_index, split_indices):
    events, model = make_erasure_events(), make_intensity_model()
    events.insert(erase_index, ERASE_EVENT)
    events.append(make_post("z", "1", thread="a", text=ERASED_TEXT))
    expected = Engine("flood", model).process(events)
    bounds, entries = [0, *sorted(split_indices), len(events)], []
    for start, stop in pairwise(bounds):
        engine = Engine("flood", model)
        for entry in entries:
            engine.restore_entry(entry)
        entries.append(engine.process(events[start:stop]))
    assert [alert for entry in entries for alert in entry.alerts] == expected.alerts
    assert (
        b"".join(entry.model_outputs.score_updates for entry in entries)
        == expected.model_outputs.score_updates
    )


SENTENCE = "My daughter is at the school on Elm Road and the dam has burst above it"
ORIGINAL_POST = make_post(
    "1", "alice", text=f"{SENTENCE} https://example.org/a", screen_name="alice"
)


def make_erase(user_id, incident="flood"):
    """Return an `Erase` event for `user_id`."""
    return Erase(incident, user_id, make_timestamp(200))


def get_texts(store, incident="flood"):
    """Return the stored post texts of `incident`, by post id."""
    return dump_state(store, incident)["texts"]


@pytest.mark.parametrize("order", ["before the erasure", "after it", "in a second replay"])
@pytest.mark.parametrize(
    ("thread_id", "text", "expected"),
    [
        ("1", f"{SENTENCE} https://t.co/b via @alice", "[erased] https://t.co/b via @[erased]"),
        ("1", f'"{SENTENCE.upper()}" is this right?', '"[erased]" is this right?'),
        ("2", f"Wow. {SENTENCE}, says @alice", "Wow. [erased], says @[erased]"),
    ],
)
def test_erased_sentence_is_redacted_from_a_post_that_quotes_it(
    any_store, order, thread_id, text, expected
):
    quotation, harness = (
        make_post("2", "bob", thread=thread_id, text=text),
        make_partition(any_store),
    )
    apply_events(
        harness,
        [ORIGINAL_POST, *[quotation] * (order == "before the erasure"), make_erase("alice")],
    )
    incident = "again" if order == "in a second replay" else "flood"
    apply_events(
        make_partition(any_store),
        [replace(event, incident=incident) for event in (ORIGINAL_POST, quotation)],
    )
    assert get_texts(any_store, incident) == {"2": expected}


def test_sentence_that_the_erased_user_only_repeated_is_kept(any_store):
    events = [
        make_post("1", "bob", text=SENTENCE),
        make_post("2", "alice", thread="1", text=SENTENCE),
    ]
    apply_events(
        make_partition(any_store),
        [*events, make_post("3", "cy", thread="1", text=SENTENCE), make_erase("alice")],
    )
    assert get_texts(any_store) == {"1": SENTENCE, "3": SENTENCE}


def test_text_posted_after_an_erasure_is_redacted_from_quotations(any_store):
    apply_events(
        harness := make_partition(any_store), [make_post("0", "alice"), make_erase("alice")]
    )
    apply_events(harness, [ORIGINAL_POST])
    apply_events(harness, [make_post("2", "bob", thread="1", text=f"{SENTENCE}?")])
    assert get_texts(any_store) == {"2": "[erased]?"}


@pytest.mark.parametrize("is_stored_first", [True, False])
@pytest.mark.parametrize(
    ("handle", "text"),
    [
        ("john@mastodon.example", "RT @john: the bridge is closed"),
        ("john@mastodon.example", "ask @john@other.example"),
        ("john", "ask @john.bsky.social, or @john-smith, or mail anne@john.example"),
        ("john", "see https://fox.com/john and https://example.org/user/john"),
    ],
)
def test_similar_handle_of_another_user_is_not_redacted(any_store, is_stored_first, handle, text):
    other_post, harness = (
        make_post("2", "bo", text=text, incident="fire"),
        make_partition(any_store),
    )
    apply_events(
        harness,
        [make_post("1", "7", screen_name=handle), *[other_post] * is_stored_first, make_erase("7")],
    )
    apply_events(harness, [other_post])
    any_store.mark_pending_redaction(0, "fire")
    harness.run_maintenance_pass()
    assert get_texts(any_store, "fire") == {"2": text}


def test_handle_is_not_redacted_in_an_incident_where_another_user_has_it(any_store):
    apply_events(
        harness := make_partition(any_store),
        [make_post("1", "7", screen_name="john"), make_erase("7")],
    )
    apply_events(harness, [make_post("2", "8", screen_name="John", incident="fire")])
    apply_events(
        harness,
        [make_post("3", "9", text="ask @john", incident=name) for name in ("fire", "storm")],
    )
    assert get_texts(any_store, "fire")["3"] == "ask @john"
    assert get_texts(any_store, "storm")["3"] == "ask @[erased]"


def test_mastodon_handle_is_redacted_in_every_form(any_store):
    text = "@john, @john@m.example and https://m.example/@john/1"
    events = [make_post("1", "7", screen_name="john@m.example"), make_post("2", "bo", text=text)]
    apply_events(make_partition(any_store), [*events, make_erase("7")])
    assert get_texts(any_store) == {"2": "@[erased], @[erased] and https://m.example/@[erased]/1"}


def test_erasing_the_handle_fact_preserves_a_fact_check_url(any_store):
    check = make_fact_check(ERASED_TEXT, url="https://checks.com/fact-check/dam")
    apply_events(
        make_partition(any_store), [make_post("1", "7", screen_name="fact"), check, make_erase("7")]
    )
    assert check in list(any_store.read_events("flood"))


@pytest.mark.parametrize("is_stored_first", [True, False])
@pytest.mark.parametrize(
    ("user_id", "handles", "is_erased"),
    [
        ("123456789", ("ann", "maria"), False),
        ("42", (None, None), False),
        ("42", ("ann", "Ann"), True),
        ("123456789", (None, "ann"), True),
        ("did:plc:ann", ("ann", "renamed"), True),
    ],
)
def test_user_id_in_two_incidents_is_erased_from_both_only_for_the_same_person(
    any_store, is_stored_first, user_id, handles, is_erased
):
    other_post = make_post("2", user_id, incident="fire", screen_name=handles[1])
    first_post, harness = make_post("1", user_id, screen_name=handles[0]), make_partition(any_store)
    apply_events(harness, [first_post, *[other_post] * is_stored_first])
    apply_events(harness, [make_erase(user_id)])
    apply_events(harness, [other_post])
    assert (get_texts(any_store, "fire") == {}) == is_erased


def test_restore_keeps_two_fact_checks_that_are_equal_after_redaction(any_store):
    claim = "A tanker exploded at Velmora harbour and set the docks on fire"
    checks = [make_fact_check(f"@{name} says the north bridge has collapsed") for name in "ab"]
    authors = [make_post(name, name, screen_name=name) for name in "ab"]
    apply_events(
        make_partition(any_store),
        [*authors, *checks, make_fact_check(claim), make_erase("a"), make_erase("b")],
    )
    apply_events(
        make_partition(any_store, load_model("starter")), [make_post("3", "cy", text=claim)]
    )
    assert any_store.get_ranking("flood", "priority") == ["cy"]


def test_erasure_cost_is_linear_in_the_post_count_of_a_thread():
    def count_calls(post_count):
        texts = (
            f"Update {index} from the road beside bridge {index}" for index in range(post_count)
        )
        events = [
            make_post(str(index), "alice", thread="0", text=text)
            for index, text in enumerate(texts)
        ]
        events += [
            make_post(f"r{index}", "bob", thread="0", text=f"reply number {index}")
            for index in range(post_count)
        ]
        apply_events(harness := make_partition(MemoryStore()), events)
        return count_function_calls(lambda: apply_events(harness, [make_erase("alice")]))

    assert count_calls(2000) < 11 * count_calls(200)


ACCOUNT_POST = make_post("own", "1", text="It is all over the valley", screen_name=ERASED_HANDLE)
NAMESAKE_POST = make_post("other", "8", text="a namesake", screen_name=ERASED_HANDLE)
ERASE_PLACEHOLDER = make_erase(PLACEHOLDER_ID)
SOURCE_SCENARIOS = {
    "placeholder": [*make_source_events(), *make_source_events("fire"), ERASE_PLACEHOLDER],
    "account, with a placeholder elsewhere": [
        ACCOUNT_POST,
        *make_source_events("fire"),
        ERASE_EVENT,
    ],
    "account after a join": [*make_source_events(), ACCOUNT_POST, ERASE_EVENT],
    "placeholder after a join": [
        *make_source_events(),
        *make_source_events("fire"),
        ACCOUNT_POST,
        ERASE_PLACEHOLDER,
    ],
    "placeholder before a join": [*make_source_events(), ERASE_PLACEHOLDER, ACCOUNT_POST],
    "account before its reposts": [ACCOUNT_POST, ERASE_EVENT, *make_source_events()],
    "account with no post": [
        *make_reposts(parent_user_id="1"),
        *make_source_events("fire"),
        make_verdict("outside", veracity="false"),
        ERASE_EVENT,
    ],
}


@pytest.fixture(params=["one batch for each event", "one batch"])
def build_store(request):
    """Return a function that applies events to a new `MemoryStore`, and returns the store."""

    def apply_to_new_store(events):
        harness = make_partition(MemoryStore())
        for batch in [events] if request.param == "one batch" else [[event] for event in events]:
            apply_events(harness, batch)
        return harness.store

    return apply_to_new_store


def list_alerted_users(store):
    return [
        user_id
        for name in store.list_incidents()
        for user_id in store.get_ranking(name, "priority")
    ]


def test_source_is_named_in_an_alert_and_a_claim_update_until_it_is_erased(build_store):
    store = build_store(make_source_events())
    log = list(store.read_entries("flood"))
    assert list_alerted_users(store) == [PLACEHOLDER_ID]
    assert ERASED_HANDLE in repr([entry.alerts for entry in log])
    assert ERASED_HANDLE in repr([entry.claim_updates for entry in log])


@pytest.mark.parametrize("events", SOURCE_SCENARIOS.values(), ids=SOURCE_SCENARIOS)
def test_erased_source_stays_erased_in_later_posts_and_a_second_replay(build_store, events):
    store = build_store(events)
    assert not find_leaked_strings(store)
    assert not list_alerted_users(store)

    later_events = [*make_reposts(indices=range(20, 32)), *make_source_events("storm")]
    later_events += (
        replace(event, incident=f"second {event.incident}")
        for event in events
        if type(event) is not Erase
    )
    apply_events(make_partition(store), later_events)
    assert not find_leaked_strings(store)
    assert not list_alerted_users(store)


@pytest.mark.parametrize("events", SOURCE_SCENARIOS.values(), ids=SOURCE_SCENARIOS)
def test_restore_after_erasing_a_source_gives_the_stored_users(build_store, events):
    store = build_store(events)
    for name in store.list_incidents():
        engine = Engine(name, make_intensity_model())
        for entry in store.read_entries(name):
            engine.restore_entry(entry)
        assert engine.get_users().states == dump_state(store, name)["users"]


def test_erasing_a_source_preserves_the_reposts_that_it_drew(build_store):
    store = build_store([*SOURCE_SCENARIOS["account after a join"], *make_reposts(indices=[20])])
    assert store.get_users("flood", ["1"])[0].reposts_drawn == 13


def test_erasing_a_reposter_preserves_the_name_of_the_source(build_store):
    store = build_store([*make_source_events(), make_erase("u0"), *make_reposts(indices=[20])])
    assert list_alerted_users(store) == [PLACEHOLDER_ID]
    assert store.get_users("flood", [PLACEHOLDER_ID])[0].screen_name == ERASED_HANDLE
    assert next(store.read_events("flood")).parent_screen_name == ERASED_HANDLE
    assert "r1" in get_texts(store)


@pytest.mark.parametrize("is_stored_first", [True, False])
def test_reposts_of_a_namesake_are_not_erased(build_store, is_stored_first):
    namesake_events = [replace(NAMESAKE_POST, incident="fire"), *make_source_events("fire")]
    if is_stored_first:  # the placeholder is joined to the namesake
        events = [*namesake_events[1:], namesake_events[0], ACCOUNT_POST, ERASE_EVENT]
    else:
        events = [ACCOUNT_POST, ERASE_EVENT, *namesake_events]
    store = build_store([*events, *make_reposts("fire", [20])])
    texts = get_texts(store, "fire")
    assert list_alerted_users(store) == ["8"]
    assert [texts["r0"], texts["r20"], texts["other"]] == [ERASED_TEXT, ERASED_TEXT, "a namesake"]


def test_next_owner_of_an_erased_handle_is_not_erased(build_store):
    reposts = make_reposts(indices=[20], thread="later", text="the ferry runs")
    events = [*SOURCE_SCENARIOS["account after a join"], NAMESAKE_POST, *reposts]
    texts = get_texts(build_store(events))
    assert "r0" not in texts
    assert [texts["other"], texts["r20"]] == ["a namesake", "the ferry runs"]


@pytest.mark.parametrize("erase_index", [1, 2])
def test_note_of_a_trust_decision_about_an_erased_user_is_removed(build_store, erase_index):
    events = [ACCOUNT_POST, Trust("flood", "1", make_timestamp(5), note="She is a nurse")]
    events.insert(erase_index, ERASE_EVENT)
    assert "nurse" not in repr(list(build_store(events).read_events("flood")))


@pytest.mark.parametrize(
    ("events", "expected_id"),
    [
        (make_reposts(), PLACEHOLDER_ID),
        (make_reposts(parent_user_id="1"), "1"),
        ([*make_reposts(), ACCOUNT_POST], "1"),
        ([ACCOUNT_POST, *make_reposts(parent_user_id="8")], "1"),
    ],
)
def test_handle_finds_an_account_with_posts_or_else_a_named_source(events, expected_id):
    log = [Engine("flood", make_intensity_model()).process(events)]
    assert find_user_by_handle(log, ERASED_HANDLE.upper()) == expected_id


@pytest.mark.parametrize("handle", [ERASED_HANDLE, f"@{ERASED_HANDLE}"])
def test_account_that_reposts_itself_by_name_gets_no_placeholder(handle):
    own_repost = replace(make_reposts(indices=[20])[0], user_id="1", screen_name=handle)
    engine = Engine("flood", make_intensity_model())
    engine.process([own_repost, *make_reposts()])
    assert not engine.has_user(PLACEHOLDER_ID)
