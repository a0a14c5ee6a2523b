"""An incident's write-up: a self-contained HTML page with no scripts."""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from importlib.resources import files

from markupsafe import Markup
from msgspec.structs import replace

from spreadwatch.console.csv_rows import find_current_review
from spreadwatch.output.accounts import format_concentration
from spreadwatch.output.html_pages import render_template
from spreadwatch.output.phrases import format_user_name
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.incident.activity import Activity
from spreadwatch.queries.incident.alerts import Case
from spreadwatch.queries.incident.claims import Claim, Member

_MAX_TOP_CLAIMS = 25
_MAX_DESK_JUDGED_CLAIMS = 200
_MAX_SPREADERS = 25
_MAX_EVIDENCE_POSTS = 100  # of one user, searched for a claim's first post
_MAX_TIMELINE_TICKS = 7


def render_write_up(
    incidents: Iterable[IncidentQueries], provenance_fields: Mapping[str, str]
) -> str:
    """Return the HTML write-up of `incidents`, with `provenance_fields` in its footer."""
    return render_template(
        __package__,
        "write_up.html",
        {"current_review": find_current_review, "user_name": format_user_name},
        incidents=list(map(_build_template_context, incidents)),
        terms=json.loads((files(__package__) / "static" / "terms.json").read_text("utf-8")),
        provenance=provenance_fields,
    )


def _build_template_context(queries: IncidentQueries) -> dict[str, object]:
    """Return the template's values for one incident.

    Its claims are the top-ranked ones, and any others on which a person has given a verdict.
    """
    claims, alerts = queries.claims, queries.alerts
    claim_ids = dict.fromkeys(
        [
            *claims.list_ids()[:_MAX_TOP_CLAIMS],
            *claims.list_desk_judged_ids()[:_MAX_DESK_JUDGED_CLAIMS],
        ]
    )
    spreaders = _list_spreaders(queries)
    concentration = queries.users.compute_concentration([case.user for case in spreaders])
    activity = queries.get_activity()
    return {
        "status": queries.get_status(),
        "alerts": alerts.count_users_by_state(),
        "activity": activity,
        "timeline": _render_timeline(activity),
        "claims": [_build_claim_context(queries, claim_id) for claim_id in claim_ids],
        "spreaders": spreaders,
        "concentration": concentration and format_concentration(concentration),
    }


def _list_spreaders(queries: IncidentQueries) -> list[Case]:
    """Return the cases of the top users with an active alert.

    Those who drew the most reposts come first, then the confirmed, then the rest by priority.
    """
    most_reposted = queries.users.get_ranked_profiles(_MAX_SPREADERS, False, True, "reposts")
    confirmed_ids = set(queries.alerts.list_user_ids("confirmed"))
    standing_ids = queries.alerts.list_user_ids("standing")
    standing_ids.sort(key=confirmed_ids.__contains__, reverse=True)
    user_ids = list(dict.fromkeys([*(user.user_id for user in most_reposted), *standing_ids]))
    return list(filter(_is_alert_active, queries.alerts.get_cases(user_ids[:_MAX_SPREADERS])))


def _build_claim_context(queries: IncidentQueries, claim_id: str) -> dict[str, object]:
    """Return the template's values for one claim.

    `headline_labels` counts by verdict only the threads whose text is the claim's `wording`.
    """
    claim = queries.claims.get_thread_claim(claim_id)
    groups = queries.claims.group_current_verdicts(claim)
    labels = {thread.id: group.verdict.ruling for group in groups for thread in group.threads}
    fact_checks = queries.threads.find_fact_checks([thread.id for thread in claim.threads])
    return {
        "claim": claim,
        "headline_labels": Counter(
            labels.get(thread.id) for thread in claim.threads if thread.text == claim.wording
        ),
        "unjudged_count": len(claim.threads) - len(labels),
        "verdicts": [
            (group.verdict, len(group.threads), _group_by_text(group.threads)) for group in groups
        ],
        "fact_checks": [
            (replace(fact_check, url=None).format_citation(), fact_check)
            for fact_check in fact_checks
        ],
        "first_poster": _find_first_poster(queries, claim),
    }


def _group_by_text(threads: Iterable[Member]) -> list[list[Member]]:
    """Return `threads` in groups that have the same text, the largest group first."""
    threads_by_text = defaultdict(list)
    for thread in threads:
        threads_by_text[thread.text].append(thread)
    return sorted(threads_by_text.values(), key=len, reverse=True)


def _find_first_poster(queries: IncidentQueries, claim: Claim) -> Case | None:
    """Return the case of the source of `claim`, if an active alert rests on its first post."""
    source_ids = [claim.source.user_id] if claim.source else []
    first_post = queries.posts.get_post(claim.first_post.id)
    for case in queries.alerts.get_cases(source_ids, _MAX_EVIDENCE_POSTS):
        thread_ids = [evidence.thread.id for evidence in case.evidence]
        if _is_alert_active(case) and first_post and first_post.thread_id in thread_ids:
            return case
    return None


def _is_alert_active(case: Case) -> bool:
    """Return whether the user of `case` has an alert with no dismissal, applied or pending."""
    return case.user.alerted and not (case.waiting and case.waiting.decision == "dismissed")


def _render_timeline(activity: Activity) -> Markup:
    """Return bar charts of the post and alert counts in `activity`, as inline SVG."""
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(9, 3), layout="constrained")
    post_axes, alert_axes = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    bucket_indices = range(len(activity.times))
    for axes, counts, label, colour in (
        (post_axes, activity.posts, "posts", "#2b7bc4"),
        (alert_axes, activity.alerts, "alerts raised", "#e06c00"),
    ):
        axes.bar(bucket_indices, counts, color=colour)
        axes.set_ylabel(label)
        axes.set_ylim(0, max([1, *counts]))
        axes.yaxis.get_major_locator().set_params(integer=True)
        axes.spines[["top", "right"]].set_visible(False)
    tick_indices = bucket_indices[:: 1 + len(bucket_indices) // _MAX_TIMELINE_TICKS]
    time_format = f"%H:%M{':%S' * (activity.seconds < 60)}\n%d %b %Y"
    alert_axes.set_xticks(
        tick_indices, [activity.times[index].strftime(time_format) for index in tick_indices]
    )
    figure.savefig(
        svg_buffer := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None}
    )
    return Markup("<svg" + svg_buffer.getvalue().partition("<svg")[2])
