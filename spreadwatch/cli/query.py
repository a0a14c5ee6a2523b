"""The commands that read or delete data in Redis: user, top, status, forget and erase."""

from typing import TYPE_CHECKING, Any

import click

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.cli import options
from spreadwatch.cli.options import option
from spreadwatch.core.errors import SpreadwatchError

if TYPE_CHECKING:
    from spreadwatch.queries.incident.users import UserOrder

_MAX_PRINTED_ROW_COUNT = 20  # in the tables of a user's posts and neighbours
_MAX_PRINTED_INCIDENT_COUNT = 20


@click.command()
@click.argument("names", metavar="[INCIDENT] USER", nargs=-1, required=True)
@options.connection_options
@options.json_flag
def user(names: tuple[str, ...], services: ConnectionSettings, as_json: bool) -> None:
    """Show a user's outcome, reasons, posts and ego-network, in one incident or in each.

    USER is an id or a handle.
    """
    from spreadwatch.output.accounts import print_account
    from spreadwatch.output.terminal import print_json
    from spreadwatch.queries.cross_incident import find_accounts

    if len(names) > 2:
        raise click.UsageError("give a user, or an incident and a user")
    incident = names[0] if len(names) == 2 else None
    with services.open_store() as store:
        user_accounts = find_accounts(
            store, incident, names[-1], None if as_json else _MAX_PRINTED_ROW_COUNT
        )
    if as_json:
        print_json(user_accounts[0] if incident else user_accounts)
        return
    for account in user_accounts:
        print_account(account, include_network=bool(incident))


