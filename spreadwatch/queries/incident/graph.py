"""Queries about the reply graph."""

from collections.abc import Collection, Iterator

from spreadwatch.queries.history.views import ReplyColumns
from spreadwatch.queries.incident.source import IncidentSource


class GraphQueries:
    """Queries about the reply graph. Each result is a snapshot of the history."""

    def __init__(self, source: IncidentSource) -> None:
        self._source = source

    def list_user_ids(self) -> list[str]:
        """Return the id of every node, in order of arrival."""
        return self._source.history.list_user_ids()

    def get_directed_links(self) -> ReplyColumns:
        """Return every link from a post's author to another user, without merging repeats."""
        return self._source.history.get_replies()

    def iter_weighted_links(
        self, user_ids: Collection[str] | None = None
    ) -> Iterator[tuple[str, str, int]]:
        """Return (user id, user id, reply count) for each linked pair, within any `user_ids`."""
        return self._source.history.iter_links(user_ids)
