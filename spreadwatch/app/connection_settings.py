"""The connection settings for Kafka and Redis."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from spreadwatch.core.errors import SpreadwatchError, StaleStateError

if TYPE_CHECKING:
    from spreadwatch.core.events import Event
    from spreadwatch.stream.kafka.broker import Broker
    from spreadwatch.stream.store.redis import RedisStore

DEFAULT_PREFIX = "spreadwatch"
# For each `Broker` field, its variable's name after `SPREADWATCH_KAFKA_`, and its type.
_KAFKA_VARIABLES: dict[str, tuple[str, click.ParamType]] = {
    "partition_count": ("PARTITIONS", click.IntRange(1, 1024)),
    "session_seconds": ("SESSION_SECONDS", click.IntRange(3, 3600)),
    "tls": ("TLS", click.BOOL),
    "ca_file": ("CA_FILE", click.STRING),
    "certificate_file": ("CERTIFICATE_FILE", click.STRING),
    "sasl_mechanism": ("SASL_MECHANISM", click.STRING),
    "username": ("USERNAME", click.STRING),
    "password": ("PASSWORD", click.STRING),
}


@dataclass(frozen=True)
class ConnectionSettings:
    """The Kafka and Redis addresses, or None for the defaults, and the topic and key prefix."""

    # The CLI passes its options to these fields by name.
    kafka: str | None
    redis: str | None
    prefix: str

    @classmethod
    def from_environment(cls) -> ConnectionSettings:
        """Read `SPREADWATCH_KAFKA`, `SPREADWATCH_REDIS` and `SPREADWATCH_PREFIX`."""
        kafka, redis, prefix = (
            os.getenv(f"SPREADWATCH_{name}") for name in ("KAFKA", "REDIS", "PREFIX")
        )
        return cls(kafka, redis, prefix or DEFAULT_PREFIX)

    @property
    def has_matching_broker(self) -> bool:
        """False if only `redis` is set, since the default broker may be unrelated to that Redis."""
        return bool(self.kafka or not self.redis)

    def create_broker(self) -> Broker:
        """Return a `Broker` for `kafka`, configured by the `SPREADWATCH_KAFKA_*` variables.

        Secrets and certificates come from the environment, which other users cannot read.
        """
        from spreadwatch.stream.kafka.broker import Broker

        fields = {}
        for field, (suffix, value_type) in _KAFKA_VARIABLES.items():
            if text := os.getenv(variable := f"SPREADWATCH_KAFKA_{suffix}"):
                try:
                    fields[field] = value_type(text)
                except click.BadParameter as error:
                    raise click.BadParameter(error.message, param_hint=variable) from None
        return Broker(self.kafka or "127.0.0.1:9092", self.prefix, **fields)

    @contextmanager
    def open_store(self, is_writer: bool = False) -> Iterator[RedisStore]:
        """Connect to Redis and yield its store. Redis errors become `SpreadwatchError`."""
        from spreadwatch.stream.store.connection import REDIS_ERRORS, connect_to_redis
        from spreadwatch.stream.store.redis import RedisStore

        try:
            with connect_to_redis(self.redis or "127.0.0.1:6379", is_writer) as client:
                yield RedisStore(client, self.prefix)
        except REDIS_ERRORS as error:
            raise SpreadwatchError(f"Redis failed: {error}") from None

    def get_partitions(self) -> dict[str, int]:
        """Return each incident's partition from Redis, or {} if `redis` is not set.

        A partition cannot be computed from the key, since other producers hash keys differently.
        """
        if not self.redis:
            return {}
        with self.open_store() as store:
            return store.get_partitions()

    def release_incidents(self) -> None:
        """Clear the fault of every incident that is set aside.

        Errors are ignored unless `redis` is set, since the default server need not be running.
        """
        with suppress(*([] if self.redis else [SpreadwatchError])), self.open_store() as store:
            for name in store.get_faults():
                store.set_fault(name, None)

    def read_stored_events(self, incident: str) -> Iterator[Event]:
        """Yield the events of `incident` from Redis, or of all incidents if it is empty.

        Raise `SpreadwatchError` if an incident is deleted or rolled back during the read.
        """

        with self.open_store() as store:
            for name in (
                [incident] if incident else filter(store.get_metadata, store.list_incidents())
            ):
                metadata_before = store.require_metadata(name)
                with suppress(StaleStateError):
                    yield from store.read_events(name)
                    if (
                        metadata_after := store.get_metadata(name)
                    ) and metadata_after.is_continuation_of(metadata_before):
                        continue
                raise SpreadwatchError(f"{name!r} was forgotten or rolled back while it was read")
