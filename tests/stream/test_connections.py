"""TLS and authentication for Kafka and Redis."""

import asyncio
import json

import pytest

from spreadwatch.stream.kafka.broker import Broker
from tests.deployment import run_cli
from tests.events import generate_events, write_events
from tests.kafka.admin import grant_permission
from tests.kafka.shared_broker import ADMIN_USER, CERTIFICATE_USER, PASSWORD
from tests.services import RedisServer, reserve_port


@pytest.fixture(scope="module")
def secure_redis_url(shared_broker):
    port, pem_path = reserve_port(), shared_broker.server_pem
    tls_arguments = [
        "--tls-port",
        str(port),
        "--tls-cert-file",
        pem_path,
        "--tls-key-file",
        pem_path,
    ]
    with RedisServer(*tls_arguments, "--tls-auth-clients", "no", "--requirepass", PASSWORD):
        yield f"rediss://:{PASSWORD}@127.0.0.1:{port}?ssl_ca_certs={pem_path}"


@pytest.fixture
def secure_env(shared_broker, secure_redis_url, prefix):
    """Return the environment for Kafka with TLS and SASL, and Redis with TLS and a password."""
    return {
        "SPREADWATCH_PREFIX": prefix,
        "SPREADWATCH_REDIS": secure_redis_url,
        "SPREADWATCH_KAFKA": shared_broker.sasl_address,
        "SPREADWATCH_KAFKA_TLS": "true",
        "SPREADWATCH_KAFKA_CA_FILE": shared_broker.server_pem,
        "SPREADWATCH_KAFKA_USERNAME": ADMIN_USER,
        "SPREADWATCH_KAFKA_PASSWORD": PASSWORD,
    }


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_run_authenticates_to_kafka_and_redis_over_tls(secure_env, tmp_path, model_dir, mechanism):
    secure_env["SPREADWATCH_KAFKA_SASL_MECHANISM"] = mechanism
    source = write_events(tmp_path / "events", generate_events(200, 1))
    completed = run_cli("run", source, "--model", model_dir, "--json", env=secure_env)
    assert json.loads(completed.stdout)["posts"] == 200
    assert PASSWORD not in completed.stdout + completed.stderr
    assert run_cli("alerts", "--no-follow", "--json", env=secure_env).stdout


@pytest.mark.parametrize(
    ("setting", "corrupt", "expected_error"),
    [
        ("KAFKA_CA_FILE", lambda _: "", "certificate verify failed"),
        ("KAFKA_CA_FILE", lambda path: path + ".lost", "server.pem.lost"),
        ("KAFKA_PASSWORD", lambda password: password + "x", "refused the login of 'desk'"),
        ("KAFKA_USERNAME", lambda _: "", "check the TLS and SASL settings"),
        ("KAFKA_SASL_MECHANISM", lambda _: "none", "must be one of"),
        ("KAFKA", lambda address: f"desk:{PASSWORD}@{address}", "takes no credentials"),
        ("REDIS", lambda url: url.replace(PASSWORD, PASSWORD + "x"), "invalid username-password"),
        ("REDIS", lambda url: url.replace(PASSWORD, PASSWORD + "/x"), "special characters"),
        ("REDIS", lambda url: url.partition("?")[0], "certificate verify failed"),
    ],
)
def test_invalid_setting_is_reported_without_the_password(
    secure_env, setting, corrupt, expected_error
):
    variable = f"SPREADWATCH_{setting}"
    completed = run_cli(
        "status", env=secure_env | {variable: corrupt(secure_env.get(variable))}, status=1
    )
    assert expected_error in completed.stderr
    assert len(completed.stderr.splitlines()) == 1
    assert PASSWORD not in completed.stdout + completed.stderr


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_rejected_scram_login_is_reported(secure_env, mechanism):
    secure_env["SPREADWATCH_KAFKA_SASL_MECHANISM"] = mechanism
    secure_env["SPREADWATCH_KAFKA_PASSWORD"] += "x"
    completed = run_cli("alerts", env=secure_env, status=1)
    assert "refused the login of 'desk'" in completed.stderr
    assert PASSWORD not in completed.stderr


def test_unsupported_sasl_mechanism_is_reported(secure_env, shared_broker):
    secure_env["SPREADWATCH_KAFKA_SASL_MECHANISM"] = "SCRAM-SHA-512"
    secure_env["SPREADWATCH_KAFKA"] = shared_broker.scram_256_address
    secure_env |= dict.fromkeys(["SPREADWATCH_KAFKA_TLS", "SPREADWATCH_KAFKA_CA_FILE"], "")
    completed = run_cli("alerts", env=secure_env, status=1)
    assert "does not take the SASL mechanism SCRAM-SHA-512" in completed.stderr


@pytest.fixture
def mutual_tls_env(shared_broker, prefix):
    """Return the environment for Kafka with a client certificate."""
    return {
        "SPREADWATCH_PREFIX": prefix,
        "SPREADWATCH_KAFKA": shared_broker.mutual_tls_address,
        "SPREADWATCH_KAFKA_CA_FILE": shared_broker.server_pem,
        "SPREADWATCH_KAFKA_CERTIFICATE_FILE": shared_broker.client_pem,
    }


def test_client_certificate_has_the_permissions_of_its_subject(
    mutual_tls_env, shared_broker, prefix
):
    admin = Broker(shared_broker.address, prefix)
    for operation in "Create", "Write":
        grant_permission(admin, CERTIFICATE_USER, operation, "topic", admin.events_topic)
    run_cli("replay", "generated:5", "--speed", "max", env=mutual_tls_env)
    offset_ranges = asyncio.run(admin.get_offset_ranges(admin.events_topic))
    assert sum(map(len, offset_ranges.values())) == len(generate_events(5, 0))


@pytest.mark.parametrize("certificate", ["missing", "untrusted"])
def test_rejected_client_certificate_is_reported(mutual_tls_env, shared_broker, certificate):
    path = {"missing": "", "untrusted": shared_broker.server_pem}[certificate]
    mutual_tls_env["SPREADWATCH_KAFKA_CERTIFICATE_FILE"] = path
    completed = run_cli("alerts", env=mutual_tls_env, status=1)
    assert "certificate" in completed.stderr
