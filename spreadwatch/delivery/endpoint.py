"""The HTTP requests to an endpoint, and what each response means for delivery."""

from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import aiohttp

from spreadwatch.core.retry import parse_retry_after

TIMEOUT_SECONDS = 30  # the maximum that Standard Webhooks recommends
_MAX_REASON_BYTES = 4096  # read from an error response
_MAX_REASON_LENGTH = 200  # characters of it that are reported
_MIN_SECRET_LENGTH = 6
_REJECTING_STATUSES = 400, 413, 422
_TRANSIENT_STATUSES = 408, 409, 423, 425, 429


class Outcome(Enum):
    """The classification of one request's result."""

    ACCEPTED = auto()
    TRANSIENT_FAILURE = auto()  # the same request may succeed later
    REJECTED = auto()  # another body may succeed
    PERMANENT_FAILURE = auto()  # no request to this URL will succeed


class Response(NamedTuple):
    """The result of one request, including one that got no HTTP response."""

    outcome: Outcome
    description: str  # completes "the endpoint ...", and contains no part of the URL
    retry_after_seconds: float = 0


async def post_request(
    session: aiohttp.ClientSession, url: str, body: bytes, headers: dict[str, str]
) -> Response:
    """POST the JSON `body` to `url` once. A timeout or network error is a transient failure."""
    try:
        async with session.post(
            url,
            data=body,
            headers=headers | {"Content-Type": "application/json"},
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS),
        ) as response:
            outcome, description = _classify_status(response.status), f"answered {response.status}"
            if outcome is not Outcome.ACCEPTED and (
                reason := await response.content.read(_MAX_REASON_BYTES)
            ):
                reason_text = _redact_url(reason.decode(errors="replace"), url)
                description += f": {reason_text[:_MAX_REASON_LENGTH].strip()}"
            return Response(outcome, description, parse_retry_after(response.headers))
    except TimeoutError:
        return Response(Outcome.TRANSIENT_FAILURE, f"did not answer in {TIMEOUT_SECONDS} s")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Report only the type, because the message may contain the URL.
        return Response(Outcome.TRANSIENT_FAILURE, f"could not be reached ({type(error).__name__})")


def _classify_status(status: int) -> Outcome:
    if 200 <= status < 300:
        return Outcome.ACCEPTED
    if status in _REJECTING_STATUSES:
        return Outcome.REJECTED
    is_transient = status >= 500 or status in _TRANSIENT_STATUSES
    return Outcome.TRANSIENT_FAILURE if is_transient else Outcome.PERMANENT_FAILURE


def _redact_url(text: str, url: str) -> str:
    """Mask in `text` each part of `url` that could be a secret. Error pages often echo the URL."""
    url_parts = urlsplit(url)
    query_values = (pair.rpartition("=")[2] for pair in url_parts.query.split("&"))
    for secret in (*url_parts.path.split("/"), *query_values, url_parts.password or ""):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "[hidden]").replace(unquote(secret), "[hidden]")
    return text
