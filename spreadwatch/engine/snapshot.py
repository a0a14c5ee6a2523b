"""Saves an engine's whole state as bytes, and loads it in any process.

A snapshot is a cache of the log, and not a stored format: only the source code that wrote it loads
it. It holds ids, screen names and fact-checks, so it must be dropped on an erasure.
"""

import zlib
from functools import cache
from typing import Any, Union

import msgspec
import numpy as np
from msgspec import Struct

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.paths import ENGINE_PACKAGES, hash_sources
from spreadwatch.core.policy import Policy
from spreadwatch.engine.engine import Engine
from spreadwatch.engine.event_kinds.table import DEDUPLICATOR_TYPES
from spreadwatch.engine.state import EngineState
from spreadwatch.log.encoder import EventEncoder
from spreadwatch.log.entries import LogPosition
from spreadwatch.model.model import Model

_CHECKSUM_BYTES = 4  # of a CRC-32; compiled code checks no bounds, so damage must be detected
_AnyDeduplicator: Any = Union[*DEDUPLICATOR_TYPES.values()]
_hash_engine_sources = cache(lambda: hash_sources(*ENGINE_PACKAGES))


class _Snapshot(Struct):
    """The fields of an `Engine`, with the used part of each array of its state as bytes."""

    incident: str
    log_position: LogPosition
    first_sequence: int
    saw_labels: bool
    index_by_hour: dict[int, int]
    ids: EventEncoder[_AnyDeduplicator]
    arrays: list[bytearray]


_decode_snapshot = msgspec.msgpack.Decoder(_Snapshot).decode


def save_engine(engine: Engine) -> bytes:
    """Return a snapshot of `engine`, which must be between two batches."""
    arrays: list[Any] = [
        array.reshape(-1).view(np.uint8).data
        for array in engine.state.trim_capacity(engine.log_position.row_count)
    ]
    content = _build_header(engine.model, engine.policy) + msgspec.msgpack.encode(
        _Snapshot(
            engine.incident,
            engine.log_position,
            engine.first_sequence,
            engine.saw_labels,
            engine.index_by_hour,
            engine.ids,
            arrays,
        )
    )
    return content + zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def load_engine(content: bytes, model: Model, policy: Policy | None = None) -> Engine:
    """Return the engine that `save_engine` saved as `content`, now with `model` and `policy`.

    Raise `StaleStateError` if `content` is damaged, or if other source code, another base model or
    a policy that gives another state produced it.
    """
    body, header = memoryview(content)[:-_CHECKSUM_BYTES], _build_header(model, policy or Policy())
    if zlib.crc32(body).to_bytes(_CHECKSUM_BYTES) != content[-_CHECKSUM_BYTES:]:
        raise StaleStateError(f"the snapshot of {len(content):,} bytes fails its checksum")
    if not content.startswith(header):
        raise StaleStateError(f"the snapshot was not saved with {header.decode().strip()}")
    snapshot = _decode_snapshot(body[len(header) :])
    engine = Engine(snapshot.incident, model, policy, snapshot.first_sequence)
    engine.log_position, engine.saw_labels = snapshot.log_position, snapshot.saw_labels
    engine.ids, engine.index_by_hour = snapshot.ids, snapshot.index_by_hour
    engine.state = EngineState._make(
        np.frombuffer(buffer, empty_array.dtype).reshape(-1, *empty_array.shape[1:])
        for buffer, empty_array in zip(snapshot.arrays, engine.state, strict=True)
    )
    engine.ensure_capacity()
    return engine


def _build_header(model: Model, policy: Policy) -> bytes:
    """Return a line that identifies everything but the log on which an engine's state depends."""
    return (
        f"source {_hash_engine_sources()}, extractor {model.extractor_version},"
        f" policy {policy.digest}, hourly cap {policy.hourly_cap}\n"
    ).encode()
