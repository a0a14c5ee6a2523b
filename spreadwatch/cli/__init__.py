"""The command line. Commands import their dependencies lazily, so that `--help` is fast."""

import gc
import signal
import sys
from typing import NoReturn

import click

from spreadwatch.cli import alerts, claims, evaluate, models, query, run, serve, topics
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.paths import report_full_disk

_INTERRUPTED_EXIT_CODE = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="spreadwatch")
def cli() -> None:
    """Find likely rumour spreaders while a breaking-news incident is still unfolding.

    A rumour here is an unverified claim, and an alert is a lead to review. Try `spreadwatch run`.
    """
    from spreadwatch.output.terminal import configure_logging

    configure_logging()


for _module in alerts, claims, evaluate, models, query, run, serve, topics:
    for _command in _module.COMMANDS:
        cli.add_command(_command)


def main() -> None:
    """Run the CLI, treating SIGTERM as Ctrl-C and printing expected errors without a traceback."""
    # PyTorch imports this GPU compiler if it can. It reports leaks at exit after `gc.freeze`.
    sys.modules["triton"] = None  # type: ignore[assignment]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        # Every other writer reports a full disk with its own file's name.
        with report_full_disk("standard output, or the cache of compiled code"):
            sys.exit(cli.main(prog_name="spreadwatch", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _exit_with_error(error.format_message(), error.exit_code)
    except click.Abort:
        _exit_with_error("interrupted", _INTERRUPTED_EXIT_CODE)
    except (SpreadwatchError, OSError) as error:
        _exit_with_error(str(error), 1)
    finally:
        gc.freeze()  # otherwise garbage collection of the modules delays exit by up to two seconds


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    from spreadwatch.output.terminal import print_diagnostic

    print_diagnostic(f"spreadwatch: {message}", "red")
    sys.exit(exit_code)
