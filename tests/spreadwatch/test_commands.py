"""The CLI commands, end to end."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import msgspec
import networkx
import pytest

from spreadwatch.core.events import Alert, encode_json
from tests.deployment import CLI_COMMAND, run_cli
from tests.events import (
    generate_events,
    make_intensity_model,
    make_post,
    make_verdict,
    write_events,
)
from tests.services import reserve_port, wait_until
from tests.spreadwatch.in_process_cli import invoke_cli, use_in_process_cli

REPOSITORY_ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def source_path(tmp_path_factory):
    """Return the path of a file with three generated incidents of 1,500 posts each."""
    return write_events(
        tmp_path_factory.mktemp("source") / "events.jsonl", generate_events(1500, 1, 2, 3)
    )


@pytest.fixture
def deployment(deployment):
    return use_in_process_cli(deployment)


@pytest.fixture
def short_training(monkeypatch):
    """Shorten training in this process, for tests that do not depend on a model's accuracy."""
    monkeypatch.setattr("spreadwatch.training.fit.base_model._STEP_COUNT", 10)


def read_json_lines(path):
    """Return the parsed lines of the JSON Lines file `path`."""
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_doc_example(page_name):
    """Return the first Python code block of the file `page_name` in docs/."""
    return re.search(
        r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs" / page_name).read_text(), re.DOTALL
    )[1]


def test_in_process_and_kafka_runs_agree_and_every_command_reads_the_stored_result(
    deployment, source_path, tmp_path
):
    def collect_outputs(run_command, file_prefix):
        """Score "generated-1" through `run_command`, and return its alerts and its scores."""
        output_paths = tmp_path / f"{file_prefix}-alerts", tmp_path / f"{file_prefix}-scores"
        common_options = (
            "--incident",
            "generated-1",
            "--model",
            deployment.model_dir,
            "--no-refresh",
        )
        run_command(
            "run",
            source_path,
            *common_options,
            "--alerts",
            output_paths[0],
            "--scores",
            output_paths[1],
        )
        return tuple(map(read_json_lines, output_paths))

    alerts, scores = collect_outputs(run_cli, "embedded")
    assert (alerts, scores) == collect_outputs(deployment.run_cli, "kafka")
    assert alerts
    assert len(scores) == 1500
    alert_lines = deployment.run_cli("alerts", "--no-follow", "--json").stdout.splitlines()
    assert list(map(json.loads, alert_lines)) == alerts
    assert (
        f"raised  @{alerts[0]['screen_name']}" in deployment.run_cli("alerts", "--no-follow").stdout
    )
    schema = json.loads((REPOSITORY_ROOT / "docs/alert.schema.json").read_text())
    assert schema == msgspec.json.schema(Alert)
    jsonschema.validate(alerts[0], schema)

    consumer = deployment.start_process(
        "consumer", command=[sys.executable, "-u", "-c", read_doc_example("alerts.md")]
    )
    wait_until(lambda: len(consumer.log.read_text().splitlines()) == len(alerts))
    assert alerts[0]["user_id"] in consumer.log.read_text().split()

    (status,) = deployment.run_cli_json("status")["incidents"]
    assert (status["posts"], status["lag"]) == (1500, 0)
    ranking = deployment.run_cli_json("top", "generated-1", "-n", 0)
    assert [row["score"] for row in ranking] == sorted(
        (row["score"] for row in ranking), reverse=True
    )
    ranking_with_challengers = deployment.run_cli_json(
        "top", "generated-1", "-n", 0, "--challengers"
    )
    assert len(ranking) < len(ranking_with_challengers)
    assert len(ranking_with_challengers) == status["users"]
    user = deployment.run_cli_json("user", "generated-1", alerts[0]["user_id"])
    assert user["posts"] == sum(score["user_id"] == user["user_id"] for score in scores)
    assert "Ego-network" in deployment.run_cli("user", "generated-1", user["user_id"]).stdout

    single_post_user_id = next(
        row["user_id"] for row in ranking if row["alerted"] and row["posts"] == 1
    )
    thread_id = next(
        alert["thread_id"] for alert in alerts if alert["user_id"] == single_post_user_id
    )
    deployment.run_cli("verdict", "generated-1", thread_id, "rumour", "--veracity", "true")
    rerun = deployment.run_cli(
        "run", source_path, "--incident", "generated-1", "--model", deployment.model_dir
    )
    assert "already in Redis" in rerun.stderr
    assert "Scored 0 new posts" in rerun.stdout
    assert any("proved true" in alert.reasons[0] for alert in deployment.read_alerts().values())
    deployment.run_cli("forget", "generated-1")
    assert "unknown incident" in deployment.run_cli("top", "generated-1", status=1).stderr


