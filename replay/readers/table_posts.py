"""Posts from a table, with Spreadwatch's column titles or those of common collection tools."""

import html
import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from spreadwatch.core.errors import Parameter
from spreadwatch.core.events import Post
from spreadwatch.replay.options import EditHistory, ParsedItem, ReadOptions, validate_event
from spreadwatch.replay.readers import reddit
from spreadwatch.replay.readers.cells import (
    AmbiguousInputError,
    combine_date_and_time,
    is_blank,
    read_count,
    read_flag,
    read_id,
    read_time,
)
from spreadwatch.replay.readers.detection import SourceFile
from spreadwatch.replay.readers.posts import (
    RETWEET_PREFIX_PATTERN,
    extract_retweet_prefix,
    make_placeholder_thread_id,
    mark_as_quote,
    mark_as_unresolved_repost,
    remove_platform_notice,
)
from spreadwatch.replay.readers.tables.columns import ColumnSchema, Row, Table
from spreadwatch.replay.readers.tables.links import UnmappedLinkDetector, is_post_id
from spreadwatch.replay.readers.tables.open_table import open_table_content
from spreadwatch.replay.verdict_validation import extract_post_key

POST_COLUMNS = ColumnSchema(
    {
        "incident": "",
        "id": "id_str post_id tweet_id message_id status_id comment_id uri",
        "thread_id": "conversation_id conversation_id_str link_id submission_id root_id root_uri",
        "user_id": "author_id author.id user.id_str user_id_str account.id author_did user_did"
        " author",
        "created_at": "timestamp_utc unix_timestamp created_utc indexed_at timestamp datetime date"
        " time",
        "time_of_day": "time",
        "text": "full_text message content tweet body selftext title",
        "title": "subject",
        "selftext": "",
        "parent_id": "referenced_tweets.replied_to.id referenced_posts.replied_to.id reply_id"
        " in_reply_to_status_id_str in_reply_to_status_id in_reply_to_tweet_id in_reply_to_id"
        " reply_to_status_id to_tweetid reply_to parent parent_uri",
        "parent_user_id": "in_reply_to_user_id_str in_reply_to_user_id in_reply_to_account_id"
        " reply_to_user_id to_userid",
        "parent_screen_name": "",
        "reply": "is_reply",
        "repost_id": "referenced_tweets.retweeted.id referenced_posts.retweeted.id retweet_id"
        " retweeted_status.id_str retweeted_status_id retweet_status_id retweeted_id"
        " retweeted_tweet_id reblog.id",
        "repost_user_id": "retweeted_user_id retweet_user_id retweeted_status.user.id_str"
        " reblog.account.id",
        "repost_screen_name": "retweeted_username retweet_username retweet_screen_name"
        " retweeted_screen_name retweeted_user_screen_name retweeted_status.user.screen_name"
        " retweeted_user reblog.account.acct",
        "repost": "is_retweet is_repost retweet",
        "quote_id": "referenced_tweets.quoted.id referenced_posts.quoted.id quoted_status_id_str"
        " quoted_status_id quoted_id quote_tweet_id quoted_tweet_id quoted_uri",
        "quote_user_id": "quoted_user_id",
        "quote": "is_quote is_quote_tweet is_quote_status",
        "versions": "edit_history_tweet_ids edit_history_post_ids",
        "screen_name": "author.username username user.screen_name account.acct author_handle"
        " user_handle handle author",
        "followers": "author.public_metrics.followers_count followers_count user.followers_count"
        " user_followers author_followers",
        "favourites": "author.public_metrics.like_count favourites_count user.favourites_count"
        " user_likes",
        "verified": "author.verified user.verified",
    },
    required=("id", "user_id", "created_at", "text"),
)
_LINK_FIELDS = "thread_id", "parent_id", "repost_id", "quote_id"
_LINKED_USER_FIELDS = "parent_user_id", "repost_user_id", "quote_user_id"
_MISSING_USER_MARKERS = {
    *reddit.DELETED_MARKERS,
    "REDACTED",
}  # the last is from 4CAT's anonymisation
_SPREADSHEET_PRECISION_DIGITS = 15  # a spreadsheet replaces further digits with zeros
_ROUNDED_ID_RUN_LENGTH = 4  # consecutive distinct zero-padded ids that show a column is rounded
log = logging.getLogger(__name__)


def read_posts(file: SourceFile, options: ReadOptions) -> Iterator[ParsedItem]:
    """Open `file` as a table, and yield the items parsed from its rows."""
    with open_table_content(file.path, file.content, POST_COLUMNS, options) as table:
        yield from parse_table_posts(table, file.incident, options)


