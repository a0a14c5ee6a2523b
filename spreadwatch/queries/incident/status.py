"""An incident's status."""

from datetime import UTC, datetime

from msgspec.structs import asdict

from spreadwatch.engine.results import Totals


class Status(Totals, kw_only=True):
    """An incident's totals, with its name and the time of its latest post."""

    incident: str
    alerted: int  # the number of users with an active alert
    latest_post: datetime | None


def build_status(incident: str, totals: Totals) -> Status:
    """Return the status of `incident` from its stored `totals`."""
    latest_post_time = datetime.fromtimestamp(totals.clock, UTC) if totals.posts else None
    alerted_count = totals.raised - totals.cleared
    return Status(
        **asdict(totals), incident=incident, alerted=alerted_count, latest_post=latest_post_time
    )
