"""Continuous feeds that are split into days, through the CLI."""

import json
import random
import subprocess
import time
from collections import Counter
from datetime import timedelta
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from spreadwatch import load_model
from spreadwatch.app.in_process import InProcessPipeline
from spreadwatch.core.events import Delete, Erase, Post, encode_json
from spreadwatch.core.policy import Policy
from spreadwatch.replay.generated import generate_incident
from spreadwatch.replay.timeline import encode_batch
from tests.bluesky import FakeBlueskyApi, FakeJetstream
from tests.deployment import CLI_COMMAND, run_cli
from tests.events import (
    make_delete,
    make_fact_check,
    make_post,
    make_timestamp,
    make_trust,
    make_verdict,
    write_events,
)
from tests.replay.formats import make_bluesky_uri
from tests.services import wait_until

DAY_MINUTES = 24 * 60
HOAX = "Witnesses claim the Tessen dam has burst and the lower city is flooded"


def read_complete_json_lines(path):
    """Return the parsed newline-terminated lines of `path`, or [] if it does not exist."""
    complete_text = path.read_text().rpartition("\n")[0] if path.exists() else ""
    return [json.loads(line) for line in complete_text.splitlines()]


def test_dropped_connections_and_reader_kills_lose_and_duplicate_no_event(deployment):
    posts = {}
    for index, event in enumerate(generate_incident(2200, 7).posts):
        parent_id = (
            event.thread_id
            if event.parent_id in posts and posts[event.parent_id].repost
            else event.parent_id
        )
        posts[event.id] = replace(
            event,
            user_id=f"did:plc:{event.user_id}",
            created_at=make_timestamp(2 * index),
            parent_id=parent_id,
        )
    first_match_times = {}
    for event in posts.values():
        if "water" in event.text.lower() and not event.repost:
            first_match_times.setdefault(event.thread_id, event.created_at)
    matching_thread_ids = {
        thread_id
        for thread_id, match_time in first_match_times.items()
        if match_time == posts[thread_id].created_at
    }
    expected_posts = {
        make_bluesky_uri(event): event
        for event in posts.values()
        if event.thread_id in matching_thread_ids
    }
    ordered_posts, rng, deleted_uris = list(posts.values()), random.Random(1), set()
    deployment.start_worker()
    with FakeJetstream(drop_probability=0.02) as server:
        command = "replay", f"{server.url}?cursor=1", "--match", "water", "--incident", "sky"
        for round_index in range(11):
            reader, connection_count = (
                deployment.start_process(*command),
                len(server.connection_cursors),
            )
            wait_until(
                lambda connection_count=connection_count: (
                    len(server.connection_cursors) > connection_count
                )
            )
            for index in range(200 * round_index, 200 * round_index + 200):
                server.create_post(ordered_posts[index], posts)
                if (
                    index % 10 == 0
                    and not (deleted_post := rng.choice(ordered_posts[: index + 1])).repost
                ):
                    server.delete_post(deleted_post, ordered_posts[index].created_at)
                    deleted_uris.add(make_bluesky_uri(deleted_post))
            if round_index < 10:
                time.sleep(rng.random() / 2)
                reader.kill()
                reader.wait()
        server.create_post(make_post("last", "did:plc:z", minute=5000, text="water"), {})
        wait_until(
            lambda: deployment.count_posts() > len(expected_posts), description="the last post"
        )
    deployment.wait_until_drained()
    events = [
        event
        for incident in deployment.store.list_incidents()
        for event in deployment.store.read_events(incident)
    ]
    stored_posts = [event for event in events if type(event) is Post][:-1]
    assert Counter(event.id for event in stored_posts) == Counter(list(expected_posts))
    assert Counter(event.id for event in events if type(event) is Delete) == Counter(
        deleted_uris & expected_posts.keys()
    )
    for event in stored_posts:
        assert event.incident == f"sky@{posts[expected_posts[event.id].thread_id].created_at:%F}"
        assert event.text == (
            "" if event.id in deleted_uris or event.repost else expected_posts[event.id].text
        )
    assert len(expected_posts) > 200
    assert len(deleted_uris & expected_posts.keys()) > 10
    assert len(server.connection_cursors) > 30


