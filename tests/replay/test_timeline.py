from collections import Counter
from datetime import timedelta

import pytest
from msgspec.structs import replace

from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.replay import timeline
from spreadwatch.replay.generated import generate_incident
from spreadwatch.replay.sources import open_source
from spreadwatch.replay.spool import EventSpool
from spreadwatch.replay.timeline import Timeline
from tests.events import make_post, make_verdict, write_events

EVENTS = [
    make_post("late", "a", minute=10_000),
    make_post("first", "a"),
    make_verdict("first", minute=2),
    make_post("other", "b", minute=500, incident="fire"),
    make_post("another", "b", minute=501, incident="fire"),
]


def play_events(event_timeline, speed=None):
    """Play `event_timeline` at `speed`, and return its decoded events in order."""
    return [
        decode_event(record)
        for batch in event_timeline.play_batches(speed)
        for record in batch.records
    ]


def test_incidents_start_together_and_keep_their_time_order():
    events = play_events(Timeline(EventSpool(EVENTS), {"flood": "flood", "fire": "fire"}))
    assert [event.thread_id for event in events] == ["first", "other", "another", "first", "late"]
    assert all(event.replay for event in events)


def test_a_timeline_can_rename_an_incident_and_omit_its_verdicts():
    events = play_events(Timeline(EventSpool(EVENTS), {"flood": "again"}, include_verdicts=False))
    assert [(event.incident, event.id) for event in events] == [
        ("again", "first"),
        ("again", "late"),
    ]


def test_pacing_follows_event_time_and_caps_gaps(monkeypatch):
    class FakeClock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds + 1e-6

    monkeypatch.setattr(timeline, "time", clock := FakeClock())
    event_timeline = Timeline(
        EventSpool(EVENTS), {"flood": "flood"}, max_silence=timedelta(minutes=5)
    )
    send_times = [clock.now for batch in event_timeline.play_batches(60) for _ in batch.records]
    assert send_times == pytest.approx([0, 2, 7], abs=0.01)


def test_a_generated_incident_is_determined_by_its_seed():
    incident = generate_incident(5000, 7)
    assert incident == generate_incident(5000, 7)
    assert incident != generate_incident(5000, 8, incident.name)


def test_a_generated_incident_has_the_requested_post_count():
    assert len(generate_incident(5000, 7).posts) == 5000


def test_a_generated_incident_has_hubs():
    incident = generate_incident(5000, 7)
    reply_counts = Counter(post.parent_user_id for post in incident.posts if post.parent_id)
    assert max(reply_counts.values()) > 20 * sum(reply_counts.values()) / len(reply_counts)


def test_a_verdict_in_an_events_file_is_played_after_its_threads_root_post(tmp_path):
    events = [
        make_verdict("1", minute=-5),
        make_verdict("2", minute=0),
        make_verdict("3", minute=1),
        make_post("1", "a"),
        make_post("2", "b"),
        make_post(
            "reply", "c", thread="3", minute=2
        ),  # the root post of thread 3 predates the file
    ]
    source = open_source(write_events(tmp_path / "events", events))
    played_events = play_events(Timeline(source.spool, {"flood": "flood"}))
    assert played_events == [
        replace(event, replay=True)
        for event in (*events[3:5], *events[1:3], events[5], make_verdict("1", minute=60))
    ]
