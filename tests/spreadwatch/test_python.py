"""The public Python API, with pandas frames as input and output."""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import msgspec
import networkx
import pandas as pd
import pytest

import spreadwatch
from spreadwatch.output.provenance import build_provenance
from spreadwatch.replay.generated import generate_incident
from tests import deployment
from tests.events import make_post, write_events

INCIDENT = generate_incident(1500, 3, "flood")
FRAME_NAMES = "scores", "alerts", "users", "threads", "claims", "claim_updates", "links"
POSTS = pd.DataFrame(map(msgspec.structs.asdict, INCIDENT.posts)).drop(columns=["replay", "quote"])
VERDICTS = pd.DataFrame(
    {"thread": thread_id, "label": verdict.veracity or "non-rumour"}
    for thread_id, verdict in INCIDENT.verdicts.items()
)


@pytest.fixture(scope="module")
def results(model):
    """Return the `Results` of scoring `POSTS` and `VERDICTS` with `model`."""
    return spreadwatch.run(POSTS, model, verdicts=VERDICTS)


@pytest.fixture
def csv_directory(tmp_path):
    """Return a directory that contains `POSTS` as posts.csv and `VERDICTS` as verdicts.csv."""
    POSTS.to_csv(tmp_path / "posts.csv", index=False)
    VERDICTS.to_csv(tmp_path / "verdicts.csv", index=False)
    return tmp_path


def test_a_frame_gives_the_same_scores_and_alerts_as_the_cli(results, csv_directory, model_dir):
    output_options = "--scores", "scores", "--alerts", "alerts"
    deployment.run_cli(
        "run",
        "posts.csv",
        "--verdicts",
        "verdicts.csv",
        "--model",
        model_dir,
        *output_options,
        cwd=csv_directory,
    )
    scores, alerts = (
        list(map(json.loads, (csv_directory / file_name).read_text().splitlines()))
        for file_name in output_options[1::2]
    )
    assert results.scores[list(scores[0])].to_dict("records") == scores
    assert len(scores) == 1500
    assert list(results.alerts["id"]) == [alert["id"] for alert in alerts]
    assert alerts


def test_scores_do_not_depend_on_a_frames_dtypes_index_or_time_zone(results, model, tmp_path):
    local_times = POSTS["created_at"].dt.tz_convert("Asia/Kolkata")
    numeric_id_frame = POSTS.astype({"id": int, "user_id": int, "parent_id": float}).assign(
        created_at=local_times
    )
    for frame in numeric_id_frame.set_index("id"), numeric_id_frame.convert_dtypes():
        assert spreadwatch.run(frame, model, verdicts=VERDICTS).scores.equals(results.scores)
    event_frame = pd.read_json(write_events(tmp_path / "events", INCIDENT.events()), lines=True)
    assert spreadwatch.run(event_frame, model).scores.equals(results.scores)


def test_ids_are_strings_and_times_are_in_utc_even_in_an_empty_frame(results, model, tmp_path):
    single_post_results = spreadwatch.run(
        write_events(tmp_path / "events", [make_post("1", "ann", text="hi")]), model
    )
    assert single_post_results.alerts.empty
    assert single_post_results.links.empty
    assert len(single_post_results.to_torch_geometric().x) == 1
    for frame_name in FRAME_NAMES:
        frame = getattr(results, frame_name)
        assert len(frame)
        assert frame.dtypes.equals(getattr(single_post_results, frame_name).dtypes)
        assert {str(frame[column].dtype) for column in frame if column.endswith("_id")} == {
            "string"
        }
        assert all(str(frame[column].dt.tz) == "UTC" for column in frame if column.endswith("_at"))


def test_threads_and_claims_each_count_every_post(results):
    assert results.threads["posts"].sum() == 1500
    assert results.claims["posts"].sum() == 1500


def test_claims_are_ranked_as_in_the_claims_command(results):
    assert results.rank_claims("size")["posts"].is_monotonic_decreasing
    with pytest.raises(ValueError, match="urgency, size, growth"):
        results.rank_claims("reach")


def test_claim_updates_have_their_claims_words_and_source(results):
    updates = results.claim_updates
    assert updates["text"].notna().all()
    assert set(updates["user_id"]) <= set(results.threads["user_id"])


def test_a_report_is_on_exactly_one_user_or_claim(results):
    name = results.users.query("alerted")["screen_name"].iloc[0]
    assert f"Evidence on @{name}" in results.render_report(user=f"@{name}")
    assert "Evidence on a claim" in results.render_report(claim=results.claims["claim_id"][0])
    with pytest.raises(ValueError, match="exactly one"):
        results.render_report()


def test_the_networkx_graphs_contain_every_link(results):
    reply_counts = results.users.set_index("user_id")["replies_received"]
    assert Counter(results.links["target"]) == Counter(reply_counts[reply_counts > 0].to_dict())
    undirected_graph, directed_graph = results.to_networkx(), results.to_networkx(directed=True)
    assert undirected_graph.size("weight") == len(results.links)
    assert directed_graph.size() == len(results.links)
    assert dict(directed_graph.in_degree) == reply_counts.to_dict()


