"""Decodes and validates the JSON records of every kind of event."""

import re
from collections.abc import Sequence
from itertools import accumulate

import msgspec

from spreadwatch.core.errors import InvalidEventError
from spreadwatch.core.events import (
    MAX_EVENT_TIME,
    MAX_NESTING_DEPTH,
    MAX_RECORD_BYTES,
    MIN_EVENT_TIME,
    Event,
    Post,
)
from spreadwatch.engine.event_kinds.table import AnyNonPost

_MAX_REASON_LENGTH = 300  # characters of a decoder's error message
_decode_json_event = msgspec.json.Decoder(Post | AnyNonPost).decode
_JSON_STRING_PATTERN = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_DEPTH_CHANGE_BY_BYTE = dict.fromkeys(b"[{", 1) | dict.fromkeys(b"]}", -1)


def decode_event(record: bytes) -> Event:
    """Parse one JSON record, or raise `InvalidEventError` with the reason."""
    # A valid record this short cannot exceed the size or depth limit, and most are this short.
    if len(record) > 2 * MAX_NESTING_DEPTH:
        _check_size_and_depth(record)
    try:
        event: Event = _decode_json_event(record)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidEventError(str(error)[:_MAX_REASON_LENGTH]) from None
    if not MIN_EVENT_TIME <= event.created_at < MAX_EVENT_TIME:
        raise InvalidEventError(
            f"created_at is outside the years {MIN_EVENT_TIME.year} to {MAX_EVENT_TIME.year - 1}"
        )
    return event


def decode_events(records: Sequence[bytes]) -> list[Event]:
    """Parse JSON `records`, or raise `InvalidEventError`.

    This is faster than `decode_event` on each, but the error does not identify the invalid record.
    """
    for record in records:
        if len(record) > 2 * MAX_NESTING_DEPTH:
            _check_size_and_depth(record)
    try:
        events = list(map(_decode_json_event, records))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidEventError(str(error)[:_MAX_REASON_LENGTH]) from None
    times = [event.created_at for event in events]
    if times and not MIN_EVENT_TIME <= min(times) <= max(times) < MAX_EVENT_TIME:
        return list(map(decode_event, records))
    return events


def _check_size_and_depth(record: bytes) -> None:
    """Raise `InvalidEventError` if `record` exceeds `MAX_RECORD_BYTES` or `MAX_NESTING_DEPTH`."""
    if len(record) > MAX_RECORD_BYTES:
        raise InvalidEventError(
            f"record has {len(record):,} bytes; the limit is {MAX_RECORD_BYTES:,}"
        )
    if record.count(b"[") + record.count(b"{") > MAX_NESTING_DEPTH:
        depths = accumulate(
            _DEPTH_CHANGE_BY_BYTE.get(byte, 0) for byte in _JSON_STRING_PATTERN.sub(b"", record)
        )
        if any(depth > MAX_NESTING_DEPTH for depth in depths):
            raise InvalidEventError(f"record is nested more than {MAX_NESTING_DEPTH} levels deep")