@pytest.mark.usefixtures("short_training")
def test_run_excludes_the_incident_from_training_or_warns_of_label_leakage(source_path, tmp_path):
    first_run, second_run = (
        run_cli("run", source_path, "--incident", "generated-1", "--json") for _ in range(2)
    )
    (incident,) = json.loads(first_run.stdout)["incidents"]
    assert incident["trained_on"] == ["generated-2", "generated-3"]
    assert not incident["saw_labels"]
    assert json.loads(second_run.stdout)["incidents"] == [incident]
    assert "Training" in first_run.stderr
    assert "Training" not in second_run.stderr
    invoke_cli("train", source_path, "--exclude", "generated-2", "--out", tmp_path)
    leaked_run = run_cli(
        "run", source_path, "--incident", "generated-1", "--as", "new", "--model", tmp_path
    )
    assert "trained on the labels" in leaked_run.stderr
    assert "flatter" in leaked_run.stdout


def test_models_are_published_and_rolled_back(deployment, model):
    deployment.run_cli("models", "publish", "starter")
    deployment.run_cli("models", "publish", deployment.model_dir)
    assert [row["use"] for row in deployment.run_cli_json("models")] == ["", "base"]
    assert [row["use"] for row in deployment.run_cli_json("models", "rollback")] == ["base", ""]
    assert "no earlier" in deployment.run_cli("models", "rollback", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run nowhere", "nowhere does not exist"),
        ("run {source} --incident nothing", "no incident 'nothing'; it has: generated-1"),
        ("run --model {source}", "cannot load the model"),
        ("run --kafka {closed_address}", "both --kafka and --redis"),
        ("run --speed 0", "--speed"),
        ("run {source} --alerts {source}", "would lose its content"),
        ("run --console --host 0.0.0.0", "SPREADWATCH_CONSOLE_TOKEN"),
        ("replay generated --kafka {closed_address}", "cannot use Kafka"),
        ("worker --redis {closed_address}", "cannot use Redis"),
        ("train generated:20 --out unused", "5 verdicts of each kind"),
    ],
)
def test_a_failure_ends_with_its_cause_and_prints_no_traceback(source_path, arguments, cause):
    argv = arguments.format(
        source=source_path, closed_address=f"127.0.0.1:{reserve_port()}"
    ).split()
    completed = subprocess.run([*CLI_COMMAND, *argv], capture_output=True, text=True, timeout=60)
    assert completed.returncode
    assert cause in completed.stderr.splitlines()[-1]
    assert "Traceback" not in completed.stderr


