"""Tests on the data sets in SPREADWATCH_TEST_DATA, which are skipped if it is not set."""

import json

import numpy as np
import pytest

from spreadwatch import load_model, run
from spreadwatch.model.claim_weights import DEFAULT_GROUPING_WEIGHTS
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import open_source
from spreadwatch.training.fit.grouping import fit_grouping, read_claim_labels
from spreadwatch.training.fit.stance import fit_stance, load_stance_weights, read_rumoureval
from tests.deployment import run_cli
from tests.spreadwatch.in_process_cli import invoke_cli

PHEME_COUNTS = {  # posts, users and spreaders
    "charliehebdo": (38_268, 18_740, 3867),
    "ferguson": (23_403, 10_834, 2953),
    "germanwings-crash": (4489, 2933, 1596),
    "ottawashooting": (12_284, 7801, 4111),
    "sydneysiege": (23_996, 12_229, 4916),
}
ALERTED_USERS_BY_CASE = {
    "chatter": ["starter"],
    "copied-hoax": ["starter", "copier"],
    "debunking-thread": ["starter"],
    "denial-in-spanish": ["starter"],
    "proved-true": [],
    "small-talk": [],
}
SAMPLE_COUNTS = {
    "twitter-v1.jsonl": (100, 47),  # posts, and reposts among them (None: not checked)
    "twitter-v2-pages.jsonl": (100, 47),
    "twitter-v2-flat.jsonl": (100, 47),
    "twitter-v2-stream-cut-off.jsonl": (7, None),
    "jetstream-v1.jsonl": (32, 15),
    "coordination-toolkit.csv": (100, None),
}


def test_pheme_through_the_broker_gives_the_published_counts(shared, deployment):
    deployment.start_worker()
    deployment.run_cli("replay", shared / "data/pheme-rnr-dataset.tar.bz2", "--speed", "max")
    deployment.wait_until_drained()
    incident_statuses = deployment.run_cli_json("status")["incidents"]
    assert {
        status["incident"]: (status["posts"], status["users"], status["spreaders"])
        for status in incident_statuses
    } == PHEME_COUNTS


@pytest.mark.slow
def test_held_out_evaluation_on_pheme_meets_the_accuracy_thresholds(shared):
    pheme_path, rumoureval_path = (
        shared / "data" / f"{name}.tar.bz2"
        for name in ("pheme-rnr-dataset", "rumoureval-2019-training")
    )
    arguments = "--models", "default", "--rumoureval", rumoureval_path, "--json"
    arguments += "--claims", shared / "data/pheme-claims.csv"
    report = json.loads(invoke_cli("evaluate", pheme_path, *arguments).stdout)
    assert report["scores"][0]["early_auc"] >= 0.85
    assert report["scores"][0]["calibration_error"] <= 0.07
    precision_by_incident = {row["incident"]: row["early_precision"] for row in report["alerts"]}
    assert min(precision_by_incident["mean"], precision_by_incident["pooled"]) >= 0.9
    (alerted_conduct,) = (row for row in report["conduct"] if row["who"] == "alerted")
    assert alerted_conduct["started_or_supported"] >= 0.9
    assert alerted_conduct["challenged"] <= 0.05
    assert alerted_conduct["of_all_starters"] >= 0.7
    assert report["grouping"][0]["precision"] >= 0.8
    assert report["grouping"][0]["recall"] >= 0.33
    assert report["desk"][0]["times"] >= 2


def test_fitting_on_the_claim_labels_reproduces_the_built_in_grouping_weights(shared):
    source = open_source(shared / "data/pheme-rnr-dataset.tar.bz2")
    incidents, claim_labels = (
        map(source.incident, source.select_incidents()),
        read_claim_labels(shared / "data/pheme-claims.csv"),
    )
    fitted_model = fit_grouping(load_model("starter"), list(incidents), claim_labels)
    assert np.allclose(fitted_model.tensors["grouping"], DEFAULT_GROUPING_WEIGHTS[0], atol=0.02)


@pytest.mark.slow
def test_on_weibo_the_refreshed_starter_is_as_good_as_a_model_trained_there(shared):
    source_path, models = shared / "data/weibo-2010-2012.jsonl.xz", "default,no-refresh,offline"
    completed = invoke_cli(
        "evaluate", source_path, "--split-at", "2012-09-01", "--models", models, "--json"
    )
    auc_by_model = {
        row["model"]: row["early_auc"] for row in json.loads(completed.stdout)["scores"]
    }
    assert auc_by_model["default"] >= max(
        0.91, auc_by_model["offline"] - 0.01, auc_by_model["no-refresh"] + 0.1
    )


