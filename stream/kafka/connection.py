"""Kafka connection settings, client creation, and translation of Kafka's errors."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import aiokafka.client
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    InvalidSessionTimeoutError,
    KafkaConnectionError,
    KafkaError,
    SaslAuthenticationFailed,
    TopicAuthorizationFailedError,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.metadata import MetadataRequest

from spreadwatch.core.errors import SpreadwatchError

CONNECT_TIMEOUT_SECONDS = 5
_SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_START_ERRORS = (KafkaError, OSError, ValueError)
# aiokafka has no setting for this. A topic that the broker made by itself would have one partition.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)
_REQUEST_TIMEOUT_MARGIN_SECONDS = 24  # added to the session timeout


class KafkaFatalError(SpreadwatchError):
    """The broker's ACLs or configuration reject a request, so a retry cannot succeed."""


@dataclass(frozen=True)
class Connection:
    """The address, credentials and settings with which to connect to Kafka."""

    servers: str
    prefix: str = "spreadwatch"
    partition_count: int = 4  # of the events topic, if it has to be created
    tls: bool = False
    ca_file: str | None = None
    certificate_file: str | None = None  # a client certificate with its key
    sasl_mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    # The session timeout, after which a dead consumer's partitions are reassigned. The default is
    # the minimum that Kafka allows by default.
    session_seconds: int = 6

    @property
    def group_request_timeout_seconds(self) -> int:
        """The request timeout of a consumer in a group, which must exceed its session timeout."""
        return self.session_seconds + _REQUEST_TIMEOUT_MARGIN_SECONDS

    def __post_init__(self) -> None:
        if "@" in self.servers:
            raise SpreadwatchError(
                "the Kafka address takes no credentials; set SPREADWATCH_KAFKA_USERNAME and"
                " SPREADWATCH_KAFKA_PASSWORD"
            )
        if self.sasl_mechanism not in _SASL_MECHANISMS:
            raise SpreadwatchError(
                f"the SASL mechanism must be one of {', '.join(_SASL_MECHANISMS)}"
            )

    def get_client_options(self) -> dict[str, Any]:
        """Return the keyword arguments that every aiokafka client takes."""
        servers = [server.strip().removeprefix("kafka://") for server in self.servers.split(",")]
        options: dict[str, Any] = {"bootstrap_servers": servers, "client_id": self.prefix}
        protocol = "PLAINTEXT"
        if self.tls or self.ca_file or self.certificate_file:
            protocol = "SSL"
            options["ssl_context"] = self._tls_context
        if self.username:
            protocol = f"SASL_{protocol}"
            options["sasl_mechanism"] = self.sasl_mechanism
            options["sasl_plain_username"] = self.username
            options["sasl_plain_password"] = self.password or ""
        return options | {"security_protocol": protocol}

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        path = self.ca_file
        try:
            context = ssl.create_default_context(cafile=path)
            if path := self.certificate_file:
                context.load_cert_chain(path)
        except OSError as error:
            raise SpreadwatchError(f"cannot use {path} for Kafka's TLS: {error}") from None
        return context

    @asynccontextmanager
    async def open_client[Client: (AIOKafkaConsumer, AIOKafkaProducer, AIOKafkaAdminClient)](
        self, client_class: type[Client], **options: Any
    ) -> AsyncIterator[Client]:
        """Start a `client_class` with `options`, yield it, and stop it afterwards.

        A Kafka error, at the start or in the block, is raised as a `SpreadwatchError`.
        """
        client = client_class(**self.get_client_options(), **options)
        try:
            try:
                await asyncio.wait_for(client.start(), CONNECT_TIMEOUT_SECONDS)
            except _START_ERRORS as error:
                if fatal_error := self.translate_fatal_error(error, options.get("group_id")):
                    raise fatal_error from None
                cause = await self._diagnose_start_error(error)
                raise SpreadwatchError(f"cannot use Kafka at {self.servers}: {cause}") from None
            yield client
        except KafkaError as error:
            generic_error = SpreadwatchError(f"Kafka at {self.servers} failed: {error}")
            raise (
                self.translate_fatal_error(error, options.get("group_id")) or generic_error
            ) from None
        finally:
            stop_client = client.close if isinstance(client, AIOKafkaAdminClient) else client.stop
            # A producer waits indefinitely to flush to a dead broker, and a consumer can leak
            # the cancellation of its own fetch.
            await asyncio.wait(
                [asyncio.ensure_future(stop_client())], timeout=CONNECT_TIMEOUT_SECONDS
            )

    def make_acl_error(self, operation: str, resource: str) -> KafkaFatalError:
        """Return the error for a missing ACL that would allow `operation` on `resource`."""
        principal = repr(self.username) if self.username else "this client"
        return KafkaFatalError(
            f"Kafka does not give {principal} the right to {operation} {resource}"
        )

    def translate_fatal_error(
        self, error: BaseException | None, group: str | None
    ) -> KafkaFatalError | None:
        """Translate a consumer's `error` if only the user can fix it, or else return None."""
        match error:
            case GroupAuthorizationFailedError():
                return self.make_acl_error("Read", f"the group {group}")
            case TopicAuthorizationFailedError():
                return self.make_acl_error("Read", f"the topic {', '.join(map(str, error.args))}")
            case InvalidSessionTimeoutError():
                return KafkaFatalError(
                    f"Kafka does not allow a session of {self.session_seconds} s; set"
                    " SPREADWATCH_KAFKA_SESSION_SECONDS within its group.min.session.timeout.ms"
                    " and group.max.session.timeout.ms"
                )
        return None

    async def _diagnose_start_error(self, error: Exception) -> str:
        """Return a description of why a client failed to start with `error`.

        A client hides the cause of a connection failure, so this opens a connection to get it.
        """
        if isinstance(error, KafkaConnectionError):
            options = self.get_client_options()
            host, port, _ = collect_hosts(options.pop("bootstrap_servers"), randomize=False)[0]
            try:
                timeout_ms = CONNECT_TIMEOUT_SECONDS * 1000
                (await create_conn(host, port, request_timeout_ms=timeout_ms, **options)).close()
            except _START_ERRORS as connection_error:
                error = connection_error
        match error:
            case KafkaConnectionError():
                return (
                    "it closed the connection; check the TLS and SASL settings, and whether it"
                    " accepts this client's certificate"
                )
            case UnsupportedSaslMechanismError():
                return f"it does not take the SASL mechanism {self.sasl_mechanism}"
            case SaslAuthenticationFailed():
                return f"it refused the login of {self.username!r}"
        return str(error) or "it did not answer"
