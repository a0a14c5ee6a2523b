"""The results of `spreadwatch.run`, as frames and graphs."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd
from msgspec.structs import asdict, astuple

from spreadwatch.api.frames import build_frame_from_columns, build_frame_from_rows
from spreadwatch.core.events import Alert
from spreadwatch.model.model import Model
from spreadwatch.output.evidence_report import render_claim_report, render_user_report
from spreadwatch.queries.history.claim_ranking import ClaimOrder
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.incident.threads import ThreadRecord
from spreadwatch.queries.incident.users import Concentration, Profile, UserOrder
from spreadwatch.stream.store.interface import Store

if TYPE_CHECKING:
    import networkx

    from spreadwatch.training.fit.geometric import Data

_CLAIM_COLUMNS = (
    "claim_id text user_id created_at threads posts risk reach state verdict"
    " screen_name reposts last_hour hour_before challenge_share"
)
_CLAIM_UPDATE_COLUMNS = (
    "id sequence claim_id status created_at replay post_id text verdict risk user_id screen_name"
    " threads posts reposts reach last_hour hour_before challenge_share spreaders"
)
_NODE_ATTRIBUTES = [
    *("screen_name", "role", "score", "intensity", "posts", "alerted"),
    *("reposts_drawn", "h_index", "claim_count"),
]
NODE_FEATURES = ["score", "posts", "judged", "rumours", "replies_received", "spread", "reach"]


class Results:
    """The results of a run. Each frame is built on first access and has an `incident` column.

    `models` maps each incident to its base model. `left_out` counts skipped records by reason.
    """

    def __init__(
        self, store: Store, models: Mapping[str, Model], left_out: Mapping[str, int]
    ) -> None:
        self.left_out = dict(left_out)
        self.models = {name: model for name, model in models.items() if store.get_metadata(name)}
        self.incidents = list(self.models)
        self._queries = {
            name: IncidentQueries(store, name, model) for name, model in self.models.items()
        }

    def __repr__(self) -> str:
        statuses = [queries.get_status() for queries in self._queries.values()]
        post_count, alerted_count = (
            sum(status.posts for status in statuses),
            sum(status.alerted for status in statuses),
        )
        return (
            f"<Results of {', '.join(self.incidents)}: {post_count:,} posts,"
            f" {alerted_count:,} users alerted."
            " Its frames are scores, alerts, users, threads, claims, claim_updates and links.>"
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row per post, with its author's score when the post arrived."""
        return self._concat_incident_frames(
            lambda queries: build_frame_from_columns(queries.posts.read_scores()._asdict())
        )

    @cached_property
    def alerts(self) -> pd.DataFrame:
        """One row per alert that was raised or cleared, in order."""
        alerts = (
            alert for queries in self._queries.values() for alert in queries.alerts.read_all()
        )
        return build_frame_from_rows(Alert.__struct_fields__, map(astuple, alerts))

    @cached_property
    def users(self) -> pd.DataFrame:
        """One row per user at the end of the run, by score, then users who were only replied to."""
        return self._concat_incident_frames(
            lambda queries: build_frame_from_rows(
                Profile.__struct_fields__, map(astuple, queries.users.get_all_profiles())
            )
        )

    @cached_property
    def threads(self) -> pd.DataFrame:
        """One row per thread, in order of arrival, with its opening post."""
        return self._concat_incident_frames(
            lambda queries: build_frame_from_rows(
                ThreadRecord._fields, queries.threads.get_all_records()
            )
        )

    @cached_property
    def claims(self) -> pd.DataFrame:
        """One row per claim, ranked by risk and spread. Its user is its source."""
        return self.rank_claims()

    @cached_property
    def claim_updates(self) -> pd.DataFrame:
        """One row per time that a claim was new, surging or judged, in order."""
        return self._concat_incident_frames(_build_claim_updates_frame)

    @cached_property
    def links(self) -> pd.DataFrame:
        """One row per link from a post's author to another author.

        A post links to its parent's author, and to its thread's author if that is someone else.
        """
        return self._concat_incident_frames(
            lambda queries: build_frame_from_columns(queries.graph.get_directed_links()._asdict())
        )

    def rank_claims(
        self, by: ClaimOrder = "urgency", *, to_check: bool = False, new: bool = False
    ) -> pd.DataFrame:
        """Return rows of `claims`, as the `claims` command's options select and order them."""
        _check_order(by, get_args(ClaimOrder))
        return self._concat_incident_frames(
            lambda queries: _build_claims_frame(
                queries, queries.claims.list_ids(to_check, "", by, new)
            )
        )

    def get_concentration(
        self, incident: str | None = None, *, by: UserOrder = "reposts", limit: int = 10
    ) -> Concentration | None:
        """Return the part of the rumour reposts that the top `limit` users drew, or None."""
        _check_order(by, get_args(UserOrder))
        return self._queries[self._resolve_incident(incident)].users.get_concentration(by, limit)

    def render_report(
        self, incident: str | None = None, *, user: str | None = None, claim: str | None = None
    ) -> str:
        """Return the HTML evidence on `user`, an id or a handle, or on `claim`, any post's id."""
        queries = self._queries[self._resolve_incident(incident)]
        if claim and not user:
            return render_claim_report(queries, claim)
        if claim or not user:
            raise ValueError("give exactly one of `user` and `claim`")
        if not queries.users.get_profiles([user]):
            user = queries.users.find_id_by_handle(user.removeprefix("@")) or user
        return render_user_report(queries, user)

    def to_networkx(self, incident: str | None = None, directed: bool = False) -> networkx.Graph:
        """Return the reply graph of `incident`, weighted by reply count.

        If `directed`, return a multigraph with one edge per row of `links` instead.
        """
        import networkx

        users, links = self._get_graph_frames(incident)
        graph = networkx.MultiDiGraph() if directed else networkx.Graph()
        for user_id, *values in users[["user_id", *_NODE_ATTRIBUTES]].itertuples(index=False):
            graph.add_node(
                user_id,
                **{
                    name: value
                    for name, value in zip(_NODE_ATTRIBUTES, values, strict=True)
                    if pd.notna(value)
                },
            )
        if directed:
            edge_attributes = links.drop(columns=["incident", "source", "target"]).to_dict(
                "records"
            )
            graph.add_edges_from(
                zip(links["source"], links["target"], edge_attributes, strict=True)
            )
        else:
            graph.add_weighted_edges_from(
                self._queries[self._resolve_incident(incident)].graph.iter_weighted_links()
            )
        return graph

    def to_torch_geometric(self, incident: str | None = None, directed: bool = False) -> Data:
        """Return the reply graph of `incident` as PyTorch Geometric `Data`.

        Node i is row i of the incident's `users`, and `x` holds its final `NODE_FEATURES`. An
        undirected graph has each edge in both directions, with `edge_weight`. A `directed` graph
        has `time`, in Unix seconds, and `thread_id`.
        """
        import torch

        from spreadwatch.training.fit.geometric import Data, to_undirected

        users, links = self._get_graph_frames(incident)
        user_ids = pd.Index(users["user_id"])
        edge_index = torch.tensor(
            np.array(
                [
                    user_ids.get_indexer(pd.Index(links[endpoint]))
                    for endpoint in ("source", "target")
                ]
            )
        )
        node_features = torch.tensor(users[NODE_FEATURES].fillna(0).to_numpy(np.float32))
        if directed:
            edge_times = torch.tensor(
                links["created_at"].to_numpy("datetime64[s]").astype(np.int64)
            )
            return Data(
                node_features,
                edge_index,
                time=edge_times,
                user_id=list(user_ids),
                thread_id=list(links["thread_id"]),
            )
        edge_index, weights = to_undirected(edge_index, torch.ones(len(links)), len(user_ids))
        return Data(node_features, edge_index, edge_weight=weights, user_id=list(user_ids))

    def _resolve_incident(self, incident: str | None) -> str:
        """Return `incident`, or the only incident if it is None. Otherwise raise ValueError."""
        if incident in self.incidents or (incident is None and len(self.incidents) == 1):
            return incident or self.incidents[0]
        raise ValueError(f"this is of one incident; give one of: {', '.join(self.incidents)}")

    def _get_graph_frames(self, incident: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the rows of `users` and of `links` that belong to `incident`."""
        name = self._resolve_incident(incident)
        users, links = (frame[frame["incident"] == name] for frame in (self.users, self.links))
        return users, links

    def _concat_incident_frames(
        self, build_frame: Callable[[IncidentQueries], pd.DataFrame]
    ) -> pd.DataFrame:
        """Concatenate `build_frame(queries)` for all incidents, adding an `incident` column."""
        frames = [build_frame(self._queries[incident]) for incident in self.incidents]
        for incident, frame in zip(self.incidents, frames, strict=True):
            frame.insert(0, "incident", pd.Series(incident, frame.index, dtype="string"))
        return pd.concat(frames, ignore_index=True)


def _check_order(by: str, orders: tuple[str, ...]) -> None:
    if by not in orders:
        raise ValueError(f"`by` is {by!r}; give one of: {', '.join(orders)}")


def _build_claims_frame(queries: IncidentQueries, claim_ids: list[str]) -> pd.DataFrame:
    rows = (
        (
            *(claim.claim_id, claim.wording, claim.source and claim.source.user_id),
            *(claim.first_post.time, len(claim.threads), claim.posts, claim.risk, claim.reach),
            *(claim.state, next(iter(claim.verdicts), None)),
            *(claim.source and claim.source.screen_name, claim.reposts),
            *(claim.last_hour, claim.hour_before, claim.challenge_share),
        )
        for claim in queries.claims.get_claims(claim_ids)
    )
    return build_frame_from_rows(_CLAIM_COLUMNS.split(), rows)


def _build_claim_updates_frame(queries: IncidentQueries) -> pd.DataFrame:
    """Return the claim updates, each with its post's text, and its source as its user."""
    updates, columns = queries.alerts.read_claim_updates(), _CLAIM_UPDATE_COLUMNS.split()
    texts = queries.posts.read_texts([update.post_id for update in updates])
    records = (
        asdict(update)
        | (asdict(update.source) if update.source else {})
        | {"text": texts.get(update.post_id), "spreaders": list(map(asdict, update.spreaders))}
        for update in updates
    )
    return build_frame_from_rows(columns, (list(map(record.get, columns)) for record in records))
