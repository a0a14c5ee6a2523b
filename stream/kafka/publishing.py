"""At-least-once delivery of the records in a store's outboxes to Kafka."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import sha256

from spreadwatch.core.events import encode_json
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.kafka.connection import KafkaFatalError
from spreadwatch.stream.kafka.sender import KeyedRecord, Sender
from spreadwatch.stream.outgoing import (
    DeadLetter,
    ForwardedRecord,
    decode_outbox_entry,
    truncate_alert,
    truncate_claim_update,
    truncate_dead_letter,
)
from spreadwatch.stream.store.interface import Store

CLAIMS_RETRY_INTERVAL_SECONDS = 10  # after Kafka has refused the claims topic
log = logging.getLogger(__name__)


class OutboxPublisher:
    """A publisher of the outboxes in `store`.

    The claims topic is optional. While Kafka refuses it, claim updates are skipped with a warning,
    so that they never block alerts.
    """

    def __init__(self, store: Store, sender: Sender, broker: Broker) -> None:
        self._store, self._sender, self._broker = store, sender, broker
        self._has_claims_topic = False
        self._claims_refusal = ""  # the last one that was logged
        self._claims_retry_time = 0.0  # monotonic

    async def publish_outbox(self, partition: int) -> None:
        """Send the outbox of `partition` in order, and remove its entries once Kafka has them.

        Claim updates go first, so that a consumer can know a claim before its alerts.
        """
        if not (outbox := await asyncio.to_thread(self._store.get_outbox, partition)):
            return
        sender, broker = self._sender, self._broker
        entries = list(map(decode_outbox_entry, outbox.values()))
        if claim_updates := [record for entry in entries for record in entry.claim_updates]:
            await self.send_claim_updates(claim_updates)
        alerts = [record for entry in entries for record in entry.alerts]
        dead_letters = [record for entry in entries for record in entry.dead_letters]
        await sender.send_by_key(broker.alerts_topic, alerts, truncate_alert)
        await sender.send_by_key(broker.dead_letters_topic, dead_letters, truncate_dead_letter)
        await send_forwarded_records(
            (record for entry in entries for record in entry.forwarded_records), sender, broker
        )
        await asyncio.to_thread(self._store.ack_outbox, partition, list(outbox))

    async def send_claim_updates(self, records: Sequence[KeyedRecord]) -> None:
        """Send `records` to the claims topic, or skip them if Kafka refuses the topic.

        With no `records`, this only checks that the topic exists or can be created.
        """
        if time.monotonic() < self._claims_retry_time:
            return
        topic = self._broker.claims_topic
        # After any error the topic is checked again, since it may have been deleted.
        had_topic, self._has_claims_topic = self._has_claims_topic, False
        try:
            if not had_topic:
                await self._broker.ensure_topics(topic)
            await self._sender.send_by_key(topic, records, truncate_claim_update)
        except KafkaFatalError as error:
            self._claims_retry_time = time.monotonic() + CLAIMS_RETRY_INTERVAL_SECONDS
            if str(error) != self._claims_refusal:
                log.warning(
                    "claim updates are not published, and stay in the log only: %s. Alerts are"
                    " not affected. Create the topic %s, and allow Write on it",
                    *(error, topic),
                )
            self._claims_refusal = str(error)
        else:
            if self._claims_refusal:
                log.info("claim updates are published on %s from now on", topic)
            self._has_claims_topic, self._claims_refusal = True, ""


async def send_forwarded_records(
    forwarded_records: Iterable[ForwardedRecord], sender: Sender, broker: Broker
) -> None:
    """Send each of `forwarded_records` to its partition of the events topic.

    A record that arrived compressed may be too large uncompressed. It becomes a dead letter.
    """

    def add_dead_letter(record: bytes) -> None:
        record_id, reason = sha256(record).hexdigest()[:16], "it is too large for the events topic"
        dead_letters.append(
            (record_id.encode(), encode_json(DeadLetter.from_record(record_id, record, reason)))
        )

    records_by_partition, dead_letters = defaultdict(list), list[tuple[bytes, bytes]]()
    for forwarded in forwarded_records:
        records_by_partition[forwarded.partition].append((forwarded.key, forwarded.record))
    await sender.send_by_partition(broker.events_topic, records_by_partition, add_dead_letter)
    await sender.send_by_key(broker.dead_letters_topic, dead_letters, truncate_dead_letter)
