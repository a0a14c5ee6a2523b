"""An in-memory LRU cache of incidents' histories."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cachetools import LRUCache, TTLCache

from spreadwatch.core.days import get_ended_days
from spreadwatch.core.errors import SpreadwatchError, StaleStateError
from spreadwatch.model.model import Model
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.incident.text_index import TextIndex
from spreadwatch.queries.store import NotFoundError
from spreadwatch.stream.store.connection import REDIS_ERRORS
from spreadwatch.stream.store.interface import IncidentMetadata, Store

MAX_CACHED_INCIDENTS = 8
_IDLE_TIMEOUT_SECONDS = 600
_TEXT_PRELOAD_DELAY_SECONDS = 1  # so that the first page is served before texts are indexed


class CachedIncident:
    """One incident's cache entry: its queries, and the lock that guards their history."""

    queries: IncidentQueries

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.metadata: IncidentMetadata | None = (
            None  # as of the last sync; None if that did not complete
        )

    def sync_history(self, store: Store, incident: str, base_model: Model) -> None:
        """Bring the history up to date with the log of `incident` in `store`.

        Apply only the new entries if possible. Rebuild the history and the text index if the log
        was replaced or redacted, or if `base_model` has changed.
        """
        previous, metadata, self.metadata = (
            self.metadata,
            store.require_metadata(incident),
            None,
        )
        is_same_log = (
            previous
            and metadata.is_continuation_of(previous)
            and metadata.scrubs == previous.scrubs
        )
        if is_same_log and self.queries.base_model is base_model:
            with suppress(StaleStateError):
                self.queries.update_history()
                self.metadata = metadata
                return
        (queries := IncidentQueries(store, incident, base_model)).update_history()
        self.queries, self.metadata = queries, metadata
        timer = threading.Timer(
            _TEXT_PRELOAD_DELAY_SECONDS, _preload_texts, [queries.posts.text_index]
        )
        timer.daemon = True
        timer.start()


def _preload_texts(text_index: TextIndex) -> None:
    """Fill `text_index` before the first search. Ignore errors: a search retries and shows them."""
    with suppress(SpreadwatchError, *REDIS_ERRORS):
        text_index.index_new_posts()


class HistoryCache:
    """The histories of the `MAX_CACHED_INCIDENTS` most recently used incidents. Thread-safe."""

    def __init__(self, store: Store, get_base_model: Callable[[str], Model]) -> None:
        self._store, self._get_base_model = store, get_base_model
        self._entries = LRUCache[str, CachedIncident](MAX_CACHED_INCIDENTS)
        # Separate from `_entries`, where reading a value makes it the most recently used.
        self._recently_used = TTLCache[str, None](math.inf, _IDLE_TIMEOUT_SECONDS)
        self._lock = threading.Lock()

    def evict_stale_entries(self) -> None:
        """Evict deleted incidents, and ended days that were unused for `_IDLE_TIMEOUT_SECONDS`."""
        with self._lock:
            incidents = self._store.list_incidents()
            idle_days = get_ended_days(incidents).difference(self._recently_used)
            for incident in set(self._entries) - (set(incidents) - idle_days):
                del self._entries[incident]

    @contextmanager
    def acquire_entry(self, incident: str) -> Iterator[CachedIncident]:
        """Yield the up-to-date cache entry of `incident`, or raise if the incident is not stored.

        The entry's own lock is held meanwhile, so requests for other incidents are not blocked.
        """
        with self._lock:
            try:
                self._store.require_metadata(incident)
            except NotFoundError:
                self._entries.pop(incident, None)
                raise
            base_model = self._get_base_model(incident)
            entry = self._entries.setdefault(incident, CachedIncident())
            self._recently_used[incident] = None
        with entry.lock:
            entry.sync_history(self._store, incident, base_model)
            yield entry
