"""Compatibility with the data that release 0.2.0 stored. Never regenerate its archive.

The Redis snapshot has the incident "flood", scored by the starter model: a thread about 10 dead
that was judged false and deleted, a confirmed alert on its author, a fact-check about 1,000
families, and the erased users 7 (@marrow_lane) and 8. The feed state has that thread and its
verdict.
"""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from spreadwatch import load_model
from spreadwatch.core.events import Erase, encode_json
from spreadwatch.log.entries import EventColumns
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.stream.outgoing import decode_outbox_entry
from spreadwatch.stream.store.connection import connect_to_redis
from spreadwatch.stream.store.interface import STORE_FORMAT_VERSION
from spreadwatch.stream.store.redis import RedisStore
from tests.deployment import run_cli
from tests.events import make_post, make_timestamp
from tests.services import RedisServer
from tests.stream.batches import apply_events, make_partition

DEATH_TOLL_TEMPLATE = "Police confirm {} people dead at the Velmora ferry terminal"


@pytest.fixture
def archive_directory(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("release-0.2.0.tar.xz"), tmp_path)
    return tmp_path


@pytest.fixture
def harness(archive_directory):
    """Yield a `PartitionHarness` on the archived Redis snapshot."""
    with RedisServer("--dir", archive_directory) as server, connect_to_redis(server.url) as client:
        yield make_partition(RedisStore(client, "spreadwatch"), load_model("starter"))


def test_archived_numbers_are_compared_by_value_even_in_a_deleted_text(harness):
    homeless_text = "The Orlin fire has left 1000 families homeless, the council says"
    texts = {
        "same": DEATH_TOLL_TEMPLATE.format(10),
        "other": DEATH_TOLL_TEMPLATE.format(71),
        "grouped": homeless_text,
    }
    apply_events(
        harness, [make_post(user_id, user_id, minute=100, text=texts[user_id]) for user_id in texts]
    )
    entries = harness.store.read_entries("flood")
    claim_ids = {alert.user_id: alert.claim_id for entry in entries for alert in entry.alerts}
    assert (claim_ids["ann"], claim_ids["same"], claim_ids["grouped"]) == ("1", "1", "grouped")
    assert claim_ids.get("other") != "1"


def test_archived_erasures_apply_to_every_incident(harness):
    posts = [make_post(user_id, user_id, incident="fire") for user_id in "78"]
    apply_events(harness, [*posts, make_post("9", "9", text="ask @Marrow_Lane", incident="fire")])
    assert harness.store.get_texts("fire", ["7", "8", "9"]) == {"9": "ask @[erased]"}


def test_format_2_is_readable_and_a_worker_migrates_it(harness):
    store = harness.store
    (old_profile,) = IncidentQueries(store, "flood").users.get_ranked_profiles(alerted_only=True)
    old_metadata = store.get_metadata("flood")
    assert (old_metadata.format, old_profile.user_id) == (2, "ann")
    (outbox_entry,) = map(decode_outbox_entry, store.get_outbox(0).values())
    assert (len(outbox_entry.alerts), outbox_entry.claim_updates) == (2, [])

    harness.run_maintenance_pass()
    metadata, (user,) = store.get_metadata("flood"), store.get_users("flood", ["ann"])
    assert metadata.format == STORE_FORMAT_VERSION
    assert metadata.last_sequence == old_metadata.last_sequence
    assert (user.alerted, user.claim_count) == (True, 1)


def test_erasure_rewrites_a_format_2_log_entry(harness):
    store, log_key = harness.store, harness.store.get_key_prefix("flood") + "log"
    # The archive has no personal data left, so give its entry a screen name in the same format.
    ((member, batch_count),) = store.redis.zrange(log_key, 0, -1, withscores=True)
    columns = msgspec.msgpack.decode(member)
    columns[EventColumns.__struct_fields__.index("screen_names")][0] = "ann_handle"
    store.redis.delete(log_key)
    store.redis.zadd(log_key, {msgspec.msgpack.encode(columns): batch_count})
    harness.apply_erasures([Erase("flood", "ann", make_timestamp(200))])
    assert not any(b"ann_handle" in member for member in store.redis.zrange(log_key, 0, -1))
    assert not store.get_pending_redactions(0)


def test_archived_feed_state_is_resumed(archive_directory):
    record = encode_json(make_post("2", "bo", thread="1", minute=70)).decode()
    options = "--roll", "1d", "--state", archive_directory / "feed.sqlite", "--json"
    (day,) = json.loads(run_cli("run", "-", *options, input=record).stdout)["incidents"]
    assert (day["posts"], day["threads"], day["verdicts"]) == (2, 1, 1)
