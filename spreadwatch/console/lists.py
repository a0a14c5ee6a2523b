"""The console's lists. The browser keeps a snapshot of a list's keys, and requests rows by key.

Rows therefore do not move while someone reads them, and a download matches the list on screen. The
paginated routes serve the same lists.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from spreadwatch.console.routing import RequestModel
from spreadwatch.console.schemas import Order, Paged
from spreadwatch.core.events import Role
from spreadwatch.queries.history.claim_ranking import ClaimOrder
from spreadwatch.queries.history.users import AlertState
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.incident.alerts import AlertStatus, Case
from spreadwatch.queries.incident.claims import ClaimRow
from spreadwatch.queries.incident.posts import PostInContext, Reply
from spreadwatch.queries.incident.threads import Thread
from spreadwatch.queries.incident.users import Neighbour, Profile, UserOrder
from spreadwatch.queries.search_query import parse_search_query

_DEFAULT_SEARCH_LIMIT = 10_000
ListName = Literal[
    "claims",
    "claim-threads",
    "threads",
    "conversation",
    "alerts",
    "ranking",
    "posts",
    "neighbours",
    "found-users",
    "found-posts",
]


class ListQuery(RequestModel):
    """A list's name and filters. Each list ignores the filters that do not apply to it."""

    incident: str
    list: ListName
    of: str = ""  # the id of the claim, thread or user that the list belongs to
    q: str = ""  # the search text
    to_check: bool = False
    judged: bool = False
    state: AlertState = "to review"
    role: Role | None = None
    challengers: bool = False
    by: UserOrder = "score"  # of the ranking
    order: ClaimOrder = "urgency"  # of the claims
    new_only: bool = False


@dataclass
class KeyedList[Row]:
    """One list with its filters applied: the functions that return its keys and its rows."""

    # Returns the keys in order. It may stop at its argument, a limit, unless that is None.
    get_keys: Callable[[int | None], list[str]]
    get_rows: Callable[[Sequence[str]], list[Row]]
    returns_all_keys: bool = True  # whether `get_keys` ignores the limit

    def get_order(self, limit: int) -> Order:
        """Return the first `limit` keys, with the total count if it is known."""
        keys = self.get_keys(limit + 1)
        has_more = len(keys) > limit
        is_complete = self.returns_all_keys or not has_more
        return Order(keys[:limit], has_more, len(keys) if is_complete else None)

    def get_page(self, page: slice) -> Paged[Row]:
        """Return the rows in `page`, with the total count if `returns_all_keys`."""
        keys = self.get_keys(page.stop + 1)
        total_count = len(keys) if self.returns_all_keys else None
        return Paged(self.get_rows(keys[page]), len(keys) > page.stop, total_count)


def build_claim_list(
    queries: IncidentQueries, to_check: bool, search: str, order: ClaimOrder, new_only: bool
) -> KeyedList[ClaimRow]:
    """Return the claims, ordered and filtered as in `ClaimQueries.list_ids`."""
    claims = queries.claims
    return KeyedList(
        lambda _: claims.list_ids(to_check, search, order, new_only), claims.get_claim_rows
    )


def build_claim_thread_list(queries: IncidentQueries, claim_id: str) -> KeyedList[Thread]:
    """Return the threads of `claim_id`, in order of arrival."""
    return KeyedList(
        lambda _: queries.claims.list_thread_ids(claim_id), queries.threads.get_threads
    )


def build_thread_list(queries: IncidentQueries, judged: bool) -> KeyedList[Thread]:
    """Return the `judged` threads by latest verdict, or else the unjudged ones by urgency."""
    return KeyedList(lambda _: queries.threads.list_ids(judged), queries.threads.get_threads)


def build_conversation_list(queries: IncidentQueries, thread_id: str) -> KeyedList[Reply]:
    """Return the posts of `thread_id`, each followed by its replies."""
    posts = queries.posts
    return KeyedList(lambda _: posts.list_conversation_ids(thread_id), posts.get_replies)


