"""The commands that print Kafka's topics: alerts and dead-letters."""

from contextlib import ExitStack, suppress

import click

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.cli import options
from spreadwatch.cli.options import option
from spreadwatch.core.errors import InvalidEventError, SpreadwatchError

_MAX_RECORD_PREVIEW_LENGTH = 80


@click.command()
@option("--claims", is_flag=True, help="Follow the claim updates instead.")
@option(
    "--incident", multiple=True, metavar="NAME", help="Only this incident, or feed (repeatable)."
)
@option("--new", is_flag=True, help="Leave out the records that the topic holds already.")
@option("--no-follow", is_flag=True, help="Stop at the topic's present end.")
@option(
    "--group", type=options.parse_name, metavar="NAME", help="Go on from where this group stopped."
)
@options.connection_options
@option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
def alerts(
    claims: bool,
    incident: tuple[str, ...],
    new: bool,
    no_follow: bool,
    group: str | None,
    services: ConnectionSettings,
    as_json: bool,
) -> None:
    """Follow the alerts topic, or the claims topic. A record that is delivered twice is shown once.

    Given Redis too, it shows each claim's words, and leaves out the handles of people who have
    since been erased.
    """
    import asyncio

    from spreadwatch.app.alerts import AlertDeduplicator, ClaimUpdateDeduplicator, read_records
    from spreadwatch.core.events import Alert
    from spreadwatch.output.feed_lines import FeedPrinter
    from spreadwatch.output.terminal import print_json, print_line
    from spreadwatch.stream.processing.erasures import ErasureProcessor

    async def print_records(erasures: ErasureProcessor | None, printer: FeedPrinter) -> None:
        broker = services.create_broker()
        topic = broker.claims_topic if claims else broker.alerts_topic
        deduplicator = ClaimUpdateDeduplicator(incident) if claims else AlertDeduplicator(incident)
        async for value in read_records(broker, topic, group, not new, not no_follow):
            if not (record := deduplicator(value)):
                continue
            if erasures:
                record = (
                    erasures.redact_alert(record)
                    if isinstance(record, Alert)
                    else erasures.redact_claim_update(record)
                )
            print_json(record, indent=None) if as_json else printer.print_record(record)

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        store = stack.enter_context(services.open_store()) if services.redis else None
        erasures = ErasureProcessor(store) if store else None
        asyncio.run(print_records(erasures, FeedPrinter(store, print_line)))


@click.command("dead-letters")
@option("--id", "ids", multiple=True, help="Only this dead letter (repeatable).")
@option("--resend", is_flag=True, help="Send them to the events topic again.")
@options.connection_options
@options.json_flag
def dead_letters(
    ids: tuple[str, ...], resend: bool, services: ConnectionSettings, as_json: bool
) -> None:
    """List the records that workers refused, or send them again.

    Sending them all also releases the incidents that workers have set aside.
    """
    import asyncio

    import msgspec

    from spreadwatch.app.sending import send_batch
    from spreadwatch.core.text import truncate_text
    from spreadwatch.engine.event_kinds.decoding import decode_event
    from spreadwatch.output.terminal import print_json, print_line, print_table
    from spreadwatch.replay.timeline import EncodedBatch
    from spreadwatch.stream.outgoing import DeadLetter

    async def read_dead_letters() -> dict[str, DeadLetter]:
        letters_by_id = {}
        async for record in broker.read_values(
            broker.dead_letters_topic, from_start=True, follow=False
        ):
            with suppress(ValueError):
                letter = msgspec.json.decode(record, type=DeadLetter)
                letters_by_id[letter.id] = letter
        return letters_by_id

    def get_incident_name(record: bytes) -> str:
        """Return the incident of the event in `record`, or "" if the record is invalid."""
        try:
            return decode_event(record).incident
        except InvalidEventError:
            return ""

    broker = services.create_broker()
    letters_by_id = asyncio.run(read_dead_letters())
    if unknown_ids := set(ids) - letters_by_id.keys():
        raise SpreadwatchError(f"there is no dead letter {min(unknown_ids)}")
    letters = [letters_by_id[letter_id] for letter_id in ids or letters_by_id]
    if resend:
        if not ids:
            services.release_incidents()
        records = list(dict.fromkeys(letter.original for letter in letters if letter.whole))
        asyncio.run(
            send_batch(
                broker,
                services.get_partitions(),
                EncodedBatch([*map(get_incident_name, records)], records),
            )
        )
        truncated_count = sum(not letter.whole for letter in letters)
        line = (
            f"Sent {len(records):,} records again;"
            f" {truncated_count:,} were too large to have been kept."
        )
        print_json({"sent": len(records), "too_large": truncated_count}) if as_json else print_line(
            line
        )
    elif as_json:
        print_json(letters)
    elif letters:
        print_table(
            None,
            ["id", "reason", "record"],
            (
                (letter.id, letter.reason, truncate_text(letter.record, _MAX_RECORD_PREVIEW_LENGTH))
                for letter in letters
            ),
        )
    else:
        print_line("There are no dead letters.")


COMMANDS = alerts, dead_letters