def test_the_torch_geometric_graph_matches_the_networkx_graph(results):
    networkx_graph, graph = results.to_networkx(), results.to_torch_geometric()
    assert graph.validate()
    assert graph.is_undirected()
    assert graph.user_id == list(results.users["user_id"])
    endpoints = ([graph.user_id[index] for index in row] for row in graph.edge_index.tolist())
    assert all(
        networkx_graph[source][target]["weight"] == weight
        for source, target, weight in zip(*endpoints, graph.edge_weight, strict=True)
    )


def test_the_directed_torch_geometric_graph_has_the_link_times(results):
    first_edge_time = results.to_torch_geometric(directed=True).time[0]
    assert first_edge_time == results.links["created_at"][0].timestamp()


@pytest.mark.parametrize(
    ("arguments", "error_type", "message_pattern"),
    [
        ({"source": POSTS.to_dict()}, TypeError, "source must be a path.*DataFrame, not dict"),
        ({"verdicts": VERDICTS["thread"]}, TypeError, "verdicts must be .*, not Series"),
        ({"model": 3}, TypeError, "model must be a Model"),
        ({"verdict": "a.csv"}, TypeError, "unexpected keyword argument 'verdict'"),
        ({"alert_roles": "boss"}, ValueError, "alert_roles takes originator"),
        ({"source": POSTS.drop(columns="text")}, spreadwatch.SpreadwatchError, "columns={"),
        (
            {"source": POSTS.assign(parent_id=1.7e18)},
            spreadwatch.SpreadwatchError,
            "rounded.*ignore=",
        ),
    ],
)
def test_an_invalid_argument_raises_an_error_that_names_it(
    model, arguments, error_type, message_pattern
):
    with pytest.raises(error_type, match=message_pattern):
        spreadwatch.run(**{"source": POSTS, "model": model} | arguments)


def test_train_gives_the_same_model_for_a_frame_and_an_incident():
    incident = spreadwatch.open_source(POSTS, verdicts=VERDICTS).incident("flood")
    assert (
        spreadwatch.train(POSTS, verdicts=VERDICTS).version == spreadwatch.train([incident]).version
    )


def test_evaluate_accepts_a_frame_and_describes_it_in_the_report(model, tmp_path):
    report = spreadwatch.evaluate(POSTS, verdicts=VERDICTS, models="risk,counts", model=model)
    assert list(report.scores["model"]) == ["risk", "counts"] * 2
    report.save(tmp_path)
    assert (
        "spreadwatch.evaluate(&lt;a frame of 1,500 rows" in (tmp_path / "report.html").read_text()
    )


def test_cv_accepts_a_frame_and_its_predictions_reproduce_its_accuracy():
    study = spreadwatch.cv(POSTS.assign(incident="ferguson"), verdicts=VERDICTS, models="gcn")
    test_rows = study.predictions.dropna(subset="fold")
    fold_accuracies = (
        (test_rows["gcn_flagged"] == test_rows["spreader"]).groupby(test_rows["fold"]).mean()
    )
    assert len(fold_accuracies) == 5
    assert fold_accuracies.mean() == pytest.approx(study.models["accuracy"][0])
    assert study.authors.loc[0, ["same_protocol", "their_f1"]].tolist() == ["no", 0.783]


def test_cv_exports_predictions_and_a_directed_graph_with_provenance(csv_directory):
    command = "cv posts.csv --verdicts verdicts.csv --models svm --export out --directed --json"
    report = json.loads(deployment.run_cli(*command.split(), cwd=csv_directory).stdout)
    assert (report["source"], report["command"]) == ("posts.csv", f"spreadwatch {command}")
    users = pd.read_csv(csv_directory / "out/flood-users.csv")
    assert users["fold"].count() == report["labels"][0]["tested"]
    assert users["svm_score"].count() == report["labels"][0]["tested"]
    graph = networkx.read_graphml(csv_directory / "out/flood.graphml")
    posts = {event.id: event for event in INCIDENT.posts}
    assert graph.is_directed()
    assert graph.size() > 1000
    for source_user_id, _, attributes in graph.edges(data=True):
        edge_post = posts[attributes["post_id"]]
        assert (source_user_id, attributes["thread_id"], attributes["created_at"]) == (
            edge_post.user_id,
            edge_post.thread_id,
            edge_post.created_at.isoformat(),
        )


def test_provenance_contains_no_redis_password(monkeypatch):
    redis_arguments = (
        "--redis",
        "rediss://:s3cret@host:1",
        "--redis=me:s3cret@host",
        "redis://h?password=s3cret",
    )
    monkeypatch.setattr(sys, "argv", ["spreadwatch", "stored:sky@2027-01-04", *redis_arguments])
    command = build_provenance([])["command"]
    assert "s3cret" not in command
    assert "stored:sky@2027-01-04" in command


def test_the_examples_in_the_docs_run(csv_directory):
    page_text = (Path(__file__).parents[2] / "docs/python.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page_text, re.DOTALL))
    completed = subprocess.run(
        [sys.executable, "-c", code], cwd=csv_directory, capture_output=True, text=True
    )
    assert "raised" in completed.stdout, completed.stderr
    assert (csv_directory / "top.png").stat().st_size > 10_000, completed.stderr
