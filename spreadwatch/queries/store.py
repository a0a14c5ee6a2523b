"""The part of a store that the queries read. `stream.store.interface.Store` implements it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.engine.results import Ranking, Totals, User
from spreadwatch.log.entries import LogEntry, LogPosition


class NotFoundError(SpreadwatchError):
    """The requested incident, user or other resource does not exist."""


class ReadOnlyMetadata(Protocol):
    """An incident's counters, the wall-clock time of its last commit, and its generation."""

    totals: Totals
    updated: float
    generation: str


class ReadOnlyLog(Protocol):
    """Each incident's log entries and post texts."""

    def read_entries(self, incident: str, position: LogPosition = ...) -> Iterator[LogEntry]: ...

    def get_texts(self, incident: str, post_ids: Sequence[str]) -> dict[str, str]: ...


class ReadOnlyStore(ReadOnlyLog, Protocol):
    """Each incident's log, metadata, users, links and rankings. `Store` documents the methods."""

    def list_incidents(self) -> list[str]: ...

    def require_metadata(self, incident: str) -> ReadOnlyMetadata: ...

    def get_users(self, incident: str, user_ids: Sequence[str]) -> list[User | None]: ...

    def get_user_incidents(self, user_id: str) -> list[str]: ...

    def get_ego_network(self, incident: str, user_id: str) -> dict[str, int]: ...

    def get_ranking(
        self, incident: str, ranking: Ranking, limit: int | None = None
    ) -> list[str]: ...
