"""A file and a live feed give the same threads, parents and canonical ids to the same events."""

import json
from contextlib import closing

import pytest

from spreadwatch.core.events import Post
from spreadwatch.replay.live.day_assigner import DayAssigner
from spreadwatch.replay.live.router import EventRouter
from spreadwatch.replay.live.state import FeedState
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import open_source, open_source_items
from tests.events import make_post
from tests.replay.formats import make_v1_tweet


def make_tweet(post_id, version_ids=(), **fields):
    """Return a v1.1 tweet, which names only its parent. `post_id` is also its time in minutes."""
    tweet = make_v1_tweet(make_post(id=str(post_id), user="1", minute=post_id), {})
    return tweet | {"edit_history": {"edit_tweet_ids": version_ids}} | fields


def make_deletion(post_id):
    return {"delete": {"status": {"id": post_id}}}


def read_as_file(path):
    return list(open_source(path).spool)


def read_as_feed(path, batch_size=1):
    """Return the events that a feed forwards for the items in `path`, in `batch_size` batches."""
    options = ReadOptions()
    with open_source_items(str(path), options) as (source_items, _):
        items = list(source_items)
    with closing(FeedState(None)) as state:
        router = EventRouter(state, DayAssigner(state, None), options, needs_root_resolution=True)
        return [
            event
            for start in range(0, len(items), batch_size)
            for event in router.route_batch(items[start : start + batch_size])
        ]


def write_records(directory, records):
    """Write `records` as JSON Lines to a file in `directory`, and return its path."""
    path = directory / "flood.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def get_references(events):
    """Return the (id, thread id, parent id) of each post, and the id of each deletion."""
    return [
        (event.id, event.thread_id, event.parent_id) if type(event) is Post else event.id
        for event in events
    ]


# Each case has its records in time order, and the expected output of `get_references`.
CASES = {
    "reply chain": (
        [
            make_tweet(1),
            make_tweet(2, in_reply_to_status_id=1),
            make_tweet(3, in_reply_to_status_id=2),
        ],
        [("1", "1", None), ("2", "1", "1"), ("3", "1", "2")],
    ),
    "absent root": (
        [make_tweet(2, in_reply_to_status_id=1), make_tweet(3, in_reply_to_status_id=2)],
        [("2", "1", "1"), ("3", "1", "2")],
    ),
    "repost of a reply to a quote": (
        [
            make_tweet(1),
            make_tweet(2, quoted_status_id=1),
            make_tweet(3, in_reply_to_status_id=2),
            make_tweet(4, retweeted_status=make_tweet(3, in_reply_to_status_id=2)),
        ],
        [("1", "1", None), ("2", "1", "1"), ("3", "1", "2"), ("4", "1", "3")],
    ),
    "root edited twice": (
        [
            make_tweet(1),
            make_tweet(2, version_ids=[1, 2]),
            make_tweet(3, version_ids=[1, 2, 3]),
            make_tweet(4, in_reply_to_status_id=3),
            make_tweet(5, retweeted_status=make_tweet(2)),
            make_deletion(3),
        ],
        [("1", "1", None), ("4", "1", "1"), ("5", "1", "1"), "1"],
    ),
    "edited quote": (
        [
            make_tweet(1),
            make_tweet(2, quoted_status_id=1),
            make_tweet(3, version_ids=[2, 3], quoted_status_id=1),
            make_tweet(4, in_reply_to_status_id=3),
        ],
        [("1", "1", None), ("2", "1", "1"), ("4", "1", "2")],
    ),
    "absent first version": (
        [
            make_tweet(2, version_ids=[1, 2]),
            make_tweet(3, version_ids=[1, 2, 3]),
            make_tweet(4, in_reply_to_status_id=3),
            make_tweet(5, in_reply_to_status_id=1),
        ],
        [("2", "2", None), ("4", "2", "2"), ("5", "2", "2")],
    ),
}


@pytest.mark.parametrize("batch_size", [1, 100])
@pytest.mark.parametrize(("records", "expected"), CASES.values(), ids=CASES)
def test_a_file_and_a_feed_resolve_the_same_references(tmp_path, records, expected, batch_size):
    path = write_records(tmp_path, records)
    assert get_references(read_as_file(path)) == expected
    assert get_references(read_as_feed(path, batch_size=batch_size)) == expected


@pytest.mark.parametrize(("read_events", "expected"), [(read_as_file, "1"), (read_as_feed, "2")])
def test_only_a_file_finds_the_root_through_a_later_record(tmp_path, read_events, expected):
    records = [make_tweet(3, in_reply_to_status_id=2), make_tweet(2, in_reply_to_status_id=1)]
    assert read_events(write_records(tmp_path, records))[0].thread_id == expected


@pytest.mark.parametrize(("read_events", "expected"), [(read_as_file, "dam"), (read_as_feed, "")])
def test_only_a_file_gives_a_repost_the_text_of_its_original(tmp_path, read_events, expected):
    original = make_tweet(1, extended_tweet={"full_text": "dam"})
    repost = make_tweet(2, retweeted_status=make_tweet(1, extended_tweet={"full_text": ""}))
    assert read_events(write_records(tmp_path, [original, repost]))[1].text == expected
