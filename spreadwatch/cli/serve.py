"""The long-running commands: worker, refresh and console."""

import logging
import os
import sys
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.cli import options
from spreadwatch.cli.options import env_option, option

if TYPE_CHECKING:
    from spreadwatch.app.live_policy import ReloadingPolicy
    from spreadwatch.console.address import ConsoleAddress

_REFRESH_NICENESS = 10
log = logging.getLogger(__name__)


@click.command()
@env_option(
    "--model", metavar="DIR|NAME", help="The base model, where Redis has none.  [default: starter]"
)
@options.policy_options
@env_option(
    "--idle",
    type=options.parse_positive_duration,
    default="30m",
    metavar="DURATION",
    help="A quiet incident leaves memory after this long.",
)
@options.retention_option
@options.accept_loss_flag
@env_option("--health-host", default="127.0.0.1", help="For /health and /metrics.")
@env_option(
    "--health-port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="[default: 9464, or a free port if that is taken]",
)
@options.connection_options
def worker(
    model: str | None,
    policy: ReloadingPolicy,
    idle: timedelta,
    retention: timedelta | None,
    accept_loss: bool,
    health_host: str,
    health_port: int | None,
    services: ConnectionSettings,
) -> None:
    """Score events from Kafka into Redis, and publish alerts. Start more to share the load."""
    from spreadwatch.output.terminal import configure_logging

    configure_logging(timestamps=True)
    with services.open_store(is_writer=True) as store, suppress(KeyboardInterrupt):
        import asyncio

        from spreadwatch.app.model_selector import load_model
        from spreadwatch.stream.processing.model_cache import ModelCache
        from spreadwatch.stream.store.model_registry import ModelRegistry
        from spreadwatch.stream.worker import Worker, WorkerOptions

        registry, explicit_model = ModelRegistry(store), load_model(model) if model else None
        if not registry.get_published_versions():
            first_model = explicit_model or load_model("starter")
            first_model.load_encoder()
            registry.publish_base(first_model.serialize())
        models = ModelCache(registry, explicit_model)
        base_model = models.get_base_model()
        log.info("the base model is %s", base_model.version)
        if explicit_model and explicit_model.version != base_model.version:
            log.warning("--model is not used, as Redis has one; see `spreadwatch models publish`")
        worker_options = WorkerOptions(
            policy, idle, retention, accept_loss, health_host, health_port
        )
        asyncio.run(Worker(services.create_broker(), store, models, worker_options).run())


@click.command()
@option("--incident", multiple=True, metavar="NAME", help="Only this incident (repeatable).")
@options.refresh_every_option
@option("--once", is_flag=True, help="Refresh now, say what came of it, and stop.")
@options.connection_options
@options.json_flag
def refresh(
    incident: tuple[str, ...],
    refresh_every: timedelta,
    once: bool,
    services: ConnectionSettings,
    as_json: bool,
) -> None:
    """Retrain each incident's model as verdicts come in, and publish it if it does better."""
    if sys.platform != "win32":
        os.nice(_REFRESH_NICENESS)  # on a shared machine, workers get CPU priority
    with services.open_store() as store:
        import threading

        from spreadwatch.app.refresh_service import RefreshService
        from spreadwatch.output.terminal import configure_logging, print_json, print_line
        from spreadwatch.stream.processing.model_cache import ReaderModelCache
        from spreadwatch.stream.store.model_registry import ModelRegistry

        service = RefreshService(store, ReaderModelCache(ModelRegistry(store)), refresh_every)
        if not once:
            # Import this now, so that it does not delay the first refresh.
            import spreadwatch.training.refresh.network  # noqa: F401

            configure_logging(timestamps=True)
            log.info("refreshing every %s of event time", refresh_every)
            with suppress(KeyboardInterrupt):
                service.run_until_stopped(threading.Event(), incident or None)
            return
        for name in incident:
            store.require_metadata(name)
        outcomes = dict(
            service.refresh_incidents(list(incident) or store.list_incidents(), force=True)
        )
    if as_json:
        print_json(
            [
                {"incident": name, "model": model and model.version, "reason": reason}
                for name, (model, reason) in outcomes.items()
            ]
        )
    else:
        for line in [f"{name}: {outcome}" for name, outcome in outcomes.items()] or [
            "No incidents."
        ]:
            print_line(line)


@click.command()
@options.address_options
@options.connection_options
def console(address: ConsoleAddress, services: ConnectionSettings) -> None:
    """Serve the web console over Redis. Verdicts recorded there go to Kafka."""
    import threading

    with (
        address.open_listener() as listener,
        services.open_store() as store,
        suppress(KeyboardInterrupt),
    ):
        from spreadwatch.console.server import serve_redis_console

        with serve_redis_console(listener, store, services.create_broker()):
            threading.Event().wait()


COMMANDS = worker, refresh, console
