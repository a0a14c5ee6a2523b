"""Queries about users: their profiles, ego-networks, rankings and activity."""

import heapq
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import Final, Literal

from msgspec import Struct
from msgspec.structs import asdict

from spreadwatch.core.events import Alert, Role, VerdictLabel
from spreadwatch.engine.results import User
from spreadwatch.log.id_tables import IdTables
from spreadwatch.queries.accounts import PostKindName, find_user_by_handle, read_user_activity
from spreadwatch.queries.alert_wording import insert_wordings
from spreadwatch.queries.incident.search import find_user_ids
from spreadwatch.queries.incident.source import IncidentSource
from spreadwatch.queries.search_query import SearchQuery

UserOrder = Literal["score", "reposts", "h-index"]
_PROFILES_PER_READ = 8192


class Profile(Struct):
    """A user's counts, score and alert state in one incident."""

    user_id: str
    screen_name: str | None
    verified: bool | None
    role: Role | None
    alerted: bool
    score: float | None
    scored_at: datetime | None
    intensity: float | None
    posts: int
    judged: int
    rumours: int
    replies_received: int
    user_imp: float
    spread: int  # the number of posts that shared a suspect claim
    reach: float
    # These three count only their posts that started or passed on a suspect claim.
    reposts_drawn: int
    h_index: int  # the largest h such that h of those posts drew at least h reposts each
    claim_count: int  # distinct claims
    priority: float  # the current one; an alert has that of its own time
    trusted: bool


class Concentration(Struct):
    """The part of an incident's reposts of suspect claims that some accounts drew."""

    account_count: int
    repost_count: int
    total_repost_count: int
    share: float
    # What makes a thread suspect. A thread with no verdict is suspect only by a model's estimate.
    basis: Literal["verdicts", "verdicts and estimates", "estimates"]


class Neighbour(Profile):
    """The profile of a user's neighbour, with the weight of their link."""

    weight: int = 0  # the number of replies between the two users, in either direction


class Ego(Profile):
    """A user's profile, with their ego-network."""

    neighbours: int = 0  # the total count; `ego_network` may be truncated
    ego_network: list[Neighbour] = []  # highest weight first


class ListedPost(Struct):
    """One of an account's latest posts."""

    id: str
    time: datetime
    kind: PostKindName
    thread_id: str
    verdict: VerdictLabel | None  # the verdict on its thread
    text: str | None  # null if it was deleted


class Account(Ego, kw_only=True):
    """A user's profile, ego-network, alerts and latest posts in one incident."""

    incident: str
    outcome: Literal["alert stands", "alert cleared", "alert dismissed", "no alert"]
    alerts: list[Alert]  # newest first
    latest_posts: list[ListedPost]  # newest first


# A user's score after one update.
class Point(Struct):
    time: datetime
    score: float
    cause: Literal["post", "verdict"]


