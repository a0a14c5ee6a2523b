import functools
import http.server
import io
import json
import tarfile
import threading
from datetime import timedelta

import pytest

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.readers import pheme
from spreadwatch.replay.sources import open_source


def make_tweet_json(tweet_id, user_id, minute, parent_id=None):
    return json.dumps(
        {
            "id": tweet_id,
            "created_at": f"Wed Jan 07 11:{minute:02}:00 +0000 2015",
            "text": "fish &amp; chips\nagain",
            "in_reply_to_status_id": parent_id,
            "retweet_count": 99,
            "user": {"id": user_id, "screen_name": f"u{user_id}", "followers_count": 5},
        }
    )


def make_dataset_files(incident="flood", source_directory="source-tweet"):
    """Return the text of each file of a two-thread PHEME dataset, by relative path."""
    return {
        f"set/{incident}/rumours/10/{source_directory}/10.json": make_tweet_json(10, 1, 0),
        f"set/{incident}/rumours/10/reactions/10.json": make_tweet_json(10, 1, 0),
        f"set/{incident}/rumours/10/reactions/12.json": make_tweet_json(12, 2, 9, 11),
        f"set/{incident}/rumours/10/reactions/._12.json": "\0\5Mac",
        f"set/{incident}/rumours/.DS_Store": "\0",
        f"set/{incident}/non-rumours/20/{source_directory}/20.json": make_tweet_json(20, 2, 5),
    }


def write_directory(tmp_path, files):
    """Write `files` under `tmp_path`, and return the dataset's root directory."""
    for relative_path, text in files.items():
        (tmp_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / relative_path).write_text(text)
    return tmp_path / "set"


def write_archive(path, files):
    """Write `files` to a .tar.bz2 archive at `path`, and return `path`."""
    with tarfile.open(path, "w:bz2") as tar:
        for relative_path, text in files.items():
            member = tarfile.TarInfo(relative_path)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return path


def test_a_dataset_directory_an_incident_directory_and_an_archive_read_the_same(tmp_path):
    directory = write_directory(tmp_path, make_dataset_files())
    sources = (
        directory,
        directory / "flood",
        write_archive(tmp_path / "set.tar.bz2", make_dataset_files()),
    )
    first, *others = (open_source(source).incident("flood") for source in sources)
    assert others == [first, first]
    assert [post.id for post in first.posts] == ["10", "20", "12"]
    assert (first.posts[2].thread_id, first.posts[2].text) == ("10", "fish & chips\nagain")
    assert {thread_id: verdict.rumour for thread_id, verdict in first.verdicts.items()} == {
        "10": True,
        "20": False,
    }
    assert first.verdicts["20"].created_at - first.posts[1].created_at == timedelta(minutes=60)


@pytest.mark.parametrize(
    ("annotation", "veracity"),
    [
        ('{"misinformation": 0, "true": "1"}', "true"),
        ('{"misinformation": "1"}', "false"),
        ("{}", "unverified"),
    ],
)
def test_the_nine_incident_layout_gives_veracity(tmp_path, annotation, veracity):
    files = make_dataset_files("flood-all-rnr-threads", "source-tweets")
    files["set/flood-all-rnr-threads/rumours/10/annotation.json"] = annotation
    assert (
        open_source(write_directory(tmp_path, files)).incident("flood").verdicts["10"].veracity
        == veracity
    )


def test_a_parsed_dataset_is_cached_until_a_file_changes(tmp_path, monkeypatch):
    directory = write_directory(tmp_path, make_dataset_files())
    incident = open_source(directory).incident("flood")
    with monkeypatch.context() as patch:
        patch.delattr(pheme, "_parse_files")
        assert open_source(directory).incident("flood") == incident
    (directory / "flood/rumours/10/reactions/12.json").write_text("{")
    for _ in range(2):
        options = ReadOptions()
        assert len(open_source(directory, options).incident("flood").posts) == 2
        assert options.skipped_counts == {"broken": 1}


def test_reading_an_archive_extracts_no_file(tmp_path, monkeypatch):
    (tmp_path / "inside").mkdir()
    monkeypatch.chdir(tmp_path / "inside")
    archive = write_archive(tmp_path / "set.tar.bz2", make_dataset_files() | {"../escaped": "x"})
    assert open_source(archive).select_incidents() == ["flood"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inside", "set.tar.bz2"]


def test_an_archive_cannot_expand_without_bound(tmp_path):
    archive = write_archive(tmp_path / "set.tar.bz2", {"padding": "\0" * (80 << 20)})
    with pytest.raises(SpreadwatchError, match="expands more than"):
        open_source(archive)


def test_a_truncated_archive_is_an_error(tmp_path):
    archive = write_archive(tmp_path / "set.tar.bz2", make_dataset_files())
    archive.write_bytes(archive.read_bytes()[:-40])
    with pytest.raises(SpreadwatchError, match="cannot read"):
        open_source(archive)


def test_pheme_is_downloaded_once(tmp_path, monkeypatch):
    write_archive(tmp_path / "served", make_dataset_files())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("SPREADWATCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("SPREADWATCH_PHEME_URL", f"http://127.0.0.1:{server.server_port}/served")
        threading.Thread(target=server.handle_request).start()
        assert open_source("pheme").select_incidents() == ["flood"]
    assert open_source("pheme").select_incidents() == ["flood"]


def test_a_download_that_is_not_pheme_is_not_cached(tmp_path, monkeypatch):
    (tmp_path / "served").write_bytes(b"")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("SPREADWATCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("SPREADWATCH_PHEME_URL", f"http://127.0.0.1:{server.server_port}/served")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        with pytest.raises(SpreadwatchError, match="0 bytes that are not PHEME"):
            open_source("pheme")
        write_archive(tmp_path / "served", make_dataset_files())
        (tmp_path / "cache/downloads/pheme-rnr-dataset.tar.bz2").touch(exist_ok=False)
        assert open_source("pheme").select_incidents() == ["flood"]
        server.shutdown()