def build_alert_list(
    queries: IncidentQueries,
    state: AlertState,
    role: Role | None,
    status: AlertStatus | None = None,
) -> KeyedList[Case]:
    """Return the alerted users by priority, filtered as in `AlertQueries.list_user_ids`."""
    alerts = queries.alerts
    return KeyedList(
        lambda _: alerts.list_user_ids(state, role, status),
        # After a restart, a browser may ask for a user whose alert the replay has yet to reach.
        lambda user_ids: alerts.get_cases(list(filter(alerts.get_latest, user_ids))),
    )


def build_ranking_list(
    queries: IncidentQueries, include_challengers: bool, by: UserOrder, alerted_only: bool = False
) -> KeyedList[Profile]:
    """Return the users as `UserQueries.get_ranked_profiles` ranks them. It needs no history."""

    def get_user_ids(limit: int | None) -> list[str]:
        profiles = queries.users.get_ranked_profiles(limit, include_challengers, alerted_only, by)
        return [profile.user_id for profile in profiles]

    return KeyedList(get_user_ids, queries.users.get_profiles, returns_all_keys=False)


def build_user_post_list(queries: IncidentQueries, user_id: str) -> KeyedList[PostInContext]:
    """Return the posts of `user_id`, newest first."""
    posts = queries.posts
    return KeyedList(lambda _: posts.list_ids_by_author(user_id), posts.get_posts_in_context)


def build_neighbour_list(queries: IncidentQueries, user_id: str) -> KeyedList[Neighbour]:
    """Return the neighbours of `user_id`, highest link weight first."""
    return KeyedList(
        partial(queries.users.list_neighbour_ids, user_id),
        partial(queries.users.get_neighbours, user_id),
        returns_all_keys=False,
    )


def build_user_search_list(
    queries: IncidentQueries, search: str, match_posts: bool = True
) -> KeyedList[Profile]:
    """Return the users who match `search`, or with `match_posts` the author of a post it names."""
    query = parse_search_query(search)

    def search_user_ids(limit: int | None) -> list[str]:
        if match_posts and (author_id := queries.posts.find_author_id(query)):
            return [author_id]
        return queries.users.find_ids(query, limit or _DEFAULT_SEARCH_LIMIT)

    return KeyedList(search_user_ids, queries.users.get_profiles, returns_all_keys=False)


def build_post_search_list(queries: IncidentQueries, search: str) -> KeyedList[PostInContext]:
    """Return the post that `search` identifies, or else the posts that contain all of its terms."""
    query = parse_search_query(search)
    return KeyedList(
        lambda limit: queries.posts.search_ids(query, limit or _DEFAULT_SEARCH_LIMIT),
        queries.posts.get_posts_in_context,
        returns_all_keys=False,
    )


LISTS: dict[ListName, Callable[[IncidentQueries, ListQuery], KeyedList[Any]]] = {
    "claims": lambda queries, filters: build_claim_list(
        queries, filters.to_check, filters.q, filters.order, filters.new_only
    ),
    "claim-threads": lambda queries, filters: build_claim_thread_list(queries, filters.of),
    "threads": lambda queries, filters: build_thread_list(queries, filters.judged),
    "conversation": lambda queries, filters: build_conversation_list(queries, filters.of),
    "alerts": lambda queries, filters: build_alert_list(queries, filters.state, filters.role),
    "ranking": lambda queries, filters: build_ranking_list(
        queries, filters.challengers, filters.by
    ),
    "posts": lambda queries, filters: build_user_post_list(queries, filters.of),
    "neighbours": lambda queries, filters: build_neighbour_list(queries, filters.of),
    "found-users": lambda queries, filters: build_user_search_list(queries, filters.q),
    "found-posts": lambda queries, filters: build_post_search_list(queries, filters.q),
}
