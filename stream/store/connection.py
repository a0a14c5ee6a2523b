"""Connection to a Redis server or cluster."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from spreadwatch.core.errors import SpreadwatchError

REDIS_ERRORS = (redis.RedisError, RedisClusterException)
RedisClient = Any  # Redis or RedisCluster; redis-py's own types mix blocking and async results
_CONNECT_TIMEOUT_SECONDS = 3
_COMMAND_TIMEOUT_SECONDS = 30


def connect_to_redis(url: str, is_writer: bool = False) -> RedisClient:
    """Return a client for the single server or the cluster at `url`.

    With `is_writer`, reject a server whose eviction policy could silently drop keys.
    """
    url = url if "://" in url else f"redis://{url}"
    # No silent retries: a caller must know when a write may or may not have happened.
    options: dict[str, Any] = {
        "socket_connect_timeout": _CONNECT_TIMEOUT_SECONDS,
        "retry": Retry(NoBackoff(), 0),
    }
    try:
        # A password with an unescaped / ? or # would be parsed as the host, and shown in errors.
        url_parts = urlsplit(url)
        if (
            "@" in url_parts.path + url_parts.query + url_parts.fragment
            and url_parts.scheme != "unix"
        ):
            raise ValueError("url has an @ after its host")
        probe_client = redis.Redis.from_url(url, socket_timeout=_CONNECT_TIMEOUT_SECONDS, **options)
    except ValueError:
        raise SpreadwatchError(
            "the Redis address is not of the form redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB];"
            " write special characters in a password as %XX"
        ) from None
    try:
        with probe_client:
            probe_client.ping()
            server_info: Any = {}
            with suppress(redis.ResponseError):  # some hosts forbid INFO
                server_info = probe_client.info()
        if int(str(server_info.get("redis_version", "7")).partition(".")[0]) < 7:
            raise SpreadwatchError(
                f"Redis is {server_info['redis_version']}; 7.0 or later is needed"
            )
        eviction_policy = str(server_info.get("maxmemory_policy"))
        if is_writer and server_info.get("maxmemory") and eviction_policy.startswith("allkeys"):
            raise SpreadwatchError(
                f"Redis's maxmemory-policy is {eviction_policy}, which would drop counts unseen"
                " when it is full; set it to noeviction"
            )
        client_class = redis.RedisCluster if server_info.get("cluster_enabled") else redis.Redis
        return client_class.from_url(url, socket_timeout=_COMMAND_TIMEOUT_SECONDS, **options)
    except REDIS_ERRORS as error:
        address = url_parts.netloc.rpartition("@")[2] or url_parts.path
        raise SpreadwatchError(f"cannot use Redis at {address}: {error}") from None
