"""One `spreadwatch run`: in process or through Kafka and Redis, with or without the console."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from spreadwatch.app.decision_log import DecisionLog
from spreadwatch.app.desk import Desk
from spreadwatch.app.feed import Feed
from spreadwatch.app.feed_journal import FeedJournal
from spreadwatch.app.in_process import InProcessPipeline
from spreadwatch.app.model_selector import ModelSelector
from spreadwatch.console.address import Listener
from spreadwatch.core.policy import Policy
from spreadwatch.output.exports import write_lines_atomically
from spreadwatch.output.feed_lines import FeedPrinter
from spreadwatch.output.run_writer import OutputFiles, OutputWriter
from spreadwatch.output.summary import RunSummary
from spreadwatch.output.terminal import print_diagnostic, show_progress_bars
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.stream.store.interface import Store
from spreadwatch.stream.store.redis import RedisStore

if TYPE_CHECKING:
    from spreadwatch.stream.kafka.broker import Broker

SummaryCallback = Callable[[RunSummary], None]
_POLL_INTERVAL_SECONDS = 0.5


@dataclass
class RunJob:
    """The feed, models, policy and outputs of one `spreadwatch run`."""

    feed: Feed
    selector: ModelSelector
    get_policy: Callable[[], Policy]
    refresh_interval: timedelta | None
    desk_path: Path
    files: OutputFiles
    write_up_path: Path | None = None
    accept_loss: bool = False
    prints_feed: bool = False  # whether to print claim updates and alerts as they come
    _replay_ended: threading.Event = field(default_factory=threading.Event)

    def run_to_completion(
        self,
        connections: tuple[Broker, RedisStore] | None,
        listener: Listener | None,
        on_summary: SummaryCallback,
    ) -> None:
        """Score the feed, through Kafka and Redis if there are `connections`, or else in process.

        `on_summary` is called when the feed ends or is interrupted. With a `listener`, the console
        is served on it, and stays up after the feed ends.
        """
        if connections:
            self._run_with_services(*connections, listener, on_summary)
        else:
            self._run_in_process(listener, on_summary)

    def _run_in_process(self, listener: Listener | None, on_summary: SummaryCallback) -> None:
        """Rebuild earlier runs' state from the feed's journal, then score the feed in memory."""
        journal = (
            FeedJournal(self.feed.state) if self.feed.state and self.feed.is_persistent else None
        )
        pipeline = InProcessPipeline(
            self.selector,
            self.get_policy(),
            self.refresh_interval,
            DecisionLog(self.desk_path),
            journal,
        )
        retention = self.feed.retention
        with ExitStack() as stack:
            if listener:
                from spreadwatch.console.server import serve_in_process_console

                stack.enter_context(
                    serve_in_process_console(listener, pipeline, self._replay_ended)
                )
                print_diagnostic(f"Decisions from it are kept in {self.desk_path}.")
            with self._open_output_writer(pipeline.store, on_summary) as output_writer:
                for batch in self.feed.journal_batches:  # an earlier run has written their outputs
                    pipeline.process_batch(batch)
                    pipeline.replay_decisions()
                    if journal:
                        journal.discard_carried_events(batch)
                for incident in pipeline.store.list_incidents():
                    output_writer.watch_incident(incident)
                for batch in self.feed.batches:
                    for incident in set(batch.incidents):
                        output_writer.watch_incident(incident)
                    pipeline.set_policy(self.get_policy())
                    pipeline.process_batch(batch)
                    pipeline.replay_decisions()
                    pipeline.save_journal(batch)
                    # A persistent feed will not repeat this batch, and a day may expire below.
                    (
                        output_writer.write_pending()
                        if self.feed.is_persistent or retention
                        else output_writer.write_pending_throttled()
                    )
                    if retention:
                        pipeline.delete_expired_days(retention)
                pipeline.replay_decisions(at_end=True)
                self._print_desk_summary(pipeline.desk)
            if listener:
                self._wait_for_interrupt(pipeline.store, output_writer, pipeline)

    def _print_desk_summary(self, desk: Desk) -> None:
        """Print the counts of saved decisions that were replayed, unanchored and unmatched."""
        if desk.replayed_count:
            print_diagnostic(f"Decisions picked up from {self.desk_path}: {desk.replayed_count:,}.")
        if desk.unanchored_count:
            print_diagnostic(
                f"{desk.unanchored_count:,} of them are from release 0.2.0, and were matched by"
                " incident name and id alone. If they are another collection's, give --desk.",
                "yellow",
            )
        if unmatched_count := desk.count_unmatched():
            print_diagnostic(
                f"Left in {self.desk_path}, as their posts are not in this run:"
                f" {unmatched_count:,}."
            )

    def _run_with_services(
        self,
        broker: Broker,
        store: RedisStore,
        listener: Listener | None,
        on_summary: SummaryCallback,
    ) -> None:
        """Score the feed through `broker` and `store`, with a worker in this process."""
        from spreadwatch.runner.pipeline import KafkaPipeline

        with ExitStack() as stack:
            if listener:
                from spreadwatch.console.server import serve_redis_console

                stack.enter_context(
                    serve_redis_console(listener, store, broker, self._replay_ended)
                )
            pipeline = KafkaPipeline(
                broker,
                store,
                self.selector,
                self.get_policy,
                self.refresh_interval,
                self.feed.retention,
                self.accept_loss,
            )
            with self._open_output_writer(store, on_summary) as output_writer:
                for incident in self.feed.sent_names.values():  # before their backlog is scored
                    output_writer.watch_incident(incident)
                stack.enter_context(pipeline.run_services())
                asyncio.run(pipeline.replay_feed(self.feed, output_writer))
            if listener:
                self._wait_for_interrupt(store, output_writer)

    @contextmanager
    def _open_output_writer(
        self, store: Store, on_summary: SummaryCallback
    ) -> Iterator[OutputWriter]:
        """Yield an `OutputWriter`. On exit, save the write-up and call `on_summary`.

        A KeyboardInterrupt is re-raised only after those steps.
        """
        start_time, interruption = time.monotonic(), None
        with show_progress_bars() as progress:
            printer = FeedPrinter(store, print_diagnostic) if self.prints_feed else None
            output_writer = OutputWriter(
                store, self.files, printer, progress, self.feed.event_count
            )
            if self.feed.is_resumed:
                output_writer.disable_truncation()
            try:
                yield output_writer
            except KeyboardInterrupt as interrupt:
                interruption = interrupt
            output_writer.write_pending()
        is_generated = bool(self.feed.source and self.feed.source.is_generated)
        elapsed_seconds = time.monotonic() - start_time
        self._save_write_up(incidents := self._open_incidents(store))
        on_summary(
            RunSummary(
                incidents,
                output_writer.new_post_count,
                elapsed_seconds,
                is_generated,
                bool(interruption),
            )
        )
        if interruption:
            raise interruption

    def _open_incidents(self, store: Store) -> list[IncidentQueries]:
        """Return the queries on each of this run's incidents that is in `store`."""
        return [
            IncidentQueries(store, incident, base_model)
            for incident, base_model in self.selector.models.items()
            if store.get_metadata(incident)
        ]

    def _save_write_up(self, incidents: list[IncidentQueries]) -> None:
        """Write the HTML write-up of `incidents` to `write_up_path`, if that is set."""
        if self.write_up_path and incidents:
            from spreadwatch.console.write_up import render_write_up
            from spreadwatch.output.provenance import build_provenance

            source_name = self.feed.source.name if self.feed.source else "a live feed"
            page = render_write_up(incidents, build_provenance([source_name]))
            write_lines_atomically(self.write_up_path, [page])
            print_diagnostic(f"Wrote {self.write_up_path}.")

    def _wait_for_interrupt(
        self, store: Store, output_writer: OutputWriter, pipeline: InProcessPipeline | None = None
    ) -> None:
        """Keep the console and the outputs running until Ctrl-C, then save the write-up again.

        An in-process `pipeline` gets any change to the policy.
        """
        self._replay_ended.set()
        print_diagnostic("The replay has ended. The console stays up until Ctrl-C.")
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(_POLL_INTERVAL_SECONDS)
                if pipeline:
                    pipeline.set_policy(self.get_policy())
                output_writer.write_pending()  # verdicts from the console can still cause alerts
        if self.write_up_path:
            self._save_write_up(self._open_incidents(store))
