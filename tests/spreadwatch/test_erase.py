"""The `erase` command, with Redis and Kafka."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

from spreadwatch.app.erasing import find_person
from spreadwatch.core.events import Erase
from spreadwatch.stream.store.memory import MemoryStore
from tests.bluesky import FakeJetstream
from tests.deployment import Deployment, fetch_url
from tests.events import make_intensity_model, make_post, make_timestamp, write_events
from tests.services import RedisServer, is_listening, reserve_port, wait_until
from tests.stream.batches import apply_events, make_partition
from tests.stream.test_erasure import (
    ACCOUNT_POST,
    ERASED_HANDLE,
    ERASED_TEXT,
    NAMESAKE_POST,
    PLACEHOLDER_ID,
    make_erasure_events,
    make_source_events,
)


@pytest.fixture
def deployment(kafka_address, prefix, tmp_path):
    """Yield a `Deployment` with a dedicated Redis.

    Its `dump_redis()` saves an uncompressed snapshot, and returns the bytes in lower case.
    """
    make_intensity_model().save(tmp_path / "model")
    with (
        RedisServer("--rdbcompression", "no") as redis,
        Deployment(kafka_address, redis.url, prefix, tmp_path / "model", tmp_path) as deployment,
    ):
        deployment.dump_redis = lambda: (
            deployment.store.redis.save() and Path(redis.directory, "dump.rdb").read_bytes().lower()
        )
        yield deployment


def find_leaked_strings(content):
    """Return the parts of the erased handle and text that occur in the lower-case `content`."""
    content = content.replace(b"marrow_lanes", b"")  # a different handle, which is not erased
    return [string for string in (b"marrow_lane", b"my cousin", b"valley") if string in content]


@pytest.mark.parametrize("with_worker", [True, False])
def test_no_erased_data_remains_in_redis_the_console_or_an_export(deployment, with_worker):
    mention = make_post("m", "7", text=f"ask @{ERASED_HANDLE}", incident="storm")
    source_path = write_events(
        deployment.directory / "events",
        [
            *make_erasure_events(),
            *make_erasure_events("fire"),
            mention,
            *make_source_events("quake"),
        ],
    )
    deployment.run_cli("run", source_path, "--model", deployment.model_dir)
    deployment.start_process("console", "--port", port := reserve_port())
    api_paths = (
        "user?incident=flood&user=1",
        "export/alerts.csv?incident=flood",
        "claims?incident=flood",
        "claims?incident=quake",
        "search?incident=flood&q=cousin",
    )
    wait_until(lambda: is_listening(port))

    def fetch_api_responses():
        """Assert that each of `api_paths` returns 200; return all responses as lower-case bytes."""
        responses = [fetch_url(f"http://127.0.0.1:{port}/api/{path}") for path in api_paths]
        assert {status for status, _ in responses} == {200}, responses
        return repr(responses).lower().encode()

    assert find_leaked_strings(deployment.dump_redis())
    assert find_leaked_strings(fetch_api_responses())
    assert (
        "@Marrow_Lane has 4 posts in fire, flood, quake"
        in deployment.run_cli("erase", ERASED_HANDLE, input="n\n", status=130).stderr
    )
    assert find_leaked_strings(deployment.dump_redis())
    if with_worker:
        wait_until(deployment.start_worker().is_healthy)
    erasure = deployment.run_cli_json("erase", f"@{ERASED_HANDLE}", "--yes")
    assert erasure == {
        "user_id": "1",
        "incidents": ["fire", "flood", "quake", "storm"],
        "cleared": 3,
        "published": True,
    }
    assert not find_leaked_strings(deployment.dump_redis())
    assert not find_leaked_strings(fetch_api_responses())
    assert not find_leaked_strings(
        deployment.run_cli("export", "stored:", "-o", "-").stdout.lower().encode()
    )
    assert [alert.status for alert in deployment.read_alerts().values() if alert.user_id == "1"][
        -2:
    ] == ["cleared"] * 2
    deployment.run_cli("run", source_path, "--model", deployment.model_dir)
    assert not find_leaked_strings(deployment.dump_redis())
    assert deployment.run_cli_json("erase", ERASED_HANDLE, "--yes")["cleared"] == 0


@pytest.mark.parametrize("name", [f"@{ERASED_HANDLE}", PLACEHOLDER_ID])
@pytest.mark.parametrize(
    ("posts", "expected_id", "expected_accounts"),
    [([], PLACEHOLDER_ID, []), ([ACCOUNT_POST], "1", [("flood", "1")])],
)
def test_a_source_is_found_with_its_placeholders(name, posts, expected_id, expected_accounts):
    events = [*make_source_events(), *make_source_events("fire"), *posts]
    apply_events(make_partition(store := MemoryStore()), events)
    person = find_person(store, name)
    assert person.user_id == expected_id
    assert person.accounts == sorted(
        [("fire", PLACEHOLDER_ID), ("flood", PLACEHOLDER_ID), *expected_accounts]
    )


def test_the_placeholder_of_a_namesake_is_not_selected():
    events = [ACCOUNT_POST, *make_source_events("fire"), replace(NAMESAKE_POST, incident="fire")]
    apply_events(make_partition(store := MemoryStore()), events)
    assert find_person(store, ERASED_HANDLE, ["flood"]).accounts == [("flood", "1")]


def test_a_deleted_bluesky_account_is_erased_from_every_day(deployment):
    did = "did:plc:ann"
    posts = {
        post_id: make_post(post_id, did, minute=1440 * int(post_id), text=ERASED_TEXT)
        for post_id in "012"
    }
    deployment.start_worker()
    with FakeJetstream() as server:
        deployment.start_process("replay", f"{server.url}?cursor=1")
        for event in posts.values():
            server.create_post(event, posts)
        wait_until(lambda: deployment.count_posts() == 3)
        for account_did, status in (
            (did, "deactivated"),
            ("did:plc:bo", "deleted"),
            (did, "deleted"),
        ):
            assert find_leaked_strings(deployment.dump_redis())
            server.add_change(
                account_did, make_timestamp(3000), "account", {"active": False, "status": status}
            )
        wait_until(lambda: not find_leaked_strings(deployment.dump_redis()))
    assert list(deployment.store.get_erased_users()) == [did]


def test_status_lists_many_incidents(deployment):
    deployment.start_worker()
    deployment.send_events(
        [make_post("1", "ann", incident=f"flood-{index}") for index in range(600)]
    )
    deployment.wait_until_drained()
    assert len(deployment.run_cli("status").stdout.split()) == 8 * 601
    assert len(json.loads(deployment.run_cli("status", "--json").stdout)["incidents"]) == 600


def test_a_user_id_of_two_accounts_is_rejected_until_an_incident_is_specified(deployment):
    posts = [
        make_post("1", "7", screen_name="ann"),
        make_post("2", "7", screen_name="bo", incident="fire"),
    ]
    deployment.run_cli(
        "run", write_events(deployment.directory / "events", posts), "--model", deployment.model_dir
    )
    assert (
        "@bo in fire; @ann in flood" in deployment.run_cli("erase", "7", "--yes", status=1).stderr
    )
    assert deployment.store.get_erased_users() == {}

    erasure = deployment.run_cli_json("erase", "7", "--incident", "flood", "--yes")
    assert (erasure["incidents"], erasure["other_incidents"]) == (["flood"], ["fire"])
    assert deployment.store.get_texts("flood", ["1"]) == {}
    assert deployment.store.get_users("fire", ["7"])[0].screen_name == "bo"


@pytest.mark.parametrize("by_event", [False, True])
def test_redis_rewrites_its_append_only_file_after_an_erasure(
    kafka_address, prefix, model_dir, tmp_path, by_event
):
    def read_append_only_files():
        """Return the files' content in lower case, or the erased text if a file disappears."""
        with suppress(FileNotFoundError):  # Redis deletes the old files at the end of a rewrite
            return b"".join(path.read_bytes() for path in redis.directory.rglob("*.aof*")).lower()
        return ERASED_TEXT.lower().encode()

    with (
        RedisServer("--appendonly", "yes", "--rdbcompression", "no") as redis,
        Deployment(kafka_address, redis.url, prefix, model_dir, tmp_path) as deployment,
    ):
        deployment.run_cli(
            "run", write_events(tmp_path / "events", make_erasure_events()), "--model", model_dir
        )
        assert find_leaked_strings(read_append_only_files())
        if by_event:
            deployment.start_worker()
            deployment.send_events([Erase("flood", "1", make_timestamp(90))])
        else:
            deployment.run_cli("erase", ERASED_HANDLE, "--yes")
        wait_until(lambda: not find_leaked_strings(read_append_only_files()))
        assert not find_leaked_strings(
            deployment.run_cli("alerts", "--no-follow", "--json").stdout.lower().encode()
        )
