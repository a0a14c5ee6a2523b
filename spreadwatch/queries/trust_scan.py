"""Finds in a log the decisions to trust users, and their anchor posts. It needs no engine."""

from collections.abc import Iterable
from typing import override

import numpy as np

from spreadwatch.core.events import Trust
from spreadwatch.log.entries import LogEntry
from spreadwatch.log.id_tables import IdTables
from spreadwatch.log.schema import NONE
from spreadwatch.queries.log_scans import LogScan
from spreadwatch.queries.store import ReadOnlyLog


class TrustScan(LogScan):
    """Collects the `Trust` events, and the ids to which placeholder users were joined."""

    def __init__(self, store: ReadOnlyLog, incident: str) -> None:
        super().__init__(store, incident)
        self.events: list[Trust] = []  # in log order, including those with no effect
        self._joined_ids: dict[str, str] = {}  # by placeholder id
        self._ids = IdTables()

    def resolve_user_id(self, user_id: str) -> str:
        """Return the id to which the placeholder `user_id` was joined, or else `user_id`."""
        return self._joined_ids.get(user_id, user_id)

    @override
    def _scan_entry(self, entry: LogEntry) -> None:
        self._ids.add_entry(entry)
        user_ids = self._ids.user_ids
        for _, placeholder_index, user_index in entry.events.user_joins:
            self._joined_ids[user_ids[placeholder_index]] = user_ids[user_index]
        self.events += [event for _, event in entry.events.non_posts if type(event) is Trust]


def find_first_mention_id(log: Iterable[LogEntry], user_id: str) -> str | None:
    """Return the id of the first post in `log` whose author or parent's author is `user_id`."""
    user_index = None
    for entry in log:
        events, rows = entry.events, entry.get_rows()
        if user_index is None and user_id in events.new_user_ids:
            user_index = entry.start.user_count + events.new_user_ids.index(user_id)
        if user_index is not None:
            is_mention = (rows["user"] == user_index) | (rows["parent_user"] == user_index)
            if len(row_indices := np.flatnonzero(is_mention & (rows["user"] != NONE))):
                return events.post_ids[row_indices[0]]
    return None
