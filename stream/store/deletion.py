"""Deletion of an incident, which also clears its active alerts."""

import logging
from collections.abc import Sequence

from spreadwatch.core.errors import SpreadwatchError, StaleStateError
from spreadwatch.core.events import Alert
from spreadwatch.engine.alerts.clearing import (
    INCIDENT_DELETED_REASON,
    clear_alerts,
    update_active_alerts,
)
from spreadwatch.log.entries import LOG_START
from spreadwatch.stream.outgoing import ForwardedRecord, encode_outbox_entry
from spreadwatch.stream.store.interface import Store

log = logging.getLogger(__name__)


def delete_incident(
    store: Store, incident: str, forwarded_records: Sequence[ForwardedRecord] = ()
) -> int:
    """Delete `incident`, queue a cleared alert for each active alert, and return their count.

    `forwarded_records` are queued in the same atomic step.
    """
    active_alerts: dict[str, Alert] = {}
    position, previous_metadata = LOG_START, None
    while True:  # retry until no alert is committed between the read and the deletion
        metadata = store.get_metadata(incident)
        if not (metadata and previous_metadata and metadata.is_continuation_of(previous_metadata)):
            active_alerts, position = {}, LOG_START
        try:
            for entry in store.read_entries(incident, position):
                update_active_alerts(active_alerts, entry.alerts)
                position = entry.stop
        except StaleStateError:
            previous_metadata = None
            continue
        except (SpreadwatchError, ValueError) as error:  # a corrupt log must not block its deletion
            log.warning("some alerts of %r may not be cleared: %s", incident, error)
        previous_metadata, reasons = (
            metadata,
            [(alert, INCIDENT_DELETED_REASON) for alert in active_alerts.values()],
        )
        sequence, clock = (metadata.last_sequence, metadata.totals.clock) if metadata else (0, 0)
        cleared_alerts = clear_alerts(reasons if metadata else [], sequence, clock)
        if store.delete_state(
            incident,
            sequence,
            len(cleared_alerts),
            encode_outbox_entry(cleared_alerts, (), forwarded_records),
        ):
            store.set_fault(incident, None)
            return len(cleared_alerts)
