"""The records that the engine returns for storage."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from spreadwatch.core.events import Role
from spreadwatch.log.entries import LogEntry

STORED_DECIMALS = 4  # decimal places of a stored score, priority or reach
# "score" has the users with a score, and "priority" those with an active alert. The other two have
# those who drew reposts of a suspect claim. The sort key UNRANKED removes a user from a ranking.
Ranking = Literal["score", "priority", "reposts", "h-index"]
UNRANKED = -1.0


class User(Struct, gc=False):
    """A user's stored state. A user whom only others' posts name has no posts and no score."""

    posts: int
    judged: int  # posts in judged threads
    rumours: int  # posts in threads judged rumour
    replies_received: int
    score: float | None
    scored_at: float | None  # event time, in seconds since 1970
    role: Role | None
    alerted: bool
    screen_name: str | None
    verified: bool | None
    spread: int = 0  # root posts and repeats in suspect threads
    reach: float = 0.0
    # These three are of their root posts and repeats in suspect threads.
    reposts_drawn: int = 0
    h_index: int = 0
    claim_count: int = 0
    priority: float = 0.0
    trusted: bool = False


class Totals(Struct, gc=False):
    """An incident's counters, clocks and model version."""

    posts: int = 0
    users: int = 0
    threads: int = 0
    verdicts: int = 0  # threads that have a verdict
    spreaders: int = 0  # users whose intensity is 0.5 or more
    replies_received: int = 0  # by all users: the denominator of `user_imp`
    raised: int = 0  # these three count alerts
    cleared: int = 0
    held: int = 0  # suppressed by the hourly cap
    repeats: int = 0  # duplicate events, which were ignored
    clock: float = 0.0  # the latest post time, excluding an outlier; in seconds since 1970
    model: str = ""  # the model's version
    saw_labels: bool = False  # the base model was trained on some of these threads
    claims: int = 0
    fact_checks: int = 0
    confirmed: int = 0  # alerts that were sent again with a reviewer's confirmation
    settled_clock: float = 0.0  # the latest time that two consecutive posts have reached
    reposts: int = 0
    rumour_reposts: int = 0  # reposts of the root posts and repeats in suspect threads
    claim_updates: int = 0


class UserSnapshot(Struct, gc=False):
    """The current state of a set of users, by user id."""

    states: dict[str, User]
    # The users' sort keys in each ranking; higher comes first. A user who is absent keeps theirs.
    ranks: dict[Ranking, dict[str, float]]


class UserPairs(NamedTuple):
    """Columns of linked user pairs, with each pair's reply count over both directions."""

    first_user_ids: Sequence[str] = ()
    second_user_ids: Sequence[str] = ()
    reply_counts: Sequence[int] = ()


class BatchResult(Struct, gc=False):
    """All the changes that one batch made to one incident."""

    incident: str
    entry: LogEntry
    totals: Totals
    users: UserSnapshot
    texts: dict[str, str] = {}  # by post id
    deleted_post_ids: list[str] = []  # posts whose stored text must be deleted
    links: UserPairs = UserPairs()
