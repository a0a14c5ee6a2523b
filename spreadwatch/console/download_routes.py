"""The API routes that return file downloads."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from msgspec.structs import astuple

from spreadwatch.console.csv_rows import CSV_COLUMNS
from spreadwatch.console.lists import LISTS, ListQuery
from spreadwatch.console.routing import BackendDependency, Router
from spreadwatch.console.write_up import render_write_up
from spreadwatch.core.errors import InvalidEventError
from spreadwatch.core.events import Alert
from spreadwatch.core.text import truncate_text
from spreadwatch.log.erasure.identity import is_placeholder_user
from spreadwatch.output.evidence_report import render_claim_report, render_user_report
from spreadwatch.output.exports import format_csv_lines, format_graphml_lines, iterate_reply_edges
from spreadwatch.output.provenance import build_provenance
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.incident.users import Profile, UserOrder

router = Router()
_NODE_FIELDS = {"screen_name": str, "role": str, "score": float, "intensity": float, "posts": int}
_NODE_FIELDS |= {"reposts_drawn": int, "h_index": int, "claim_count": int}
_BATCH_SIZE = 1000  # rows per query, and lines per chunk of a response
_MAX_FILENAME_PREFIX_LENGTH = 100
_MAX_FILENAME_ID_LENGTH = 40


class ListDownloadQuery(ListQuery):
    """A list's name and filters, and whether its file is formatted for Excel."""

    excel: bool = False


@router.get("/export/list.csv")
def export_list(
    backend: BackendDependency, query: Annotated[ListDownloadQuery, Query()]
) -> Response:
    """The whole list of claims, of alerts or of the ranking, as it is filtered."""
    build_list = LISTS[query.list]
    if not (columns := CSV_COLUMNS.get(query.list)):
        raise InvalidEventError(f"the list {query.list} has no download")
    with backend.open_incident(query.incident) as queries:
        keys = build_list(queries, query).get_keys(None)

    def iter_csv_rows() -> Iterator[list[object]]:
        for key_batch in _iter_batches(keys):
            with backend.open_incident(query.incident) as queries:
                rows = build_list(queries, query).get_rows(key_batch)
            yield from ([get_value(row) for get_value in columns.values()] for row in rows)

    lines = format_csv_lines(list(columns), iter_csv_rows(), query.excel)
    return _build_download_response(query.incident, _build_list_filename(query), "text/csv", lines)


@router.get("/export/alerts.csv")
def export_alerts(backend: BackendDependency, incident: str, excel: bool = False) -> Response:
    """Every record of the alerts topic, in order."""
    alerts = IncidentQueries(backend.store, incident).alerts.read_all()
    lines = format_csv_lines(Alert.__struct_fields__, map(astuple, alerts), excel)
    return _build_download_response(incident, "alert-log.csv", "text/csv", lines)


@router.get("/export/ranking.csv")
def export_ranking(
    backend: BackendDependency,
    incident: str,
    challengers: bool = False,
    excel: bool = False,
    by: UserOrder = "score",
) -> Response:
    """Every user by score, or those who drew a rumour repost by reposts or h-index."""
    profiles = IncidentQueries(backend.store, incident).users.get_ranked_profiles(
        None, challengers, by=by
    )
    lines = format_csv_lines(Profile.__struct_fields__, map(astuple, profiles), excel)
    filename = _build_list_filename(
        ListQuery(incident=incident, list="ranking", challengers=challengers, by=by)
    )
    return _build_download_response(incident, filename, "text/csv", lines)


