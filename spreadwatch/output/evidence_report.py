"""The evidence on one account or claim, as a self-contained HTML page with no scripts."""

from datetime import UTC, datetime
from importlib.metadata import version

from spreadwatch.output.html_pages import render_template
from spreadwatch.output.phrases import format_count
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.incident.evidence import ClaimEvidence, UserEvidence


def render_user_report(queries: IncidentQueries, user_id: str) -> str:
    """Return the page on `user_id`. Raise `NotFoundError` if they are unknown or erased."""
    return render_evidence(queries.evidence.get_user_evidence(user_id))


def render_claim_report(queries: IncidentQueries, thread_id: str) -> str:
    """Return the page on the claim of `thread_id`, or of a post's id, or raise `NotFoundError`."""
    return render_evidence(queries.evidence.get_claim_evidence(thread_id))


def render_evidence(evidence: UserEvidence | ClaimEvidence) -> str:
    """Return `evidence` as a page, dated now."""
    return render_template(
        __package__,
        "evidence_report.html",
        {"quantity": format_count},
        evidence=evidence,
        is_user_report=isinstance(evidence, UserEvidence),
        now=datetime.now(UTC),
        version=version("spreadwatch"),
    )
