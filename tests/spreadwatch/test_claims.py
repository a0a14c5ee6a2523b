"""Claims, claim verdicts and fact-checks through the CLI, with Redis and Kafka."""

import json

import pytest

from spreadwatch.training.fit.model_cache import STARTER_DIRECTORY
from tests.deployment import run_cli
from tests.engine.test_claims import HOAX, HOAX_COPY, HOAX_DENIAL, HOAX_REWORDING, UNRELATED_NEWS
from tests.events import make_post, make_verdict, write_events
from tests.spreadwatch.in_process_cli import use_in_process_cli

EVENTS = [
    make_post(str(index), f"u{index}", minute=index, text=text, screen_name=f"Name{index}")
    for index, text in enumerate(
        [HOAX, UNRELATED_NEWS, HOAX_REWORDING, HOAX_DENIAL, HOAX_COPY + " \x1b[31m"]
    )
]


@pytest.fixture
def deployment(deployment):
    return use_in_process_cli(deployment)


@pytest.fixture
def populated_deployment(deployment):
    """Return a deployment whose worker has scored `EVENTS` with the starter model."""
    deployment.model_dir = STARTER_DIRECTORY
    deployment.start_worker()
    deployment.send_events(EVENTS)
    deployment.wait_until_drained()
    return deployment


def check_spread_commands(deployment, directory):
    """Check `top --by`, `trust` and `report`, once thread "0" of `EVENTS` has proved false."""
    assert "No account has drawn" in deployment.run_cli("top", "flood", "--by", "reposts").stdout
    deployment.send_events([make_post("r", "r", "0", 5, HOAX, parent_id="0", repost=True)])
    for undo_arguments in [], ["--undo"]:
        deployment.run_cli("trust", "flood", "@name1", *undo_arguments)
        deployment.wait_until_drained()
        assert deployment.run_cli_json("user", "flood", "u1")["trusted"] == (not undo_arguments)
    ranking = deployment.run_cli("top", "flood", "--by", "h-index").stdout
    assert "Name0" in ranking
    assert "drew 100% of the rumour reposts" in ranking
    evidence = deployment.run_cli_json("report", "flood", "--user", "@name0")
    assert evidence["posts"][0]["verdict"]["label"] == "false"
    deployment.run_cli("report", "flood", "--claim", "r", "-o", directory / "claim.html")
    assert "Judged false</strong> in 2 of 3 threads" in (directory / "claim.html").read_text()
    deployment.run_cli("report", "flood", "--claim", "r", "--user", "u0", status=2)
    assert "unknown user" in deployment.run_cli("report", "flood", "--user", "x", status=1).stderr


