"""The decisions that were sent to Kafka, kept in Redis until a worker has applied them.

Every console can then show them as waiting. Notes are not stored here, since an erasure could not
reach them.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import cast

import msgspec
from msgspec.structs import replace

from spreadwatch.core.events import Review, Trust, Verdict, encode_json
from spreadwatch.stream.store.redis import RedisStore

_TTL = timedelta(days=7)  # Kafka's default retention, after which no worker can apply them
_Decision = Verdict | Review | Trust
_decode_decision = msgspec.json.Decoder(_Decision).decode


def add_pending_decisions(store: RedisStore, events: Sequence[_Decision]) -> None:
    """Record `events`, which belong to one incident and have been sent."""
    key = _get_key(store, events[0].incident)
    store.redis.zadd(
        key, {_encode_decision(event): event.created_at.timestamp() for event in events}
    )
    store.redis.expire(key, _TTL)


def get_pending_decisions(store: RedisStore, incident: str) -> list[_Decision]:
    """Return the recorded decisions on `incident`, oldest first. Some may have been applied."""
    records = cast(list[bytes], store.redis.zrange(_get_key(store, incident), 0, -1))
    return list(map(_decode_decision, records))


def remove_pending_decisions(store: RedisStore, events: Sequence[_Decision]) -> None:
    """Remove the records of `events`, which belong to one incident."""
    store.redis.zrem(_get_key(store, events[0].incident), *map(_encode_decision, events))


def _get_key(store: RedisStore, incident: str) -> str:
    return store.get_key_prefix(incident) + "pending"


def _encode_decision(event: _Decision) -> bytes:
    return encode_json(replace(event, note=None))