def test_an_in_process_run_resumes_its_threads_and_output_files_after_a_kill(deployment, tmp_path):
    posts = {"1": make_post("1", "did:plc:ann", text=HOAX)}
    posts |= {
        post_id: make_post(
            post_id,
            f"did:plc:u{post_id}",
            thread="1",
            minute=int(post_id),
            text="oh",
            parent_id="1",
        )
        for post_id in "23"
    }
    deployment.env = {"SPREADWATCH_DESK": str(tmp_path / "desk")}
    scores_path, state_path = tmp_path / "scores", tmp_path / "state"
    with FakeJetstream() as server, FakeBlueskyApi(posts) as api:
        command = (
            "run",
            f"{server.url}?cursor=1",
            "--match",
            "dam",
            "--scores",
            scores_path,
            "--json",
        )
        command += "--bluesky-api", api.url, "--state", state_path
        reader = deployment.start_process(*command)
        server.create_post(posts["1"], posts)
        server.create_post(posts["2"], posts)
        wait_until(lambda: len(read_complete_json_lines(scores_path)) == 2)
        time.sleep(0.5)
        reader.kill()
        server.create_post(posts["3"], posts)
        server.delete_post(posts["1"], make_timestamp(9))
        reader = deployment.start_process(*command)
        wait_until(lambda: len(read_complete_json_lines(scores_path)) == 3)
        reader.terminate()
        reader.wait()
    assert [line["post_id"][-1] for line in read_complete_json_lines(scores_path)] == [
        "1",
        "2",
        "3",
    ]
    assert read_complete_json_lines(scores_path)[2]["claim_id"] == make_bluesky_uri(posts["1"])
    output = reader.log.read_text()
    assert '"posts": 3' in output
    assert "ann.example" in output
    assert "bluesky@2021-03-01" in output
    assert not any(b"Tessen" in path.read_bytes() for path in tmp_path.glob("state*"))


