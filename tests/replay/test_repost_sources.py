"""The author of a repost's original, and trust events, through each kind of source."""

from contextlib import closing
from datetime import timedelta

import msgspec
import pandas as pd
import pytest

from spreadwatch.core.events import Erase, Trust
from spreadwatch.replay.frame import Frame
from spreadwatch.replay.live.day_assigner import DayAssigner, DayConfig
from spreadwatch.replay.live.router import EventRouter
from spreadwatch.replay.live.state import FeedState
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import open_source
from tests.events import make_post, make_timestamp, write_events
from tests.replay.test_threads import make_tweet, read_as_feed, read_as_file, write_records

CLAIM = "The Orlin dam has cracked and the council is hiding it from the residents"
REPOST = make_post("2", "bo", thread="1", repost=True, parent_id="1", parent_screen_name="Ann")
TRUST = Trust("flood", "7", make_timestamp(5), trusted=False, by="desk", note="police")
V2_RETWEET = {
    "id": "2",
    "author_id": "8",
    "created_at": "2021-03-01T12:00:00Z",
    "text": f"RT @Ann: {CLAIM}",
    "referenced_tweets": [{"type": "retweeted", "id": "1"}],
}


def read_rows(*rows):
    """Return the posts of a table of `rows`. Each row's id is also its time in minutes."""
    defaults = {"user_id": "8", "text": f"RT @Ann: {CLAIM}"}
    frame = pd.DataFrame(
        defaults | {"id": str(index), "created_at": make_timestamp(index)} | row
        for index, row in enumerate(rows, 1)
    )
    return list(open_source(Frame("flood", frame)).spool)


def get_source(post):
    return post.parent_user_id, post.parent_screen_name


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({}, (None, "Ann")),
        ({"repost_id": "99"}, (None, "Ann")),
        ({"is_retweet": "true", "retweeted_user_id": "7"}, ("7", "Ann")),
        ({"is_retweet": "true", "thread_id": "99"}, (None, "Ann")),
        ({"text": CLAIM, "repost_id": "99", "retweeted_username": "@Ann"}, (None, "Ann")),
        ({"text": CLAIM, "retweet_screen_name": "Ann"}, (None, "Ann")),
        ({"text": CLAIM, "retweet_screen_name": "NA"}, (None, None)),
    ],
)
def test_a_table_names_the_source_of_a_repost(row, expected):
    (post,) = read_rows(row)
    assert get_source(post) == expected
    assert post.text == CLAIM


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"data": V2_RETWEET}, (None, "Ann")),
        (V2_RETWEET | {"entities": {"mentions": [{"username": "Ann", "id": "7"}]}}, ("7", "Ann")),
        (
            {
                "data": V2_RETWEET,
                "includes": {
                    "tweets": [{"id": "1", "author_id": "7", "text": CLAIM}],
                    "users": [{"id": "7", "username": "renamed"}],
                },
            },
            ("7", "renamed"),
        ),
        (
            make_tweet(2, retweeted_status=make_tweet(1, user={"id": 7, "screen_name": "Ann"})),
            ("7", "Ann"),
        ),
    ],
)
def test_a_retweet_names_its_source(tmp_path, record, expected):
    (post,) = read_as_file(write_records(tmp_path, [record]))
    assert get_source(post) == expected
    assert not post.text.startswith("RT @")


@pytest.mark.parametrize("read_events", [read_as_file, read_as_feed])
def test_a_repost_has_no_name_if_its_original_is_in_the_source(tmp_path, read_events):
    original = make_tweet(1, user={"id": 7, "screen_name": "Ann"})
    path = write_records(tmp_path, [original, make_tweet(2, retweeted_status=original)])
    assert get_source(read_events(path)[1]) == ("7", None)


@pytest.mark.parametrize("text", [CLAIM, f"{CLAIM[:60]}… https://t.co/abc"])
def test_a_repost_joins_the_thread_of_the_post_with_its_author_and_text(text):
    repost, original = read_rows({}, {"user_id": "7", "screen_name": "ann", "text": text})
    assert repost.thread_id == original.id
    assert get_source(repost) == ("7", None)


def test_a_name_gets_the_id_of_the_account_that_has_it_at_that_time():
    first_owner = {"user_id": "7", "screen_name": "ann", "text": "lunch"}
    posts = read_rows({}, first_owner, {}, first_owner | {"user_id": "9"}, {})
    assert [post.parent_user_id for post in posts if post.repost] == ["7", "7", "9"]


def test_a_name_gets_no_id_from_another_incident():
    owner = {"user_id": "7", "screen_name": "ann", "text": "lunch", "incident": "fire"}
    assert get_source(read_rows({}, owner)[0]) == (None, "Ann")


def test_the_name_of_a_source_is_preserved_by_a_csv_file(tmp_path):
    pd.DataFrame(msgspec.to_builtins([REPOST])).to_csv(path := tmp_path / "flood.csv", index=False)
    assert get_source(read_as_file(path)[0]) == (None, "Ann")


@pytest.mark.parametrize("is_frame", [False, True])
def test_the_name_of_a_source_and_a_trust_event_pass_a_keyword_filter(tmp_path, is_frame):
    events = [msgspec.structs.replace(event, replay=True) for event in (REPOST, TRUST)]
    source = (
        Frame("flood", pd.DataFrame(msgspec.to_builtins(events)))
        if is_frame
        else write_events(tmp_path / "flood.jsonl", events)
    )
    assert list(open_source(source, ReadOptions(match=["bridge"])).spool) == events


@pytest.mark.parametrize(
    ("event", "expected_days"),
    [
        (Trust("flood", "unknown", make_timestamp(0)), ["02"]),
        (Trust("flood", "bo", make_timestamp(0)), ["01", "02"]),
        (Erase("flood", "ann", make_timestamp(0)), ["01"]),
    ],
)
def test_a_feed_routes_an_event_about_a_user_to_their_days(event, expected_days):
    repost = make_post("2", "bo", thread="1", repost=True, parent_user_id="ann")
    posts = [repost, *(make_post(post_id, "cy", minute=1440) for post_id in "345")]
    with closing(FeedState(None)) as state:
        day_assigner = DayAssigner(state, DayConfig(timedelta(days=1)))
        router = EventRouter(state, day_assigner, ReadOptions(match=["bridge"]), True)
        router.route_batch(posts[:1])
        router.route_batch(posts[1:])
        assert [routed.incident[-2:] for routed in router.route_batch([event])] == expected_days
