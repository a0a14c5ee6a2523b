"""Commits, recovery and memory limits of a partition processor."""

import json
import uuid
from datetime import UTC, datetime

import pytest
import redis
from hypothesis import given, settings
from hypothesis import strategies as st

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Delete, FactCheck, Post, Review, Trust, Verdict, encode_json
from spreadwatch.stream.outgoing import decode_outbox_entry
from spreadwatch.stream.processing import partition as partition_module
from spreadwatch.stream.processing.batches import merge_contiguous_batches
from spreadwatch.stream.processing.partition import OffsetMismatchError
from spreadwatch.stream.store.connection import connect_to_redis
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.stream.store.redis import RedisStore
from tests.events import (
    build_reference_store,
    diff_stores,
    generate_events,
    make_intensity_model,
    make_post,
)
from tests.stream.batches import SAMPLE_EVENTS, apply_events, make_batch, make_partition


@pytest.fixture(scope="module")
def make_store(redis_url):
    """Yield a function that returns an empty store, so that each Hypothesis example has its own."""
    with connect_to_redis(redis_url) as client:
        yield lambda: RedisStore(client, uuid.uuid4().hex)


@pytest.mark.parametrize("is_applied", [False, True])
def test_failed_commit_stops_later_commits_and_the_batch_resumes(
    store, model, monkeypatch, is_applied
):
    events, offset_ranges, original_commit = generate_events(6000, 1, 2), [], store._execute_commit

    def fail_second_commit(keys, start, stop, content):
        offset_ranges.append((start, stop))
        refreshed_versions = (
            original_commit(keys, start, stop, content)
            if is_applied or len(offset_ranges) != 2
            else None
        )
        if len(offset_ranges) == 2:
            raise redis.ConnectionError("injected commit failure")
        return refreshed_versions

    monkeypatch.setattr(store, "_execute_commit", fail_second_commit)
    with pytest.raises(redis.ConnectionError):
        apply_events(make_partition(store, model), events)
    assert len(offset_ranges) == 2
    assert store.get_offset(0) == offset_ranges[1][is_applied]
    apply_events(make_partition(store, model), events, start=0)
    assert store.get_offset(0) == len(events)
    assert diff_stores(store, build_reference_store(events, model)) == []


def test_asynchronous_commit_failure_stops_the_next_batch(store, monkeypatch):
    def fail_commit(*_):
        raise redis.ConnectionError("injected commit failure")

    harness = make_partition(store)
    with monkeypatch.context() as patch:
        patch.setattr(store, "_execute_commit", fail_commit)
        harness.process_batch(make_batch(SAMPLE_EVENTS[:2])._replace(has_more=True))
    with pytest.raises(redis.ConnectionError):
        apply_events(harness, SAMPLE_EVENTS[2:], start=2)
    assert store.get_offset(0) == 0
    assert harness.offset is None
    harness.process_batch(make_batch(SAMPLE_EVENTS[:2])._replace(has_more=True))
    apply_events(harness, SAMPLE_EVENTS[2:], start=2)
    assert store.get_offset(0) == 4
    assert diff_stores(store, build_reference_store(SAMPLE_EVENTS, make_intensity_model())) == []


def test_offset_gap_rewinds_and_keeps_the_cached_engines(store):
    apply_events(harness := make_partition(store), SAMPLE_EVENTS)
    with pytest.raises(OffsetMismatchError):
        apply_events(harness, SAMPLE_EVENTS, start=9)
    assert harness.offset == 4
    assert harness.engines


def test_lost_writes_close_the_partition(store):
    apply_events(harness := make_partition(store), SAMPLE_EVENTS)
    store.redis.set(store.keys.get_partition_prefix(0) + "offset", 2)
    with pytest.raises(StaleStateError):
        harness.run_maintenance_pass()
    assert harness.offset is None
    assert not harness.engines


def test_queued_batches_are_merged_only_if_contiguous():
    first, second, repeated = (
        make_batch(SAMPLE_EVENTS[:1]),
        make_batch(SAMPLE_EVENTS[1:], 1),
        make_batch(SAMPLE_EVENTS[:2]),
    )
    queued = [(0, first._replace(has_more=True)), (1, first), (0, second), (0, repeated)]
    merged_batches = [
        (partition_index, batch.start, batch.stop, len(batch.records), batch.has_more)
        for partition_index, batch in merge_contiguous_batches(queued)
    ]
    assert merged_batches == [(0, 0, 4, 4, False), (0, 0, 2, 2, False), (1, 0, 1, 1, False)]