@pytest.mark.parametrize("case_name", ALERTED_USERS_BY_CASE)
def test_each_alert_case_alerts_the_expected_users(shared, case_name):
    alerts = run(shared / f"cases/alerts/{case_name}.jsonl").alerts
    assert alerts["user_id"].tolist() == ALERTED_USERS_BY_CASE[case_name]


def test_one_true_post_does_not_hide_the_source(shared):
    results = run(shared / "cases/spread/one-true-post-hides-the-source/events.jsonl")
    assert results.alerts["user_id"].tolist() == ["orlinbuzz"]
    assert results.users.nlargest(1, "reposts_drawn")["user_id"].tolist() == ["orlinbuzz"]


def test_a_source_outside_the_collection_is_the_only_account_alerted(shared):
    directory = shared / "cases/spread/source-outside-the-collection"
    results = run(directory / "posts.csv", verdicts=directory / "verdicts.csv")
    assert results.claims[["screen_name", "reposts"]].values.tolist() == [["orlinbuzz", 40]]
    assert results.alerts["screen_name"].tolist() == ["orlinbuzz"]


def test_a_viral_claim_leads_the_queue_before_a_pasted_slogan(shared):
    results = run(shared / "cases/spread/copies-outrank-viral-claim/events.jsonl")
    assert results.rank_claims(to_check=True)["reposts"].tolist() == [600, 0]


def test_the_nine_incident_pheme_layout_is_read_with_no_skipped_record(shared):
    read_options = ReadOptions()
    source = open_source(shared / "data/pheme-9-layout-sample.tar.bz2", read_options)
    assert {name: len(source.incident(name).posts) for name in source.select_incidents()} == {
        "ebola-essien": 226,
        "gurlitt": 87,
    }
    assert not read_options.skipped_counts


def test_the_starter_does_not_score_an_incident_that_it_was_trained_on(shared, tmp_path):
    source_path = shared / "data/pheme-rnr-dataset.tar.bz2"
    invoke_cli(
        "export",
        source_path,
        "--incident",
        "germanwings-crash",
        "--as",
        "new",
        "-o",
        tmp_path / "one",
    )
    (incident,) = json.loads(run_cli("run", tmp_path / "one", "--json").stdout)["incidents"]
    assert not incident["saw_labels"]
    assert "germanwings-crash" not in incident["trained_on"]


@pytest.mark.parametrize("file_name", SAMPLE_COUNTS)
def test_each_format_sample_exports_and_scores_the_expected_post_count(shared, tmp_path, file_name):
    invoke_cli("export", shared / "formats" / file_name, "-o", tmp_path / "events")
    events = map(json.loads, (tmp_path / "events").read_bytes().splitlines())
    repost_flags = [event.get("repost", False) for event in events if event["type"] == "post"]
    expected_post_count, expected_repost_count = SAMPLE_COUNTS[file_name]
    assert len(repost_flags) == expected_post_count
    assert expected_repost_count in (None, sum(repost_flags))
    assert len(run(shared / "formats" / file_name).scores) == expected_post_count


def test_fitting_on_rumoureval_reproduces_the_shipped_stance_weights(shared):
    replies, _ = read_rumoureval(shared / "data/rumoureval-2019-training.tar.bz2")
    variants, _ = fit_stance(replies)
    assert np.allclose(variants["all"], load_stance_weights(), atol=0.02)
    assert np.allclose(variants["ferguson"], load_stance_weights(["ferguson"]), atol=0.02)


@pytest.mark.parametrize(
    ("case_name", "alerted_users", "unalerted_users"),
    [
        ("numbers", {"same_number"}, {"other_number"}),
        ("corrected-verdict", {"origin", "copier"}, set()),
        ("question-elsewhere", {"reposter"}, {"other"}),
    ],
)
def test_each_fault_case_ends_with_the_expected_alerts(
    shared, case_name, alerted_users, unalerted_users
):
    alerts = run(shared / f"cases/faults/{case_name}.jsonl").alerts
    statuses = dict(zip(alerts["user_id"], alerts["status"], strict=True))
    assert {statuses.get(user_id) for user_id in alerted_users} == {"raised"}
    assert unalerted_users.isdisjoint(statuses)


def test_an_erased_sentence_is_removed_from_the_post_that_quotes_it(shared, deployment):
    deployment.run_cli("run", shared / "cases/faults/erased-quotation.jsonl")
    export_output = deployment.run_cli("export", "stored:dam", "-o", "-").stdout
    assert "is this right?" in export_output
    assert "daughter" not in export_output


def test_a_jetstream_resync_skips_the_accounts_old_posts(shared):
    summary = json.loads(
        run_cli("run", shared / "cases/faults/jetstream-resync.jsonl", "--json").stdout
    )
    assert summary["posts"] == 1
    assert summary["left_out"]["old posts from an account's history"] == 3
