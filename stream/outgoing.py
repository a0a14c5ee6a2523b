"""The records that a worker sends to Kafka: claim updates, alerts, dead letters and events."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from spreadwatch.core.events import Alert, ClaimUpdate, encode_json

MAX_ORIGINAL_BYTES = 512 * 1024  # so that a dead letter fits in a Kafka record
_PREVIEW_BYTES = 1000
_TRUNCATED_LENGTH = 100  # characters


class DeadLetter(msgspec.Struct):
    """A rejected record. `original` is base64 in JSON, and is truncated unless `whole` is true."""

    id: str  # its partition and offset in the events topic
    reason: str
    record: str  # a readable preview of its first bytes
    original: bytes
    whole: bool

    @classmethod
    def from_record(cls, record_id: str, record: bytes, reason: str) -> DeadLetter:
        preview, is_whole = record[:_PREVIEW_BYTES], len(record) <= MAX_ORIGINAL_BYTES
        original = record[:MAX_ORIGINAL_BYTES]
        return cls(record_id, reason, preview.decode(errors="replace"), original, is_whole)


def truncate_dead_letter(encoded_letter: bytes) -> bytes:
    """Truncate an encoded dead letter, for a topic that accepts only small records."""
    letter = msgspec.json.decode(encoded_letter, type=DeadLetter)
    return encode_json(
        replace(letter, record=letter.record[:_TRUNCATED_LENGTH], original=b"", whole=False)
    )


def truncate_alert(encoded_alert: bytes) -> bytes:
    """Truncate an encoded alert's reasons, for a topic that accepts only small records."""
    alert = msgspec.json.decode(encoded_alert, type=Alert)
    return encode_json(
        replace(alert, reasons=[reason[:_TRUNCATED_LENGTH] for reason in alert.reasons[:1]])
    )


def truncate_claim_update(encoded_update: bytes) -> bytes:
    """Drop an encoded claim update's spreaders, for a topic that accepts only small records."""
    return encode_json(replace(msgspec.json.decode(encoded_update, type=ClaimUpdate), spreaders=[]))


class ForwardedRecord(NamedTuple):
    """An encoded event to send to `partition` of the events topic, which owns its incident."""

    partition: int
    key: bytes
    record: bytes


class OutboxEntry(msgspec.Struct, array_like=True):
    """The outgoing records of one commit. All but `forwarded_records` are (key, value) pairs.

    A new field goes last and has a default, since an earlier release's entries may be stored.
    """

    alerts: list[tuple[bytes, bytes]]
    dead_letters: list[tuple[bytes, bytes]]
    forwarded_records: list[ForwardedRecord] = []
    claim_updates: list[tuple[bytes, bytes]] = []


def encode_outbox_entry(
    alerts: Sequence[Alert],
    dead_letters: Sequence[DeadLetter] = (),
    forwarded_records: Sequence[ForwardedRecord] = (),
    claim_updates: Sequence[ClaimUpdate] = (),
) -> bytes:
    """Encode the records as an `OutboxEntry`, or return empty bytes if there are none."""
    if not (alerts or dead_letters or forwarded_records or claim_updates):
        return b""
    entry = OutboxEntry(
        [(encode_json([alert.incident, alert.user_id]), encode_json(alert)) for alert in alerts],
        [(letter.id.encode(), encode_json(letter)) for letter in dead_letters],
        list(forwarded_records),
        [
            (encode_json([update.incident, update.claim_id]), encode_json(update))
            for update in claim_updates
        ],
    )
    return msgspec.msgpack.encode(entry)


decode_outbox_entry = msgspec.msgpack.Decoder(OutboxEntry).decode
