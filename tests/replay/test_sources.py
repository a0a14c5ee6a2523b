import bz2
import gzip
import json
import lzma
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Delete, Post
from spreadwatch.replay.generated import generate_incident
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import open_source
from tests.events import make_post, make_verdict, write_events
from tests.replay.formats import WRITERS

INCIDENT = generate_incident(400, 5, "flood")
POSTS = {event.id: event for event in random.Random(0).sample(INCIDENT.posts, 400)}  # unsorted


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_file_saved_on_windows_reads_the_same(tmp_path, compress):
    WRITERS["v1"](uncompressed_path := tmp_path / "flood.jsonl", POSTS)
    windows_bytes = b"\xef\xbb\xbf" + uncompressed_path.read_bytes().replace(b"\n", b"\r\n\r\n")
    (tmp_path / "flood").write_bytes(compress(windows_bytes))
    assert list(open_source(tmp_path / "flood").spool) == list(open_source(uncompressed_path).spool)


def test_a_malformed_line_is_logged_by_line_number_and_the_rest_is_read(tmp_path, caplog):
    path = write_events(
        tmp_path / "events", [make_post("1", "a"), make_verdict("1", minute=3), make_post("2", "b")]
    )
    first, second, third = path.read_text().splitlines()
    path.write_text("\n".join([first[9:], second, "", third[:-9], first]))
    options = ReadOptions()
    assert open_source(path, options).incident("flood").verdicts["1"].created_at.minute == 3
    assert options.skipped_counts == {"broken": 2}
    assert "events line 1:" in caplog.text
    assert "events line 4:" in caplog.text


def test_match_keeps_whole_threads_and_their_deletions(tmp_path):
    posts = [
        make_post("1", "a", text="Storm tonight"),
        make_post("2", "b", thread="1", text="the FLOOD is here", parent_id="1"),
        make_post("3", "c", text="floodlights on"),
    ]
    WRITERS["jetstream"](path := tmp_path / "sky", {event.id: event for event in posts})
    with path.open("a") as file:
        for user, key, kind in ("a", "1", "post"), ("c", "3", "post"), ("c", "9", "like"):
            commit = {"operation": "delete", "collection": f"app.bsky.feed.{kind}", "rkey": key}
            print(
                json.dumps(
                    {"did": user, "time_us": 17 * 10**14, "kind": "commit", "commit": commit}
                ),
                file=file,
            )
    options = ReadOptions(match=["flood"])
    events = list(open_source(path, options).spool)
    assert [(type(event), event.id[-1]) for event in events] == [
        (Post, "1"),
        (Post, "2"),
        (Delete, "1"),
    ]
    assert events[0].followers is None
    assert options.skipped_counts == {"likes": 1, "not matching": 2}


def test_a_reply_chain_that_loops_or_lacks_its_root_still_makes_one_thread(tmp_path):
    rows = ["id,user_id,created_at,text,parent_id", "1,a,1614600000,x,2", "2,a,1614600000,x,1"]
    rows += ["4,a,1614600000,x,3", "3,a,1614600000,x,gone"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    first_thread_id, second_thread_id, *other_thread_ids = (
        event.thread_id for event in open_source(tmp_path / "t.csv").spool
    )
    assert first_thread_id == second_thread_id
    assert other_thread_ids == ["gone", "gone"]


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b"", "is empty"),
        (b"PK\3\4", "not a zip file"),
        (b"a,b\n1,2", "no column for id"),
    ],
)
def test_an_unreadable_file_is_rejected_with_its_reason(tmp_path, content, expected_error):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(SpreadwatchError, match=expected_error):
        open_source(tmp_path / "file")


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(WRITERS.keys() - {"v1-folder", "rumour-scheme"})),
    st.floats(0, 1),
    st.binary(min_size=1, max_size=4) | st.sampled_from([b'"', b"\n", b"9" * 30]),
)
def test_a_corrupt_file_is_read_or_rejected_but_never_crashes(
    tmp_path_factory, format_name, relative_offset, noise
):
    path = tmp_path_factory.getbasetemp() / "damaged"
    WRITERS[format_name](path, {event.id: event for event in INCIDENT.posts[:4]})
    content = path.read_bytes()
    offset = int(relative_offset * len(content))
    path.write_bytes(content[:offset] + noise + content[offset + 1 :])
    with suppress(SpreadwatchError):
        assert 0 < len(list(open_source(path).spool)) <= 8
