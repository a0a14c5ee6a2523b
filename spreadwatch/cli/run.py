"""The commands that read a source and send it somewhere: run, replay and export."""

import os
import sys
from contextlib import AbstractContextManager, ExitStack, nullcontext, redirect_stdout, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.app.input_options import SourceSettings
from spreadwatch.app.live_feed_settings import (
    MEMORY_DESTINATION,
    LiveFeedSettings,
    is_websocket_url,
)
from spreadwatch.cli import options
from spreadwatch.cli.options import option
from spreadwatch.core.progress import ProgressCallback
from spreadwatch.output.files import LinesFile, is_stdout

if TYPE_CHECKING:
    from spreadwatch.app.feed import Feed
    from spreadwatch.app.live_policy import ReloadingPolicy
    from spreadwatch.console.address import ConsoleAddress

_CONSOLE_DEFAULT_SPEED = 120  # times real time
_LONG_REPLAY_SECONDS = 5  # the duration of a longer replay is printed in advance
_rename_option = option(
    "--as", "rename", type=options.parse_name, metavar="NAME", help="Use a new incident name."
)
_max_silence_option = option(
    "--max-silence",
    type=options.parse_duration,
    default="5m",
    metavar="DURATION",
    help="Longer gaps in event time are waited for only this long.",
)


def _make_speed_option(**attributes: Any) -> options.Decorator:
    return option("--speed", type=options.parse_speed, metavar="N|max", **attributes)


def _open_and_describe_feed(
    source: str,
    source_settings: SourceSettings,
    progress: ProgressCallback,
    destination: str,
    live: LiveFeedSettings,
    **feed_options: Any,
) -> Feed:
    """Open `source` as a feed for `destination`, and print notices on its state and duration.

    `live` arrives by name from `live_feed_options`. `feed_options` are passed to `open_feed`.
    """
    from spreadwatch.app.feed import open_feed
    from spreadwatch.core.days import RECENT_PERIOD
    from spreadwatch.output.terminal import print_diagnostic

    source_settings.read_options.progress, live = progress, replace(live, destination=destination)
    if (
        destination == MEMORY_DESTINATION
        and is_websocket_url(source)
        and live.day_length
        and not live.retention
    ):
        live = replace(live, retention=RECENT_PERIOD)
        print_diagnostic(
            f"With no services, a day is kept for {RECENT_PERIOD.days} more days; see --retention."
        )
    feed = open_feed(
        source,
        source_settings.read_options,
        source_settings.incident_names,
        source_settings.verdict_delay is not None,
        live=live,
        **feed_options,
    )
    if feed.state and feed.is_persistent:
        state_description = (
            "goes on from where it stopped; to start afresh, delete"
            if feed.is_resumed
            else "keeps its place in"
        )
        print_diagnostic(f"This feed {state_description} {feed.state.path}")
    if feed.source and feed.source.is_generated:
        print_diagnostic("This incident is generated: its posts and accounts are made up.")
    if feed.duration_seconds > _LONG_REPLAY_SECONDS:
        print_diagnostic(
            f"At this speed the replay takes {timedelta(seconds=round(feed.duration_seconds))}."
        )
    return feed


def _suppress_live_interrupt(source: str) -> AbstractContextManager[None]:
    """Return a context that suppresses Ctrl-C, the usual end of a feed, if `source` is live."""
    return suppress(KeyboardInterrupt) if is_websocket_url(source) else nullcontext()


def _print_send_summary(
    verb: str, event_count: int, destination: object, source_settings: SourceSettings, as_json: bool
) -> None:
    """Print how many events went to `destination`, and the source's read statistics."""
    from spreadwatch.output.reading import format_read_statistics, get_read_statistics
    from spreadwatch.output.terminal import print_json, print_line

    if as_json:
        print_json(
            {"events": event_count, "to": str(destination)}
            | get_read_statistics(source_settings.read_options)
        )
    else:
        for line in (
            f"{verb} {event_count:,} events to {destination}.",
            *format_read_statistics(source_settings.read_options),
        ):
            print_line(line)


