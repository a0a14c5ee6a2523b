"""Platform JSON other than plain posts (edits, deletions, notices), and its file layouts."""

import gzip
import json

import pytest

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Delete, Verdict
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import open_source
from tests.events import make_post, make_timestamp
from tests.replay.formats import (
    make_bluesky_post_view,
    make_mastodon_status,
    make_reddit_post,
    make_v1_tweet,
    make_v2_tweet,
)

ROOT_POST, REPLY = (
    make_post("11", "1"),
    make_post("12", "2", thread="11", minute=2, text="Really?", parent_id="11"),
)
POSTS = {"11": ROOT_POST, "12": REPLY}


@pytest.fixture
def read_records(tmp_path):
    """Return a function that writes records (objects or text) to a file and reads its events."""

    def read_records(*records, options=None):
        text = "\n".join(
            record if isinstance(record, str) else json.dumps(record) for record in records
        )
        (tmp_path / "flood.json").write_text(text)
        return list(open_source(tmp_path / "flood.json", options).spool)

    return read_records


def test_both_ids_of_an_edited_tweet_resolve_to_its_first_version(read_records, tmp_path):
    edit = make_v2_tweet(make_post("13", "1", minute=1, text="it is open"), {}) | {
        "edit_history_post_ids": ["11", "13"]
    }
    reply = make_v2_tweet(make_post("12", "2", thread="13", minute=2, parent_id="13"), {}) | {
        "conversation_id": "13"
    }
    deletion = {
        "data": {"delete": {"tweet": {"id": "13"}, "event_at": make_timestamp(9).isoformat()}}
    }
    (labels_path := tmp_path / "labels.csv").write_text(
        "thread,label\nhttps://x.com/a/status/13,rumour"
    )
    events = read_records(
        reply,
        edit,
        make_v2_tweet(ROOT_POST, {}),
        deletion,
        options=ReadOptions(verdicts=labels_path),
    )
    assert [event.id for event in events[:3]] == ["12", "11", "11"]
    assert type(events[2]) is Delete
    assert [events[index].thread_id for index in (0, 1, 3)] == ["11"] * 3
    assert type(events[3]) is Verdict
    assert events[1].text == ROOT_POST.text
    assert events[0].parent_id == "11"
    assert [event.id for event in read_records(edit, reply)] == ["13", "12"]


def test_a_verdict_on_a_quote_does_not_apply_to_the_quoted_post(read_records, tmp_path, caplog):
    quote = make_post(
        "12",
        "2",
        thread="11",
        minute=2,
        text="This is the dam bursting",
        parent_id="11",
        quote=True,
    )
    (labels_path := tmp_path / "labels.csv").write_text("thread,label\n12,rumour\n14,rumour")
    tweets = (make_v2_tweet(event, POSTS) for event in (ROOT_POST, quote, make_post("14", "3")))
    events = read_records(*tweets, options=ReadOptions(verdicts=labels_path))
    assert [event.thread_id for event in events if type(event) is Verdict] == ["14"]
    assert "'12' quotes another post" in caplog.text


def test_a_stream_that_begins_with_notices_gives_its_deletions(read_records):
    deletion = {
        "delete": {
            "status": {"id": 11},
            "timestamp_ms": str(int(make_timestamp(5).timestamp() * 1000)),
        }
    }
    events = read_records(
        {"limit": {"track": 3}},
        deletion,
        make_v1_tweet(ROOT_POST, POSTS),
        options=(options := ReadOptions()),
    )
    assert events[0] == Delete("flood", "11", make_timestamp(5), True)
    assert options.skipped_counts == {"notices": 1}


def test_a_withholding_notice_is_read_as_empty_text(read_records):
    notice = "@ann's account has been withheld in Utopia in response to a legal demand."
    assert read_records(make_v2_tweet(make_post("11", "1", text=notice), {}))[0].text == ""


def test_tweets_that_passed_through_pandas_are_read_unless_their_ids_were_rounded(read_records):
    tweet = make_v1_tweet(REPLY, POSTS) | {
        "created_at": int(make_timestamp(2).timestamp() * 1000),
        "in_reply_to_status_id": 11.0,
    }
    assert (read_records(tweet)[0].created_at, read_records(tweet)[0].parent_id) == (
        make_timestamp(2),
        "11",
    )
    with pytest.raises(SpreadwatchError, match="line 1: in_reply_to_status_id has been rounded"):
        read_records(tweet | {"in_reply_to_status_id": 1.7856e18})


