"""`deliver`, from real Kafka and Redis to a local webhook server.

An engine in the test's process stands for the worker. `deliver` runs on a thread, except where a
test needs a process.
"""

import asyncio
import json
import os
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

import pytest
from msgspec.structs import asdict

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Erase, encode_json
from spreadwatch.core.policy import Policy
from spreadwatch.delivery import reading
from spreadwatch.delivery.progress import DELIVERED
from spreadwatch.delivery.selection import Filters
from spreadwatch.delivery.service import DeliveryService, DeliverySettings
from spreadwatch.delivery.slack import Slack
from spreadwatch.delivery.targets import create_target
from spreadwatch.engine.engine import Engine
from spreadwatch.stream.kafka import group
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.processing.erasures import ErasureProcessor
from tests.deployment import build_patched_command, fetch_url, run_coroutine
from tests.endpoint import SECRET, TOKEN, FakeWebhookServer, join_slack_text
from tests.events import (
    commit_result,
    generate_events,
    make_delete,
    make_intensity_model,
    make_post,
    make_timestamp,
    make_verdict,
)
from tests.kafka.admin import create_topic, grant_permission
from tests.kafka.shared_broker import PASSWORD, RESTRICTED_USER
from tests.services import reserve_port, wait_until

TWITTER_EPOCH_MS = 1288834974657
TWEET_ID = str((1614600000_000 - TWITTER_EPOCH_MS) << 22)  # a Snowflake id for `START_TIME`
SHORT_DELAYS_COMMAND = build_patched_command(
    "from spreadwatch.delivery import endpoint, reading, sender, windows\n"
    "windows.MAX_BACKLOG_MESSAGES = 8\n"
    "endpoint.TIMEOUT_SECONDS, reading._LINGER_SECONDS, sender.MAX_BACKOFF_SECONDS = 0.3, 0.1, 0.1"
)
SHUTDOWN_POLL_SECONDS = 0.02
DAM, SCHOOL, ZOO = "the dam has burst", "our school is on fire", "lions escaped from a zoo"
FALSE = {"veracity": "false"}


class Publisher:
    """Scores events, commits them and publishes their records, as a worker does."""

    def __init__(self, deployment):
        self._deployment, self._engines = deployment, {}
        self.model, self.alerts, self.claim_updates = make_intensity_model(), [], []

    def publish_events(self, events):
        alerts, claim_updates = [], []
        for incident in dict.fromkeys(event.incident for event in events):
            if incident not in self._engines:
                self._engines[incident] = Engine(incident, self.model, Policy(min_claims=1))
            result = self._engines[incident].process_batch(
                event for event in events if event.incident == incident
            )
            commit_result(self._deployment.store, result)
            alerts += result.entry.alerts
            claim_updates += result.entry.claim_updates
        self.alerts += alerts
        self.claim_updates += claim_updates
        run_coroutine(self._send_records(alerts, claim_updates))

    def raise_alerts(self, alert_count, text=DAM):
        """Raise alerts on `alert_count` new users."""
        post_ids = [str(len(self.alerts) + index) for index in range(alert_count)]
        posts = [make_post(post_id, f"user{post_id}", text=text) for post_id in post_ids]
        self.publish_events([*posts, *map(make_verdict, post_ids)])

    async def _send_records(self, alerts, claim_updates):
        broker = self._deployment.broker
        await broker.ensure_topics(broker.alerts_topic, broker.claims_topic)
        async with broker.open_sender() as sender:
            for topic, items, key_field in [
                (broker.claims_topic, claim_updates, "claim_id"),
                (broker.alerts_topic, alerts, "user_id"),
            ]:
                records = [(getattr(item, key_field).encode(), encode_json(item)) for item in items]
                await sender.send_by_key(topic, records, None)