def test_a_claim_verdict_covers_its_threads_and_matches_in_the_next_incident(
    populated_deployment, tmp_path
):
    assert [
        claim["claim_id"] for claim in populated_deployment.run_cli_json("claims", "flood")
    ] == [
        "0",
        "1",
    ]
    assert [
        claim["wording"]
        for claim in populated_deployment.run_cli_json("claims", "flood", "SUNDAYS", "fish")
    ] == [UNRELATED_NEWS]
    assert (
        "denies its claim"
        in populated_deployment.run_cli(
            "verdict", "flood", "3", "rumour", "--claim", status=1
        ).stderr
    )

    verdict_arguments = (
        "verdict",
        "flood",
        "2",
        "rumour",
        "--veracity",
        "false",
        "--claim",
        "--except",
        "4",
    )
    verdict_output = populated_deployment.run_cli(*verdict_arguments).stdout
    assert HOAX_REWORDING in verdict_output
    assert "[denies it]" in verdict_output
    assert "\x1b" not in verdict_output
    populated_deployment.wait_until_drained()
    (claim,) = populated_deployment.run_cli_json(
        "claims", "flood", "--thread", "https://x.com/a/status/4"
    )
    assert [thread["verdict"] for thread in claim["threads"]] == ["false", "false", None, None]
    assert (claim["state"], claim["verdicts"]) == ("to confirm", {"false": 2})

    queue = populated_deployment.run_cli_json(
        "claims", "flood", "--to-check", "--by", "size", "--new"
    )
    assert [claim["claim_id"] for claim in queue] == ["0", "1"]
    check_spread_commands(populated_deployment, tmp_path)

    next_events = [
        make_post(
            "9", "u0", minute=2000, text=HOAX_REWORDING, screen_name="Renamed", incident="next"
        )
    ]
    source = write_events(tmp_path / "next", next_events)
    populated_deployment.run_cli(
        "replay", source, "--fact-checks", "stored:flood", "--speed", "max"
    )
    populated_deployment.wait_until_drained()
    assert [
        (user["user_id"], user["incidents"]) for user in populated_deployment.run_cli_json("top")
    ] == [("u0", ["flood", "next"])]
    assert populated_deployment.run_cli_json("top", "--by", "reposts")[0]["reposts_drawn"] == 1
    flood_user, next_user = populated_deployment.run_cli_json("user", "@name0")
    assert (flood_user["incident"], flood_user["latest_posts"][0]["verdict"]) == ("flood", "false")
    assert next_user["outcome"] == "alert stands"
    assert next_user["latest_posts"][0]["text"] == HOAX_REWORDING
    assert (
        "fact-check by the desk in flood"
        in populated_deployment.run_cli("user", "next", "renamed").stdout
    )


def test_fact_checks_are_sent_only_to_an_incident_that_is_stored_in_redis(
    populated_deployment, tmp_path
):
    (fact_checks_path := tmp_path / "checks.csv").write_text(
        f"claim,rating\n{UNRELATED_NEWS},False\nsomething,Odd\n"
    )
    assert (
        "Nothing was sent"
        in populated_deployment.run_cli("fact-checks", "flod", fact_checks_path, status=1).stderr
    )
    assert populated_deployment.run_cli_json("fact-checks", "flood", fact_checks_path)["sent"] == 1
    populated_deployment.wait_until_drained()
    (claim,) = populated_deployment.run_cli_json("claims", "flood", "fish")
    assert claim["fact_checks"][0]["text"] == UNRELATED_NEWS
    assert claim["spreaders"][0]["alerted"]


def test_run_prints_claims_before_users_and_writes_claim_ids_with_the_scores(tmp_path):
    source = write_events(
        tmp_path / "events",
        [*EVENTS, make_verdict("0"), make_post("r", "r", thread="unseen", minute=61)],
    )
    completed = run_cli("run", source, "--scores", "-")
    claim_ids = [json.loads(line)["claim_id"] for line in completed.stdout.splitlines()]
    assert claim_ids == ["0", "1", "0", "0", "0", None]
    assert (
        completed.stderr.index("Top claims")
        < completed.stderr.index("2 to confirm")
        < completed.stderr.index("Top users")
    )


def test_an_undated_correction_takes_effect_and_an_outdated_one_is_reported(deployment, tmp_path):
    def send_fact_check(rating, date=""):
        """Send a fact-check of `claim_text`, wait until it is applied, and return the output."""
        (path := tmp_path / "checks.csv").write_text(
            f"claim,rating,date\n{claim_text},{rating},{date}"
        )
        output = deployment.run_cli("fact-checks", "flood", path).stdout
        deployment.wait_until_drained()
        return output

    claim_text, deployment.model_dir = (
        "A tanker exploded at Velmora harbour and set the docks on fire",
        "starter",
    )
    deployment.start_worker()
    deployment.send_events([make_post("1", "ann", text=claim_text)])
    deployment.wait_until_drained()
    send_fact_check("False", "2021-02-02")
    assert "Without effect" in send_fact_check("True", "2021-02-01")
    assert deployment.store.get_ranking("flood", "priority") == ["ann"]
    send_fact_check("True")
    assert deployment.store.get_ranking("flood", "priority") == []
