"""Removal of erased data from the files in which Redis persists its keys."""

import time
from contextlib import suppress

from redis import RedisCluster

from spreadwatch.stream.store.connection import REDIS_ERRORS
from spreadwatch.stream.store.redis import RedisStore

_MIN_INTERVAL_SECONDS = 3600  # a rewrite copies all of Redis, and a live feed erases often


def rewrite_persistence_files(store: RedisStore) -> None:
    """Ask each Redis node to rewrite any append-only file and snapshot, which contain old data."""
    redis = store.redis
    is_cluster = isinstance(redis, RedisCluster)
    for node in (
        [cluster_node.redis_connection for cluster_node in redis.get_nodes()]
        if is_cluster
        else [redis]
    ):
        with suppress(*REDIS_ERRORS):  # a managed service may forbid these commands
            if node.info("persistence")["aof_enabled"]:
                node.bgrewriteaof()
        with suppress(*REDIS_ERRORS):
            if node.config_get("save")["save"]:
                node.bgsave(schedule=True)


class FilePurger:
    """A rate limiter for `rewrite_persistence_files`, which runs at most once an hour."""

    def __init__(self, store: RedisStore) -> None:
        self._store, self._purged_revision, self._next_purge_time = store, 0, 0.0

    def purge_if_due(self) -> None:
        """Rewrite the files if the interval has passed and new erasures are fully redacted."""
        store = self._store
        if time.monotonic() < self._next_purge_time:
            return
        erasure_revision = store.get_erasure_revision()
        if erasure_revision == self._purged_revision:
            return
        if not any(map(store.get_pending_redactions, set(store.get_partitions().values()))):
            rewrite_persistence_files(store)
            self._purged_revision = erasure_revision
            self._next_purge_time = time.monotonic() + _MIN_INTERVAL_SECONDS