@router.get("/export/graph.graphml")
def export_graph(
    backend: BackendDependency, incident: str, challengers: bool = True, directed: bool = False
) -> Response:
    """The reply graph, with each user's role and score. If `directed`, each reply is an edge."""
    with backend.open_incident(incident) as queries:
        graph = queries.graph
        user_ids = graph.list_user_ids()
        edges = (
            iterate_reply_edges(graph.get_directed_links())
            if directed
            else graph.iter_weighted_links()
        )
    node_ids = set()

    def iter_nodes() -> Iterator[tuple[str, list[object]]]:
        """Yield each exported user's id and attributes, and add the id to `node_ids`."""
        for id_batch in _iter_batches(user_ids):
            for profile in queries.users.get_profiles(id_batch):
                if challengers or profile.role != "challenger":
                    node_ids.add(profile.user_id)
                    yield profile.user_id, [getattr(profile, field) for field in _NODE_FIELDS]

    # Lazy: `node_ids` is complete only after the nodes have been written.
    exported_edges = (edge for edge in edges if edge[0] in node_ids and edge[1] in node_ids)
    lines = format_graphml_lines(_NODE_FIELDS, iter_nodes(), exported_edges, directed)
    filename = f"graph{'-directed' * directed}{'-without-challengers' * (not challengers)}.graphml"
    return _build_download_response(incident, filename, "application/graphml+xml", lines)


@router.get("/export/report.html")
def export_report(backend: BackendDependency, incident: str) -> Response:
    """The write-up, as one page that needs nothing else."""
    with backend.open_incident(incident) as queries:
        provenance = build_provenance([f"stored:{incident}"], "the console's write-up")
        page = render_write_up([queries], provenance)
    return _build_download_response(incident, "report.html", "text/html", [page])


@router.get("/export/user.html")
def export_user_report(backend: BackendDependency, incident: str, user: str) -> Response:
    """The evidence on one account, as one page that needs nothing else."""
    with backend.open_incident(incident) as queries:
        page = render_user_report(queries, user)
        (profile,) = queries.users.get_profiles([user])
    name = profile.screen_name or ("unnamed" if is_placeholder_user(user) else user)
    filename = f"user-{truncate_text(name, _MAX_FILENAME_ID_LENGTH)}.html"
    return _build_download_response(incident, filename, "text/html", [page])


@router.get("/export/claim.html")
def export_claim_report(backend: BackendDependency, incident: str, claim: str) -> Response:
    """The evidence on one claim, as one page that needs nothing else."""
    with backend.open_incident(incident) as queries:
        page = render_claim_report(queries, claim)
    filename = f"claim-{claim[-_MAX_FILENAME_ID_LENGTH:]}.html"  # the end of a URI identifies it
    return _build_download_response(incident, filename, "text/html", [page])


def _build_list_filename(query: ListQuery) -> str:
    """Return a file name that gives the list of `query` and the filters that apply to it."""
    filters_by_list: dict[str, list[str | None]] = {
        "alerts": [query.state.replace(" ", "-"), query.role],
        "claims": [
            "to-check" * query.to_check,
            "new" * query.new_only,
            "search" * bool(query.q.strip()),
            f"by-{query.order}" * (query.order != "urgency"),
        ],
        "ranking": [
            "with-challengers" * query.challengers,
            f"by-{query.by}" * (query.by != "score"),
        ],
    }
    return "-".join(filter(None, [query.list, *filters_by_list[query.list]])) + ".csv"


def _iter_batches(strings: Iterable[str]) -> Iterator[list[str]]:
    """Return an iterator over `strings` in lists of at most `_BATCH_SIZE`."""
    iterator = iter(strings)
    return iter(lambda: list(islice(iterator, _BATCH_SIZE)), [])


def _build_download_response(
    incident: str, filename: str, media_type: str, lines: Iterable[str]
) -> Response:
    """Return a response that streams `lines` as an attachment named INCIDENT-FILENAME."""
    encoded_name = quote(
        f"{truncate_text(incident, _MAX_FILENAME_PREFIX_LENGTH)}-{filename}", safe=""
    )
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{encoded_name}"}
    return StreamingResponse(
        map("".join, _iter_batches(lines)), media_type=media_type, headers=headers
    )
