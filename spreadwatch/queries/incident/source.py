"""The data that all of an incident's queries read."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from spreadwatch.core.events import FactCheck
from spreadwatch.log.decoder import restore_copied_text
from spreadwatch.log.entries import LogEntry
from spreadwatch.queries.incident.pending_decisions import PendingDecisions
from spreadwatch.queries.restoration import restore_engine
from spreadwatch.queries.store import NotFoundError, ReadOnlyMetadata, ReadOnlyStore
lazy from spreadwatch.model.model import Model
lazy from spreadwatch.queries.history import IncidentHistory


class IncidentSource:
    """One incident's stored state, its history, and the decisions that are not in its log yet."""

    def __init__(self, store: ReadOnlyStore, incident: str, base_model: Model | None) -> None:
        self.store, self.incident, self._base_model = store, incident, base_model
        self.pending_decisions = PendingDecisions()

    @property
    def base_model(self) -> Model:
        assert self._base_model, f"this query on {self.incident!r} requires `base_model`"
        return self._base_model

    @cached_property
    def history(self) -> IncidentHistory:
        """The engine with its indexes, which is restored from the whole log on first access."""
        restore_engine(self.store, history := IncidentHistory(self.incident, self.base_model))
        return history

    def require_metadata(self) -> ReadOnlyMetadata:
        """Return the incident's metadata, or raise `NotFoundError`."""
        return self.store.require_metadata(self.incident)

    def read_entries(self) -> Iterator[LogEntry]:
        return self.store.read_entries(self.incident)

    def get_texts(self, post_ids: Sequence[str]) -> dict[str, str]:
        return self.store.get_texts(self.incident, post_ids)

    def restore_fact_check_text(self, fact_check: FactCheck) -> FactCheck:
        """Return `fact_check` with the stored text of the post that it copies, if it copies one."""
        post_ids = [fact_check.post_id] if fact_check.post_id else []
        return restore_copied_text(fact_check, self.store.get_texts(fact_check.incident, post_ids))

    def make_not_found_error(self, noun: str, unknown_id: str) -> NotFoundError:
        """Return the error for `unknown_id`. `noun` is what it should identify, such as "user"."""
        return NotFoundError(f"unknown {noun} {unknown_id!r} in {self.incident!r}")
