"""Runs short commands in the test's own process, which saves the seconds of each start-up."""

import logging
from subprocess import CompletedProcess
from unittest.mock import patch

from click.testing import CliRunner

from spreadwatch.cli import cli
from spreadwatch.core.errors import SpreadwatchError
from tests.deployment import run_cli


def invoke_cli(*arguments, status=0, env=None):
    """Run the CLI like `run_cli`, but in this process."""
    root_logger, logger = logging.getLogger(), logging.getLogger("spreadwatch")
    level = logger.level
    with patch.object(root_logger, "handlers", []):  # the CLI replaces the handlers
        result = CliRunner().invoke(cli, list(map(str, arguments)), env=env)
    logger.setLevel(level)
    stderr = result.stderr
    if stderr.endswith("Aborted!\n"):  # click has caught it, but it must stop the test run
        raise KeyboardInterrupt
    if isinstance(result.exception, SpreadwatchError):
        stderr += f"spreadwatch: {result.exception}\n"
    elif result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    assert result.exit_code == status, stderr
    return CompletedProcess(arguments, result.exit_code, result.stdout, stderr)


def use_in_process_cli(deployment):
    """Make `deployment.run_cli` use `invoke_cli` for every command but `run`, and return it."""

    def run_command(command, *arguments, **options):
        runner = run_cli if command == "run" else invoke_cli
        return runner(command, *arguments, env=deployment.env, **options)

    deployment.run_cli = run_command
    return deployment