class UserQueries:
    """Queries about users. Only `require_user`, `get_scores` and the searches need the history."""

    def __init__(self, source: IncidentSource) -> None:
        self._source, self._store, self._incident = source, source.store, source.incident

    def get_profiles(self, user_ids: Sequence[str]) -> list[Profile]:
        """Return the profile of each of `user_ids`, in the same order."""
        total_reply_count = self._source.require_metadata().totals.replies_received
        pairs = zip(user_ids, self._store.get_users(self._incident, user_ids), strict=True)
        return [_build_profile(user_id, user, total_reply_count) for user_id, user in pairs if user]

    def get_all_profiles(self) -> list[Profile]:
        """Return every profile by score, then those of the users who were only replied to."""
        logged_ids = IdTables(self._source.read_entries()).user_ids
        ranked_ids = self._store.get_ranking(self._incident, "score")
        return self.get_profiles(list(dict.fromkeys([*ranked_ids, *logged_ids])))

    def get_ranked_profiles(
        self,
        limit: int | None = None,
        include_challengers: bool = False,
        alerted_only: bool = False,
        by: UserOrder = "score",
    ) -> list[Profile]:
        """Return up to `limit` profiles, in descending order of `by`.

        By reposts or h-index, only users who drew a repost of a suspect claim are ranked.
        `alerted_only` keeps the users with an active alert, and replaces score by priority. The
        order comes from a single read, so that no user is dropped or repeated while events arrive.
        """
        self._source.require_metadata()
        ranking: Final = "priority" if alerted_only and by == "score" else by
        read_limit = limit and 2 * limit
        while True:
            user_ids = self._store.get_ranking(self._incident, ranking, read_limit)
            ranked_profiles = [
                profile
                for start in range(0, len(user_ids), _PROFILES_PER_READ)
                for profile in self.get_profiles(user_ids[start : start + _PROFILES_PER_READ])
                if (include_challengers or profile.role != "challenger")
                and (profile.alerted or not alerted_only)
            ]
            if (
                not (limit and read_limit)
                or len(ranked_profiles) >= limit
                or len(user_ids) < read_limit
            ):
                break
            read_limit *= 4
        if ranking == "score":  # scores may have changed since the ranking was read
            ranked_profiles.sort(key=lambda profile: -(profile.score or 0))
        return ranked_profiles[:limit]

    def get_concentration(self, by: UserOrder = "reposts", limit: int = 10) -> Concentration | None:
        """Return `compute_concentration` for the first `limit` users in the order `by`."""
        return self.compute_concentration(self.get_ranked_profiles(limit, by=by))

    def compute_concentration(self, profiles: Sequence[Profile]) -> Concentration | None:
        """Return the part of the rumour reposts that `profiles` drew, or None if they drew none."""
        if not (repost_count := sum(profile.reposts_drawn for profile in profiles)):
            return None
        totals = self._source.require_metadata().totals
        total_count = max(totals.rumour_reposts, repost_count)  # a commit may be between the reads
        return Concentration(
            len(profiles),
            repost_count,
            total_count,
            repost_count / total_count,
            "estimates"
            if not totals.verdicts
            else "verdicts and estimates"
            if totals.verdicts < totals.threads
            else "verdicts",
        )

    def get_ego(self, user_id: str, limit: int | None = None) -> Ego:
        """Return the profile of `user_id`, with all neighbours or the `limit` of highest weight."""
        if not (profiles := self.get_profiles([user_id])):
            raise self._source.make_not_found_error("user", user_id)
        weights = self._store.get_ego_network(self._incident, user_id)
        neighbours = self._build_neighbours(_rank_by_weight(weights, limit), weights)
        return Ego(**asdict(profiles[0]), neighbours=len(weights), ego_network=neighbours)

    def list_neighbour_ids(self, user_id: str, limit: int | None) -> list[str]:
        """Return the ids of up to `limit` neighbours of `user_id`, highest link weight first."""
        return _rank_by_weight(self._store.get_ego_network(self._incident, user_id), limit)

    def get_neighbours(self, user_id: str, neighbour_ids: Sequence[str]) -> list[Neighbour]:
        """Return the profiles of `neighbour_ids`, each with the weight of its link to `user_id`."""
        weights = self._store.get_ego_network(self._incident, user_id)
        return self._build_neighbours(neighbour_ids, weights)

    def read_account(self, user_id: str, limit: int | None) -> Account:
        """Return the report on `user_id`, with up to `limit` neighbours and `limit` posts."""
        ego = self.get_ego(user_id, limit)
        posts, alerts = read_user_activity(self._source.read_entries(), user_id)
        latest_posts = posts[::-1][:limit]
        texts = self._source.get_texts([post.id for post in latest_posts])
        is_dismissed = alerts and alerts[-1].review == "dismissed"
        inactive_outcome: Final = "alert dismissed" if is_dismissed else "alert cleared"
        return Account(
            **asdict(ego),
            incident=self._incident,
            outcome="alert stands" if ego.alerted else inactive_outcome if alerts else "no alert",
            alerts=insert_wordings(self._store, alerts[::-1]),
            latest_posts=[ListedPost(*post, texts.get(post.id)) for post in latest_posts],
        )

    def find_id_by_handle(self, handle: str) -> str | None:
        """Return the id of the user who last posted under `handle`, ignoring case, or None."""
        return find_user_by_handle(self._source.read_entries(), handle)

    def list_other_incidents(self, user_id: str) -> list[str]:
        """Return the names of the other incidents that contain `user_id`, sorted."""
        return [name for name in self._store.get_user_incidents(user_id) if name != self._incident]

    def require_user(self, user_id: str) -> None:
        """Raise `NotFoundError` unless the history contains `user_id`."""
        if not self._source.history.engine.has_user(user_id):
            raise self._source.make_not_found_error("user", user_id)

    def search_ids(self, substring: str, limit: int) -> list[str]:
        """Return the ids of up to `limit` users whose screen name or id contains `substring`."""
        return self._source.history.find_users(substring, limit)

    def find_ids(self, query: SearchQuery, limit: int) -> list[str]:
        """Return the id of the user that `query` names, or of up to `limit` partial matches."""
        return find_user_ids(self._source, query, limit)

    def get_scores(self, user_id: str, limit: int) -> list[Point]:
        """Return up to `limit` evenly spaced scores of `user_id` in order, including the latest."""
        return [
            Point(update.time, round(update.score, 4), update.cause)
            for update in self._source.history.get_score_history(user_id, limit)
        ]

    def _build_neighbours(
        self, neighbour_ids: Sequence[str], weights: Mapping[str, int]
    ) -> list[Neighbour]:
        return [
            Neighbour(**asdict(profile), weight=weights.get(profile.user_id, 0))
            for profile in self.get_profiles(neighbour_ids)
        ]


def _rank_by_weight(weights: Mapping[str, int], limit: int | None) -> list[str]:
    """Return up to `limit` user ids of `weights`, highest weight first, then highest id."""
    top_items = heapq.nlargest(limit or len(weights), weights.items(), itemgetter(1, 0))
    return [user_id for user_id, _ in top_items]


def _build_profile(user_id: str, user: User, total_reply_count: int) -> Profile:
    """Build the profile of `user`. `total_reply_count` is the denominator of `user_imp`."""
    return Profile(
        user_id,
        user.screen_name,
        user.verified,
        user.role,
        user.alerted,
        user.score,
        None if user.scored_at is None else datetime.fromtimestamp(user.scored_at, UTC),
        user.rumours / user.judged if user.judged else None,
        user.posts,
        user.judged,
        user.rumours,
        user.replies_received,
        user.replies_received / total_reply_count if total_reply_count else 0.0,
        user.spread,
        user.reach,
        user.reposts_drawn,
        user.h_index,
        user.claim_count,
        user.priority,
        user.trusted,
    )
