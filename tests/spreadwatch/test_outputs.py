"""The files that commands write."""

import json
import os
import signal
import subprocess
from pathlib import Path

import jsonschema
import msgspec
import pytest
from msgspec.structs import replace

from spreadwatch.core.events import ClaimUpdate
from spreadwatch.output.feed_lines import FeedPrinter
from spreadwatch.output.terminal import print_line
from spreadwatch.replay.generated import generate_incident
from tests.deployment import build_patched_command, run_cli
from tests.events import (
    build_reference_store,
    get_logged_alerts,
    get_logged_claim_updates,
    make_intensity_model,
    make_post,
    make_verdict,
    write_events,
)
from tests.services import wait_until

EVENTS = [make_post("1", "ann"), make_verdict("1")]
SCHEMA_PATH = Path(__file__).parents[2] / "docs/claim-update.schema.json"


def read_json_lines(path):
    """Return the parsed lines of the JSON Lines file `path`."""
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    "arguments",
    [
        "run - --alerts {file}",
        "export - -o {file}",
        "run {other} --mute {file} --scores {file}",
        "run {file} --claim-updates {link}",
        "run {other} --model {model} --alerts {model}/model.json",
        "run {other} --alerts - --claim-updates -",
    ],
)
def test_no_output_overwrites_an_input(tmp_path, model, arguments):
    input_path, other_input_path = (write_events(tmp_path / name, EVENTS) for name in "ab")
    os.link(input_path, tmp_path / "link")
    model.save(tmp_path / "model")
    original_contents = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    argv = arguments.format(
        file=input_path, other=other_input_path, link=tmp_path / "link", model=tmp_path / "model"
    )
    with input_path.open() as stdin:
        assert "given twice" in run_cli(*argv.split(), status=1, stdin=stdin).stderr
    assert original_contents == {path: path.read_bytes() for path in original_contents}


@pytest.mark.parametrize("command", [("run", "-", "--alerts"), ("export", "-", "-o")])
def test_a_command_that_fails_on_its_first_record_preserves_an_existing_output_file(
    tmp_path, command
):
    (output_path := tmp_path / "out").write_text("earlier\n")
    run_cli(*command, output_path, input='{"no": "format"}\n', status=1)
    assert output_path.read_text() == "earlier\n"


def test_a_run_with_no_alerts_truncates_an_existing_alerts_file(tmp_path):
    (output_path := tmp_path / "out").write_text("earlier\n")
    (updates_path := tmp_path / "updates").write_text("earlier\n")
    output_options = "--alerts", output_path, "--claim-updates", updates_path
    run_cli("run", write_events(tmp_path / "events", EVENTS[:1]), *output_options)
    assert output_path.read_text() == ""
    assert updates_path.read_text() == ""


def test_alerts_on_standard_output_move_the_summary_to_standard_error(tmp_path):
    completed = run_cli(
        "run", write_events(tmp_path / "events", EVENTS), "--alerts", "-", cwd=tmp_path
    )
    assert [json.loads(line)["user_id"] for line in completed.stdout.splitlines()] == ["ann"]
    assert "1 alert raised" in completed.stderr
    assert not (tmp_path / "-").exists()


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_and_its_reruns_write_every_score(deployment, tmp_path, stop_signal):
    incident, scores_path = generate_incident(20_000, 1), tmp_path / "scores"
    source_path = write_events(tmp_path / "events", incident.events())
    command = (
        "run",
        source_path,
        "--model",
        deployment.model_dir,
        "--no-refresh",
        "--scores",
        scores_path,
        "--claim-updates",
        updates_path := tmp_path / "updates",
    )
    first_run = deployment.start_process(*command)
    wait_until(deployment.count_posts)
    first_run.send_signal(stop_signal)
    first_run.wait(timeout=30)
    deployment.run_cli(*command)
    written_post_ids = [line["post_id"] for line in read_json_lines(scores_path)]
    assert list(dict.fromkeys(written_post_ids)) == [event.id for event in incident.posts]
    assert stop_signal == signal.SIGKILL or len(written_post_ids) == 20_000
    assert "Scored 0 new posts" in deployment.run_cli(*command).stdout
    assert len(read_json_lines(scores_path)) == len(written_post_ids)

    written_updates, logged_ids = (
        read_json_lines(updates_path),
        get_logged_claim_updates(deployment.store),
    )
    updates_by_id = {update["id"]: update for update in written_updates}
    assert list(updates_by_id) == list(logged_ids)
    assert stop_signal == signal.SIGKILL or len(written_updates) == len(logged_ids)
    schema = json.loads(SCHEMA_PATH.read_text())
    assert schema == msgspec.json.schema(ClaimUpdate)
    jsonschema.validate(written_updates[0], schema)
    if stop_signal == signal.SIGTERM:
        lines = deployment.run_cli(
            "alerts", "--claims", "--no-follow", "--json"
        ).stdout.splitlines()
        assert list(map(json.loads, lines)) == written_updates


