"""The settings of a live feed, and the location of its state file."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

DEFAULT_BLUESKY_API_URL = "https://public.api.bsky.app"
DEFAULT_FEED_NAME, DEFAULT_DAY_LENGTH = "bluesky", timedelta(days=1)
MEMORY_DESTINATION = "memory"


def is_websocket_url(source: str) -> bool:
    return source.lower().startswith(("ws://", "wss://"))


@dataclass(frozen=True)
class LiveFeedSettings:
    """The options of a live feed. A `day_length` of None means that it is not split into days."""

    day_length: timedelta | None = None
    retention: timedelta | None = None
    state_path: Path | None = None
    bluesky_api_url: str | None = None
    destination: str = MEMORY_DESTINATION  # where the events are sent; each has its own state file

    def get_default_state_path(self, url: str, feed_name: str, keywords: Sequence[str]) -> Path:
        """Return a state file path that is unique to the arguments and `destination`."""
        import hashlib  # imported late, since `--help` imports this module

        from spreadwatch.core.paths import get_state_directory

        identity = ascii([url, feed_name, sorted(keywords), self.destination]).encode()
        return get_state_directory() / f"feed-{hashlib.sha256(identity).hexdigest()[:16]}.sqlite"
