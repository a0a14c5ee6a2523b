"""The commands, volumes and variables of docker-compose.yml, on real Kafka and Redis."""

import threading

import httpx
import pytest
from standardwebhooks import Webhook

from tests.bluesky import FakeJetstream
from tests.compose import COMPOSE_FILE, ComposeProject, load_services
from tests.endpoint import FakeWebhookServer
from tests.events import generate_events, make_post, write_events
from tests.services import wait_until


@pytest.fixture
def endpoint():
    with FakeWebhookServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_file_replay_is_served_and_delivered_with_a_persistent_secret(
    deployment, endpoint, tmp_path
):
    (data_directory := tmp_path / "my data").mkdir()
    write_events(data_directory / "my tweets.jsonl", generate_events(300, 1))
    project = ComposeProject(
        deployment,
        DATA=str(data_directory),
        SOURCE="my tweets.jsonl",
        SPEED="max",
        SPREADWATCH_DELIVER_URL=endpoint.url,
    )
    service_names = "worker", "refresher", "replay", "deliver", "console"
    processes = {name: project.start_service(name) for name in service_names}
    wait_until(lambda: deployment.count_posts() == 300 and endpoint.accepted_requests)
    wait_until(lambda: all(map(project.is_healthy, ["worker", "console", "deliver"])))
    token = (project.get_volume("console") / "token").read_text().strip()
    response = httpx.get(
        f"http://127.0.0.1:{project.console_port}/api/incidents",
        headers={"Authorization": f"Bearer {token}"},
        trust_env=False,
    )
    assert "generated-1" in response.text
    wait_until(lambda: "Sent" in processes["replay"].log.read_text())
    assert [name for name, process in processes.items() if process.poll() is not None] == []

    secret = (project.get_volume("deliver") / "deliver-secret").read_text().strip()
    processes["deliver"].terminate()
    processes["deliver"].wait()
    project.start_service("deliver")
    deployment.send_events(generate_events(300, 2))
    wait_until(lambda: b"generated-2" in endpoint.accepted_requests[-1][0])
    assert Webhook(secret).verify(*endpoint.accepted_requests[-1])["alerts"]


def test_recreated_feed_resumes_from_its_cursor_and_old_days_expire(deployment):
    with FakeJetstream() as server:
        project = ComposeProject(
            deployment,
            SOURCE=server.url,
            REPLAY_OPTIONS="--match bridge --incident storm",
            SPREADWATCH_RETENTION="1d",
            SPREADWATCH_BLUESKY_API="off",
        )
        project.start_service("worker")
        feed = project.start_service("replay")
        wait_until(lambda: server.connection_cursors)
        server.create_post(make_post("1", "did:plc:ann"), {})
        wait_until(lambda: deployment.count_posts() == 1)
        feed.terminate()
        feed.wait()
        for index, day in enumerate([1, 1, 2, 2, 3, 3]):  # received only by resuming at the cursor
            server.create_post(make_post(f"later{index}", "did:plc:bo", minute=day * 24 * 60), {})
        project.start_service("replay")
        wait_until(
            lambda: deployment.store.list_incidents() == ["storm@2021-03-03", "storm@2021-03-04"]
        )


def test_every_service_has_a_restart_policy():
    assert {service["restart"] for service in load_services({}).values()} == {"unless-stopped"}


def test_compose_uses_the_tested_kafka_version():
    image = load_services({})["kafka"]["image"]
    pom_path = COMPOSE_FILE.parent / "tests/kafka/pom.xml"
    assert f"<version>{image.removeprefix('apache/kafka:')}</version>" in pom_path.read_text()


def test_image_installs_the_encoder_extra():
    assert "[encoder]" in COMPOSE_FILE.with_name("Dockerfile").read_text()