def test_forget_during_a_run_still_attributes_each_post_to_its_author(deployment, tmp_path):
    events = [
        make_post(str(index), f"u{index}", minute=index, text="hello") for index in range(80)
    ] + [make_verdict("0", minute=1)]
    scores_path, alerts_path = tmp_path / "scores", tmp_path / "alerts"
    source_path = write_events(tmp_path / "events", events)
    output_options = "--scores", scores_path, "--alerts", alerts_path
    process = deployment.start_process(
        "run", source_path, "--model", "starter", "--speed", 400, *output_options
    )
    wait_until(lambda: alerts_path.exists() and alerts_path.read_text())
    deployment.run_cli("forget", "flood")
    assert process.wait(timeout=60) == 0, process.log.read_text()
    assert all(line["user_id"] == f"u{line['post_id']}" for line in read_json_lines(scores_path))
    assert read_json_lines(scores_path)[-1]["post_id"] == "79"
    assert deployment.count_posts() < len(read_json_lines(scores_path))
    assert [line["status"] for line in read_json_lines(alerts_path)] == ["raised", "cleared"]
    assert "flood  judged: rumour  claim 0" in process.log.read_text()
    assert "the claim “hello”" in process.log.read_text()


def test_feed_lines_have_the_wording_and_never_name_a_placeholder(capsys):
    text = "The dam \x1b[31mburst https://t.co/x"
    repost = make_post("2", "bo", thread="1", text=text, repost=True, parent_screen_name="Zed")
    store = build_reference_store(
        [repost, make_verdict("1", veracity="false")], make_intensity_model()
    )
    (alert,), (update,) = (
        get_logged_alerts(store).values(),
        get_logged_claim_updates(store).values(),
    )
    for record in alert, replace(alert, screen_name=None), update:
        FeedPrinter(store, print_line).print_record(record)
    output = capsys.readouterr().out
    assert output.count("“The dam \\x1b[31mburst”") == 3
    assert "raised  @Zed  score" in output
    assert "first posted by @Zed" in output
    assert "handle:" not in output


@pytest.mark.parametrize(
    "command", ["run generated:300 --alerts", "run generated:300 --report", "export generated -o"]
)
def test_a_disk_full_error_names_the_file(command):
    stderr = run_cli(*command.split(), "/dev/full", status=1).stderr
    assert "cannot write /dev/full: No space left on device" in stderr


def test_a_temporary_file_write_error_names_the_directory(tmp_path):
    size_limited_command = build_patched_command(
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))"
    )
    env = os.environ | {"TMPDIR": str(tmp_path)}
    completed = subprocess.run(
        [*size_limited_command, "export", "generated", "-o", "-"], env=env, capture_output=True
    )
    assert f"cannot write a temporary file in {tmp_path}" in completed.stderr.decode()
