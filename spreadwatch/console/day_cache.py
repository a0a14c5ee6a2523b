"""Cached log scans: reviews and search matches in a feed's other days, and trust decisions.

No engine is restored and the history cache is not used, so no open incident is evicted.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from cachetools import LRUCache

from spreadwatch.console.schemas import DayMatches, EarlierReview
from spreadwatch.core.days import get_earlier_days, get_feed_name, parse_day_start
from spreadwatch.core.errors import StaleStateError
from spreadwatch.queries.log_scans import LogScan, ReviewScan, SearchScan
from spreadwatch.queries.search_query import SearchQuery
from spreadwatch.queries.trust_scan import TrustScan
from spreadwatch.stream.store.interface import IncidentMetadata, Store

_MAX_CACHED_SEARCHES = 64
_MAX_CACHED_TRUST_SCANS = 8
_SEARCH_TIMEOUT_SECONDS = 0.5  # for one request; the next request resumes the scans


def list_feed_days(store: Store, incident: str) -> list[str]:
    """Return the stored days of the feed of `incident`, newest first, or [] if it is not a day."""
    if parse_day_start(incident) is None:
        return []
    feed = get_feed_name(incident)
    return [name for name in store.list_incidents()[::-1] if name != feed == get_feed_name(name)]


class _CachedScan[Scan: LogScan]:
    """A scan of the log of `day`. It restarts if that log is replaced or redacted."""

    def __init__(self, store: Store, day: str, create_scan: Callable[[Store, str], Scan]) -> None:
        self._store, self._day, self._create_scan = store, day, partial(create_scan, store, day)
        self._scan, self._lock = self._create_scan(), threading.Lock()
        self._metadata: IncidentMetadata | None = None  # as of the last sync
        self._is_complete = False  # whether the scan covers the log as of `_metadata`

    def sync_scan(self, metadata: IncidentMetadata, deadline: float = math.inf) -> Scan | None:
        """Scan the new entries, and return the scan if it completes before `deadline`.

        `metadata` is the day's current metadata, and `deadline` is a `time.monotonic` value.
        """
        with self._lock:
            previous, self._metadata = self._metadata, metadata
            self._is_complete &= metadata == previous
            if previous and (
                not metadata.is_continuation_of(previous)
                or metadata.scrubs != previous.scrubs
                or self._scan.is_stale()
            ):
                self._scan, self._is_complete = self._create_scan(), False
            if not self._is_complete:
                try:
                    self._is_complete = self._read_new_entries(deadline)
                except StaleStateError:
                    self._scan = self._create_scan()
            return self._scan if self._is_complete else None

    def _read_new_entries(self, deadline: float) -> bool:
        """Apply the new entries, and return whether the scan completed before `deadline`."""
        entries = self._store.read_entries(self._day, self._scan.log_position)
        while not self._scan.is_final():
            if time.monotonic() > deadline:
                return False
            if (entry := next(entries, None)) is None:
                break
            self._scan.apply_entry(entry)
        return True


class DayCache:
    """The scans of days' logs. A day whose metadata is unchanged is not read again. Thread-safe."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._review_scans: dict[str, _CachedScan[ReviewScan]] = {}  # by day
        # By feed and query, then by day.
        self._search_scans = LRUCache[tuple[str, SearchQuery], dict[str, _CachedScan[SearchScan]]](
            _MAX_CACHED_SEARCHES
        )
        self._trust_scans = LRUCache[str, _CachedScan[TrustScan]](_MAX_CACHED_TRUST_SCANS)

    def get_trust_scan(self, incident: str) -> TrustScan:
        """Return the complete scan of `incident`, day or not, or raise `NotFoundError`."""
        with self._lock:
            cached_scan = self._trust_scans.setdefault(
                incident, _CachedScan(self._store, incident, TrustScan)
            )
        # A scan with no deadline is incomplete only if the log was replaced meanwhile.
        while not (scan := cached_scan.sync_scan(self._store.require_metadata(incident))):
            pass
        return scan

    def get_earlier_reviews(
        self, incident: str, user_ids: Sequence[str]
    ) -> dict[str, list[EarlierReview]]:
        """Return the reviews of each of `user_ids` on the days before `incident`, newest first."""
        reviews: dict[str, list[EarlierReview]] = {user_id: [] for user_id in user_ids}
        if parse_day_start(incident) is None:
            return reviews
        incidents = self._store.list_incidents()
        with self._lock:
            for deleted_day in self._review_scans.keys() - incidents:
                del self._review_scans[deleted_day]
        for day, metadata in self._read_metadata(get_earlier_days(incident, incidents)).items():
            with self._lock:
                cached_scan = self._review_scans.setdefault(
                    day, _CachedScan(self._store, day, ReviewScan)
                )
            if scan := cached_scan.sync_scan(metadata):
                for user_id, user_reviews in reviews.items():
                    user_reviews += (
                        EarlierReview(
                            day, review.decision, review.created_at, review.by, review.note
                        )
                        for review in reversed(scan.reviews_by_user.get(user_id, []))
                    )
        return reviews

    def search_other_days(self, incident: str, query: SearchQuery) -> DayMatches:
        """Return the other days of the feed of `incident` in which something matches `query`."""
        deadline, matches = time.monotonic() + _SEARCH_TIMEOUT_SECONDS, DayMatches([], [], 0)
        other_days = [day for day in list_feed_days(self._store, incident) if day != incident]
        for day, metadata in self._read_metadata(other_days).items():
            with self._lock:
                scans = self._search_scans.setdefault((get_feed_name(incident), query), {})
                cached_scan = scans.setdefault(
                    day, _CachedScan(self._store, day, partial(SearchScan, query=query))
                )
            matches.total += 1
            if not (scan := cached_scan.sync_scan(metadata, deadline)):
                matches.pending.append(day)
            elif scan.has_match:
                matches.days.append(day)
        return matches

    def _read_metadata(self, days: Sequence[str]) -> dict[str, IncidentMetadata]:
        """Return the metadata of each of `days` that has a state, in the same order."""
        if not days:
            return {}
        metadata = self._store.get_metadata_by_incident(self._store.get_partitions(days))
        return {day: metadata[day] for day in days if day in metadata}
