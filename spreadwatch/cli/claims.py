"""The fact-checking desk's commands: claims, verdict, fact-checks, review, trust and report."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.cli import options
from spreadwatch.cli.options import option
from spreadwatch.core.errors import InvalidEventError, SpreadwatchError

if TYPE_CHECKING:
    from spreadwatch.core.events import Verdict
    from spreadwatch.queries.history.claim_ranking import ClaimOrder
    from spreadwatch.queries.incident import IncidentQueries
    from spreadwatch.queries.incident.evidence import ClaimEvidence, UserEvidence
    from spreadwatch.replay.options import ReadOptions
    from spreadwatch.stream.store.redis import RedisStore


def _open_incident(store: RedisStore, incident: str) -> IncidentQueries:
    """Return the queries on `incident` in Redis, with its base model. Raise if it is unknown."""
    from spreadwatch.app.model_selector import load_model
    from spreadwatch.queries.incident import IncidentQueries
    from spreadwatch.stream.processing.model_cache import ReaderModelCache
    from spreadwatch.stream.store.model_registry import ModelRegistry

    store.require_metadata(incident)
    models = ReaderModelCache(ModelRegistry(store), load_model("starter"))
    return IncidentQueries(store, incident, models.get_base_model(incident))


@click.command()
@click.argument("incident")
@click.argument("words", nargs=-1)
@option("-n", "--limit", type=click.IntRange(0, 2**31), default=10, metavar="N", help="0 for all.")
@option("--to-check", is_flag=True, help="The queue: only claims with unjudged threads.")
@option(
    "--by",
    type=click.Choice(["urgency", "size", "growth"]),
    default="urgency",
    help="Risk times spread; posts; or the last hour's posts less those of the hour before.",
)
@option("--new", is_flag=True, help="Only claims that began in the incident's last hour.")
@option("--thread", metavar="ID|URL", help="Only this post's claim, with each of its threads.")
@options.connection_options
@options.json_flag
def claims(
    incident: str,
    words: tuple[str, ...],
    limit: int,
    to_check: bool,
    by: ClaimOrder,
    new: bool,
    thread: str | None,
    services: ConnectionSettings,
    as_json: bool,
) -> None:
    """List an incident's claims, or those that hold some WORDS.

    In the queue, urgency counts recent spread most, since a check can only prevent what is to come.
    """
    from spreadwatch.output.claims import print_claim, print_threads
    from spreadwatch.output.phrases import format_count
    from spreadwatch.output.terminal import print_json, print_line

    with services.open_store() as store:
        queries = _open_incident(store, incident)
        if thread:
            thread = _find_thread_id(store, incident, thread)
            listed_claims, total_count = [queries.claims.get_thread_claim(thread)], 1
        else:
            claim_ids = queries.claims.list_ids(to_check, " ".join(words), by, new)
            listed_claims, total_count = (
                queries.claims.get_claims(claim_ids[: limit or None]),
                len(claim_ids),
            )
    if as_json:
        print_json(listed_claims)
        return
    for claim in listed_claims:
        print_claim(claim)
    if thread:
        print_threads(listed_claims[0])
    else:
        print_line(
            f"{len(listed_claims):,} of {format_count(total_count, 'claim')}."
            " Threads are grouped by a model.",
            "dim",
        )


@click.command()
@click.argument("incident", type=options.parse_name)
@click.argument("post", metavar="THREAD", type=options.parse_name)
@click.argument("label", type=click.Choice(["rumour", "non-rumour"]), required=False)
@option("--veracity", type=click.Choice(["true", "false", "unverified"]), help="Of a rumour.")
@option("--withdraw", is_flag=True, help="Return the thread to unjudged.")
@option("--claim", is_flag=True, help="Show the threads of its claim so far, and judge them all.")
@option("--except", "spared", multiple=True, metavar="THREAD", help="With --claim (repeatable).")
@option("--by", help="Who checked it.")
@option("--note")
@option("--force", is_flag=True, help="Send it although Redis does not know the thread.")
@options.connection_options
@options.json_flag
def verdict(
    incident: str,
    post: str,
    label: str | None,
    withdraw: bool,
    claim: bool,
    spared: tuple[str, ...],
    force: bool,
    services: ConnectionSettings,
    as_json: bool,
    **details: Any,
) -> None:
    """Send a verdict on a thread. It replaces any other.

    THREAD is the id or the URL of any of its posts.
    """
    import asyncio

    from spreadwatch.app.decision_channel import KafkaDecisionChannel
    from spreadwatch.app.decisions import draft_verdict, locate_verdict
    from spreadwatch.app.sending import send_batch
    from spreadwatch.output.phrases import format_count
    from spreadwatch.output.terminal import print_json, print_line
    from spreadwatch.replay.timeline import encode_batch
    from spreadwatch.replay.verdict_validation import validate_verdict

    if withdraw == bool(label):
        raise click.UsageError("give one of rumour, non-rumour and --withdraw")
    if spared and not claim:
        raise click.UsageError("--except goes with --claim")
    draft = draft_verdict(incident, post, None if withdraw else label == "rumour", **details)
    event, partitions = None, {}
    try:
        with services.open_store() as store:
            partitions = store.get_partitions()
            event = locate_verdict(store, draft)
    except SpreadwatchError as error:
        if type(error) is InvalidEventError or claim:
            raise
        if not force:
            raise SpreadwatchError(
                f"{error}. Nothing was sent; --force sends it unchecked"
            ) from None
    if event:
        events = _expand_verdict_to_claim(event, spared, services, as_json) if claim else [event]
        with services.open_store() as store:
            KafkaDecisionChannel(store, services.create_broker()).submit_decisions(events)
    else:  # Redis does not know the thread, or is unreachable
        events = [event := validate_verdict(draft, None)]
        asyncio.run(send_batch(services.create_broker(), partitions, encode_batch(event)))
    if as_json:
        print_json(events if claim else event)
    elif claim:
        outcome = "unjudged again" if withdraw else f"judged {label}"
        print_line(f"Sent: {format_count(len(events), 'thread')} of {incident} {outcome}.")
    else:
        outcome = "is unjudged again" if withdraw else f"is a {label}"
        print_line(f"Sent: thread {event.thread_id} of {incident} {outcome}.")


def _expand_verdict_to_claim(
    event: Verdict,
    excluded_thread_ids: Sequence[str],
    connection_settings: ConnectionSettings,
    quiet: bool,
) -> list[Verdict]:
    """Return a copy of the verdict `event` for each thread that asserts its thread's claim.

    Denials and `excluded_thread_ids` are skipped. Unless `quiet`, print the claim and, at a
    terminal, ask for confirmation.
    """
    from msgspec.structs import replace

    from spreadwatch.output.claims import print_claim, print_threads
    from spreadwatch.output.phrases import format_count

    with connection_settings.open_store() as store:
        claim = _open_incident(store, event.incident).claims.get_thread_claim(event.thread_id)
    denial_ids = {thread.id for thread in claim.threads if thread.denial}
    if event.thread_id in denial_ids:
        raise SpreadwatchError(
            f"thread {event.thread_id} denies its claim; name a thread that makes it, or leave out"
            " --claim"
        )
    if unknown_ids := set(excluded_thread_ids) - {thread.id for thread in claim.threads}:
        raise SpreadwatchError(f"claim {claim.claim_id} has no thread {min(unknown_ids)}")
    skipped_ids = denial_ids.union(excluded_thread_ids)
    selected_ids = [thread.id for thread in claim.threads if thread.id not in skipped_ids]
    if not quiet:
        print_claim(claim)
        print_threads(claim)
        if sys.stdin.isatty():
            denials_suffix = ", without the denials" * bool(denial_ids)
            click.confirm(
                f"Send this for {format_count(len(selected_ids), 'thread')}{denials_suffix}?",
                abort=True,
            )
    return [replace(event, thread_id=thread_id) for thread_id in selected_ids]


@click.command("fact-checks")
@click.argument("incident", type=options.parse_name)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.table_options
@option("--force", is_flag=True, help="Send them although Redis does not know the incident.")
@options.connection_options
@options.json_flag
def fact_checks(
    incident: str,
    sources: tuple[str, ...],
    reading: ReadOptions,
    force: bool,
    services: ConnectionSettings,
    as_json: bool,
) -> None:
    """Send fact-checks to a running incident. They reach its earlier threads too.

    SOURCE is ClaimReview JSON, Google's claims:search JSON, a CSV file of claim and rating, or
    stored:INCIDENT for another incident's verdicts.
    """
    import asyncio

    from spreadwatch.app.sending import send_batch
    from spreadwatch.log.deduplication import FactCheckDeduplicator
    from spreadwatch.output.phrases import format_count
    from spreadwatch.output.terminal import print_json, print_line
    from spreadwatch.replay.fact_checks import read_fact_checks
    from spreadwatch.replay.timeline import encode_batch
    from spreadwatch.stream.processing.propagation import read_verdict_projection

    deduplicator = FactCheckDeduplicator()
    try:
        with services.open_store() as store:
            store.require_metadata(incident)
            for check in read_verdict_projection(store, incident).pending_updates:
                deduplicator.record_event(check)
    except SpreadwatchError as error:
        if not force:
            raise SpreadwatchError(f"{error}. Nothing was sent; --force sends them") from None
    checks = [check for source in sources for check in read_fact_checks(source, reading)]
    for check in checks:
        check.incident = incident
        if not check.is_dated:
            check.created_at, check.undated = datetime.now(UTC), True
    for check in checks:
        deduplicator.register_event(check)
    superseded_count = sum(
        (effective_check := deduplicator.get_active_fact_check(check.subject)) is not None
        and (effective_check.rumour, effective_check.veracity) != (check.rumour, check.veracity)
        for check in checks
    )
    asyncio.run(
        send_batch(services.create_broker(), services.get_partitions(), encode_batch(*checks))
    )
    if as_json:
        superseded_field = {"superseded": superseded_count} if superseded_count else {}
        print_json(
            {"sent": len(checks), "left_out": dict(reading.skipped_counts)} | superseded_field
        )
        return
    print_line(f"Sent {format_count(len(checks), 'fact-check')} to {incident}.")
    if superseded_count:
        print_line(
            f"Without effect, as a later one rates the same wording: {superseded_count:,}.",
            "yellow",
        )
    if reading.skipped_counts:
        print_line(f"Left out: {reading.skipped_counts}.")


@click.command()
@click.argument("incident", type=options.parse_name)
@click.argument("user", type=options.parse_name)
@click.argument("decision", type=click.Choice(["confirmed", "dismissed"]))
@option("--by", help="Who reviewed it.")
@option("--note")
@options.connection_options
@options.json_flag
def review(
    incident: str, user: str, services: ConnectionSettings, as_json: bool, **details: Any
) -> None:
    """Confirm or dismiss the alert on USER, an id or a handle.

    A dismissed user is alerted again only on new evidence. Confirming undoes a dismissal.
    """

    from spreadwatch.app.decision_channel import KafkaDecisionChannel
    from spreadwatch.app.decisions import build_review
    from spreadwatch.output.terminal import print_json, print_line
    from spreadwatch.queries.cross_incident import find_accounts

    with services.open_store() as store:
        (account,) = find_accounts(store, incident, user, 1)
        can_confirm = account.alerted
        if details["decision"] == "confirmed" and account.outcome == "alert dismissed":
            (case,) = _open_incident(store, incident).alerts.get_cases([account.user_id])
            can_confirm = case.can_confirm
        latest_alert = next(iter(account.alerts), None)
        event = build_review(latest_alert, can_confirm, incident, account.user_id, **details)
        KafkaDecisionChannel(store, services.create_broker()).submit_decisions([event])
    print_json(event) if as_json else print_line(f"Sent: the alert on {user} is {event.decision}.")


@click.command()
@click.argument("incident", type=options.parse_name)
@click.argument("user", type=options.parse_name)
@option("--undo", is_flag=True, help="Stop trusting them, even if the --trust list names them.")
@option("--by", help="Who decided it.")
@option("--note")
@options.connection_options
@options.json_flag
def trust(
    incident: str,
    user: str,
    undo: bool,
    services: ConnectionSettings,
    as_json: bool,
    **details: Any,
) -> None:
    """Trust USER, an id or a handle: their threads are suspect only after a verdict.

    So are the reposts of those threads. Use it for police, agencies or newsrooms.
    """
    from spreadwatch.app.decision_channel import KafkaDecisionChannel
    from spreadwatch.app.decisions import build_trust
    from spreadwatch.output.terminal import print_json, print_line
    from spreadwatch.queries.trust_scan import TrustScan

    with services.open_store() as store:
        user_id, scan = _find_user_id(store, incident, user), TrustScan(store, incident)
        for entry in store.read_entries(incident):
            scan.apply_entry(entry)
        user_id = scan.resolve_user_id(user_id)
        decision_times = (
            event.created_at
            for event in scan.events
            if not event.listed and scan.resolve_user_id(event.user_id) == user_id
        )
        event = build_trust(
            incident, user_id, not undo, max(decision_times, default=None), **details
        )
        KafkaDecisionChannel(store, services.create_broker()).submit_decisions([event])
    outcome = "no longer trusted" if undo else "trusted"
    print_json(event) if as_json else print_line(f"Sent: {user} is {outcome} in {incident}.")


@click.command()
@click.argument("incident")
@option("--user", type=options.parse_name, metavar="USER", help="The evidence on one account.")
@option("--claim", type=options.parse_name, metavar="THREAD", help="The evidence on one claim.")
@option("-o", "--output", type=options.OUTPUT_FILE, help="Or -.  [default: INCIDENT-report.html]")
@options.connection_options
@options.json_flag
def report(
    incident: str,
    user: str | None,
    claim: str | None,
    output: Path | None,
    services: ConnectionSettings,
    as_json: bool,
) -> None:
    """Write up an incident, an account or a claim, as one page that needs no other file.

    USER is an id or a handle, and THREAD the id or URL of any post of the claim. Their pages are
    meant for a platform, and are named INCIDENT-user-USER.html and INCIDENT-claim-ID.html. For
    them, --json prints the evidence, and writes the page only with -o.
    """
    from spreadwatch.console.write_up import render_write_up
    from spreadwatch.output.evidence_report import render_evidence
    from spreadwatch.output.exports import write_lines_atomically
    from spreadwatch.output.files import is_stdout, make_file_stem
    from spreadwatch.output.provenance import build_provenance
    from spreadwatch.output.terminal import print_json, print_line

    if user and claim:
        raise click.UsageError("give --user or --claim, not both")
    with services.open_store() as store:
        queries, subject = _open_incident(store, incident), "report"
        evidence: UserEvidence | ClaimEvidence | None = None
        if user:
            evidence = queries.evidence.get_user_evidence(_find_user_id(store, incident, user))
            subject = f"user-{user.removeprefix('@')}"
        elif claim:
            evidence = queries.evidence.get_claim_evidence(_find_thread_id(store, incident, claim))
            subject = f"claim-{evidence.claim_id}"
        page = (
            render_evidence(evidence)
            if evidence
            else render_write_up([queries], build_provenance([f"stored:{incident}"]))
        )
    if is_stdout(output):
        sys.stdout.buffer.write(page.encode())
        return
    if output or not (evidence and as_json):
        output = output or Path(f"{make_file_stem(incident)}-{make_file_stem(subject)}.html")
        write_lines_atomically(output, [page])
    print_json(evidence or {"to": str(output)}) if as_json else print_line(f"Wrote {output}.")


def _find_user_id(store: RedisStore, incident: str, id_or_handle: str) -> str:
    """Return the id of the user `id_or_handle` in `incident`, or raise `NotFoundError`."""
    from spreadwatch.queries.cross_incident import find_accounts

    return find_accounts(store, incident, id_or_handle, 1)[0].user_id


def _find_thread_id(store: RedisStore, incident: str, id_or_url: str) -> str:
    """Return the id of the thread of the post `id_or_url` in `incident`. Raise if it is unknown."""
    from spreadwatch.app.decisions import find_threads_by_post
    from spreadwatch.replay.verdict_validation import find_thread_id

    return find_thread_id(
        id_or_url, incident, find_threads_by_post(store, incident, id_or_url, False)
    )


COMMANDS = claims, verdict, fact_checks, review, trust, report
