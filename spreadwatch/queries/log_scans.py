"""Incremental scans of a log, for queries about a feed's other days. They need no engine."""

from abc import ABC, abstractmethod
from typing import override

from spreadwatch.core.events import Review
from spreadwatch.log.entries import LOG_START, LogEntry
from spreadwatch.queries.search_query import SearchQuery
from spreadwatch.queries.store import ReadOnlyLog


class LogScan(ABC):
    """A result that is computed from the log of `incident`, and resumes at `log_position`."""

    def __init__(self, store: ReadOnlyLog, incident: str) -> None:
        self._store, self._incident, self.log_position = store, incident, LOG_START

    def apply_entry(self, entry: LogEntry) -> None:
        """Scan `entry`, which must start at `log_position`, and advance past it."""
        self._scan_entry(entry)
        self.log_position = entry.stop

    def is_final(self) -> bool:
        """Return whether further entries need no scan."""
        return False

    def is_stale(self) -> bool:
        """Return whether the result depends on a text that has since been deleted."""
        return False

    @abstractmethod
    def _scan_entry(self, entry: LogEntry) -> None: ...


class ReviewScan(LogScan):
    """Collects the reviews that took effect."""

    def __init__(self, store: ReadOnlyLog, incident: str) -> None:
        super().__init__(store, incident)
        self.reviews_by_user: dict[str, list[Review]] = {}  # oldest first

    @override
    def _scan_entry(self, entry: LogEntry) -> None:
        for event in entry.get_non_posts_by_row().values():
            if type(event) is Review:
                self.reviews_by_user.setdefault(event.user_id, []).append(event)


class SearchScan(LogScan):
    """Finds whether any user or post matches `query`. It stops at the first match."""

    def __init__(self, store: ReadOnlyLog, incident: str, query: SearchQuery) -> None:
        super().__init__(store, incident)
        self._query, self.has_match = query, False
        self._matching_text_id: str | None = None  # set if the match is in a post's text

    @override
    def is_final(self) -> bool:
        return self.has_match

    @override
    def is_stale(self) -> bool:
        text_id = self._matching_text_id
        return text_id is not None and not self._store.get_texts(self._incident, [text_id])

    @override
    def _scan_entry(self, entry: LogEntry) -> None:
        query, events = self._query, entry.events
        posts = zip(events.post_ids, events.screen_names, strict=True)
        self.has_match = (
            any(map(query.matches_user_id, events.new_user_ids))
            or any(map(query.matches_screen_name, filter(None, set(events.screen_names))))
            or any(map(query.matches_screen_name, {name for _, name in events.parent_screen_names}))
            or any(post_id and query.matches_post(post_id, name) for post_id, name in posts)
        )
        if self.has_match:
            return
        for post_id, text in self._store.get_texts(self._incident, entry.post_ids).items():
            if query.matches_text(text):
                self.has_match, self._matching_text_id = True, post_id
                return
