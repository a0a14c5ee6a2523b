"""The way in which an alert's reasons name a claim, and the insertion of that claim's words."""

from spreadwatch.core.events import Alert


def format_claim_reference(claim_id: str) -> str:
    """Return the phrase that stands for the words of claim `claim_id` in a stored reason."""
    return f"the claim {claim_id}"


def list_wording_ids(alert: Alert) -> list[str]:
    """Return the ids of the posts whose text can stand for the claim of `alert`, the best first.

    A claim's threads differ in wording, so the user's own thread comes before the claim's first.
    """
    own_ids = [alert.thread_id, alert.evidence_id]
    if alert.role == "originator":
        own_ids.reverse()
    return [post_id for post_id in (*own_ids, alert.claim_id) if post_id]


def insert_wording(alert: Alert, wording: str | None) -> list[str]:
    """Return the reasons of `alert`, with `wording`, if any, in place of the claim's id."""
    if not wording:
        return alert.reasons
    reference = f"{format_claim_reference(alert.claim_id or alert.thread_id)},"
    return [reason.replace(reference, f"the claim “{wording}”,", 1) for reason in alert.reasons]
