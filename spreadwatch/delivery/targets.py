"""The endpoint formats."""

from collections.abc import Sequence
from datetime import timedelta
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar, Protocol
from urllib.parse import urlsplit

from spreadwatch.core.errors import SpreadwatchError

if TYPE_CHECKING:
    from spreadwatch.delivery.context import Context

# module:class, under `delivery`, imported on demand since `--help` imports this module
TARGETS = {"json": "webhook:Webhook", "slack": "slack:Slack"}
# At most 8 messages in an hour, and one more at the end of a replay or after a restart.
SLACK_WINDOW_MINUTES = 8
_SLACK_HOSTS = "hooks.slack.com", "hooks.slack-gov.com"


class Target(Protocol):
    """The message format and the limits of one kind of endpoint."""

    # If so, it gets claim updates by default, but no verdict that clears an unannounced claim.
    IS_READ_BY_PEOPLE: ClassVar[bool]
    DEFAULT_WINDOW: ClassVar[timedelta]
    MAX_ITEMS_PER_REQUEST: ClassVar[int]
    MAX_BODY_BYTES: ClassVar[int]
    REQUEST_INTERVAL_SECONDS: ClassVar[float]  # the delay between consecutive requests

    def build_request(
        self, contexts: Sequence[Context], request_id: str
    ) -> tuple[bytes, dict[str, str]]:
        """Return the request body and headers for one item, or for a digest of several."""


def create_target(url: str, format_name: str | None) -> Target:
    """Validate `url`, and create the target for `format_name`, which defaults by host name."""
    try:
        url_parts = urlsplit(url)
        is_valid = (
            url_parts.scheme in ("http", "https") and url_parts.hostname and url_parts.port != 0
        )
    except ValueError:
        is_valid = False
    if not is_valid or any(map(str.isspace, url)):
        raise SpreadwatchError("the URL is not an http or https address")
    format_name = format_name or ("slack" if url_parts.hostname in _SLACK_HOSTS else "json")
    return resolve_name(f"{__package__}.{TARGETS[format_name]}")()
