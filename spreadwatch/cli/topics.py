"""The deliver command."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

import click

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.cli import options
from spreadwatch.cli.options import option
from spreadwatch.core.policy import ALERT_ROLES
from spreadwatch.delivery.targets import SLACK_WINDOW_MINUTES, TARGETS, create_target


@click.command()
@click.argument("url", envvar="SPREADWATCH_DELIVER_URL")
@option(
    "--format",
    "kind",
    type=click.Choice(list(TARGETS)),
    help="[default: slack at Slack's own address, and otherwise json]",
)
@option(
    "--claims/--no-claims",
    default=None,
    help="Deliver claim updates too.  [default: to Slack only]",
)
@option(
    "--window",
    type=options.parse_duration,
    metavar="DURATION",
    help="Gather what comes within this time of a feed's last message; 0 for no wait."
    f"  [default: {SLACK_WINDOW_MINUTES}m for Slack, and otherwise 0]",
)
@option(
    "--only-false",
    is_flag=True,
    help="Only claims that proved false, with their alerts, also those from before the verdict.",
)
@option(
    "--min-priority",
    type=click.FloatRange(0, 1),
    default=0,
    metavar="N",
    help="Only alerts of this priority: 0.25 is a spread of about 10 posts, and 0.5 of 100.",
)
@option(
    "--role",
    "roles",
    multiple=True,
    type=click.Choice(ALERT_ROLES),
    help="Only alerts on this role (repeatable).",
)
@option(
    "--incident", multiple=True, metavar="NAME", help="Only this incident, or feed (repeatable)."
)
@option("--replays", is_flag=True, help="Include replayed files.")
@option("--new", is_flag=True, help="On the first start, leave out what the topics hold already.")
@option(
    "--group",
    type=options.parse_name,
    metavar="NAME",
    help="[default: one for each URL and filter]",
)
@options.env_option(
    "--console-url", default="http://127.0.0.1:8750", metavar="URL", help="For links."
)
@options.env_option("--health-host", default="127.0.0.1", help="For /health.")
@option(
    "--health-port",
    envvar="SPREADWATCH_DELIVER_HEALTH_PORT",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="[default: 9465, or a free port if that is taken]",
)
@options.connection_options
def deliver(
    url: str,
    kind: str | None,
    claims: bool | None,
    window: timedelta | None,
    console_url: str,
    group: str | None,
    new: bool,
    health_host: str,
    health_port: int | None,
    services: ConnectionSettings,
    **filters: Any,
) -> None:
    """Post alerts and claim updates to Slack, or as signed JSON, at least once each.

    URL is a secret, and SPREADWATCH_DELIVER_URL keeps it out of the list of processes.
    SPREADWATCH_DELIVER_SECRET is the key that JSON is signed with.
    """
    import asyncio

    from spreadwatch.delivery.selection import Filters
    from spreadwatch.delivery.service import DeliveryService, DeliverySettings
    from spreadwatch.output.terminal import configure_logging

    configure_logging(timestamps=True)
    settings = DeliverySettings(
        url,
        create_target(url, kind),
        Filters(**filters),
        console_url,
        not new,
        group,
        claims,
        window,
    )
    with services.open_store() as store, suppress(KeyboardInterrupt):
        delivery = DeliveryService(settings, services.create_broker(), store)
        asyncio.run(delivery.run(health_host, health_port))


COMMANDS = (deliver,)