@click.command()
@click.argument("source", default="generated")
@options.source_options
@options.fact_checks_option
@options.live_feed_options
@option("--model", metavar="DIR", help="By default, one that has not seen the incident's labels.")
@_make_speed_option(help="Times real time.  [default: max, or 120 with --console]")
@_max_silence_option
@_rename_option
@option("--no-refresh", is_flag=True, help="Keep the model fixed.")
@options.refresh_every_option
@option("--alerts", type=options.OUTPUT_FILE, help="Write the alerts here, or to -, as JSON Lines.")
@option("--claim-updates", type=options.OUTPUT_FILE, help="Write the claim updates here, or to -.")
@option("--scores", type=options.OUTPUT_FILE, help="Write each post's score here, or to -.")
@option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write it up, as a page.")
@options.env_option(
    "--desk",
    type=click.Path(dir_okay=False, path_type=Path),
    default="spreadwatch-desk.jsonl",
    help="With no services, the console's verdicts and reviews are kept here for the next run.",
)
@option("--console", is_flag=True, help="Watch it in the browser.")
@options.accept_loss_flag
@options.address_options
@options.policy_options
@options.connection_options
@options.json_flag
@click.pass_context
def run(
    context: click.Context,
    source: str,
    source_settings: SourceSettings,
    model: str | None,
    no_refresh: bool,
    refresh_every: timedelta,
    alerts: Path | None,
    claim_updates: Path | None,
    scores: Path | None,
    report: Path | None,
    desk: Path,
    console: bool,
    accept_loss: bool,
    address: ConsoleAddress,
    policy: ReloadingPolicy,
    services: ConnectionSettings,
    as_json: bool,
    **feed_options: Any,
) -> None:
    """Replay a source, score it and sum it up.

    SOURCE is a file or folder of posts from X, Bluesky, Mastodon or Reddit, as JSON, CSV, Parquet
    or xlsx; an events file; PHEME (or `pheme`, to download it); a live Jetstream at wss://...; -
    for standard input; stored:INCIDENT, out of Redis; or generated[:POSTS[:SEED]].

    It runs in this one process, unless given both --kafka and --redis. A paced or live run
    prints claim updates and alerts to standard error as they come.
    """
    if bool(services.kafka) != bool(services.redis) and (
        services.kafka
        or not any(name.startswith("stored:") for name in (source, *feed_options["fact_checks"]))
    ):
        raise click.UsageError("give both --kafka and --redis, or neither")
    output_paths = alerts, claim_updates, scores
    options.check_output_paths(*output_paths, report, desk)
    if report and not os.access(report if report.exists() else report.parent, os.W_OK):
        raise click.UsageError(f"cannot write {report}")
    if console and not services.kafka:  # any other run only reads `desk`, or ignores it
        from spreadwatch.app.decision_log import check_log_writable

        check_log_writable(desk)
    if console and context.get_parameter_source("speed") == ParameterSource.DEFAULT:
        feed_options["speed"] = _CONSOLE_DEFAULT_SPEED

    with ExitStack() as stack:
        # Open the port and the connections first, so that they fail before the slow steps.
        listener = stack.enter_context(address.open_listener()) if console else None
        connections = None
        if services.kafka:
            import asyncio

            connections = (
                services.create_broker(),
                stack.enter_context(services.open_store(is_writer=True)),
            )
            asyncio.run(connections[0].ensure_topics())

        from spreadwatch.app.model_selector import ModelSelector, load_model
        from spreadwatch.output.run_writer import OutputFiles
        from spreadwatch.output.summary import print_summary
        from spreadwatch.output.terminal import show_progress_bars
        from spreadwatch.runner.run import RunJob

        explicit_model = load_model(model) if model else None
        with show_progress_bars() as progress:
            feed = _open_and_describe_feed(
                source,
                source_settings,
                progress,
                connections[0].destination if connections else MEMORY_DESTINATION,
                **feed_options,
            )
            selector = ModelSelector(feed, explicit_model, progress)
        output_files = OutputFiles._make(
            stack.enter_context(LinesFile(path)) if path else None for path in output_paths
        )
        if is_piped := any(map(is_stdout, output_paths)):
            stack.enter_context(redirect_stdout(sys.stderr))  # print the summary to standard error
        refresh_interval = None if no_refresh else refresh_every
        job = RunJob(
            feed,
            selector,
            policy,
            refresh_interval,
            desk,
            output_files,
            report,
            accept_loss,
            prints_feed=not is_piped and (not feed.source or feed_options["speed"] is not None),
        )
        job.run_to_completion(
            connections,
            listener,
            lambda summary: print_summary(summary, source_settings.read_options, as_json),
        )


@click.command()
@click.argument("source")
@options.source_options
@options.fact_checks_option
@options.live_feed_options
@_make_speed_option(default="60", help="Times real time.")
@_max_silence_option
@_rename_option
@options.connection_options
@options.json_flag
def replay(
    source: str,
    source_settings: SourceSettings,
    services: ConnectionSettings,
    as_json: bool,
    **feed_options: Any,
) -> None:
    """Send a source's events to Kafka, paced by event time.

    A worker counts each post once, so an interrupted replay can simply be run again.
    """
    import asyncio

    from spreadwatch.app.sending import iterate_in_thread, open_events_producer
    from spreadwatch.output.terminal import show_progress_bars

    broker, partitions, sent_count = services.create_broker(), services.get_partitions(), 0

    async def send_feed(feed: Feed) -> None:
        nonlocal sent_count
        async with open_events_producer(broker, partitions) as producer:
            async for batch in iterate_in_thread(feed.batches):
                await producer.send_batch(batch, wait=feed.is_persistent)
                sent_count += len(batch.records)
                progress("Sending", sent_count, feed.event_count)

    asyncio.run(
        broker.ensure_topics(broker.events_topic)
    )  # fail before the slow read of the source
    with show_progress_bars() as progress, _suppress_live_interrupt(source):
        asyncio.run(
            send_feed(
                _open_and_describe_feed(
                    source, source_settings, progress, broker.destination, **feed_options
                )
            )
        )
    _print_send_summary("Sent", sent_count, broker.events_topic, source_settings, as_json)


@click.command()
@click.argument("source")
@option("-o", "--output", type=options.OUTPUT_FILE, required=True, help="The events file, or -.")
@options.source_options
@options.fact_checks_option
@options.live_feed_options
@options.stored_source_options
@_rename_option
@options.json_flag
def export(
    source: str, output: Path, source_settings: SourceSettings, as_json: bool, **feed_options: Any
) -> None:
    """Write the events that a replay would send, as JSON Lines."""
    from spreadwatch.output.events import write_events
    from spreadwatch.output.reading import format_read_statistics
    from spreadwatch.output.terminal import print_diagnostic, show_progress_bars

    options.check_output_paths(output)
    event_count, is_piped = 0, is_stdout(output)
    with show_progress_bars() as progress, _suppress_live_interrupt(source):
        feed = _open_and_describe_feed(
            source,
            source_settings,
            progress,
            "-" if is_piped else str(output.resolve()),
            **feed_options,
        )
        for event_count in write_events(feed.batches, output, bool(feed.source), feed.is_resumed):
            progress("Writing", event_count, feed.event_count)
    if not is_piped:
        _print_send_summary("Wrote", event_count, output, source_settings, as_json)
    for line in format_read_statistics(source_settings.read_options) if is_piped else ():
        print_diagnostic(line)


COMMANDS = run, replay, export
