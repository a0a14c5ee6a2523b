"""Combines the logged and the pending `Trust` events of an incident into each user's status."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from spreadwatch.console.backend import Backend
from spreadwatch.console.schemas import TrustDecision, TrustStatus
from spreadwatch.core.events import Trust
from spreadwatch.queries.incident import IncidentQueries


def list_trust_statuses(backend: Backend, incident: str) -> list[TrustStatus]:
    """Return the status of each user of `incident` whom a `Trust` names. It needs no history."""
    # Read before the log, so that a decision that is applied meanwhile is in one of the two.
    pending_events = backend.decision_channel.get_pending_decisions(incident)
    scan = backend.day_cache.get_trust_scan(incident)
    events_by_user = defaultdict[str, list[tuple[Trust, bool]]](list)
    for events, is_pending in (scan.events, False), (pending_events, True):
        for event in events:
            if type(event) is Trust:
                events_by_user[scan.resolve_user_id(event.user_id)].append((event, is_pending))
    return [
        TrustStatus(
            user.user_id,
            user.screen_name,
            user.trusted,
            _build_decisions(events_by_user[user.user_id]),
        )
        for user in IncidentQueries(backend.store, incident).users.get_profiles([*events_by_user])
    ]


def _build_decisions(events: Iterable[tuple[Trust, bool]]) -> list[TrustDecision]:
    """Return people's decisions in `events` by date, so that the last is the one in effect.

    `events` has (event, is pending) pairs. Of two copies of an event, the first is kept.
    """
    decisions: dict[object, TrustDecision] = {}
    for event, is_pending in events:
        if not event.listed:
            decisions.setdefault(
                (event.created_at, event.trusted),
                TrustDecision(
                    "trusted" if event.trusted else "not trusted",
                    event.created_at,
                    event.by,
                    event.note,
                    is_pending,
                ),
            )
    return sorted(decisions.values(), key=attrgetter("time", "decision"))
