"""Behaviour of a minimal install: with no gensim, compiled code or POSIX-only functions."""

import json
import os
import subprocess
import sys

import pytest

from tests.deployment import SHORT_TRAINING_CODE, build_patched_command, run_cli
from tests.events import generate_events, write_events
from tests.spreadwatch.in_process_cli import invoke_cli

COMMAND_WITHOUT_GENSIM = build_patched_command(
    f"import sys; sys.modules['gensim'] = None\n{SHORT_TRAINING_CODE}"
)
# Third-party modules are imported first, since they choose their system calls as they load.
COMMAND_WITHOUT_POSIX = build_patched_command("""
import mmap, sys, numba, numpy, pandas, platformdirs, rich.progress, xopen, asyncio, redis
for module, names in (mmap, "MAP_PRIVATE"), (os, "nice pread fork getuid"):
    for name in names.split():
        delattr(module, name)
def refuse_device_files(event, arguments):
    if event == "open" and str(arguments[0]).startswith("/dev/std"):
        raise FileNotFoundError(arguments[0])
sys.addaudithook(refuse_device_files)
sys.platform = "other"
""")


def run_command(command, *arguments, **options):
    """Run `command` with `arguments`, and return the process without checking its exit status."""
    arguments = [*command, *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=300, **options)


@pytest.mark.parametrize(
    "arguments",
    [
        "cv generated:500",
        "evaluate generated:500 --models paper",
        "train generated:1000 --features paper --out model",
    ],
)
def test_command_that_needs_gensim_prints_install_instructions(arguments, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    monkeypatch.chdir(tmp_path)
    assert "make word2vec" in invoke_cli(*arguments.split(), status=1).stderr.splitlines()[-1]


def test_evaluate_trains_without_gensim_and_names_the_omitted_baseline():
    completed = run_command(COMMAND_WITHOUT_GENSIM, "evaluate", "generated:3000", "--json")
    assert "the paper's GCN is left out" in completed.stderr
    variants = {row["model"] for row in json.loads(completed.stdout)["scores"]}
    assert variants == {"default", "no-refresh", "offline", "risk", "counts"}


@pytest.mark.parametrize("source", ["file", "standard input"])
def test_in_process_run_needs_no_posix_only_function(source, tmp_path):
    path = write_events(tmp_path / "events.jsonl", generate_events(8000, 1))
    with path.open() as file:
        arguments = "run", path if source == "file" else "-", "--no-refresh", "--json"
        completed = run_command(COMMAND_WITHOUT_POSIX, *arguments, stdin=file)
    assert completed.returncode == 0, completed.stderr
    assert json.loads(completed.stdout)["posts"] == 8000


def test_the_first_compilation_is_announced_and_reports_its_progress(tmp_path):
    command = build_patched_command(
        "import spreadwatch.core.jit_progress as p; p._REPORT_INTERVAL_SECONDS = 0"
    )
    env = os.environ | {"SPREADWATCH_CACHE": str(tmp_path)}
    with subprocess.Popen([*command, "run"], stderr=subprocess.PIPE, text=True, env=env) as process:
        lines = (line for line in process.stderr if line.startswith("Compiling"))
        announcement, progress = next(lines), next(lines)
        process.kill()
    assert "happens once" in announcement
    assert progress.endswith("%\n")


def test_run_with_a_warm_cache_prints_no_compilation_message_or_warning():
    run_cli("run", "generated:300")
    expected = ["This incident is generated: its posts and accounts are made up.", "Scoring..."]
    assert run_cli("run", "generated:3000").stderr.splitlines() == expected


def test_torch_geometric_layers_can_be_built_after_importing_spreadwatch():
    code = "import spreadwatch.training.fit.geometric, torch_geometric.nn as nn; nn.SAGEConv(2, 2)"
    completed = run_command([sys.executable, "-W", "error::FutureWarning", "-c", code])
    assert completed.returncode == 0, completed.stderr
