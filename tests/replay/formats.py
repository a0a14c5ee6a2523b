"""Writers of an incident's posts in the format of each platform's tools.

Throughout, `posts` maps a post id to its post.
"""

import csv
import html
import json
from functools import partial

import openpyxl
import pyarrow
import pyarrow.parquet

from spreadwatch.core.events import encode_json

_FILES_PER_DIRECTORY = 3
_RECORDS_PER_PAGE = 100


def _write_json_lines(path, records, encoding="utf-8"):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding)


def _write_json_array(path, records):
    path.write_text(json.dumps(list(records), indent=1))


def _write_directory(path, records):
    """Write `records` round-robin to JSON Lines files in the directory `path`."""
    path.mkdir(exist_ok=True)
    records = list(records)
    for file_index in range(_FILES_PER_DIRECTORY):
        _write_json_lines(path / f"{file_index}.jsonl", records[file_index::_FILES_PER_DIRECTORY])


def _get_parent_ids(post):
    """Return the ids that `post` replies to, reposts and quotes. At most one is not None."""
    parent_id = post.parent_id
    return (
        (None, parent_id, None)
        if post.repost
        else (None, None, parent_id)
        if post.quote
        else (parent_id, None, None)
    )


def _get_conversation_id(post, posts):
    """Return the id of the root of the reply chain of `post`, among `posts`.

    Only replies are followed, since a platform gives a repost or a quote a thread of its own.
    """
    while _get_parent_ids(post)[0] in posts:
        post = posts[post.parent_id]
    return post.id


def _format_twitter_time(post):
    return f"{post.created_at:%a %b %d %H:%M:%S %z %Y}"


def make_v1_tweet(post, posts):
    """Return `post` as a Twitter API v1.1 tweet."""
    replied_to_id, reposted_id, quoted_id = _get_parent_ids(post)
    tweet = {
        "id": int(post.id),
        "created_at": _format_twitter_time(post),
        "text": post.text[:10],
        "extended_tweet": {"full_text": html.escape(post.text)},
        "user": {"id": int(post.user_id)},
        "in_reply_to_status_id": replied_to_id and int(replied_to_id),
        "quoted_status_id_str": quoted_id,
    }
    return tweet | (
        {"retweeted_status": make_v1_tweet(posts[reposted_id], posts)} if reposted_id else {}
    )


def make_v2_tweet(post, posts, references_key="referenced_tweets"):
    """Return `post` as a Twitter API v2 tweet, with its parent listed under `references_key`."""
    references = zip(("replied_to", "retweeted", "quoted"), _get_parent_ids(post), strict=True)
    return {
        "id": post.id,
        "author_id": post.user_id,
        "conversation_id": _get_conversation_id(post, posts),
        "created_at": post.created_at.isoformat(),
        "text": html.escape(post.text),
        references_key: [
            {"type": kind, "id": parent_id} for kind, parent_id in references if parent_id
        ],
    }


def _make_graphql_tweet(post, posts):
    """Return `post` as a tweet of Twitter's GraphQL API."""
    replied_to_id, reposted_id, quoted_id = _get_parent_ids(post)
    legacy = {
        "created_at": _format_twitter_time(post),
        "user_id_str": post.user_id,
        "full_text": html.escape(post.text),
        "conversation_id_str": _get_conversation_id(post, posts),
        "in_reply_to_status_id_str": replied_to_id,
        "quoted_status_id_str": quoted_id,
        "retweeted_status_result": reposted_id
        and {"result": _make_graphql_tweet(posts[reposted_id], posts)},
    }
    return {"rest_id": post.id, "legacy": legacy}


def _make_zeeschuimer_record(post, posts):
    return {"source_platform": "twitter.com", "data": _make_graphql_tweet(post, posts)}


def make_bluesky_uri(post):
    """Return the Bluesky `at://` URI of `post`."""
    return f"at://{post.user_id}/app.bsky.feed.{'repost' if post.repost else 'post'}/{post.id}"


def _make_bluesky_record(post, posts):
    """Return `post` as a Bluesky post record or repost record."""

    def make_reference(post_id):
        return {"uri": make_bluesky_uri(posts[post_id])}

    replied_to_id, reposted_id, quoted_id = _get_parent_ids(post)
    record = {"subject": make_reference(reposted_id)} if reposted_id else {"text": post.text}
    record["createdAt"] = post.created_at.isoformat()
    if replied_to_id:
        record["reply"] = {
            "root": make_reference(_get_conversation_id(post, posts)),
            "parent": make_reference(replied_to_id),
        }
    return record | (
        {"embed": {"record": {"record": make_reference(quoted_id)}}} if quoted_id else {}
    )


