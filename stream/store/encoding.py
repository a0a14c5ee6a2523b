"""The encoding of batch results for Redis and its Lua scripts."""

from collections.abc import Iterable
from itertools import chain

import msgspec

from spreadwatch.core.events import encode_json
from spreadwatch.engine.event_kinds.table import AnyNonPost
from spreadwatch.engine.results import UNRANKED, Ranking, UserSnapshot
from spreadwatch.log.entries import EventColumns, LogEntry, ModelOutputs
from spreadwatch.stream.store.interface import STORE_FORMAT_VERSION, PendingWrite

# The name of each ranking's sorted set, after the incident's key prefix.
RANKING_KEYS: dict[Ranking, str] = {
    "score": "ranking",
    "priority": "alerted",
    "reposts": "by-reposts",
    "h-index": "by-h-index",
}
encode_msgpack = msgspec.msgpack.Encoder().encode
_encode_json_lines = msgspec.json.Encoder().encode_lines
decode_event_columns = msgspec.msgpack.Decoder(EventColumns[AnyNonPost]).decode
_decode_model_outputs = msgspec.msgpack.Decoder(tuple[int, ModelOutputs]).decode


def frame_as_string(content: bytes) -> msgspec.Raw:
    """Frame `content` as a MessagePack string, since Redis's decoder has no binary type."""
    return msgspec.Raw(b"\xdb" + len(content).to_bytes(4) + content)


def encode_entry(entry: LogEntry) -> dict[str, object]:
    """Return the script payload for `entry`.

    A sorted set needs distinct members, so the model outputs are paired with their batch number.
    """
    start, stop = entry.start.batch_count, entry.stop.batch_count
    events, model_outputs = (
        frame_as_string(encode_msgpack(entry.events)),
        frame_as_string(encode_msgpack((stop, entry.model_outputs))),
    )
    return {"start": start, "stop": stop, "events": events, "derived": model_outputs}


def decode_entry(events: bytes, model_outputs: bytes) -> LogEntry:
    """Decode a log entry from its members of the `log` and `derived` sorted sets."""
    return LogEntry(decode_event_columns(events), _decode_model_outputs(model_outputs)[1])


def encode_users(users: UserSnapshot) -> dict[str, object]:
    """Return the script payload for `users`: flat argument lists for HSET, ZADD and ZREM."""
    states, rankings = users.states, []
    for ranking, sort_keys in users.ranks.items():
        removed_ids = []
        if UNRANKED in sort_keys.values():
            removed_ids = [user_id for user_id, key in sort_keys.items() if key == UNRANKED]
            sort_keys = {user_id: key for user_id, key in sort_keys.items() if key != UNRANKED}
        pairs = zip(_encode_json_values(sort_keys.values()), sort_keys, strict=True)
        rankings.append((RANKING_KEYS[ranking], _flatten_pairs(pairs), removed_ids))
    return {
        "users": _flatten_pairs(zip(states, _encode_json_values(states.values()), strict=True)),
        "rankings": rankings,
    }


def encode_write(key_prefix: str, write: PendingWrite) -> dict[str, object]:
    """Return the `commit.lua` payload for `write`, whose incident's keys have `key_prefix`."""
    result = write.result
    first_user_ids, second_user_ids, reply_counts = result.links
    return encode_users(result.users) | {
        "key": key_prefix,
        "batches": result.entry.start.batch_count,
        "sequence": write.first_sequence,
        "format": STORE_FORMAT_VERSION,
        "has_trust": write.has_trust,
        "model": result.entry.model_outputs.model_version,
        "totals": encode_json(result.totals).decode(),
        "entry": encode_entry(write.entry),
        "texts": _flatten_pairs(result.texts.items()),
        "erased": result.deleted_post_ids,
        "links": (first_user_ids, second_user_ids, list(map(str, reply_counts))),
    }


def _encode_json_values(values: Iterable[object]) -> list[str]:
    """Return the JSON of each of `values`, from one encoder call.

    Formatting the numbers in Lua would be slow.
    """
    return _encode_json_lines(values).decode().split("\n")[:-1]


def _flatten_pairs(pairs: Iterable[tuple[object, object]]) -> list[object]:
    return list(chain.from_iterable(pairs))
