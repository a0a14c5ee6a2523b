"""The check at the start of a run that its `--desk` path can be written."""

from spreadwatch.app.decision_log import check_log_writable
from tests.deployment import run_cli
from tests.events import make_post, write_events


def test_an_unwritable_desk_path_fails_only_a_run_that_takes_verdicts(
    intensity_model_directory, tmp_path
):
    source_path = write_events(tmp_path / "events", [make_post("1", "ann")])
    desk_path = tmp_path / "missing" / "desk.jsonl"
    arguments = "run", source_path, "--model", intensity_model_directory, "--desk", desk_path
    completed = run_cli(*arguments, "--console", "--port", 0, status=1)
    assert f"{desk_path}: No such file or directory" in completed.stderr
    run_cli(*arguments, "--no-refresh")


def test_the_check_neither_creates_nor_changes_a_file(tmp_path):
    desk_path, link_path = tmp_path / "desk.jsonl", tmp_path / "link"
    link_path.symlink_to(desk_path)
    for path in desk_path, link_path:
        check_log_writable(path)
    assert list(tmp_path.iterdir()) == [link_path]
    desk_path.write_text("{}\n")
    check_log_writable(desk_path)
    assert desk_path.read_text() == "{}\n"