def make_jetstream_commit(post, posts, operation="create"):
    """Return the Jetstream commit that applies `operation`, "create" or "delete", to `post`."""
    collection, key = make_bluesky_uri(post).split("/")[-2:]
    record = {"record": _make_bluesky_record(post, posts)} if operation == "create" else {}
    return {"operation": operation, "collection": collection, "rkey": key} | record


def _make_jetstream_message(post, posts):
    time_us = int(post.created_at.timestamp() * 1e6)
    return {
        "did": post.user_id,
        "time_us": time_us,
        "kind": "commit",
        "commit": make_jetstream_commit(post, posts),
    }


def _make_jetstream_v2_message(post, posts):
    metadata = {"seq": 1, "did": post.user_id, "time": post.created_at.isoformat()}
    return {"$type": "message", "payload": metadata | make_jetstream_commit(post, posts)}


def make_bluesky_post_view(post, posts):
    """Return `post` as a post view of Bluesky's API."""
    return {
        "uri": make_bluesky_uri(post),
        "author": {"did": post.user_id},
        "record": _make_bluesky_record(post, posts),
        "indexedAt": post.created_at.isoformat(),
    }


def _make_bluesky_feed_item(post, posts):
    """Return `post` as a Bluesky feed item. A repost is its original with a `reason`."""
    if not post.repost:
        return {"post": make_bluesky_post_view(post, posts)}
    reason = {
        "by": {"did": post.user_id},
        "uri": make_bluesky_uri(post),
        "indexedAt": post.created_at.isoformat(),
    }
    return {"post": make_bluesky_post_view(posts[post.parent_id], posts), "reason": reason}


def make_mastodon_status(post, posts):
    """Return `post` as a Mastodon status."""
    replied_to_id, reposted_id, quoted_id = _get_parent_ids(post)
    return {
        "id": post.id,
        "created_at": post.created_at.isoformat(),
        "account": {"id": post.user_id},
        "content": "" if reposted_id else f"<p><span>{html.escape(post.text)}</span></p>",
        "in_reply_to_id": replied_to_id,
        "reblog": reposted_id and make_mastodon_status(posts[reposted_id], posts),
        "quote": quoted_id and {"state": "accepted", "quoted_status_id": quoted_id},
    }


def make_reddit_post(post, posts):
    """Return `post` as a Reddit submission or comment.

    Reddit has no reposts, so a repost is a comment with the same text. A quote is a crosspost.
    """
    common_fields = {
        "id": post.id,
        "author": post.user_id,
        "created_utc": post.created_at.timestamp(),
    }
    if post.quote or not post.parent_id:
        return common_fields | {
            "title": post.text,
            "crosspost_parent": post.parent_id and f"t3_{post.parent_id}",
        }
    root_id = _get_conversation_id(posts[post.parent_id] if post.repost else post, posts)
    parent_fullname = f"{'t3' if post.parent_id == root_id else 't1'}_{post.parent_id}"
    return common_fields | {
        "body": post.text,
        "link_id": f"t3_{root_id}",
        "parent_id": parent_fullname,
    }


def _make_table_row(column_names, format_time, post, posts, id_prefix=""):
    """Return `post` as a dict keyed by the space-separated `column_names`.

    The columns are, in order: id, user, replied-to id, reposted id, quoted id, time and text.
    """
    ids = [
        raw_id and id_prefix + raw_id for raw_id in (post.id, post.user_id, *_get_parent_ids(post))
    ]
    return dict(
        zip(column_names.split(), [*ids, format_time(post.created_at), post.text], strict=True)
    )


def _write_csv(path, rows):
    rows = list(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, {name: 0 for row in rows for name in row})
        writer.writeheader()
        writer.writerows(rows)


def _write_parquet(path, rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)


def _write_xlsx(path, rows):
    """Write `rows` to the second sheet of a workbook whose first sheet contains no posts."""
    workbook, rows = openpyxl.Workbook(write_only=True), list(rows)
    workbook.create_sheet("Notes").append(["Collected in March"])
    sheet = workbook.create_sheet("Posts")
    for cells in [list(rows[0]), *(list(row.values()) for row in rows)]:
        sheet.append(cells)
    workbook.save(path)


