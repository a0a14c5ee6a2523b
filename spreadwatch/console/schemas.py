"""The response schemas that only the console has. The others are in `queries.incident`.

Class names, field names and docstrings are published in /api/openapi.json.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from spreadwatch.core.events import Alert, Decision
from spreadwatch.queries.incident.activity import Activity
from spreadwatch.queries.incident.alerts import Case
from spreadwatch.queries.incident.status import Status
from spreadwatch.queries.incident.users import Ego, Point


# One page of a list.
class Paged[T](Struct):
    items: list[T]
    more: bool  # whether there are items after these
    total: int | None = None


class Order(Struct):
    """The keys of a list's first rows."""

    keys: list[str]
    more: bool
    total: int | None


# A refreshed model and its metrics.
class Refresh(Struct):
    version: str
    gained: str  # the gain over the previous model, on verdicts that neither was trained on
    figures: dict[str, float]


# An incident's counts and ingestion status.
class Pulse(Struct):
    """Whether an incident is moving."""

    status: Status
    lag: int | None  # events not yet scored; null if Kafka is unreachable
    quiet: float  # seconds since its last event
    ended: bool  # whether the replay that this console belongs to has finished
    generation: str  # changes when the incident is replayed from its start again
    current_day: str | None  # the newest day of its feed, if the incident is a day that has ended


# An incident's status, with its activity, refreshes and alert counts.
class Overview(Pulse):
    activity: Activity
    refreshes: list[Refresh]  # newest first
    alerts: dict[str, int]  # the count of users in each alert state


# The graph layout of an ego-network: (x, y) positions by user id, and edges.
class Drawing(Struct):
    """The shown neighbours' places, and the links among them and the user."""

    places: dict[str, tuple[float, float]]
    links: list[tuple[str, str]]


class EarlierReview(Struct):
    """A review of a user on an earlier day of the feed."""

    incident: str  # that day
    decision: Decision
    time: datetime
    by: str | None
    note: str | None


class TrustDecision(Struct):
    """One person's decision on whether to trust a user."""

    decision: Literal["trusted", "not trusted"]
    time: datetime
    by: str | None
    note: str | None
    waiting: bool  # pending: made, and not yet applied by a worker


class TrustStatus(Struct):
    """Whether a user is trusted. If no decision has been applied, the trust list decided it."""

    user_id: str
    screen_name: str | None
    trusted: bool  # without any pending decision
    decisions: list[TrustDecision]  # oldest first


# A row of the alerts list.
class AlertRow(Case, kw_only=True):
    earlier_reviews: list[EarlierReview]  # newest first


class DayMatches(Struct):
    """The result of a search in a feed's other days."""

    days: list[str]  # those with a match, newest first
    pending: list[str]  # those not yet searched to their end; a repeated request resumes them
    total: int  # the count of the feed's other days


# The data of the user view.
class UserDetail(Struct):
    user: Ego
    scores: list[Point]
    alerts: list[Alert]  # newest first
    drawing: Drawing
    other_incidents: list[str]
    case: Case
    earlier_reviews: list[EarlierReview]  # newest first
