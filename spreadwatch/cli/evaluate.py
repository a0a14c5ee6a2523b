"""The evaluation commands: cv and evaluate."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click import get_current_context
from click.core import ParameterSource

from spreadwatch.app.input_options import SourceSettings
from spreadwatch.app.live_policy import ReloadingPolicy
from spreadwatch.cli import options
from spreadwatch.cli.options import option

if TYPE_CHECKING:
    from spreadwatch.training.report import Report

_REFRESH_ABLATION_VARIANTS = "refresh-claims", "refresh-gcn", "refresh-gcn-no-graph"
_MAX_NOTE_WIDTH_CHARACTERS = 100
_sources_argument = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
_report_option = option(
    "--report",
    "report_directory",
    type=options.OUTPUT_DIRECTORY,
    help="Write a page and CSV files here.",
)


def _make_models_option(
    *default_names: str, extra_names: tuple[str, ...] = ()
) -> options.Decorator:
    """Return a `--models` option that defaults to `default_names` and also takes `extra_names`."""
    choice_type = click.Choice([*default_names, *extra_names])

    def parse_model_names(text: str) -> list[str]:
        return [choice_type(name.strip()) or "" for name in dict.fromkeys(text.split(","))]

    return option(
        "--models", type=parse_model_names, default=",".join(default_names), metavar="NAME,..."
    )


@click.command()
@_sources_argument
@option("--labels", type=click.Choice(["thread", "paper"]), help="[default: thread]")
@option("--split", type=click.Choice(["users", "threads"]), help="[default: threads]")
@option("--paper", is_flag=True, help="The paper's choices: --labels paper --split users.")
@_make_models_option("gcn", "svm", "forest", "lstm")
@_report_option
@option(
    "--export",
    type=options.OUTPUT_DIRECTORY,
    help="Write each incident's users, predictions and graph here.",
)
@option("--directed", is_flag=True, help="In that graph, make each reply an edge, with its time.")
@options.source_options
@options.stored_source_options
@options.seed_option
@options.json_flag
def cv(
    sources: tuple[str, ...],
    labels: str | None,
    split: str | None,
    paper: bool,
    models: list[str],
    report_directory: Path | None,
    export: Path | None,
    directed: bool,
    source_settings: SourceSettings,
    seed: int,
    as_json: bool,
) -> None:
    """Reproduce the paper's study: five folds within each finished incident."""
    from spreadwatch.app.feed import read_incidents
    from spreadwatch.output.reports import export_study
    from spreadwatch.output.terminal import show_progress_bars
    from spreadwatch.training.fit.word2vec_extra import import_gensim

    if directed and not export:
        raise click.UsageError("--directed goes with --export")
    import_gensim()  # fails before the sources are read
    _create_directories(report_directory, export)
    with show_progress_bars() as progress:
        source_settings.read_options.progress = progress
        incidents_by_name = read_incidents(
            sources, source_settings.read_options, source_settings.incident_names
        )

        from spreadwatch.training.study.study import Study

        label_rule, split = (
            labels or ("paper" if paper else "thread"),
            split or ("users" if paper else "threads"),
        )
        study = Study(label_rule, split, [*models, "everyone"], seed, progress)
        report = study.build_report(
            [
                incidents_by_name[name]
                for name in source_settings.incident_names or incidents_by_name
            ]
        )
    _output_report(report, sources, report_directory, as_json)
    if export:
        export_study(study, export, directed, options.check_output_paths)


