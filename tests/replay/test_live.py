"""A live feed against local servers, within one process."""

import time
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Delete
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.replay.live.bluesky import BlueskyClient
from spreadwatch.replay.live.day_assigner import DayConfig
from spreadwatch.replay.live.feed_reader import LiveFeedReader
from spreadwatch.replay.live.state import FeedState
from spreadwatch.replay.options import ReadOptions
from tests.bluesky import V2_SUBSCRIBE_METHOD, FakeBlueskyApi, FakeJetstream
from tests.events import make_post, make_timestamp
from tests.replay.formats import make_jetstream_commit
from tests.services import reserve_port

MINUTES_PER_DAY = 24 * 60
READ_TIMEOUT_SECONDS = 20
POSTS = {
    event.id: event
    for event in (
        make_post("1", "did:plc:ann", text="the flood is here"),
        make_post("2", "did:plc:bo", thread="1", minute=1, text="really", parent_id="1"),
        make_post("3", "did:plc:cy", minute=2, text="lunch"),
        make_post(
            "4",
            "did:plc:di",
            thread="1",
            minute=MINUTES_PER_DAY,
            text="look",
            parent_id="1",
            quote=True,
        ),
        make_post(
            "5",
            "did:plc:ed",
            thread="1",
            minute=MINUTES_PER_DAY + 1,
            text="",
            parent_id="2",
            repost=True,
        ),
        make_post("6", "did:plc:ann", minute=MINUTES_PER_DAY + 2, text="flood again"),
        make_post(
            "7",
            "did:plc:bo",
            thread="1",
            minute=5 * MINUTES_PER_DAY,
            text="that flood",
            parent_id="1",
        ),
    )
}


@pytest.fixture
def server():
    with FakeJetstream() as server:
        yield server


@pytest.fixture
def read_feed(server, tmp_path):
    """Return a function that reads at least `event_count` events from `server` with a new reader.

    The reader is then abandoned, as if its process had been killed. With `acknowledge`, one more
    batch is requested first, which acknowledges the batches before it.
    """

    def read_feed(
        event_count, path="", api_url=None, window_config=None, acknowledge=True, match=("flood",)
    ):
        state = FeedState(tmp_path / "state")
        reader, events = LiveFeedReader(state, ReadOptions(match=match), window_config), []
        batches = reader.read_jetstream(
            f"{server.url}{path}?cursor={1 if not path else 10**15}", "sky", api_url
        )
        deadline = time.monotonic() + READ_TIMEOUT_SECONDS
        with closing(state), closing(batches):
            while len(events) < event_count and time.monotonic() < deadline:
                events += map(decode_event, next(batches).records)
            if acknowledge:
                events += map(decode_event, next(batches).records)
        return events

    return read_feed


def publish_posts(server, *post_ids):
    """Publish on `server` the entries of `POSTS` that have `post_ids`."""
    for post_id in post_ids:
        server.create_post(POSTS[post_id], POSTS)


def summarise_events(events):
    """Return the last characters of each event's id and thread id; a deletion has "deleted"."""
    return [
        (event.id[-1], "deleted" if type(event) is Delete else event.thread_id[-1])
        for event in events
    ]


@pytest.mark.parametrize("path", ["", "/subscribe"])
def test_matched_threads_and_the_cursor_survive_a_restart(server, read_feed, path, caplog):
    publish_posts(server, "1", "2", "3")
    assert summarise_events(read_feed(2, path)) == [("1", "1"), ("2", "1")]
    publish_posts(server, "4", "5")
    for post_id in "3", "2", "2":
        server.delete_post(POSTS[post_id], make_timestamp(MINUTES_PER_DAY + 5))
    expected = [("4", "1"), ("5", "1"), ("2", "deleted")]
    assert summarise_events(read_feed(3, path, acknowledge=False)) == expected
    # The last batch is read again, since it may not have been delivered.
    redelivered = summarise_events(read_feed(1, path))
    assert redelivered == expected[-len(redelivered) :]
    publish_posts(server, "6")
    assert summarise_events(read_feed(1, path)) == [("6", "6")]
    assert "too old" not in caplog.text


