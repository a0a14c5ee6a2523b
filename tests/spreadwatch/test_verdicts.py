"""Reviewers' verdicts and mute lists through the CLI, with Redis and Kafka."""

import pytest

from tests.events import make_intensity_model, make_post, make_verdict, write_events
from tests.services import wait_until
from tests.spreadwatch.in_process_cli import use_in_process_cli

BLUESKY_POST_URI = "at://did:plc:abc/app.bsky.feed.post/3kxyz"


@pytest.fixture
def intensity_deployment(deployment, tmp_path):
    """Return a deployment that uses the intensity model, with no process started."""
    deployment.model_dir = tmp_path / "intensity-model"
    make_intensity_model().save(deployment.model_dir)
    return use_in_process_cli(deployment)


def read_alert_statuses(deployment):
    """Return the (user id, status) of each distinct alert on the alerts topic."""
    return [(alert.user_id, alert.status) for alert in deployment.read_alerts().values()]


def test_a_verdict_resolves_its_thread_from_any_post_and_rejects_an_unknown_one(
    intensity_deployment,
):
    intensity_deployment.start_worker()
    intensity_deployment.send_events(
        [
            make_post("11", "ann"),
            make_post("12", "bo", thread="11"),
            make_post(BLUESKY_POST_URI, "cy"),
        ]
    )
    intensity_deployment.wait_until_drained()
    for post_reference, expected_thread_id in {
        "12": "11",
        "https://x.com/bo/status/12?s=20": "11",
        "https://bsky.app/profile/cy.example/post/3kxyz": BLUESKY_POST_URI,
    }.items():
        assert (
            intensity_deployment.run_cli_json("verdict", "flood", post_reference, "rumour")[
                "thread_id"
            ]
            == expected_thread_id
        )
    for arguments, cause in {
        ("fload", "11", "rumour"): "unknown incident 'fload'",
        ("flood", "13", "rumour"): "unknown thread or post '13'",
        ("flood", "11", "non-rumour", "--veracity", "false"): "proved false is a rumour",
    }.items():
        assert cause in intensity_deployment.run_cli("verdict", *arguments, status=1).stderr
    intensity_deployment.wait_until_drained()
    assert intensity_deployment.store.list_incidents() == ["flood"]
    assert intensity_deployment.store.get_metadata("flood").totals.threads == 2
    forced_verdict = intensity_deployment.run_cli_json(
        "verdict", "flood", "https://x.com/di/status/13", "rumour", "--force"
    )
    assert forced_verdict["thread_id"] == "13"


def test_a_correction_and_a_withdrawal_override_a_future_dated_verdict(intensity_deployment):
    intensity_deployment.start_worker()
    events = [make_post("1", "ann"), make_verdict("1", minute=30_000_000)]
    intensity_deployment.send_events(events)
    intensity_deployment.wait_until_drained()
    for verdict_arguments, judged_count, rumour_count in (
        (["non-rumour"], 1, 0),
        (["--withdraw"], 0, 0),
        (["rumour"], 1, 1),
    ):
        intensity_deployment.run_cli("verdict", "flood", "1", *verdict_arguments)
        intensity_deployment.send_events(events)
        intensity_deployment.wait_until_drained()
        user = intensity_deployment.run_cli_json("user", "flood", "ann")
        assert (user["judged"], user["rumours"]) == (judged_count, rumour_count)


def test_muting_clears_an_active_alert_with_no_further_event(intensity_deployment, tmp_path):
    mute_path = tmp_path / "mute"
    mute_path.write_text("")
    worker = intensity_deployment.start_worker("--mute", mute_path)
    intensity_deployment.send_events(
        [
            make_post("1", "ann", screen_name="Ann_News"),
            make_post("2", "bo"),
            make_verdict("1"),
            make_verdict("2"),
        ]
    )
    intensity_deployment.wait_until_drained()
    mute_path.write_text("@ann_news\n")
    wait_until(
        lambda: read_alert_statuses(intensity_deployment)[2:] == [("ann", "cleared")],
        timeout_seconds=20,
    )
    worker.terminate()
    worker.wait()
    mute_path.write_text("@ann_news\nbo\n")
    intensity_deployment.start_worker("--mute", mute_path)
    wait_until(
        lambda: read_alert_statuses(intensity_deployment)[3:] == [("bo", "cleared")],
        timeout_seconds=30,
    )
    assert intensity_deployment.run_cli_json("top", "flood", "--alerted") == []


def test_forget_publishes_cleared_alerts_with_no_worker(intensity_deployment, tmp_path):
    source_path = write_events(tmp_path / "events", [make_post("1", "ann"), make_verdict("1")])
    intensity_deployment.run_cli("run", source_path, "--model", intensity_deployment.model_dir)
    assert "Cleared 1 standing alert" in intensity_deployment.run_cli("forget", "flood").stdout
    assert read_alert_statuses(intensity_deployment) == [("ann", "raised"), ("ann", "cleared")]


@pytest.mark.parametrize("has_redis_url", [True, False])
def test_replayed_events_reach_the_assigned_partition_of_their_incident(
    intensity_deployment, tmp_path, has_redis_url
):
    incidents = [f"flood-{index}" for index in range(6)]
    for incident in incidents:
        intensity_deployment.store.assign_partitions([incident], 1)
    worker = intensity_deployment.start_worker()
    events = [
        make_post(str(index), "ann", incident=incident)
        for incident in incidents
        for index in range(10)
    ]
    if not has_redis_url:
        del intensity_deployment.env["SPREADWATCH_REDIS"]
    intensity_deployment.run_cli(
        "replay", write_events(tmp_path / "events", events), "--speed", "max"
    )
    wait_until(lambda: intensity_deployment.count_posts() == 60, timeout_seconds=30)
    assert (worker.get_metric("events_total") > 60) != has_redis_url
    assert intensity_deployment.run_cli_json("dead-letters") == []