def test_a_bluesky_thread_gives_its_parents_and_replies(read_records):
    parent_node = {
        "post": make_bluesky_post_view(ROOT_POST, POSTS),
        "parent": {"uri": "at://gone", "notFound": True},
    }
    events = read_records(
        json.dumps(
            {"thread": {"post": make_bluesky_post_view(REPLY, POSTS), "parent": parent_node}},
            indent=2,
        )
    )
    assert len(events) == 2
    assert {event.thread_id for event in events} == {
        make_bluesky_post_view(ROOT_POST, POSTS)["uri"]
    }


def test_mastodon_gives_plain_text_and_no_private_post(read_records):
    status = make_mastodon_status(ROOT_POST, POSTS) | {
        "content": "<p>1 &lt; 2<br/>a</p><p><a href='x'>b</a></p>"
    }
    direct = make_mastodon_status(REPLY, POSTS) | {"visibility": "direct"}
    assert [
        event.text for event in read_records({"ancestors": [status], "descendants": [direct]})
    ] == ["1 < 2\na\nb"]


def test_a_reddit_listing_is_read_without_posts_by_deleted_accounts(read_records):
    def make_listing(*children):
        return {
            "kind": "Listing",
            "data": {"children": [{"kind": "t1", "data": child} for child in children]},
        }

    deleted_comment = make_reddit_post(REPLY, POSTS) | {"id": "13", "author": "[deleted]"}
    comments = make_listing(
        deleted_comment
        | {"replies": make_listing(make_reddit_post(REPLY, POSTS) | {"replies": ""})}
    )
    events = read_records(
        [make_listing(make_reddit_post(ROOT_POST, POSTS) | {"selftext": "[removed]"}), comments]
    )
    assert [(event.user_id, event.thread_id, event.text) for event in events] == [
        ("1", "11", ROOT_POST.text),
        ("2", "11", "Really?"),
    ]


def test_a_truncated_array_gives_its_complete_items(read_records, caplog):
    array_text = json.dumps(
        [make_v1_tweet(ROOT_POST, POSTS), make_v1_tweet(REPLY, POSTS), make_v1_tweet(REPLY, POSTS)]
    )
    assert len(read_records(array_text[:-20])) == 2
    assert "item 3: the file ends within it" in caplog.text


def test_a_malformed_array_is_rejected(read_records):
    array_text = json.dumps(
        [make_v1_tweet(ROOT_POST, POSTS), make_v1_tweet(REPLY, POSTS), make_v1_tweet(REPLY, POSTS)]
    )
    with pytest.raises(SpreadwatchError, match="not valid JSON from item 2 on"):
        read_records(array_text.replace('"id": 12', '"id": oops'))


def test_a_directory_is_one_source_and_its_skipped_files_are_logged(tmp_path, caplog):
    (directory := tmp_path / "flood/05").mkdir(parents=True)
    (directory / "b.jsonl.gz").write_bytes(
        gzip.compress(json.dumps(make_v1_tweet(ROOT_POST, POSTS)).encode())
    )
    (directory / "a.json").write_text(json.dumps([make_v2_tweet(REPLY, POSTS)]))
    for file_name in "notes.txt", ".DS_Store":
        (directory / file_name).write_text("collected by Ann")
    options = ReadOptions()
    assert len(open_source(directory.parent, options).incident("flood").posts) == 2
    assert options.skipped_counts == {"files that hold no posts": 1}
    assert "notes.txt" in caplog.text


@pytest.mark.parametrize(
    ("content", "detected_format"),
    [
        ('{\n "name": "a",\n "type": "group",\n "messages": []\n}', "a Telegram export"),
        ('window.YTD.tweets.part0 = [\n {"tweet": {}}]', "X's archive"),
        ('{"source_platform": "tiktok.com", "data": {"id": "1"}}', "another platform"),
        ('{"claimReviewed": "a"}', "--fact-checks takes"),
        ('{"a": 1}', "with the fields a"),
        ("%PDF-1.7", "a PDF"),
        ("Dear Ann", "text with no header"),
    ],
)
def test_an_unsupported_format_error_names_the_detected_and_the_supported_formats(
    read_records, content, detected_format
):
    with pytest.raises(
        SpreadwatchError, match=f"{detected_format}.*These can be read: .*Mastodon"
    ) as error_info:
        read_records(content)
    assert "--column" not in str(error_info.value)