@pytest.mark.parametrize("path", ["", "/subscribe"])
def test_an_expired_cursor_is_logged_and_the_feed_continues(server, read_feed, path, caplog):
    publish_posts(server, "1")
    read_feed(1, path)
    publish_posts(server, "2", "4")
    server.first_retained_index = 2
    assert summarise_events(read_feed(1, path)) == [("4", "1")]
    assert caplog.text.count("the cursor is too old") == 1
    assert "2021-03-01 12:00:00" in caplog.text


def test_a_thread_stays_in_its_day_until_that_days_retention_expires(server, read_feed):
    publish_posts(server, *POSTS)
    server.create_post(
        make_post(
            "8",
            "did:plc:bo",
            thread="1",
            minute=5 * MINUTES_PER_DAY,
            text="that flood",
            parent_id="1",
        ),
        POSTS,
    )
    server.delete_post(POSTS["6"], make_timestamp(5 * MINUTES_PER_DAY + 1))
    events = read_feed(8, window_config=DayConfig(timedelta(days=1), timedelta(days=2)))
    days = [event.incident[-2:] for event in events]
    # Post 7 (index 5) is not checked: when it arrives, its timestamp is a single outlier.
    assert days[:5] + days[6:] == ["01", "01", "01", "01", "02", "06", "06"]
    assert events[0].incident == "sky@2021-03-01"


def test_missing_root_posts_and_handles_are_fetched_once(server, read_feed):
    publish_posts(server, "5")
    with FakeBlueskyApi(POSTS) as api:
        events = read_feed(3, api_url=api.url, match=())
        assert summarise_events(events) == [("1", "1"), ("2", "1"), ("5", "1")]
        assert [event.screen_name for event in events] == [
            "ann.example",
            "bo.example",
            "ed.example",
        ]
        call_count = len(api.request_queries)
        server.create_post(
            make_post("8", "did:plc:bo", thread="1", minute=MINUTES_PER_DAY + 2, parent_id="1"),
            POSTS,
        )
        assert read_feed(1, api_url=api.url, match=())[0].screen_name == "bo.example"
        assert len(api.request_queries) == call_count


def test_only_the_root_posts_of_matched_threads_are_fetched(server, read_feed):
    publish_posts(server, "2")
    server.create_post(
        make_post("8", "did:plc:bo", thread="3", minute=3, text="no flood here", parent_id="3"),
        POSTS,
    )
    with FakeBlueskyApi(POSTS) as api:
        assert summarise_events(read_feed(2, api_url=api.url)) == [("3", "3"), ("8", "3")]
        assert len(api.request_queries[0]["uris"]) == 1


@pytest.mark.parametrize("error_response", [(429, {"RateLimit-Reset": str(2 * 10**9)}), (503, {})])
def test_the_feed_continues_and_backs_off_after_an_api_error(
    server, read_feed, error_response, caplog
):
    for index in range(200):
        server.create_post(
            make_post(
                f"r{index}", f"did:plc:u{index}", thread="1", minute=1, text="flood", parent_id="1"
            ),
            POSTS,
        )
    with FakeBlueskyApi(POSTS) as api:
        api.error_responses.append(error_response)
        assert len(read_feed(200, api_url=api.url)) == 200
        assert len(api.request_queries) == 1
    assert f"Bluesky's API failed ({error_response[0]})" in caplog.text


def test_a_burst_of_api_calls_stops_at_the_rate_limit(monkeypatch):
    monkeypatch.setattr("spreadwatch.replay.live.bluesky._CALLS_PER_SECOND", 0.001)
    posts = [make_post(str(index), f"did:plc:u{index}") for index in range(2000)]
    with FakeBlueskyApi(POSTS) as api:
        BlueskyClient(api.url, FeedState(None)).add_author_profiles(posts)
        assert len(api.request_queries) == 50


