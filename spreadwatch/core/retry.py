"""Delays between retries of a service request."""

import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

_BASE_DELAY_SECONDS = 0.1
_MAX_DOUBLING_COUNT = 20
_MAX_RELATIVE_SECONDS = 1e9  # a larger header value is a Unix time, not a duration


def compute_backoff(failure_count: int, max_seconds: float) -> float:
    """Return the delay in seconds before a retry, after `failure_count` consecutive failures.

    It doubles with each failure up to `max_seconds`. Random jitter desynchronises the clients.
    """
    return min(
        _BASE_DELAY_SECONDS * 2 ** min(failure_count, _MAX_DOUBLING_COUNT), max_seconds
    ) * random.uniform(0.5, 1)


def parse_retry_after(headers: Mapping[str, str]) -> float:
    """Return the delay in seconds that the HTTP response `headers` request, or 0 if they have none.

    `Retry-After` or `RateLimit-Reset` may hold a number of seconds, an HTTP date or a Unix time.
    """
    header = headers.get("Retry-After") or headers.get("RateLimit-Reset") or ""
    with suppress(ValueError):
        seconds = (
            float(header) if header[:1].isdecimal() else parsedate_to_datetime(header).timestamp()
        )
        return max(seconds - time.time() * (seconds > _MAX_RELATIVE_SECONDS), 0)
    return 0
