"""The state that all of the console's requests share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from spreadwatch.app.decision_channel import DecisionChannel
from spreadwatch.console.day_cache import DayCache
from spreadwatch.console.history_cache import HistoryCache
from spreadwatch.model.card import ModelCard
from spreadwatch.model.model import Model
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.stream.store.interface import Store


@dataclass
class Backend:
    """The store, its caches, and callbacks into the pipeline.

    Each `get_` callback takes an incident's name.
    """

    store: Store
    get_base_model: Callable[[str], Model]
    decision_channel: DecisionChannel
    get_lag: Callable[[str], int | None]  # the count of events not yet scored; None if unknown
    get_refresh_cards: Callable[[str], list[ModelCard]]  # oldest first
    replay_ended: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.history_cache = HistoryCache(self.store, self.get_base_model)
        self.day_cache = DayCache(self.store)
        # Makes the conflict check and the send atomic, so that two reviewers cannot race.
        self.decision_lock = threading.Lock()

    @contextmanager
    def open_incident(self, incident: str) -> Iterator[IncidentQueries]:
        """Yield queries over the up-to-date history of `incident`, while holding its lock."""
        # Read before the log, so that a decision that is applied meanwhile is in one of the two.
        pending_decisions = self.decision_channel.get_pending_decisions(incident)
        with self.history_cache.acquire_entry(incident) as entry:
            if applied_decisions := entry.queries.set_pending_decisions(pending_decisions):
                self.decision_channel.acknowledge_decisions(applied_decisions)
            yield entry.queries
