"""Calls to Redis that wait out an outage."""

import asyncio
from collections.abc import Callable

from tenacity import AsyncRetrying, retry_if_exception_type

from spreadwatch.core.retry import compute_backoff
from spreadwatch.stream.health import Health
from spreadwatch.stream.store.connection import REDIS_ERRORS

MAX_BACKOFF_SECONDS = 60


async def call_with_redis_retry[*Arguments, Result](
    health: Health, function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Return `function(*arguments)`, run on a thread. Retry with back-off on any Redis error."""
    result: Result = await AsyncRetrying(
        retry=retry_if_exception_type(REDIS_ERRORS),
        wait=lambda state: compute_backoff(state.attempt_number, MAX_BACKOFF_SECONDS),
        after=lambda state: health.report_problem(
            "Redis", state.outcome and state.outcome.exception()
        ),
    )(asyncio.to_thread, function, *arguments)
    health.clear_problem("Redis")
    return result
