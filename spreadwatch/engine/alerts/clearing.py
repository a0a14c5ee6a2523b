"""Tracks the active alerts, and builds the records that clear them without a triggering event."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec.structs import replace

from spreadwatch.core.events import Alert

MUTED_REASON = "The account is muted."
NO_EVIDENCE_REASON = "Their spreading of suspect claims is now below what an alert needs."
ERASED_REASON = "The person was erased."
INCIDENT_DELETED_REASON = "The incident was deleted."


def update_active_alerts(active_alerts: dict[str, Alert], alerts: Iterable[Alert]) -> None:
    """Apply `alerts` in order to `active_alerts`, which maps user ids to their raised alerts."""
    for alert in alerts:
        if alert.status == "raised":
            active_alerts[alert.user_id] = alert
        else:
            active_alerts.pop(alert.user_id, None)


def clear_alerts(
    alert_reasons: Iterable[tuple[Alert, str]], last_sequence: int, clock: float
) -> list[Alert]:
    """Return a clearing record for each (active alert, reason) pair in `alert_reasons`.

    Sequence numbers start at `last_sequence` + 1. Each record is dated `clock`, in seconds since
    1970, unless its alert is later.
    """
    now = datetime.fromtimestamp(clock, UTC)
    return [
        replace(
            alert,
            id=compute_alert_id(alert.id, sequence),
            sequence=sequence,
            status="cleared",
            created_at=max(alert.created_at, now),
            post_id=None,
            reasons=[reason],
            review=None,
            evidence_id=None,
        )
        for sequence, (alert, reason) in enumerate(alert_reasons, last_sequence + 1)
    ]


def compute_alert_id(*key_parts: object) -> str:
    """Return a deterministic 24-digit hexadecimal id for `key_parts`."""
    return hashlib.blake2b(ascii(key_parts).encode(), digest_size=12).hexdigest()
