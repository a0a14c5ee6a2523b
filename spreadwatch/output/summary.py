"""Terminal and JSON summaries of a run, its users and its alerts."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import asdict

from spreadwatch.output.accounts import format_concentration, print_users
from spreadwatch.output.claims import print_claim
from spreadwatch.output.phrases import format_count
from spreadwatch.output.reading import format_read_statistics, get_read_statistics
from spreadwatch.output.terminal import (
    format_training_names,
    print_json,
    print_line,
)
from spreadwatch.queries.incident import IncidentQueries

if TYPE_CHECKING:
    from spreadwatch.replay.options import ReadOptions

_TOP_USER_COUNT, _TOP_CLAIM_COUNT = 10, 5


class RunSummary(NamedTuple):
    """The outcome of a run. The fields after `incidents` are keys of `run --json`."""

    incidents: Sequence[IncidentQueries]
    posts: int  # the count of posts scored in this run
    seconds: float
    generated: bool
    interrupted: bool


def print_summary(summary: RunSummary, options: ReadOptions, as_json: bool) -> None:
    """Print each incident's summary, the run's totals and the read statistics in `options`."""
    incidents = list(map(_summarise_incident, summary.incidents))
    if as_json:
        run_fields = {name: getattr(summary, name) for name in RunSummary._fields[1:]}
        print_json(run_fields | get_read_statistics(options) | {"incidents": incidents})
        return
    for incident in incidents:
        _print_incident(incident, summary.generated)
    interrupted_suffix = ", stopped early" if summary.interrupted else ""
    print_line(
        f"Scored {summary.posts:,} new posts in {summary.seconds:.1f} s{interrupted_suffix}."
    )
    for line in format_read_statistics(options):
        print_line(line)
    print_line(
        "A rumour is an unverified claim, and may prove true. An alert is a lead to review.", "dim"
    )


def _summarise_incident(queries: IncidentQueries) -> dict[str, Any]:
    """Return the status, base model, top claims and top users of the incident of `queries`."""
    status, base_model = asdict(queries.get_status()), queries.base_model
    top_users = queries.users.get_ranked_profiles(
        _TOP_USER_COUNT, alerted_only=status["alerted"] > 0
    )
    claims = queries.claims.get_claims(queries.claims.list_ids()[:_TOP_CLAIM_COUNT])
    model_fields = {"base_model": base_model.version, "trained_on": base_model.card.trained_on}
    most_reposted = queries.users.get_ranked_profiles(_TOP_USER_COUNT, by="reposts")
    rankings = {
        "top_claims": claims,
        "top": top_users,
        "top_by_reposts": most_reposted,
        "concentration": queries.users.compute_concentration(most_reposted),
    }
    return status | model_fields | rankings


def _print_incident(incident: Mapping[str, Any], is_generated: bool) -> None:
    """Print `incident`, a summary from `_summarise_incident`, as text."""
    is_refreshed = incident["model"] != incident["base_model"]
    templates = [
        "{post} by {user} in {thread}, making {claim}"
        + ("; {repeats:,} repeated events counted once" if incident["repeats"] else ""),
        "{judged} judged; {spreading} at an intensity of 0.5 or more"
        + ("; fact-checks: {fact_checks:,}" if incident["fact_checks"] else ""),
        "{alert} raised, {cleared:,} cleared"
        + (", {held:,} held back by the cap" if incident["held"] else ""),
        "model {base_model}, trained on {names}"
        + ("; refreshed to {model}" if is_refreshed else ""),
    ]
    print_line(incident["incident"] + (" (generated data)" if is_generated else ""), "bold")
    count_texts = {
        noun: format_count(incident[f"{noun}s"], noun)
        for noun in ("post", "user", "thread", "claim")
    }
    count_texts["judged"] = format_count(incident["verdicts"], "thread")
    count_texts["spreading"] = format_count(incident["spreaders"], "user")
    count_texts["alert"] = format_count(incident["raised"], "alert")
    for template in templates:
        print_line(
            "  "
            + template.format(
                **incident,
                **count_texts,
                names=format_training_names(incident["trained_on"]),
            )
        )
    if incident["saw_labels"]:
        print_line(
            "  the model saw this incident's labels in training, so its scores flatter it", "yellow"
        )
    print_line()
    if incident["top_claims"]:
        print_line("Top claims, by risk and spread", "bold")
        for claim in incident["top_claims"]:
            print_claim(claim, brief=True)
        print_line()
    _print_top_users(incident)


def _print_top_users(incident: Mapping[str, Any]) -> None:
    """Print the most reposted users of `incident`, and other top users if those are few."""
    most_reposted = incident["top_by_reposts"]
    if most_reposted:
        print_users(
            "Top users, by the reposts of suspect claims that they drew", most_reposted, "reposts"
        )
        print_line(format_concentration(incident["concentration"]))
        print_line()
    listed_ids = {user.user_id for user in most_reposted}
    other_users = [user for user in incident["top"] if user.user_id not in listed_ids]
    other_users = other_users[: _TOP_USER_COUNT - len(most_reposted)]
    if incident["alerted"] and other_users:
        title = f"{'Other' if most_reposted else 'Top'} users with an alert, by priority"
        print_users(title, other_users, "priority")
    elif most_reposted:
        return
    elif incident["reposts"] and not incident["verdicts"]:  # scores would list arbitrary reposters
        print_line("No account has an alert. Verdicts on the claims above will rank the accounts.")
        print_line()
    else:
        print_users("Top users by score; none has an alert", other_users, "score")
