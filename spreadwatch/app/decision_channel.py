"""Carries a reviewer's decisions to the pipeline, and tracks them until they apply."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from spreadwatch.app.decision_log import DecisionEvent
from spreadwatch.app.sending import send_batch
from spreadwatch.replay.timeline import encode_batch
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.store import pending_decisions
from spreadwatch.stream.store.connection import REDIS_ERRORS
from spreadwatch.stream.store.redis import RedisStore


class DecisionChannel(Protocol):
    """The path of decisions to a pipeline. Each `events` is non-empty, and of one incident."""

    def submit_decisions(self, events: Sequence[DecisionEvent]) -> None:
        """Hand `events` over durably. They may be applied later."""

    def get_pending_decisions(self, incident: str) -> list[DecisionEvent]:
        """Return the decisions on `incident` that may not be in its log yet, oldest first."""

    def acknowledge_decisions(self, events: Sequence[DecisionEvent]) -> None:
        """Record that `events`, from `get_pending_decisions`, are in the log."""


class KafkaDecisionChannel:
    """A `DecisionChannel` that sends to `broker`, and keeps what is pending in `store`."""

    def __init__(self, store: RedisStore, broker: Broker) -> None:
        self._store, self._broker = store, broker

    def submit_decisions(self, events: Sequence[DecisionEvent]) -> None:
        partitions = self._store.get_partitions([events[0].incident])
        asyncio.run(send_batch(self._broker, partitions, encode_batch(*events)))
        with suppress(*REDIS_ERRORS):  # they were sent, so an error would mislead the reviewer
            pending_decisions.add_pending_decisions(self._store, events)

    def get_pending_decisions(self, incident: str) -> list[DecisionEvent]:
        return pending_decisions.get_pending_decisions(self._store, incident)

    def acknowledge_decisions(self, events: Sequence[DecisionEvent]) -> None:
        with suppress(*REDIS_ERRORS):  # the next request tries again
            pending_decisions.remove_pending_decisions(self._store, events)