@click.command()
@_sources_argument
@option(
    "--verdict-share",
    type=click.FloatRange(0, 1),
    default=1.0,
    metavar="SHARE",
    help="Of the threads, which get a verdict.",
)
@_make_models_option(
    "default",
    "no-refresh",
    "offline",
    "risk",
    "paper",
    "counts",
    extra_names=_REFRESH_ABLATION_VARIANTS,
)
@options.encoder_option
@options.claim_labels_option
@option("--desk", is_flag=True, help="Simulate a desk with ten checks an hour, as --claims does.")
@option(
    "--split-at",
    type=options.parse_datetime,
    metavar="TIME",
    help="Train on what came before this.",
)
@option("--model", metavar="DIR", help="For a split incident to start from.  [default: starter]")
@option("--no-profiles", is_flag=True, help="Remove the held-out incident's profile fields.")
@option("--rumoureval", type=options.INPUT_FILE, help="Its archive, to measure who is alerted.")
@option(
    "--ablation", is_flag=True, help="Measure what each feature group and the graph add instead."
)
@_report_option
@options.source_options
@options.stored_source_options
@options.policy_options
@options.seed_option
@options.json_flag
def evaluate(
    sources: tuple[str, ...],
    verdict_share: float,
    models: list[str],
    encoder: str | None,
    filed: Path | None,
    desk: bool,
    split_at: datetime | None,
    model: str | None,
    no_profiles: bool,
    rumoureval: Path | None,
    ablation: bool,
    report_directory: Path | None,
    source_settings: SourceSettings,
    policy: ReloadingPolicy,
    seed: int,
    as_json: bool,
) -> None:
    """Measure the live system: train without each incident in turn, then replay it.

    An incident with no others to train on is split in time, by default where half of its threads
    have started, and is measured on the users who came later.

    Every verdict comes --verdict-delay after its thread's first post, whatever its own time.
    """
    from spreadwatch.app.feed import read_incidents
    from spreadwatch.output.terminal import show_progress_bars

    _create_directories(report_directory)
    with show_progress_bars() as progress:
        source_settings.read_options.progress = progress
        incidents_by_name = read_incidents(
            sources, source_settings.read_options, source_settings.incident_names
        )
        selected_incidents = {
            name: incidents_by_name[name]
            for name in source_settings.incident_names or incidents_by_name
        }

        from spreadwatch.app.model_selector import ModelSelector, load_model
        from spreadwatch.training.evaluation.ablation import run_ablation
        from spreadwatch.training.evaluation.evaluation import Evaluation
        from spreadwatch.training.evaluation.trace import ReplaySettings
        from spreadwatch.training.evaluation.variants import select_default_variants
        from spreadwatch.training.fit.grouping import read_claim_labels
        from spreadwatch.training.fit.stance import read_rumoureval

        replay_settings = ReplaySettings(
            source_settings.verdict_delay, verdict_share, policy(), seed
        )
        stances = read_rumoureval(rumoureval)[1] if rumoureval else {}
        selector = ModelSelector(None, load_model(model) if model else None, progress)
        is_time_split = bool(split_at) or len(incidents_by_name) == 1
        if model and not is_time_split:
            raise click.UsageError("--model is for a single incident, or for --split-at")
        if ablation and not is_time_split:
            report = run_ablation(selected_incidents, replay_settings, progress)
        else:
            if ablation:
                models = ["default", "no-refresh", *_REFRESH_ABLATION_VARIANTS]
            elif get_current_context().get_parameter_source("models") == ParameterSource.DEFAULT:
                models = select_default_variants()
            report = Evaluation(
                *(
                    incidents_by_name,
                    replay_settings,
                    models,
                    not no_profiles,
                    stances,
                    progress,
                    encoder,
                    split_at,
                ),
                get_initial_model=lambda incident: selector.select_model(
                    incident.name, incident.thread_start_times
                ),
                claim_labels=read_claim_labels(filed) if filed else {},
                simulates_desk=desk or bool(filed),
            ).build_report(list(selected_incidents))
    _output_report(report, sources, report_directory, as_json)


def _create_directories(*directories: Path | None) -> None:
    """Create `directories` before a study starts, so that a bad path cannot lose its results."""
    for directory in filter(None, directories):
        directory.mkdir(parents=True, exist_ok=True)


def _output_report(
    report: Report, sources: tuple[str, ...], output_directory: Path | None, as_json: bool
) -> None:
    """Add provenance to `report`, print it, and save it to `output_directory` if that is set."""
    from spreadwatch.output.provenance import build_provenance
    from spreadwatch.output.reports import save_report
    from spreadwatch.output.terminal import (
        escape_unsafe_characters,
        print_diagnostic,
        print_json,
        print_line,
        print_table,
        stdout_console,
    )

    report_provenance = report.provenance = build_provenance(sources)
    for name, reason in report.skipped.items():
        print_diagnostic(f"Left out {name}: {reason}.", "yellow")
    if as_json:
        print_json(report.to_dict())
    else:
        print_line(
            f"Spreadwatch {report_provenance['version']}: {report_provenance['command']}", "dim"
        )
        print_line(", ".join(f"{name}: {value}" for name, value in report.settings.items()))
        print_line()
        for report_table in report.tables:
            print_line(report_table.title, "bold")
            stdout_console.print(
                escape_unsafe_characters(report_table.note),
                style="dim",
                width=min(stdout_console.width, _MAX_NOTE_WIDTH_CHARACTERS),
            )
            print_table(None, *report_table.format_cells())
    if output_directory:
        save_report(report, output_directory, options.check_output_paths)
        print_diagnostic(f"Wrote {output_directory / 'report.html'} and its CSV files.")


COMMANDS = cv, evaluate
