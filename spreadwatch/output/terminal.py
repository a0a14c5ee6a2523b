"""All terminal output. Users' text is passed through `escape_unsafe_characters`."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import repeat

import msgspec
import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from spreadwatch.core.progress import ProgressCallback
from spreadwatch.core.text import isolate_direction

# Control characters, line separators, and the marks that reverse the text after them.
_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MAX_TRAINING_NAME_COUNT = 8
_MAX_FITTED_ROW_COUNT = 500  # fitting more rows to the terminal would take seconds
_NON_TERMINAL_WIDTH_CHARACTERS = 200


def _create_console(stderr: bool) -> Console:
    width = (
        None if (sys.stderr if stderr else sys.stdout).isatty() else _NON_TERMINAL_WIDTH_CHARACTERS
    )
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


stdout_console, stderr_console = _create_console(False), _create_console(True)


def escape_unsafe_characters(text: str) -> str:
    """Replace control characters, line separators and bidi marks in `text` with their escapes."""
    return _UNSAFE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_line(line: str = "", style: str | None = None) -> None:
    """Print `line`, escaped, to standard output."""
    stdout_console.print(escape_unsafe_characters(line), style=style, soft_wrap=True)


def print_diagnostic(line: str, style: str = "dim") -> None:
    """Print `line`, escaped, to standard error."""
    stderr_console.print(escape_unsafe_characters(line), style=style, soft_wrap=True)


def print_json(value: object, indent: int | None = 2) -> None:
    """Print `value` as ASCII JSON to standard output, on one line if `indent` is None."""
    text = json.dumps(msgspec.to_builtins(value))  # escapes every terminal control character
    print(msgspec.json.format(text, indent=indent) if indent else text, flush=True)


def format_training_names(incidents: Sequence[str]) -> str:
    """Return the first names in `incidents`, which a model was trained on, separated by commas."""
    return ", ".join(incidents[:_MAX_TRAINING_NAME_COUNT])


def format_cell(value: object, decimal_count: int = 2) -> str:
    """Return `value` as escaped text for a table. A float gets `decimal_count` decimals."""
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.{decimal_count}f}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
    return isolate_direction(escape_unsafe_characters(str(value)))


def print_table(
    title: str | None,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    decimal_count: int = 2,
) -> None:
    """Print `rows` as a table under `title` and `header`, with numeric columns right-aligned."""
    rows = list(rows)
    if title:
        print_line(title, "bold")
    if len(rows) > _MAX_FITTED_ROW_COUNT:
        _print_long_table(header, rows, decimal_count)
        return
    rich_table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column_index, name in enumerate(header):
        is_numeric = any(type(row[column_index]) in (int, float) for row in rows)
        rich_table.add_column(
            escape_unsafe_characters(name),
            justify="right" if is_numeric else "left",
            overflow="fold",
        )
    for row in rows:
        rich_table.add_row(*(Text(format_cell(value, decimal_count)) for value in row))
    stdout_console.print(rich_table)
    stdout_console.print()


def _print_long_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], decimal_count: int
) -> None:
    """Print `rows` in padded columns, without the slow fitting to the terminal's width."""
    columns = []
    for name, values in zip(header, zip(*rows, strict=True), strict=True):
        pad = str.rjust if any(type(value) in (int, float) for value in values) else str.ljust
        cells = [
            escape_unsafe_characters(name),
            *(format_cell(value, decimal_count) for value in values),
        ]
        columns.append(list(map(pad, cells, repeat(max(map(len, cells))))))
    print("\n".join(map("  ".join, zip(*columns, strict=True))), end="\n\n", flush=True)


@contextmanager
def show_progress_bars() -> Iterator[ProgressCallback]:
    """Yield a `Progress` callback that shows a bar per task on standard error.

    If that is not a terminal, the callback prints one line as each task starts.
    """
    bars = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(text_format_no_percentage="{task.completed:,}"),
        rich.progress.TimeElapsedColumn(),
        console=stderr_console,
        transient=True,
        disable=not stderr_console.is_terminal,
        redirect_stdout=False,
    )
    task_ids: dict[str, rich.progress.TaskID] = {}

    def update_progress(task: str, completed_count: int, total_count: int | None) -> None:
        name = task.partition("\t")[0]  # the text after a tab is a changing count
        if name not in task_ids:
            task_ids[name] = bars.add_task("")
            if bars.disable:
                print_diagnostic(f"{name}...")
        description = escape_unsafe_characters(task.replace("\t", "  "))
        bars.update(
            task_ids[name], description=description, completed=completed_count, total=total_count
        )

    if bars.disable:
        yield update_progress
    else:
        with bars:
            yield update_progress


class _DiagnosticHandler(logging.Handler):
    """A logging handler that prints records with `print_diagnostic`."""

    def emit(self, record: logging.LogRecord) -> None:
        print_diagnostic(
            self.format(record), "yellow" if record.levelno >= logging.WARNING else "dim"
        )


def configure_logging(timestamps: bool = False) -> None:
    """Log to standard error: warnings only or, with `timestamps`, INFO and above with the time.

    The Kafka clients are silenced, since they log every retry. Their failures reach the user as
    Spreadwatch's own messages.
    """
    log_format = "%(asctime)s %(message)s" if timestamps else "%(message)s"
    logging.basicConfig(format=log_format, handlers=[_DiagnosticHandler()], force=True)
    logging.getLogger("spreadwatch").setLevel(logging.INFO if timestamps else logging.WARNING)
    for client_logger_name in (
        "aiokafka",
        "faust",
        "mode",
        "asyncio",
        "spreadwatch.stream.kafka.faust_adapter",
    ):
        logging.getLogger(client_logger_name).setLevel(logging.CRITICAL)