def test_standard_input_is_scored_incrementally_and_sigint_exits_cleanly(tmp_path):
    scores_path, pipe = tmp_path / "scores", subprocess.PIPE
    command = [*CLI_COMMAND, "run", "-", "--scores", scores_path]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        process.stdin.write(encode_json(make_post("1", "ann")) + b"\n")
        wait_until(lambda: scores_path.exists() and scores_path.read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == 130
        assert b"stopped early" in process.stdout.read()
        assert b"Traceback" not in process.stderr.read()


def test_user_text_is_escaped_on_the_terminal_and_in_csv(deployment, tmp_path):
    unsafe_name = "=1+1\x1b[2J\x9b[bold]\u202e"
    make_intensity_model().save(tmp_path / "intensity-model")
    source_path = write_events(
        tmp_path / "events",
        [make_post("1", unsafe_name, screen_name=unsafe_name), make_verdict("1")],
    )
    commands = (
        ["run", source_path, "--model", tmp_path / "intensity-model"],
        ["alerts", "--no-follow"],
        ["user", "flood", unsafe_name],
    )
    for command in *commands, ["top", "flood", "--json"]:
        output = deployment.run_cli(*command).stdout
        assert "[bold]" in output
        assert not set(output) & set("\x1b\x9b\u202e")
    (row,) = csv.DictReader(deployment.run_cli("top", "flood", "--csv").stdout.splitlines())
    assert row["user_id"].startswith("'=1+1\\x1b")


def test_export_writes_what_a_replay_sends(deployment, source_path, tmp_path):
    deployment.run_cli(
        "export", source_path, "-o", tmp_path / "out", "--incident", "generated-2", "--as", "new"
    )
    deployment.run_cli(
        "replay", source_path, "--speed", "max", "--incident", "generated-2", "--as", "new"
    )
    assert (tmp_path / "out").read_bytes().splitlines() == deployment.read_topic(
        deployment.broker.events_topic
    )


@pytest.mark.usefixtures("short_training")
def test_cv_and_evaluate_write_reports_and_skip_a_small_incident(tmp_path):
    events = [
        *generate_events(900, 1, 2, 3),
        make_post("1", "a", incident="<b>"),
        make_verdict("1", incident="<b>"),
    ]
    source_path = write_events(tmp_path / "events", events)
    common_arguments = (
        source_path,
        "--incident",
        "generated-1",
        "--incident",
        "<b>",
        "--report",
        tmp_path,
    )
    cv_report = json.loads(
        invoke_cli(
            "cv", *common_arguments, "--paper", "--models", "gcn", "--export", tmp_path, "--json"
        ).stdout
    )
    assert list(cv_report["skipped"]) == ["<b>"]
    assert cv_report["paper"][0]["the_paper"] == 0.864
    assert {row["model"]: row["auc"] for row in cv_report["models"]}["everyone"] == 0.5
    with (tmp_path / "generated-1-users.csv").open() as file:
        user_ids = [row["user_id"] for row in csv.DictReader(file)]
    assert user_ids == list(networkx.read_graphml(tmp_path / "generated-1.graphml"))
    evaluation = invoke_cli("evaluate", *common_arguments, "--verdict-share", 0.5)
    assert "Left out <b>" in evaluation.stderr
    assert re.search(r"mean +counts +0.500", evaluation.stdout)
    report_html = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;" in report_html
    assert report_html.count("data:image/png") == 3
    assert (tmp_path / "scores.csv").exists()
    ablation = invoke_cli("evaluate", source_path, "--ablation", "--json")
    rows = json.loads(ablation.stdout)["ablation"]
    assert {"no graph", "without risk", "with text"} < {row["variant"] for row in rows}


def test_the_wheel_contains_every_file_and_runs_outside_the_checkout(tmp_path):
    checkout_copy = shutil.copytree(
        REPOSITORY_ROOT,
        tmp_path / "copy",
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "build", "node_modules", "*.egg-info", "__pycache__"),
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", checkout_copy], check=True, capture_output=True
    )
    with zipfile.ZipFile(*(checkout_copy / "dist").iterdir()) as wheel:
        wheel.extractall(tmp_path / "site")
        wheel_paths = set(wheel.namelist())
    package_paths = (checkout_copy / "spreadwatch").rglob("*.*", recurse_symlinks=True)
    assert {str(path.relative_to(checkout_copy)) for path in package_paths} <= wheel_paths
    assert {name.partition("/")[0].partition("-")[0] for name in wheel_paths} == {"spreadwatch"}
    # Not `run`, which would compile the engine again for this directory.
    export_output = run_cli("export", "generated:300", "-o", "-", cwd=tmp_path / "site").stdout
    assert export_output.count('"type":"post"') == 300


@pytest.mark.usefixtures("short_training")
def test_a_stored_incident_is_equivalent_to_its_source_file(deployment, source_path, tmp_path):
    deployment.start_worker()
    deployment.run_cli("replay", source_path, "--speed", "max")
    deployment.wait_until_drained()
    incident_option = "--incident", "generated-2"
    file_export = invoke_cli("export", source_path, *incident_option, "-o", "-").stdout
    assert deployment.run_cli("export", "stored:generated-2", "-o", "-").stdout == file_export
    file_training_report = json.loads(
        invoke_cli("train", source_path, "--out", tmp_path / "a", "--json").stdout
    )
    arguments = "train", "stored:", "--out", tmp_path / "b", "--json"
    stored_training = deployment.run_cli(*arguments)
    assert json.loads(stored_training.stdout) == file_training_report
    arguments = "evaluate", "stored:", *incident_option, "--models", "no-refresh"
    assert "no-refresh" in deployment.run_cli(*arguments).stdout
    assert (
        "unknown incident 'x'"
        in deployment.run_cli("export", "stored:x", "-o", "-", status=1).stderr
    )
    del deployment.env["SPREADWATCH_KAFKA"]
    assert (
        "Scored 1,500 new"
        in deployment.run_cli("run", "stored:generated-2", "--model", "starter").stdout
    )
    code = (
        "import spreadwatch\n"
        "print(spreadwatch.open_source('stored:generated-3').select_incidents())"
    )
    env = os.environ | deployment.env
    assert subprocess.check_output([sys.executable, "-c", code], env=env) == b"['generated-3']\n"
