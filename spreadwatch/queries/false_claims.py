"""Follows an incident's log for the claims that proved false, and the alerts raised before that."""

from contextlib import suppress
from typing import NamedTuple

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Alert, ClaimUpdate
from spreadwatch.engine.alerts.clearing import update_active_alerts
from spreadwatch.log.entries import LOG_START
from spreadwatch.queries.store import ReadOnlyLog


class _FalseVerdict(NamedTuple):
    update_id: str  # of the claim update that reported it
    last_sequence: int  # of the incident's alerts, at the end of that update's log entry


class FalseClaimIndex:
    """The false claims and the active alerts of one generation of `incident`."""

    def __init__(self, store: ReadOnlyLog, incident: str) -> None:
        self._store, self._incident, self._position = store, incident, LOG_START
        self._verdicts: dict[str, _FalseVerdict] = {}  # by claim id
        self._active_alerts: dict[str, Alert] = {}  # by user id
        self._last_sequence = 0

    def read_new_entries(self) -> None:
        """Apply the log entries that were added since the last call."""
        with suppress(StaleStateError):  # the incident was deleted, which ends this generation
            for entry in self._store.read_entries(self._incident, self._position):
                update_active_alerts(self._active_alerts, entry.alerts)
                if entry.alerts:
                    self._last_sequence = entry.alerts[-1].sequence
                for update in entry.claim_updates:
                    if update.verdict != "false":
                        self._verdicts.pop(update.claim_id, None)
                    elif update.status == "judged":
                        verdict = _FalseVerdict(update.id, self._last_sequence)
                        self._verdicts[update.claim_id] = verdict
                self._position = entry.stop

    def is_raised_after_verdict(self, alert: Alert) -> bool:
        """Return whether the claim of `alert` is false now, and was so before `alert`."""
        verdict = self._get_verdict(alert)
        return verdict is not None and alert.sequence > verdict.last_sequence

    def list_earlier_alerts(self, update: ClaimUpdate) -> list[Alert]:
        """Return the active alerts that precede the false verdict in `update`, if it stands."""
        verdict = self._verdicts.get(update.claim_id)
        if not verdict or verdict.update_id != update.id:
            return []
        return [
            alert
            for alert in self._active_alerts.values()
            if self._get_verdict(alert) is verdict and alert.sequence <= verdict.last_sequence
        ]

    def is_covered_by_verdict(self, alert: Alert) -> bool:
        """Return whether `list_earlier_alerts` gives `alert`, or a later alert on its user."""
        active_alert = self._active_alerts.get(alert.user_id)
        if not (active_alert and (verdict := self._get_verdict(active_alert))):
            return False
        return alert.sequence <= active_alert.sequence <= verdict.last_sequence

    def _get_verdict(self, alert: Alert) -> _FalseVerdict | None:
        return self._verdicts.get(alert.claim_id or alert.thread_id)
