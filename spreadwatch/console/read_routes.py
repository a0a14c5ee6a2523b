"""The read-only API routes."""

import time
from typing import Annotated, Any

from fastapi import Query
from msgspec.structs import asdict
from pydantic import Field

from spreadwatch.console import lists, schemas
from spreadwatch.console.backend import Backend
from spreadwatch.console.day_cache import list_feed_days
from spreadwatch.console.ego_layout import compute_ego_layout
from spreadwatch.console.lists import LISTS, ListQuery
from spreadwatch.console.routing import BackendDependency, Pagination, Router
from spreadwatch.console.schemas import Paged
from spreadwatch.console.trust import list_trust_statuses
from spreadwatch.core.events import Alert, FactCheck, Role
from spreadwatch.queries.history.claim_ranking import ClaimOrder
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.incident.alerts import AlertStatus
from spreadwatch.queries.incident.claims import Claim, ClaimSpread
from spreadwatch.queries.incident.judging import Judging
from spreadwatch.queries.incident.posts import PostInContext
from spreadwatch.queries.incident.status import Status
from spreadwatch.queries.incident.threads import Thread
from spreadwatch.queries.incident.users import Concentration, Profile, UserOrder
from spreadwatch.queries.search_query import parse_search_query

router = Router()
# The sizes of the parts of the user view.
_MAX_SCORE_POINTS = 500
_MAX_USER_ALERTS = 20
_MAX_LAYOUT_NEIGHBOURS = 24
_MAX_LISTED_NEIGHBOURS = 40
_MAX_EVIDENCE_POSTS = 5


# A request for the first `limit` keys of a list.
class ListKeysQuery(ListQuery):
    limit: int = Field(500, ge=1, le=1_000_000)


# A request for the rows of a list that have `keys`.
class SomeRows(ListQuery):
    keys: Annotated[tuple[str, ...], Field(max_length=200)]


@router.register_json_route("/incidents")
def list_incidents(backend: BackendDependency, page: Pagination) -> Paged[Status]:
    """The incidents, by name."""
    names = backend.store.list_incidents()
    statuses = [
        IncidentQueries(backend.store, name).get_status()
        for name in names[page]
        if backend.store.get_metadata(name)
    ]
    return Paged(statuses, page.stop < len(names), len(names))


def _build_incident_status(backend: Backend, incident: str) -> schemas.Pulse:
    """Return the counts, lag and idle time of `incident`, without loading its history."""
    queries = IncidentQueries(backend.store, incident)
    idle_seconds = round(max(time.time() - queries.get_commit_time(), 0))
    newest_day = next(iter(list_feed_days(backend.store, incident)), incident)
    return schemas.Pulse(
        queries.get_status(),
        backend.get_lag(incident),
        idle_seconds,
        backend.replay_ended.is_set(),
        queries.get_generation(),
        None if newest_day == incident else newest_day,
    )


@router.register_json_route("/pulse")
def get_incident_status(backend: BackendDependency, incident: str) -> schemas.Pulse:
    """An incident's counts and lag. It answers at once, also while the incident is being opened."""
    return _build_incident_status(backend, incident)


@router.register_json_route("/incident")
def get_incident_overview(backend: BackendDependency, incident: str) -> schemas.Overview:
    """An incident's counts, model and lag, and its posts and alerts over time."""
    with backend.open_incident(incident) as queries:
        cards = reversed(backend.get_refresh_cards(incident))
        refreshes = [
            schemas.Refresh(card.version, card.format_metrics(), card.figures) for card in cards
        ]
        status_fields = asdict(_build_incident_status(backend, incident))
        return schemas.Overview(
            **status_fields,
            activity=queries.get_activity(),
            refreshes=refreshes,
            alerts=queries.alerts.count_users_by_state(),
        )


@router.register_json_route("/order")
def get_list_keys(
    backend: BackendDependency, query: Annotated[ListKeysQuery, Query()]
) -> schemas.Order:
    """The keys of one of the console's lists, as it is ordered now."""
    with backend.open_incident(query.incident) as queries:
        return LISTS[query.list](queries, query).get_order(query.limit)


@router.register_json_route("/rows", "POST")
def get_list_rows(backend: BackendDependency, query: SomeRows) -> list[Any]:
    """The rows with these keys as they stand now, whether or not the list still holds them."""
    with backend.open_incident(query.incident) as queries:
        rows = LISTS[query.list](queries, query).get_rows(query.keys)
    if query.list != "alerts":
        return rows
    reviews = backend.day_cache.get_earlier_reviews(query.incident, query.keys)
    return [
        schemas.AlertRow(**asdict(case), earlier_reviews=reviews[case.user.user_id])
        for case in rows
    ]


@router.register_json_route("/alerts")
def list_alerts(
    backend: BackendDependency,
    incident: str,
    page: Pagination,
    status: AlertStatus | None = None,
    role: Role | None = None,
) -> Paged[Alert]:
    """Each user's latest alert, by priority. `role` is the one that they have now."""
    with backend.open_incident(incident) as queries:
        cases = lists.build_alert_list(queries, "any", role, status).get_page(page)
    return Paged([case.alert for case in cases.items if case.alert], cases.more, cases.total)


@router.register_json_route("/ranking")
def list_ranked_users(
    backend: BackendDependency,
    incident: str,
    page: Pagination,
    challengers: bool = False,
    alerted: bool = False,
    by: UserOrder = "score",
) -> Paged[Profile]:
    """Users in the order `by`, as `top` gives them. With `alerted`, priority replaces score."""
    queries = IncidentQueries(backend.store, incident)  # does not wait for the history to load
    return lists.build_ranking_list(queries, challengers, by, alerted).get_page(page)