def test_a_csv_row_on_standard_input_is_exported_without_waiting_for_more_input():
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([*CLI_COMMAND, "export", "-", "-o", "-"], text=True, **pipes) as process:
        print("id,user_id,created_at,text\n1,7,1420628768,x", file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["id"] == "1"


def make_week_events():
    """Return events in which `HOAX` is proved false on one day and repeated five days later."""
    return [
        make_post("1", "ann", text=HOAX),
        make_verdict("1", veracity="false"),
        make_post("2", "bo", thread="1", minute=DAY_MINUTES, text="oh no"),
        make_post(
            "3", "cy", minute=DAY_MINUTES + 5, text="Lunch is served at noon in the town hall"
        ),
        make_post(
            "4", "di", minute=3 * DAY_MINUTES, text="Lunch is served at one in the town hall"
        ),
        make_post("5", "ed", minute=5 * DAY_MINUTES, text=f"Wow: {HOAX}"),
        make_post("6", "fay", thread="5", minute=5 * DAY_MINUTES + 1, text="oh no"),
    ]


def test_a_verdict_still_applies_after_its_day_is_deleted(tmp_path):
    source_path, alerts_path = (
        write_events(tmp_path / "events", make_week_events()),
        tmp_path / "alerts",
    )
    completed = run_cli(
        "run", source_path, "--roll", "1d", "--retention", "2d", "--alerts", alerts_path, "--json"
    )
    day_names = [record["incident"] for record in json.loads(completed.stdout)["incidents"]]
    assert day_names == ["flood@2021-03-04", "flood@2021-03-06"]
    (alert,) = (
        record for record in read_complete_json_lines(alerts_path) if record["user_id"] == "ed"
    )
    assert "in flood@2021-03-01 of 2021-03-01 that found it false" in " ".join(alert["reasons"])


def test_a_worker_propagates_verdicts_and_deletes_expired_days(deployment):
    deployment.start_worker("--retention", "2d")
    records = "".join(encode_json(event).decode() + "\n" for event in make_week_events())
    deployment.run_cli("replay", "-", "--roll", "1d", input=records)
    wait_until(
        lambda: deployment.store.list_incidents() == ["flood@2021-03-04", "flood@2021-03-06"]
    )
    wait_until(lambda: deployment.store.get_ranking("flood@2021-03-06", "priority") == ["ed"])


def run_on_stdin(tmp_path, events):
    """Pipe `events` to `run` with a state file in `tmp_path`; return the alerts that it raised."""
    options = "--roll", "1d", "--retention", "1d", "--state", tmp_path / "state", "--alerts", "-"
    options += "--claim-updates", tmp_path / "updates"
    records = "".join(encode_json(event).decode() + "\n" for event in events)
    output = run_cli("run", "-", *options, input=records, cwd=tmp_path).stdout
    return [alert for alert in map(json.loads, output.splitlines()) if alert["status"] == "raised"]


def read_state_files(tmp_path):
    """Return the concatenated bytes of every file in `tmp_path` whose name starts with "state"."""
    return b"".join(path.read_bytes() for path in tmp_path.glob("state*"))


def test_verdicts_fact_checks_trust_and_erasures_persist_across_day_expiry_and_a_restart(tmp_path):
    fact_check_text = "A tanker exploded at Velmora harbour and set the docks on fire"
    first_day_events = [
        make_post("1", "ann", text=HOAX),
        make_verdict("1", veracity="false"),
        make_fact_check(fact_check_text),
        make_post("2", "7", screen_name="gone"),
        make_trust("7", note="gone, and a note on them"),
        make_trust("police"),
        Erase("flood", "7", make_timestamp(70)),
    ]
    later_posts = [
        make_post(f"{index}", "bo", minute=index // 2 * DAY_MINUTES, text="lunch")
        for index in range(4, 12)
    ]
    run_on_stdin(tmp_path, [*first_day_events, *later_posts])
    assert b'flood@2021-03-01","id"' not in read_state_files(tmp_path)
    alerts = run_on_stdin(
        tmp_path,
        [
            make_post("20", "cy", minute=5 * DAY_MINUTES, text=HOAX),
            make_post("21", "di", minute=5 * DAY_MINUTES, text=fact_check_text),
            make_post("22", "7", minute=5 * DAY_MINUTES, text=HOAX, screen_name="gone"),
            make_post("23", "ed", minute=5 * DAY_MINUTES, text="ask @gone"),
            make_post("24", "police", minute=5 * DAY_MINUTES, text=HOAX),
            make_verdict("23", rumour=False, minute=5 * DAY_MINUTES),
        ],
    )
    assert [update["claim_id"] for update in read_complete_json_lines(tmp_path / "updates")] == [
        "1",
        "23",
    ]
    assert [alert["user_id"] for alert in alerts] == ["cy", "di"]
    assert b"gone" not in read_state_files(tmp_path)


def test_in_process_run_applies_a_changed_trust_list_while_it_refreshes():
    events = [make_fact_check(HOAX), make_post("1", "police", text=HOAX)]
    selector = SimpleNamespace(models={"flood": (model := load_model("starter"))})
    selector.select_model = lambda *_: model
    pipeline = InProcessPipeline(selector, Policy(), timedelta(hours=1))
    pipeline.process_batch(encode_batch(*events))
    assert pipeline.store.get_ranking("flood", "priority") == ["police"]
    pipeline.set_policy(Policy(trusted=frozenset(["police"])))
    pipeline.process_batch(encode_batch(make_post("2", "bo", text=HOAX)))
    assert pipeline.store.get_ranking("flood", "priority") == ["bo"]


@pytest.mark.parametrize(
    "removal_event", [make_delete("1"), Erase("flood", "ann", make_timestamp(90))]
)
def test_the_state_file_retains_no_removed_text_in_a_repost(tmp_path, removal_event):
    reposts = [
        make_post(
            post_id, f"user{post_id}", thread="1", minute=1, text=HOAX, parent_id="1", repost=True
        )
        for post_id in "23"
    ]
    run_on_stdin(tmp_path, [make_post("1", "ann", text=HOAX), reposts[0]])
    assert b"Tessen" in read_state_files(tmp_path)
    run_on_stdin(tmp_path, [removal_event])
    run_on_stdin(tmp_path, reposts[1:])
    assert b"Tessen" not in read_state_files(tmp_path)
