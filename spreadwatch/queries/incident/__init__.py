"""The read model of one incident, for the console, the commands, the frames and the reports.

The names, fields and docstrings of this package's structs are part of the JSON API and its OpenAPI
schema. Most topics are imported lazily, since they load numba, which `status`, `top` and `user` do
not need.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from operator import not_

from spreadwatch.core.events import NonPost
from spreadwatch.queries.incident.activity import Activity, compute_activity
from spreadwatch.queries.incident.pending_decisions import PendingDecisions
from spreadwatch.queries.incident.source import IncidentSource
from spreadwatch.queries.incident.status import Status, build_status
from spreadwatch.queries.incident.users import UserQueries
from spreadwatch.queries.restoration import restore_engine
from spreadwatch.queries.store import ReadOnlyStore
lazy from spreadwatch.model.model import Model
lazy from spreadwatch.queries.incident.alerts import AlertQueries
lazy from spreadwatch.queries.incident.claims import ClaimQueries
lazy from spreadwatch.queries.incident.evidence import EvidenceQueries
lazy from spreadwatch.queries.incident.graph import GraphQueries
lazy from spreadwatch.queries.incident.judging import JudgingQueries
lazy from spreadwatch.queries.incident.posts import PostQueries
lazy from spreadwatch.queries.incident.threads import ThreadQueries


class IncidentQueries:
    """Every query about `incident` in `store`, grouped by topic, as in `queries.users.get_ego`.

    The first query that needs the history restores it from the log with `base_model`, which may be
    None if there is no such query. The history then changes only in `update_history`, whereas the
    store is read anew each time. A query that takes a sequence of ids skips the unknown ones.
    """

    def __init__(
        self, store: ReadOnlyStore, incident: str, base_model: Model | None = None
    ) -> None:
        self.incident = incident
        self._source = IncidentSource(store, incident, base_model)

    @property
    def base_model(self) -> Model:
        return self._source.base_model

    @cached_property
    def users(self) -> UserQueries:
        return UserQueries(self._source)

    @cached_property
    def graph(self) -> GraphQueries:
        return GraphQueries(self._source)

    @cached_property
    def threads(self) -> ThreadQueries:
        return ThreadQueries(self._source)

    @cached_property
    def posts(self) -> PostQueries:
        return PostQueries(self._source, self.threads)

    @cached_property
    def claims(self) -> ClaimQueries:
        return ClaimQueries(self._source, self.threads)

    @cached_property
    def judging(self) -> JudgingQueries:
        return JudgingQueries(self._source, self.threads)

    @cached_property
    def alerts(self) -> AlertQueries:
        return AlertQueries(self._source, self.users, self.posts)

    @cached_property
    def evidence(self) -> EvidenceQueries:
        return EvidenceQueries(self._source, self.threads, self.claims, self.alerts)

    def get_status(self) -> Status:
        """Return the incident's totals, or raise `NotFoundError`."""
        return build_status(self.incident, self._source.require_metadata().totals)

    def get_commit_time(self) -> float:
        """Return the wall-clock time of the incident's last commit, in seconds since 1970."""
        return self._source.require_metadata().updated

    def get_generation(self) -> str:
        """Return an id that changes when the incident is deleted and replayed again."""
        return self._source.require_metadata().generation

    def get_activity(self) -> Activity:
        """Return the counts of posts and raised alerts in each time bucket."""
        history = self._source.history
        return compute_activity(history.get_post_times(), history.get_alert_times())

    def update_history(self) -> None:
        """Apply the log's new entries to the history, restoring it first if necessary.

        Raise `StaleStateError` if the log was recreated since the history last read it.
        """
        restore_engine(self._source.store, self._source.history)

    def set_pending_decisions[EventT: NonPost](self, events: Sequence[EventT]) -> list[EventT]:
        """Show as pending those of `events` that the history lacks, and return the others."""
        is_applied = list(map(self._source.history.engine.has_logged_event, events))
        self._source.pending_decisions = PendingDecisions(compress(events, map(not_, is_applied)))
        return list(compress(events, is_applied))