@router.register_json_route("/concentration")
def get_concentration(
    backend: BackendDependency,
    incident: str,
    by: UserOrder = "reposts",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 10,
) -> Concentration | None:
    """The share of the rumour reposts that the first `limit` users drew; null if they drew none."""
    return IncidentQueries(backend.store, incident).users.get_concentration(by, limit)


@router.register_json_route("/trust")
def list_trusted_users(backend: BackendDependency, incident: str) -> list[schemas.TrustStatus]:
    """Each user who is or was trusted, with people's decisions on that, pending ones included."""
    return list_trust_statuses(backend, incident)


@router.register_json_route("/search")
def search_users(
    backend: BackendDependency,
    incident: str,
    q: Annotated[str, Query(min_length=1)],
    page: Pagination,
) -> Paged[Profile]:
    """Users whose screen name or id holds `q`, which may be a mention or a profile's URL."""
    with backend.open_incident(incident) as queries:
        return lists.build_user_search_list(queries, q, match_posts=False).get_page(page)


@router.register_json_route("/other-days")
def search_other_days(backend: BackendDependency, incident: str, q: str = "") -> schemas.DayMatches:
    """The other days of an incident's feed in which a user, a claim or a post matches `q`."""
    backend.store.require_metadata(incident)
    return backend.day_cache.search_other_days(incident, parse_search_query(q))


@router.register_json_route("/user")
def get_user_detail(backend: BackendDependency, incident: str, user: str) -> schemas.UserDetail:
    """A user's counts, scores over time, alerts and evidence, and their 40 heaviest neighbours."""
    earlier_reviews = backend.day_cache.get_earlier_reviews(incident, [user])[user]
    with backend.open_incident(incident) as queries:
        queries.users.require_user(user)
        ego = queries.users.get_ego(user, _MAX_LISTED_NEIGHBOURS)
        drawn_ids = [neighbour.user_id for neighbour in ego.ego_network[:_MAX_LAYOUT_NEIGHBOURS]]
        return schemas.UserDetail(
            ego,
            queries.users.get_scores(user, _MAX_SCORE_POINTS),
            queries.alerts.get_user_alerts(user, _MAX_USER_ALERTS),
            compute_ego_layout(user, drawn_ids, queries.graph.iter_weighted_links(drawn_ids)),
            queries.users.list_other_incidents(user),
            queries.alerts.get_cases([user], _MAX_EVIDENCE_POSTS)[0],
            earlier_reviews,
        )


@router.register_json_route("/posts")
def list_user_posts(
    backend: BackendDependency, incident: str, user: str, page: Pagination
) -> Paged[PostInContext]:
    """A user's posts, newest first, each with its parent and thread."""
    with backend.open_incident(incident) as queries:
        queries.users.require_user(user)
        return lists.build_user_post_list(queries, user).get_page(page)


@router.register_json_route("/threads")
def list_threads(
    backend: BackendDependency, incident: str, page: Pagination, judged: bool = False
) -> Paged[Thread]:
    """Unjudged threads by urgency, or judged ones by their latest verdict."""
    with backend.open_incident(incident) as queries:
        return lists.build_thread_list(queries, judged).get_page(page)


@router.register_json_route("/thread")
def get_thread(backend: BackendDependency, incident: str, thread: str) -> Thread:
    """The thread that has this id, or a post with it, and each verdict that it has had."""
    with backend.open_incident(incident) as queries:
        return queries.threads.get_threads([queries.threads.require_id(thread)])[0]


@router.register_json_route("/claims")
def list_claims(
    backend: BackendDependency,
    incident: str,
    page: Pagination,
    to_check: bool = False,
    q: str = "",
    order: ClaimOrder = "urgency",
    new_only: bool = False,
) -> Paged[Claim]:
    """Claims in `order`: all, or those with unjudged threads, with some words, or that are new."""
    with backend.open_incident(incident) as queries:
        rows = lists.build_claim_list(queries, to_check, q, order, new_only).get_page(page)
    return Paged([row.claim for row in rows.items], rows.more, rows.total)


@router.register_json_route("/claim")
def get_thread_claim(backend: BackendDependency, incident: str, thread: str) -> Claim:
    """The claim of a thread or post, with the words of each of its threads."""
    with backend.open_incident(incident) as queries:
        return queries.claims.get_thread_claim(queries.threads.require_id(thread))


@router.register_json_route("/spread")
def get_claim_spread(backend: BackendDependency, incident: str, claim: str) -> ClaimSpread:
    """A claim's posts over time and by thread, with marks for its verdicts and denials."""
    with backend.open_incident(incident) as queries:
        return queries.claims.get_spread(claim)


@router.register_json_route("/judging")
def get_claim_judging(backend: BackendDependency, incident: str, claim: str) -> Judging:
    """Every thread of a claim, each verdict with the threads that it covered, and fact-checks."""
    with backend.open_incident(incident) as queries:
        return queries.judging.get_judging(claim)


@router.register_json_route("/fact-checks")
def list_fact_checks(backend: BackendDependency, incident: str, thread: str) -> list[FactCheck]:
    """The fact-checks that match a thread, the best first."""
    with backend.open_incident(incident) as queries:
        return queries.threads.find_fact_checks([queries.threads.require_id(thread)])