def parse_table_posts(table: Table, incident: str, options: ReadOptions) -> Iterator[ParsedItem]:
    """Yield the items parsed from `table`. `incident` applies to rows that have none."""
    parser = _PostRowParser(table, incident, options)
    if table.columns.keys().isdisjoint([*_LINK_FIELDS, "repost", "repost_screen_name"]):
        log.warning(
            "%s has no column of replies, reposts or threads, so each post starts a thread",
            table.name,
        )
    return chain.from_iterable(table.parse_raw_rows(parser.parse_row, options))


def _parse_handle(cell: str | None) -> str | None:
    """Return the handle in `cell` without any "@", or None if `cell` is blank."""
    if not cell or is_blank(handle := cell.strip()) or handle in _MISSING_USER_MARKERS:
        return None
    return handle.removeprefix("@") or None


class _PostRowParser:
    """A parser of one table's rows into posts. It infers the exporting tool from the header."""

    def __init__(self, table: Table, incident: str, options: ReadOptions) -> None:
        self._is_reddit = (
            table.has_titles("created_utc")
            or table.has_titles("link_id")
            or table.has_titles("subreddit")
        )
        self._is_rtweet = table.has_titles("status_id")
        self._is_twarc = table.has_titles("conversation_id", "retweeted_user_id")
        # These tools keep the platform's HTML entities.
        is_other_escaping_tool = table.has_titles("full_text") or table.has_titles("body", "author")
        self._has_html_entities = (
            self._is_reddit or self._is_rtweet or self._is_twarc or is_other_escaping_tool
        )
        self._has_json_texts = self._is_twarc  # until a text is not valid JSON
        columns = dict(table.columns)
        for field in "title", "selftext":
            if not self._is_reddit or columns.get(field) == columns["text"]:
                columns.pop(field, None)
        if columns.get("time_of_day") == columns["created_at"]:
            del columns["time_of_day"]
        options.columns_used[table.name] = {field: table.get_title(field) for field in columns}
        self._table = table = table._replace(columns=columns)
        self._incident, self._date_order = incident, options.date_order
        self._id_fields = [
            field for field in (*_LINK_FIELDS, *_LINKED_USER_FIELDS) if field in columns
        ]
        self._has_native_quote_column = table.has_titles("quote")
        self._has_repost_column = "repost" in columns or "repost_id" in columns
        self._link_detector = UnmappedLinkDetector(table, options)
        # By field: the current run of ids that end in zeros beyond a spreadsheet's precision.
        self._zero_padded_ids = {field: set[str]() for field in ("id", *_LINK_FIELDS)}

    def parse_row(self, cells: Sequence[str]) -> list[ParsedItem]:
        """Return the post in `cells`, preceded by its edit history if any, or a skip reason."""
        row = {field: cells[index] for field, index in self._table.columns.items()}
        post_id, user_id = self._parse_id(row, "id"), self._parse_id(row, "user_id")
        if user_id in _MISSING_USER_MARKERS or (self._is_reddit and post_id and not user_id):
            return [reddit.SKIP_DELETED_AUTHOR]
        if not (post_id and user_id):
            raise ValueError("its id or user id is empty")
        post = Post(
            row.get("incident", "").strip() or self._incident,
            post_id,
            post_id,
            user_id,
            read_time(
                combine_date_and_time(row["created_at"], row.get("time_of_day")), self._date_order
            ),
            self._parse_text(row),
            screen_name=row.get("screen_name", "").strip() or None,
            followers=read_count(row.get("followers")),
            favourites=read_count(row.get("favourites")),
            verified=read_flag(row.get("verified")),
        )
        self._set_links(post, row)
        self._link_detector.check_row(post, cells)
        if "," in row.get("versions", ""):
            return [EditHistory(re.findall(r"\d+", row["versions"])), validate_event(post)]
        return [validate_event(post)]

    def _set_links(self, post: Post, row: Row) -> None:
        """Set the thread, parent and flags of `post` from `row`, and adjust its text to match."""
        ids = {
            field: self._parse_id(row, field, post.id) for field in self._id_fields if row[field]
        }
        thread_id = ids.get("thread_id")
        thread_id = None if thread_id == post.id else thread_id  # on X, as for a retweet or quote
        post.parent_id, post.parent_user_id = ids.get("parent_id"), ids.get("parent_user_id")
        post.thread_id = thread_id or post.parent_id or post.id
        is_root = post.thread_id == post.id
        post.parent_screen_name = _parse_handle(row.get("parent_screen_name"))
        source_name = _parse_handle(row.get("repost_screen_name"))
        if original_id := ids.get("repost_id"):
            post.thread_id, post.repost = thread_id or original_id, True
            post.parent_id, post.parent_user_id = original_id, ids.get("repost_user_id")
            post.parent_screen_name = source_name or post.parent_screen_name
            extract_retweet_prefix(post)
        elif read_flag(row.get("repost")) or (
            is_root
            and not self._has_repost_column
            and (source_name or RETWEET_PREFIX_PATTERN.match(post.text))
        ):
            post.repost = True
            post.parent_user_id = ids.get("repost_user_id") or post.parent_user_id
            post.parent_screen_name = source_name or post.parent_screen_name
            if is_root:
                mark_as_unresolved_repost(post)
            else:
                extract_retweet_prefix(post)
        elif quoted_id := ids.get("quote_id"):
            mark_as_quote(post, quoted_id, ids.get("quote_user_id"))
        else:
            # On a post with a parent, the flag means that the reply quotes some other post,
            # unless it comes from Spreadwatch's own `quote` column.
            post.quote = bool(
                read_flag(row.get("quote")) and (is_root or self._has_native_quote_column)
            )
            if is_root and (post.quote or read_flag(row.get("reply"))):
                post.thread_id = make_placeholder_thread_id(None, post.id)
        if self._is_reddit and post.thread_id == post.id:  # a comment's title is its submission's
            post.text = reddit.join_texts(self._unescape_html(row.get("title", "")), post.text)

    def _parse_id(self, row: Row, field: str, post_id: str | None = None) -> str | None:
        """Return the id in `row[field]`, or None. Raise if it is rounded or is not an id.

        `post_id` is the id of the row's own post, and is passed if the cell refers to another post
        or user.
        """
        cell = row[field]
        if not cell.isdecimal() or cell == "0":
            try:
                cell = read_id(cell) or ""
            except AmbiguousInputError:
                raise self._make_column_error(
                    field, f"holds the id {cell.strip()}, which has been rounded"
                ) from None
            cell = reddit.strip_type_prefix(
                cell[self._is_rtweet and cell[:1] == "x" and cell[1:].isdecimal() :]
            )
            if post_id and field in _LINK_FIELDS and cell:
                cell = extract_post_key(cell) if post_id.isdecimal() else cell
                if cell == "-1" or (
                    cell == "0" and len(post_id) > _SPREADSHEET_PRECISION_DIGITS // 2
                ):
                    return None
                if not is_post_id(cell, post_id):
                    raise self._make_column_error(
                        field, f"holds {cell[:60]!r}, which is no post's id"
                    )
        if len(cell) > _SPREADSHEET_PRECISION_DIGITS + 2 and field in self._zero_padded_ids:
            self._check_zero_padding(field, cell)
        return cell or None

    def _check_zero_padding(self, field: str, cell: str) -> None:
        """Track the run of zero-padded ids in `field`, and raise if it shows rounding."""
        if not cell.isdecimal() or cell[_SPREADSHEET_PRECISION_DIGITS:].strip("0"):
            self._zero_padded_ids[field].clear()
            return
        self._zero_padded_ids[field].add(cell)
        if len(self._zero_padded_ids[field]) == _ROUNDED_ID_RUN_LENGTH:
            raise self._make_column_error(
                field, f"holds ids such as {cell}, which have been rounded"
            )

    def _make_column_error(self, field: str, problem: str) -> AmbiguousInputError:
        """Return the error that reports `problem` in the column of `field`, with advice."""
        title = self._table.get_title(field)
        advice = (
            "export the ids again as text"
            if "rounded" in problem
            else t"name the right one with {Parameter('columns', 'COLUMN', key=field)}"
        )
        if field not in POST_COLUMNS.required:
            advice = t"{advice}, or pass {Parameter('ignore', title)} to go on without it"
        return AmbiguousInputError(t"the column {title!r} {problem}; {advice}")

    def _parse_text(self, row: Row) -> str:
        """Return the post's text in `row`, without the exporting tool's escaping."""
        text = row["text"]
        if self._is_reddit:
            text = reddit.join_texts(text, row.get("selftext"))
        elif self._is_twarc:
            text = self._decode_twarc_text(text)
        return remove_platform_notice(self._unescape_html(text))

    def _decode_twarc_text(self, text: str) -> str:
        """Undo twarc's escaping of line breaks, or its JSON encoding with `--json-encode-text`."""
        if self._has_json_texts and text.startswith('"'):
            with suppress(ValueError):
                return json.loads(text)
        self._has_json_texts = False
        return text.replace("\\n", "\n")

    def _unescape_html(self, text: str) -> str:
        return html.unescape(text) if self._has_html_entities else text