def test_a_wrong_url_raises_an_error_immediately(server, read_feed):
    with pytest.raises(SpreadwatchError, match="refused the feed with HTTP 404"):
        read_feed(1, "/nowhere")
    server.url = f"ws://127.0.0.1:{reserve_port()}"
    with pytest.raises(SpreadwatchError, match="cannot follow"):
        read_feed(1)


def test_two_readers_cannot_share_a_state_file(tmp_path):
    FeedState(tmp_path / "state").close()
    first_state = FeedState(tmp_path / "state")
    with pytest.raises(SpreadwatchError, match="another process is following"):
        FeedState(first_state.path)


def make_old_posts(post_count):
    """Return `post_count` posts by one account, dated 400 days before the others."""
    return [
        make_post(f"old{index}", "did:plc:ann", minute=-400 * MINUTES_PER_DAY, text="flood")
        for index in range(post_count)
    ]


@pytest.mark.parametrize("path", ["", "/subscribe"])
def test_old_posts_resent_after_a_sync_are_skipped(server, read_feed, path):
    server.resync_account("did:plc:ann", make_timestamp(-1), make_old_posts(40), {})
    publish_posts(server, "1")
    assert summarise_events(read_feed(1, path)) == [("1", "1")]


def test_a_restart_during_a_resync_skips_its_old_posts(server, read_feed):
    publish_posts(server, "1")
    read_feed(1)
    for old_post in make_old_posts(3):
        server.add_change(
            "did:plc:ann", make_timestamp(1), "resync", make_jetstream_commit(old_post, {})
        )
    publish_posts(server, "2")
    assert summarise_events(read_feed(1)) == [("2", "1")]


def test_a_backdated_post_with_no_sync_is_kept(server, read_feed):
    server.add_change(
        "did:plc:ann", make_timestamp(0), "commit", make_jetstream_commit(make_old_posts(1)[0], {})
    )
    assert [event.created_at for event in read_feed(1)] == [make_timestamp(0)]


def test_a_cursor_beyond_a_new_archive_resumes_by_time(server, read_feed, caplog):
    publish_posts(server, *"3333", "1")  # only the last matches, so the cursor passes the others
    read_feed(1)
    server.changes.clear()
    server.change_times_us.clear()
    publish_posts(server, "2")
    assert summarise_events(read_feed(1)) == [("2", "1")]
    assert "FutureCursor" in caplog.text


def test_an_error_frame_is_logged_with_its_name(server, read_feed, caplog, monkeypatch):
    server._drop_probability = 1
    monkeypatch.setattr(server._random, "random", partial(next, iter([0.9]), 1))
    publish_posts(server, "1", "2")
    server.url += f"/xrpc/{V2_SUBSCRIBE_METHOD}"
    # The second event arrives after the reconnection.
    assert len(read_feed(2, acknowledge=False)) == 2
    assert "ConsumerTooSlow: far behind" in caplog.text


def test_nothing_is_fetched_for_an_account_hidden_from_logged_out_readers(server, read_feed):
    publish_posts(server, "2", "6")
    with FakeBlueskyApi(POSTS) as api:
        api.private_dids.add("did:plc:ann")
        events = read_feed(2, api_url=api.url, match=())
    assert [(event.id[-1], event.screen_name) for event in events] == [
        ("2", "bo.example"),
        ("6", None),
    ]


@pytest.mark.parametrize("invalid_key", ["not a key", "refused"])
def test_one_invalid_uri_does_not_lose_the_other_root_posts_of_its_request(
    server, read_feed, invalid_key
):
    root_posts = {key: make_post(key, "did:plc:ann") for key in (*map(str, range(24)), invalid_key)}
    for index, key in enumerate(root_posts):
        server.create_post(
            make_post(f"r{index}", "did:plc:bo", thread=key, minute=1, parent_id=key), root_posts
        )
    with FakeBlueskyApi(root_posts) as api:
        api.invalid_keys.add("refused")
        events = read_feed(25 + 24, api_url=api.url, match=())
    assert sum(event.id == event.thread_id for event in events) == 24
