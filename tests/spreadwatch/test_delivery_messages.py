"""The windows that gather delivered items, and the Slack messages that are made of them."""

import json
import random
from itertools import chain

from msgspec.structs import replace

from spreadwatch.core.events import Alert
from spreadwatch.delivery.context import ContextLoader
from spreadwatch.delivery.slack import Slack
from spreadwatch.delivery.windows import MAX_BACKLOG_MESSAGES, FeedWindow, IncidentClock
from tests.endpoint import join_slack_text
from tests.events import (
    build_reference_store,
    get_logged_alerts,
    make_intensity_model,
    make_post,
    make_timestamp,
    make_verdict,
)

WINDOW_SECONDS = Slack.DEFAULT_WINDOW.total_seconds()


def make_alert(minute, replay=False):
    time = make_timestamp(minute)
    return Alert(str(minute), 1, "flood", "ann", "raised", 1, 1, "model", replay, "1", time)


def make_clocks(minute, idle_seconds=0, generation="first"):
    return {"flood": IncidentClock(make_timestamp(minute).timestamp(), idle_seconds, generation)}


def add_and_pop(window, alerts, now, clocks):
    window.add_items(alerts)
    return window.pop_messages(now, clocks)


def build_message(events):
    """Return the body of one Slack message with every alert that `events` cause."""
    store = build_reference_store(events, make_intensity_model())
    alerts = list(get_logged_alerts(store).values())
    contexts = ContextLoader(store, "https://desk.example").load_contexts(alerts)
    return Slack().build_request(contexts, "id")[0]


def test_a_disordered_backlog_gives_at_most_12_messages_in_any_hour_and_keeps_its_order():
    rng, window, messages = random.Random(0), FeedWindow(WINDOW_SECONDS), []
    alerts = [make_alert(index / 4 - rng.random() * 20, replay=True) for index in range(1200)]
    for start in range(0, 1200, 10):  # the worker pauses after each read
        clocks = make_clocks((start + 10) / 4, idle_seconds=60)
        messages += add_and_pop(window, alerts[start : start + 10], 0, clocks)
    messages += window.pop_messages(WINDOW_SECONDS, clocks)
    times = [max(alert.created_at for alert in message).timestamp() for message in messages]
    assert max(sum(start <= time <= start + 3600 for time in times) for start in times) <= 12
    assert list(chain(*messages)) == alerts


def test_a_backlog_of_years_is_merged_into_few_messages():
    alerts = [make_alert(day * 1440) for day in range(1000)]
    messages = add_and_pop(FeedWindow(WINDOW_SECONDS), alerts, 0, {})
    assert len(messages) <= MAX_BACKLOG_MESSAGES
    assert list(chain(*messages)) == alerts


def test_a_live_window_sends_its_first_alert_at_once_and_closes_by_either_clock():
    window, alerts = FeedWindow(600), [make_alert(minute) for minute in (0, 1, 11)]
    assert add_and_pop(window, alerts[:1], 0, make_clocks(0)) == [alerts[:1]]
    assert add_and_pop(window, alerts[1:2], 599, make_clocks(1, idle_seconds=539)) == []
    assert window.pop_messages(600, make_clocks(1)) == [alerts[1:2]]
    assert add_and_pop(window, alerts[2:], 601, make_clocks(19)) == []
    assert window.pop_messages(602, make_clocks(20)) == [alerts[2:]]


def test_a_replay_does_not_wait_at_its_end_or_when_it_starts_again():
    window, alerts = FeedWindow(600), [make_alert(minute, replay=True) for minute in (0, 1)]
    assert add_and_pop(window, alerts, 0, make_clocks(1)) == [alerts[:1]]
    assert window.pop_messages(5, make_clocks(1, idle_seconds=5)) == [alerts[1:]]
    assert add_and_pop(window, alerts[:1], 6, make_clocks(0, generation="second")) == [alerts[:1]]


def test_a_decision_dated_today_does_not_hold_up_a_replay():
    window, alert = FeedWindow(600), make_alert(20, replay=True)
    add_and_pop(window, [replace(alert, created_at=make_timestamp(10**6))], 0, make_clocks(0))
    assert add_and_pop(window, [alert], 1, make_clocks(20)) == [[alert]]


def test_one_message_names_each_of_250_claims():
    rng = random.Random(0)
    texts = [" ".join(rng.randbytes(4).hex() for _ in range(25)) for _ in range(250)]
    posts = [make_post(str(index), f"u{index}", text=text) for index, text in enumerate(texts)]
    body = build_message([*posts, *(make_verdict(post.id) for post in posts)])
    plain_text = join_slack_text(body, "plain_text")
    assert all(text[:40] in plain_text for text in texts)
    assert len(body) <= Slack.MAX_BODY_BYTES
    assert len(json.loads(body)["blocks"]) <= 50


def test_a_claim_whose_alert_was_cleared_in_the_window_is_named_by_its_words():
    body = build_message(
        [make_post("3261", "ann"), make_verdict("3261"), make_verdict("3261", False, minute=61)]
    )
    plain_text = join_slack_text(body, "plain_text")
    assert "“the bridge is closed”" in plain_text
    assert "Cleared: user ann. The thread was judged not a rumour" in plain_text
    assert "3261" not in plain_text
    assert "Alert:" not in plain_text


def test_a_source_that_only_reposts_name_is_shown_by_its_handle():
    repost = make_post(
        "https://posts.example/2", "bo", "1", parent_id="1", repost=True, parent_screen_name="Ann"
    )
    body = build_message([repost, make_verdict("1", veracity="false")])
    plain_text = join_slack_text(body, "plain_text")
    assert "Alert: Ann. Reposts show that they started this claim" in plain_text
    assert "handle:" not in plain_text
    assert "<https://posts.example/2|A repost of their post>" in join_slack_text(body, "mrkdwn")