def _write_pages(key, path, records):
    """Write `records` as JSON Lines, each line an object with one page of them under `key`."""
    records = list(records)
    _write_json_lines(
        path,
        (
            {key: records[start : start + _RECORDS_PER_PAGE]}
            for start in range(0, len(records), _RECORDS_PER_PAGE)
        ),
    )


_TWARC_COLUMNS = "id author_id {0}.replied_to.id {0}.retweeted.id {0}.quoted.id created_at text"
_TOOLKIT_COLUMNS = "message_id user_id reply_id repost_id quote_id timestamp message"
_RTWEET_COLUMNS = (
    "status_id user_id reply_to_status_id retweet_status_id quoted_status_id created_at text"
)
_MINET_COLUMNS = "id user_id to_tweetid retweeted_id quoted_id timestamp_utc text"
_NATIVE_COLUMNS = "id user_id parent_id repost_id quote_id created_at text"
# Each format's `write_records` and `convert_post`, as `_write_posts` takes them.
_FORMATS = {
    "events": (
        lambda path, posts: path.write_bytes(b"\n".join(map(encode_json, posts))),
        lambda post, _: post,
    ),
    "v1": (_write_json_lines, make_v1_tweet),
    "v1-utf16": (partial(_write_json_lines, encoding="utf-16"), make_v1_tweet),
    "v1-array": (_write_json_array, make_v1_tweet),
    "v1-responses": (partial(_write_pages, "statuses"), make_v1_tweet),
    "v1-folder": (_write_directory, make_v1_tweet),
    "v2-flat": (_write_json_lines, make_v2_tweet),
    "v2-stream": (_write_json_lines, lambda *arguments: {"data": make_v2_tweet(*arguments)}),
    "v2-pages": (
        partial(_write_pages, "data"),
        partial(make_v2_tweet, references_key="referenced_posts"),
    ),
    "zeeschuimer": (_write_json_lines, _make_zeeschuimer_record),
    "jetstream": (_write_json_lines, _make_jetstream_message),
    "jetstream-v2": (_write_json_lines, _make_jetstream_v2_message),
    "bluesky": (partial(_write_pages, "feed"), _make_bluesky_feed_item),
    "mastodon": (_write_json_lines, make_mastodon_status),
    "reddit": (_write_json_lines, make_reddit_post),
    "twarc-csv": (
        _write_csv,
        partial(
            _make_table_row,
            _TWARC_COLUMNS.format("referenced_tweets"),
            lambda time: time.isoformat(),
        ),
    ),
    "toolkit-csv": (
        _write_csv,
        partial(_make_table_row, _TOOLKIT_COLUMNS, lambda time: time.timestamp()),
    ),
    "rtweet-csv": (
        _write_csv,
        partial(_make_table_row, _RTWEET_COLUMNS, lambda time: f"{time:%F %T}", id_prefix="x"),
    ),
    "minet-csv": (
        _write_csv,
        partial(_make_table_row, _MINET_COLUMNS, lambda time: int(time.timestamp())),
    ),
    "parquet": (_write_parquet, partial(_make_table_row, _NATIVE_COLUMNS, lambda time: time)),
    "xlsx": (
        _write_xlsx,
        partial(_make_table_row, _NATIVE_COLUMNS, lambda time: time.replace(tzinfo=None)),
    ),
}


def _write_posts(write_records, convert_post, path, posts):
    """Convert `posts` with `convert_post`, and write them to `path` with `write_records`."""
    write_records(path, (convert_post(post, posts) for post in posts.values()))


def _write_rumour_scheme(path, posts):
    """Write `posts` under `path` in the directory layout of the PHEME rumour scheme dataset."""
    retweets_by_directory = {}
    for post in posts.values():
        directory = path / "threads/en/flood" / post.thread_id
        if post.repost:
            retweets_by_directory.setdefault(directory, []).append(make_v1_tweet(post, posts))
            continue
        directory /= "reactions" if post.parent_id else "source-tweets"
        directory.mkdir(parents=True, exist_ok=True)
        _write_json_lines(directory / f"{post.id}.json", [make_v1_tweet(post, posts)])
    for directory, tweets in retweets_by_directory.items():
        _write_json_lines(directory / "retweets.json", tweets)


# The writer of each format, called as `writer(path, posts)`.
WRITERS = {name: partial(_write_posts, *functions) for name, functions in _FORMATS.items()}
WRITERS["rumour-scheme"] = _write_rumour_scheme