@click.command()
@click.argument("incident", required=False)
@option("-n", "--limit", type=click.IntRange(0, 2**31), default=20, metavar="N", help="0 for all.")
@option(
    "--by",
    type=click.Choice(["score", "reposts", "h-index"]),
    default="score",
    help="The last two count the reposts that a user's posts of suspect claims drew.",
)
@option("--alerted", is_flag=True, help="Only users with a standing alert; score becomes priority.")
@option("--challengers", is_flag=True, help="Also list users who mostly deny or question.")
@option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@options.connection_options
@options.json_flag
def top(
    incident: str | None,
    limit: int,
    by: UserOrder,
    alerted: bool,
    challengers: bool,
    services: ConnectionSettings,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Rank an incident's users by score, or by the rumour reposts that they drew.

    With no incident, list the accounts that have a standing alert in several: by the count of
    those incidents, by their total reposts, or by their highest h-index in any one.
    """
    from msgspec.structs import astuple

    from spreadwatch.output.accounts import (
        format_concentration,
        print_recurring_accounts,
        print_users,
    )
    from spreadwatch.output.exports import format_csv_lines
    from spreadwatch.output.terminal import print_json, print_line
    from spreadwatch.queries.cross_incident import RecurringAccount, find_recurring_accounts
    from spreadwatch.queries.incident import IncidentQueries
    from spreadwatch.queries.incident.users import Profile

    users: Any
    with services.open_store() as store:
        if incident is None:
            users, concentration = find_recurring_accounts(store, limit or None, by), None
        else:
            queries = IncidentQueries(store, incident).users
            users = queries.get_ranked_profiles(limit or None, challengers, alerted, by)
            concentration = queries.compute_concentration(users)
    if as_json:
        print_json(users)
    elif as_csv:
        fields = (RecurringAccount if incident is None else Profile).__struct_fields__
        print(end="".join(format_csv_lines(fields, map(astuple, users))))
    elif incident is None:
        print_recurring_accounts(users)
    elif users or by == "score":
        print_users(None, users, "priority" if alerted and by == "score" else by)
        if concentration:
            print_line(format_concentration(concentration))
    else:
        print_line(f"No {'alerted ' * alerted}account has drawn a repost of a suspect claim.")


@click.command()
@options.connection_options
@options.json_flag
def status(services: ConnectionSettings, as_json: bool) -> None:
    """List the incidents, with their counts, model and lag."""
    import asyncio

    from msgspec.structs import asdict

    from spreadwatch.output.terminal import print_diagnostic, print_json, print_line, print_table
    from spreadwatch.queries.incident.status import build_status

    with services.open_store() as store:
        try:
            from spreadwatch.stream.kafka.backlog import measure_backlog

            lag_by_partition = asyncio.run(measure_backlog(store, services.create_broker()))
        except SpreadwatchError as error:
            if services.kafka:
                raise
            print_diagnostic(f"The lag is unknown: {error}")
            lag_by_partition = {}
        partition_by_incident, faults = store.get_partitions(), store.get_faults()
        incidents = [
            asdict(build_status(name, metadata.totals))
            | {
                "partition": partition_by_incident[name],
                "lag": lag_by_partition.get(partition_by_incident[name]),
            }
            for name, metadata in sorted(
                store.get_metadata_by_incident(partition_by_incident).items()
            )
        ]
    total_lag = sum(lag_by_partition.values()) if lag_by_partition else None
    if as_json:
        print_json({"incidents": incidents, "lag": total_lag, "set_aside": faults})
        return
    columns = ["incident", "posts", "users", "verdicts", "spreaders", "alerted", "lag", "model"]
    if incidents:
        print_table(None, columns, ([incident[name] for name in columns] for incident in incidents))
    else:
        print_line("Redis holds no incidents.")
    for name, cause in sorted(faults.items()):
        print_line(f"{name} is set aside: {cause}", "red")
    if faults:
        print_line(
            "An incident's events wait in the dead letters; `dead-letters --resend` tries it again."
        )
    if total_lag:
        print_line(f"{total_lag:,} events are waiting for a worker.")
    for incident in incidents:
        if incident["saw_labels"]:
            print_line(f"The model of {incident['incident']} saw its labels in training.", "yellow")


@click.command()
@click.argument("incident")
@options.connection_options
@options.json_flag
def forget(incident: str, services: ConnectionSettings, as_json: bool) -> None:
    """Delete an incident from Redis, with its refreshed models, and clear its standing alerts."""
    from spreadwatch.app.sending import flush_outboxes
    from spreadwatch.output.terminal import print_json, print_line

    with services.open_store() as store:
        # A worker that died before its first commit leaves only the incident's name.
        partition = store.get_partitions([incident]).get(incident)
        metadata = (
            store.require_metadata(incident) if partition is None else store.get_metadata(incident)
        )
        from spreadwatch.stream.store.deletion import delete_incident

        cleared_count = delete_incident(store, incident)
        is_published = not cleared_count or flush_outboxes(store, [partition or 0], services)
    post_count = metadata.totals.posts if metadata else 0
    if as_json:
        print_json(
            {
                "incident": incident,
                "posts": post_count,
                "cleared": cleared_count,
                "published": is_published,
            }
        )
        return
    print_line(f"Forgot {incident} and its {post_count:,} posts.")
    if cleared_count:
        unpublished_suffix = (
            "" if is_published else " That waits in Redis until a worker publishes it."
        )
        print_line(f"Cleared {cleared_count:,} standing alerts.{unpublished_suffix}")


@click.command()
@click.argument("name", metavar="USER", type=options.parse_name)
@option(
    "--incident",
    "selected_incidents",
    multiple=True,
    metavar="NAME",
    help="Where an id has several owners: an incident in which it is this person's (repeatable).",
)
@option("--yes", is_flag=True, help="Do not ask first.")
@options.connection_options
@options.json_flag
def erase(
    name: str,
    selected_incidents: tuple[str, ...],
    yes: bool,
    services: ConnectionSettings,
    as_json: bool,
) -> None:
    """Remove a person's texts, handle and profile from every incident, and clear their alerts.

    USER is an id or a handle. Their posts still count, with no words, under their id. This cannot
    be undone, and holds for later replays too.
    """
    from spreadwatch.app.erasing import erase_person, find_person
    from spreadwatch.output.phrases import format_count
    from spreadwatch.output.terminal import print_diagnostic, print_json, print_line

    with services.open_store(is_writer=True) as store:
        person = find_person(store, name, selected_incidents)
        if not yes:
            person_text = " ".join(
                dict.fromkeys([person.display_name, *(f"@{handle}" for handle in person.handles)])
            )
            incident_list = (
                ", ".join(person.incidents[:_MAX_PRINTED_INCIDENT_COUNT]) or "no incident"
            )
            print_diagnostic(
                f"{person_text} has {format_count(person.post_count, 'post')} in {incident_list}.",
                "bold",
            )
            click.confirm("Erase this person for good?", abort=True, err=True)
        erasure = erase_person(store, person, services)
    if as_json:
        print_json(erasure)
        return
    incident_count_text, alert_count_text = (
        format_count(len(erasure.incidents), "incident"),
        format_count(erasure.cleared, "alert"),
    )
    print_line(
        f"Erased {person.display_name} from {incident_count_text}, and cleared {alert_count_text}."
    )
    if erasure.other_incidents:
        other_incident_list = ", ".join(erasure.other_incidents)
        print_line(
            f"The id may be someone else's in {other_incident_list};"
            " --incident erases it there too.",
            "yellow",
        )
    if not erasure.published:
        print_line("The clearing waits in Redis until a worker publishes it.")
    if erasure.user_id in person.handles:
        print_line("Their handle is also their id, and as that it stays.", "yellow")
    print_line("Kafka keeps their posts and earlier alerts until those expire.", "dim")


COMMANDS = user, top, status, forget, erase