def test_many_incidents_are_processed_in_bounded_memory(store, monkeypatch):
    monkeypatch.setattr(partition_module, "MAX_OPEN_INCIDENTS", 100)
    monkeypatch.setattr("spreadwatch.stream.processing.batches.MAX_INCIDENTS_PER_COMMIT", 100)
    monkeypatch.setattr("spreadwatch.stream.processing.batches._CHUNK_RECORDS", 50)
    events = [
        make_post(str(index), f"u{index % 7}", thread="0", incident=f"i{index % 600}")
        for index in range(1500)
    ]
    harness = make_partition(store)
    assert len(apply_events(harness, events)) == 15
    assert len(harness.engines) == 100
    assert diff_stores(store, build_reference_store(events, make_intensity_model())) == []


def test_deleted_incident_is_evicted_from_memory(store):
    harness = make_partition(store)
    apply_events(harness, [*SAMPLE_EVENTS, make_post("1", "ann", incident="fire")])
    delete_incident(store, "flood")
    harness.run_maintenance_pass()
    assert [engine.incident for engine in harness.engines] == store.list_incidents() == ["fire"]


def test_cached_incident_that_is_missing_from_the_incident_list_is_added_again(store):
    harness = make_partition(store)
    apply_events(harness, [make_post("1", "ann", incident="fire")])
    store.redis.hdel(store.keys.get_shared_key("incidents"), "fire")
    harness.run_maintenance_pass()
    assert [engine.incident for engine in harness.engines] == store.list_incidents() == ["fire"]


IDS = st.sampled_from(["1", "2", "3", "\0", "a:b", "{0}", "\n", "é" * 512, "😀", '"\\'])
TEXTS = st.text(max_size=20) | st.sampled_from(["", "? " * 16_384, "x" * 32_768, "not true"])
COUNTS = st.sampled_from([None, 0, 2**31 - 1])
TIMES = st.sampled_from(
    [datetime(*day, tzinfo=UTC) for day in [(1990, 1, 1), (2021, 3, 1), (2099, 12, 31)]]
)
COMMON_FIELDS = {"incident": st.sampled_from(["a", "\0{:"]), "created_at": TIMES}
EVENTS = (
    st.builds(
        Post,
        **COMMON_FIELDS,
        **dict.fromkeys(["id", "thread_id", "user_id"], IDS),
        **dict.fromkeys(["parent_id", "parent_user_id", "screen_name"], st.none() | IDS),
        **dict.fromkeys(["repost", "verified"], st.none() | st.booleans()),
        parent_screen_name=st.none() | IDS,
        text=TEXTS,
        followers=COUNTS,
        favourites=COUNTS,
    )
    | st.builds(
        Verdict,
        **COMMON_FIELDS,
        thread_id=IDS,
        rumour=st.booleans(),
        veracity=st.sampled_from([None, "true", "false"]),
        correction=st.booleans(),
        replay=st.booleans(),
    )
    | st.builds(Verdict, **COMMON_FIELDS, thread_id=IDS, rumour=st.none(), withdrawn=st.just(True))
    | st.builds(Trust, **COMMON_FIELDS, user_id=IDS, trusted=st.booleans())
    | st.builds(Delete, **COMMON_FIELDS, id=IDS)
    | st.builds(
        Review, **COMMON_FIELDS, user_id=IDS, decision=st.sampled_from(["confirmed", "dismissed"])
    )
    | st.builds(FactCheck, **COMMON_FIELDS, text=TEXTS.filter(bool), rumour=st.booleans())
)


@settings(max_examples=150)
@given(st.lists(st.lists(EVENTS, min_size=1, max_size=15), max_size=4))
def test_state_is_independent_of_restarts_for_any_valid_events(make_store, model, batches):
    store = make_store()
    for batch in batches:
        assert not apply_events(make_partition(store, model), batch)[0].dead_letter_count
    events = [event for batch in batches for event in batch]
    assert diff_stores(store, build_reference_store(events, model)) == []


CORRUPTING_BYTES = st.binary(max_size=3) | st.sampled_from(
    [b"\\ud800", b"\\u0000", b"\xed\xa0\x80", b"1e999"]
)


@settings(max_examples=200)
@given(EVENTS, st.integers(0, 150), CORRUPTING_BYTES)
def test_corrupt_record_is_scored_or_dead_lettered(make_store, event, byte_index, inserted_bytes):
    store, encoded = make_store(), encode_json(event)
    record = encoded[:byte_index] + inserted_bytes + encoded[byte_index:]
    (commit_stats,) = apply_events(make_partition(store), [record])
    entries = map(decode_outbox_entry, store.get_outbox(0).values())
    dead_letters = [json.loads(value) for entry in entries for _, value in entry.dead_letters]
    assert len(dead_letters) == commit_stats.dead_letter_count == 1 - len(store.list_incidents())
    assert all(letter["reason"] for letter in dead_letters)
    assert store.get_offset(0) == 1
