"""The unit of delivery, which is an alert or a claim update."""

from spreadwatch.core.events import Alert, ClaimUpdate

type Item = Alert | ClaimUpdate


def get_claim_id(item: Item) -> str:
    """Return the claim id of `item`. A thread with no claim yet stands for its own."""
    return (item.claim_id or item.thread_id) if isinstance(item, Alert) else item.claim_id