class DeliveryThread:
    """A `DeliveryService` on its own thread. `future` has its outcome."""

    def __init__(self, service, store, executor):
        self._store = store
        self.port, self._loop = reserve_port(), asyncio.new_event_loop()
        self._task = self._loop.create_task(service.run("127.0.0.1", self.port))
        self.future = executor.submit(self._loop.run_until_complete, self._task)

    def get_health(self):
        return fetch_url(f"http://127.0.0.1:{self.port}/health")

    def list_request_ids(self):
        """Return the journal's value for each attempted item whose record is uncommitted."""
        keys = self._store.redis.keys(self._store.keys.get_shared_key("requests:*"))
        return [value for key in keys for value in self._store.redis.hvals(key)]

    def stop(self):
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._task.cancel)
            wait([self.future])
            self._loop.close()


def serve_endpoint():
    with FakeWebhookServer() as server:
        threading.Thread(
            target=server.serve_forever, args=[SHUTDOWN_POLL_SECONDS], daemon=True
        ).start()
        yield server
        server.shutdown()


endpoint = pytest.fixture(serve_endpoint, name="endpoint")
second_endpoint = pytest.fixture(serve_endpoint, name="second_endpoint")


@pytest.fixture
def publisher(deployment):
    return Publisher(deployment)


@pytest.fixture
def start_delivery(deployment, endpoint, monkeypatch):
    """Yield a function that starts a `DeliveryThread`, by default with JSON to `endpoint`."""

    def start(format_name="json", filters=None, url=endpoint.url, broker=None, **options):
        # A Slack test needs both topics' records of one batch in the same read.
        monkeypatch.setattr(reading, "_LINGER_SECONDS", 1 if format_name == "slack" else 0.2)
        target, filters = create_target(url, format_name), filters or Filters()
        settings = DeliverySettings(url, target, filters, "https://desk.example/", **options)
        service = DeliveryService(settings, broker or deployment.broker, deployment.store)
        threads.append(DeliveryThread(service, deployment.store, executor))
        return threads[-1]

    monkeypatch.setenv("SPREADWATCH_DELIVER_SECRET", SECRET)
    monkeypatch.setattr(group, "_FIRST_FETCH_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(Slack, "REQUEST_INTERVAL_SECONDS", 0)
    threads = []
    with ThreadPoolExecutor() as executor:
        yield start
        for thread in threads:
            thread.stop()


def make_reposts(thread_id, repost_count, minute=0, **options):
    return [
        make_post(
            f"{thread_id}-{minute}-{index}",
            f"fan{thread_id}-{minute}-{index}",
            thread_id,
            minute,
            "",
            parent_id=thread_id,
            repost=True,
            **options,
        )
        for index in range(repost_count)
    ]


def list_user_statuses(endpoint):
    return [(alert["user_id"], alert["status"]) for alert in endpoint.get_alerts()]


@pytest.mark.slow
def test_a_faulty_endpoint_receives_everything_in_order_although_deliver_is_killed(
    deployment, publisher, model, endpoint, second_endpoint, start_delivery, caplog
):
    events, rng, round_count = generate_events(3300, 1), random.Random(0), 5
    publisher.model = model
    create_topic(deployment.broker, deployment.broker.alerts_topic, partition_count=2)
    endpoint.choose_status = lambda body: rng.choice([200] * 6 + [500, 500, 429, "hang", "drop"])
    if "SPREADWATCH_TEST_KAFKA" not in os.environ:  # each kill costs one session timeout
        deployment.env["SPREADWATCH_KAFKA_SESSION_SECONDS"] = "3"
    # Two more services run meanwhile: one to a port with no listener, and one whose first response
    # takes 11 seconds, which must not time out.
    start_delivery(url=f"http://127.0.0.1:{reserve_port()}/{TOKEN}", filters=Filters(replays=True))
    delays = iter([11])
    second_endpoint.choose_status = lambda body: time.sleep(next(delays, 0)) or 200
    start_delivery(url=second_endpoint.url, filters=Filters(replays=True))
    options = endpoint.url, "--replays", "--claims", "--window", "1s"
    for round_index in range(round_count):
        process = deployment.start_process("deliver", *options, command=SHORT_DELAYS_COMMAND)
        request_count = len(endpoint.request_times)
        start, stop = (len(events) * (round_index + end) // round_count for end in (0, 1))
        publisher.publish_events(events[start:stop])
        if round_index < round_count - 1:
            wait_until(lambda count=request_count: len(endpoint.request_times) > count + 2)
            time.sleep(rng.random() / 20)
            process.kill()

    expected_ids = {item.id for item in publisher.alerts + publisher.claim_updates}
    wait_until(
        lambda: (
            {item["id"] for item in endpoint.get_alerts() + endpoint.get_claim_updates()}
            == expected_ids
        ),
        timeout_seconds=90,
    )
    sequences_by_user = defaultdict(list)
    for alert in endpoint.get_alerts():
        sequences_by_user[alert["user_id"]].append(alert["sequence"])
    first_sequences = [list(dict.fromkeys(sequences)) for sequences in sequences_by_user.values()]
    assert all(sequences == sorted(sequences) for sequences in first_sequences)
    assert len(publisher.alerts) > 50
    # Few duplicates, so each restart resumed from the committed offsets.
    assert len(endpoint.get_alerts()) < 3 * len(publisher.alerts)
    assert not any(TOKEN in process.log.read_text() for process in deployment.processes)
    assert "could not be reached" in caplog.text
    assert TOKEN not in caplog.text
    wait_until(lambda: len(second_endpoint.get_alerts()) >= len(publisher.alerts))
    assert second_endpoint.request_ids.count(second_endpoint.request_ids[0]) == 1


def test_filters_never_drop_a_cleared_alert_and_texts_are_looked_up_at_delivery(
    deployment, publisher, endpoint, start_delivery
):
    publisher.publish_events(
        [
            make_post("1", "big", text=DAM, followers=10**7),
            make_post("2", "small", thread="1", text="", parent_id="1", repost=True),
            make_post("3", "gone", followers=10**7),
            make_post("4", "old", followers=10**7, incident="fire", replay=True),
            make_verdict("4", incident="fire"),
            *map(make_verdict, "13"),
            make_verdict("1", rumour=False, minute=61),
            make_delete("3"),
        ]
    )
    statuses = iter([429])
    endpoint.choose_status = lambda body: next(statuses, 200)
    start_delivery(filters=Filters(min_priority=0.5, roles=["originator"]))
    wait_until(lambda: len(endpoint.accepted_requests) == 3)
    delivered_alerts = [
        (alert["user_id"], alert["status"], alert["post"] and alert["post"]["text"])
        for alert in endpoint.get_alerts()
    ]
    assert delivered_alerts == [
        ("big", "raised", DAM),
        ("gone", "raised", None),
        ("big", "cleared", None),
    ]
    assert endpoint.request_times[1] - endpoint.request_times[0] >= 1
    alert_records = deployment.read_topic(deployment.broker.alerts_topic)
    assert not any(b"the dam" in record for record in alert_records)
    body = endpoint.get_bodies()[0]
    assert list(body) == ["type", "alerts"]
    assert list(body["alerts"][0]) == [*asdict(publisher.alerts[0]), "post", "claim", "console_url"]
    assert f"the claim “{DAM}”" in body["alerts"][0]["reasons"][0]


def test_slack_messages_escape_markup_and_gather_a_burst_under_its_claim(
    publisher, endpoint, start_delivery
):
    text = "<!channel> *dam* <https://evil.example|burst> @here & more"
    start_delivery("slack")
    publisher.publish_events(
        [make_post(TWEET_ID, "7", text=text, screen_name="<@U1>"), make_verdict(TWEET_ID)]
    )
    wait_until(lambda: endpoint.accepted_requests)
    publisher.publish_events(make_reposts(TWEET_ID, 300, minute=70))
    wait_until(lambda: len(endpoint.accepted_requests) == 2)
    first_text, second_text = endpoint.get_slack_texts()
    assert "Alert: <@U1>. They started this claim, which was judged a rumour." in first_text
    assert second_text.startswith("flood, 2021-03-01 13:10 UTC: 1 claim, 300 accounts alerted")
    assert "New and spreading, surging, judged a rumour: “<!channel>" in second_text
    assert "First posted by <@U1>. Most reposted: <@U1> (" in second_text
    for body, _ in endpoint.accepted_requests:
        plain_text, markdown_text = (
            join_slack_text(body, text_type) for text_type in ("plain_text", "mrkdwn")
        )
        assert len(json.loads(body)["blocks"]) <= 50
        assert "*dam* &lt;https" in plain_text
        assert not {"<", ">"} & set(plain_text)
        assert "@here" not in plain_text
        assert "dam" not in markdown_text
        assert "<https://desk.example/#/user?incident=flood&amp;user=" in markdown_text
        assert (
            f"<https://desk.example/#/claim?incident=flood&amp;claim={TWEET_ID}|" in markdown_text
        )
        assert f"<https://x.com/i/status/{TWEET_ID}|The post>" in markdown_text


def test_a_restart_keeps_an_open_window_and_repeats_nothing_of_another_incident(
    publisher, endpoint, start_delivery
):
    delivery = start_delivery("slack")
    publisher.publish_events([make_post("1", "ann", text=DAM), make_verdict("1")])
    wait_until(lambda: endpoint.accepted_requests)
    publisher.publish_events(
        [
            make_post("2", "bo", text=SCHOOL),
            make_verdict("2", minute=61),
            make_post("3", "cy", text=ZOO, incident="fire"),
            make_verdict("3", incident="fire"),
        ]
    )
    wait_until(lambda: len(endpoint.accepted_requests) == 2)
    wait_until(lambda: set(delivery.list_request_ids()) == {DELIVERED})
    delivery.stop()
    assert SCHOOL not in "".join(endpoint.get_slack_texts())

    start_delivery("slack")
    wait_until(lambda: SCHOOL in endpoint.get_slack_texts()[-1])
    assert len(endpoint.accepted_requests) == 3


def test_a_window_closes_by_the_wall_clock_without_a_user_who_was_erased_meanwhile(
    deployment, publisher, endpoint, start_delivery
):
    start_delivery("slack", window=timedelta(seconds=2.5))
    # On a slow machine, the window may close before the erasure. That request is then retried.
    endpoint.choose_status = lambda body: 503 if b"secret" in body.lower() else 200
    publisher.raise_alerts(1, ZOO)
    wait_until(lambda: endpoint.accepted_requests)
    publisher.publish_events(
        [
            make_post("1", "secret-id", text=DAM, screen_name="SecretName"),
            *make_reposts("1", 20),
            make_verdict("1"),
            make_post("2", "bo", text=SCHOOL),
            make_verdict("2", rumour=False),
            Erase("flood", "secret-id", make_timestamp(60)),
        ]
    )
    ErasureProcessor(deployment.store).redact_incident("flood")
    wait_until(lambda: len(endpoint.accepted_requests) == 2)
    text = endpoint.get_slack_texts()[1]
    assert endpoint.request_times[1] - endpoint.request_times[0] > 1.5
    assert "New and spreading, judged a rumour: (its words are deleted or unknown)" in text
    assert "an erased account" in text
    assert SCHOOL not in text  # it was judged no rumour, and had not been announced


def test_only_false_delivers_earlier_alerts_after_a_restart_and_then_their_correction(
    publisher, endpoint, start_delivery
):
    options = {"filters": Filters(only_false=True), "claims": True}
    publisher.publish_events(
        [
            make_post("1", "ann", text=DAM),
            make_post("2", "bo", text=SCHOOL),
            make_post("3", "cy", text=ZOO),
            *map(make_verdict, "12"),
            make_verdict("3", **FALSE),
        ]
    )
    delivery = start_delivery(**options)
    wait_until(lambda: len(endpoint.accepted_requests) == 2)
    wait_until(lambda: not delivery.list_request_ids())
    delivery.stop()
    assert list_user_statuses(endpoint) == [("cy", "raised")]

    start_delivery(**options)
    publisher.publish_events([make_verdict("1", minute=70, **FALSE)])
    wait_until(lambda: len(endpoint.get_alerts()) == 2)
    publisher.publish_events(make_reposts("1", 1, minute=71) + make_reposts("2", 1, minute=71))
    wait_until(lambda: len(endpoint.get_alerts()) == 3)
    publisher.publish_events([make_verdict(thread, False, minute=80) for thread in "21"])
    wait_until(lambda: len(endpoint.get_alerts()) == 5 and len(endpoint.get_claim_updates()) == 3)
    assert list_user_statuses(endpoint)[1:3] == [("ann", "raised"), ("fan1-71-0", "raised")]
    assert set(list_user_statuses(endpoint)[3:]) == {("ann", "cleared"), ("fan1-71-0", "cleared")}
    assert [(item["post"]["text"], item["verdict"]) for item in endpoint.get_claim_updates()] == [
        (ZOO, "false"),
        (DAM, "false"),
        (DAM, "non-rumour"),
    ]


def test_an_upgraded_group_needs_no_right_to_the_claims_topic_and_skips_its_backlog(
    deployment, shared_broker, publisher, endpoint, start_delivery, caplog
):
    broker = deployment.broker = Broker(shared_broker.address, deployment.broker.prefix)
    restricted_broker = Broker(
        shared_broker.scram_256_address,
        broker.prefix,
        sasl_mechanism="SCRAM-SHA-256",
        username=RESTRICTED_USER,
        password=PASSWORD,
    )
    publisher.raise_alerts(1)
    grant_permission(broker, RESTRICTED_USER, "Read", "topic", broker.alerts_topic)
    grant_permission(broker, RESTRICTED_USER, "Read", "group", f"{broker.prefix}.deliver.*")
    with pytest.raises(SpreadwatchError, match="right to Describe the topic"):
        start_delivery("slack", broker=restricted_broker, claims=True).future.result(60)
    grant_permission(broker, RESTRICTED_USER, "Describe", "topic", broker.claims_topic)
    delivery = start_delivery("slack", broker=restricted_broker)
    wait_until(lambda: endpoint.accepted_requests)
    assert "delivering alerts without claim updates" in caplog.text
    wait_until(lambda: not delivery.list_request_ids())
    delivery.stop()
    # The group now has the state of an earlier release: offsets in the alerts topic alone.
    deployment.store.redis.delete(*deployment.store.redis.keys(f"{broker.prefix}*claims-start*"))

    start_delivery("slack", window=timedelta(0))
    wait_until(lambda: deployment.store.redis.keys(f"{broker.prefix}*claims-start*"))
    publisher.publish_events([make_post("9", "bo", text=ZOO), *make_reposts("9", 20)])
    wait_until(lambda: ZOO in endpoint.get_slack_texts()[-1])
    assert len(endpoint.accepted_requests) == 2


def test_the_default_group_name_is_that_of_earlier_releases():
    values, url = (0.5, ["originator"], ["flood"], True), "https://hooks.example/a"
    group_name = Filters(*values).derive_group_name("desk", url)
    assert group_name == "desk.deliver.d7db864713e4"
    assert Filters(*values, only_false=True).derive_group_name("desk", url) != group_name


def test_an_invalid_url_is_rejected_without_printing_its_token(deployment):
    completed = deployment.run_cli("deliver", f"hooks.example/{TOKEN}", status=1)
    assert "not an http" in completed.stderr
    assert TOKEN not in completed.stderr


def test_a_consumer_group_resumes_from_its_committed_offset(deployment, publisher):
    def read_user_ids(group_name, *options):
        """Return the user id of each alert that the consumer group has not yet read."""
        output = deployment.run_cli(
            "alerts", "--no-follow", "--json", "--group", group_name, *options
        ).stdout
        return [json.loads(line)["user_id"] for line in output.splitlines()]

    first_group, second_group = (f"{deployment.broker.prefix}.{name}" for name in "ab")
    publisher.raise_alerts(1)
    assert (read_user_ids(first_group), read_user_ids(second_group, "--new")) == (["user0"], [])
    publisher.raise_alerts(1)
    assert (
        read_user_ids(first_group),
        read_user_ids(second_group, "--new"),
        read_user_ids(first_group),
    ) == (["user1"], ["user1"], [])


def test_a_permanent_error_stops_delivery_with_its_reason_and_loses_no_alert(
    publisher, endpoint, start_delivery
):
    publisher.raise_alerts(1)
    for status in 301, 400, 401, 404, 410:
        endpoint.choose_status = lambda body, status=status: status
        with pytest.raises(SpreadwatchError) as error:
            start_delivery().future.result(60)
        assert f"answered {status}: the reason for /[hidden]" in str(error.value)
        assert TOKEN not in str(error.value)

    endpoint.choose_status = lambda body: 200
    start_delivery()
    assert wait_until(endpoint.get_alerts)[0]["user_id"] == "user0"


def test_a_rejected_alert_is_simplified_and_blocks_no_other(publisher, endpoint, start_delivery):
    publisher.raise_alerts(5)
    publisher.raise_alerts(1, text="a forbidden word, which the receiver refuses")
    publisher.raise_alerts(5)
    endpoint.choose_status = lambda body: 400 if b"forbidden" in body else 200
    start_delivery()
    wait_until(lambda: len(endpoint.get_alerts()) == 11)
    texts = [alert["post"]["text"] for alert in endpoint.get_alerts()]
    assert texts == [*[DAM] * 5, None, *[DAM] * 5]


def test_every_request_body_is_under_20_kb(publisher, endpoint, start_delivery):
    publisher.raise_alerts(40, text="the dam has burst " * 100)
    publisher.raise_alerts(1, text="the school is on fire " * 1400)
    start_delivery()
    wait_until(lambda: len(endpoint.get_alerts()) == 41)
    assert max(len(body) for body, _ in endpoint.accepted_requests) < 20_000


def test_a_request_keeps_its_id_across_a_restart_although_more_alerts_have_arrived(
    publisher, endpoint, start_delivery
):
    publisher.raise_alerts(7)
    endpoint.choose_status = lambda body: 503
    delivery = start_delivery()
    wait_until(lambda: endpoint.request_ids)
    delivery.stop()
    publisher.raise_alerts(2)
    endpoint.choose_status = lambda body: 200
    start_delivery()
    wait_until(lambda: len(endpoint.get_alerts()) == 9)
    assert endpoint.accepted_requests[0][1]["webhook-id"] == endpoint.request_ids[0]


def test_the_health_check_fails_while_the_endpoint_returns_errors(
    publisher, endpoint, start_delivery
):
    delivery = start_delivery()
    publisher.raise_alerts(1)
    wait_until(lambda: endpoint.accepted_requests)
    assert delivery.get_health()[0] == 200
    endpoint.choose_status = lambda body: 503
    publisher.raise_alerts(1)
    wait_until(lambda: delivery.get_health()[0] == 503)
    assert "answered 503" in delivery.get_health()[1]
    endpoint.choose_status = lambda body: 200
    wait_until(lambda: delivery.get_health()[0] == 200)


@pytest.mark.parametrize("secret", ["a plain secret", "c2VjcmV0", "whsec_not base64", "whsec_"])
def test_a_secret_that_is_not_in_standard_webhooks_format_is_rejected(monkeypatch, secret):
    monkeypatch.setenv("SPREADWATCH_DELIVER_SECRET", secret)
    with pytest.raises(SpreadwatchError, match="must be whsec_ and base64"):
        create_target("https://hooks.example/", "json")
