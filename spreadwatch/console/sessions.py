"""The sessions of signed-in browsers, which are held in the server's memory."""

import secrets
import time
from collections.abc import Callable

from cachetools import TTLCache

from spreadwatch.core.errors import SpreadwatchError

SESSION_LIFETIME_SECONDS = 12 * 60 * 60
MAX_SESSION_COUNT = 10_000


class SessionStore:
    """A set of random session ids, each valid for `SESSION_LIFETIME_SECONDS`. Not thread-safe."""

    def __init__(self, timer: Callable[[], float] = time.time) -> None:
        """Measure expiry with `timer`. A monotonic clock would stop while the host is suspended."""
        self._session_ids = TTLCache[str, None](MAX_SESSION_COUNT, SESSION_LIFETIME_SECONDS, timer)

    def __contains__(self, session_id: str) -> bool:
        return session_id in self._session_ids

    def create_session(self) -> str:
        """Return a new session's id. Raise `SpreadwatchError` rather than evict a valid session."""
        if len(self._session_ids) >= MAX_SESSION_COUNT:
            raise SpreadwatchError(
                f"the console has reached its limit of {MAX_SESSION_COUNT:,} sessions;"
                " restart it to end them all"
            )
        session_id = secrets.token_urlsafe()
        self._session_ids[session_id] = None
        return session_id

    def delete_session(self, session_id: str) -> None:
        """End the session `session_id`, if it exists."""
        self._session_ids.pop(session_id, None)
