"""The base class of the read models, which wrap an engine and index each entry that it applies."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from spreadwatch.core.events import Event
from spreadwatch.engine.engine import Engine
from spreadwatch.engine.results import BatchResult
from spreadwatch.log.entries import LogEntry, LogPosition
from spreadwatch.model.model import Model


class EngineWrapper(ABC):
    """A wrapper that mirrors the mutating methods of `Engine`, and indexes each resulting entry.

    Callers may read `engine` directly, but must change it only through these methods.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine, self.incident = engine, engine.incident

    @property
    def model(self) -> Model:
        return self.engine.model

    @property
    def log_position(self) -> LogPosition:
        return self.engine.log_position

    def set_model(self, model: Model) -> None:
        self.engine.set_model(model)

    def process(self, events: Iterable[Event]) -> LogEntry:
        self._index_entry(entry := self.engine.process(events))
        return entry

    def process_batch(self, events: Iterable[Event]) -> BatchResult:
        result = self.engine.process_batch(events)
        self._index_entry(result.entry)
        return result

    def restore_entry(self, entry: LogEntry, texts: Mapping[str, str] | None = None) -> LogEntry:
        self._index_entry(entry := self.engine.restore_entry(entry, texts))
        return entry

    @abstractmethod
    def _index_entry(self, entry: LogEntry) -> None:
        """Index `entry`, which the engine has just applied."""
