"""The one broker that is shared by all the tests that inject no fault into it.

Its plaintext listener has every permission. Its other listeners are subject to ACLs.
"""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.certificates import write_certificate
from tests.kafka.cluster import FAST_START_OPTIONS, KafkaCluster
from tests.services import reserve_port

PASSWORD = "s3cret-word"
ADMIN_USER = "desk"  # has every permission, through any SASL mechanism
RESTRICTED_USER = "restricted"  # has only the permissions that a test grants
CERTIFICATE_USER = "CN=client"  # likewise, with the client certificate


class SharedBroker(NamedTuple):
    """The addresses of the shared broker's listeners, and the paths of its certificates."""

    address: str
    sasl_address: str
    mutual_tls_address: str
    scram_256_address: str  # with that SASL mechanism alone, and no TLS
    server_pem: str  # a self-signed certificate with its key, so also the CA file
    client_pem: str


@contextmanager
def run_shared_broker():
    """Start a broker with plaintext, SASL and mutual TLS listeners, and yield a `SharedBroker`."""
    with tempfile.TemporaryDirectory(prefix="spreadwatch-certificates-") as directory:
        server_pem = write_certificate(Path(directory, "server.pem"), "server")
        client_pem = write_certificate(Path(directory, "client.pem"), "client")
        listeners = {protocol: reserve_port() for protocol in ("SASL_SSL", "SSL", "SASL_PLAINTEXT")}
        scram_logins = [
            f"--add-scram=SCRAM-SHA-{bit_count}=[name={user},password={PASSWORD}]"
            for bit_count, user in [(256, ADMIN_USER), (512, ADMIN_USER), (256, RESTRICTED_USER)]
        ]
        with KafkaCluster(
            listeners=listeners,
            settings=_build_settings(server_pem, client_pem),
            format_arguments=scram_logins,
            java_options=FAST_START_OPTIONS,
        ) as cluster:
            addresses = (f"127.0.0.1:{port}" for port in listeners.values())
            yield SharedBroker(cluster.address, *addresses, server_pem, client_pem)


def _build_settings(server_pem, client_pem):
    """Return the server properties for ACLs, TLS, SASL and short timeouts."""
    modules, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    scram_module = f"{modules}.scram.ScramLoginModule required;"
    return {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:ANONYMOUS;User:{ADMIN_USER}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": server_pem,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": client_pem,
        "ssl.client.auth": "required",  # on the SSL listener alone
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        f"{listener}.plain.sasl.jaas.config": (
            f'{modules}.plain.PlainLoginModule required user_{ADMIN_USER}="{PASSWORD}";'
        ),
        f"{listener}.scram-sha-256.sasl.jaas.config": scram_module,
        f"{listener}.scram-sha-512.sasl.jaas.config": scram_module,
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": scram_module,
        # Tests that kill a consumer wait for its session to expire.
        "group.min.session.timeout.ms": 3000,
        # A topic with a short retention.ms loses its records within a second.
        "log.initial.task.delay.ms": 0,
        "log.retention.check.interval.ms": 1000,
    }
