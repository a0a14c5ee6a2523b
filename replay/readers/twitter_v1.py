"""Twitter's API v1.1: tweets, and a stream's deletions."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from spreadwatch.core.events import MIN_EVENT_TIME, Delete, Post
from spreadwatch.replay.options import EditHistory, ParsedItem
from spreadwatch.replay.readers.cells import AmbiguousInputError, read_time
from spreadwatch.replay.readers.posts import clean_tweet_text, mark_as_quote, mark_as_repost

_Id = int | float | str | None  # pandas converts an id column with missing values to floats
_NOTICE_FIELDS = {"limit", "warning", "scrub_geo", "status_withheld", "user_withheld", "disconnect"}


def _select_id(field: str, string_id: _Id, numeric_id: _Id = None) -> str | None:
    """Return `string_id` or else `numeric_id` as a string, whichever has not lost precision.

    Returns None if both are absent. Raises `AmbiguousInputError`, which names `field`, if only a
    rounded id is present.
    """
    if type(string_id) is str and string_id:
        return string_id
    if string_id is None and type(numeric_id) is not float:
        return None if numeric_id is None else str(numeric_id)
    for candidate in string_id, numeric_id:
        if candidate not in (None, "") and not (
            isinstance(candidate, float) and candidate >= 2**53
        ):
            return str(candidate).removesuffix(".0")
    if string_id or numeric_id:
        raise AmbiguousInputError(
            f"{field} has been rounded to {string_id or numeric_id};"
            " give the file as it was collected"
        )
    return None


class _User(Struct):
    id: _Id = None
    id_str: _Id = None
    screen_name: str | None = None
    followers_count: int | None = None
    favourites_count: int | None = None
    verified: bool | None = None


class _ExtendedTweet(Struct):
    full_text: str


class _EditHistory(Struct):
    edit_tweet_ids: list[int | str] = []


class _DeletedStatus(Struct):
    id: _Id = None
    id_str: _Id = None


class _Deletion(Struct):
    status: _DeletedStatus | None = None
    timestamp_ms: int | str | None = None


class TweetV1(Struct, kw_only=True):
    """A tweet, or a stream's deletion or notice."""

    created_at: str | int | None = None
    user: _User | None = None
    id: _Id = None
    id_str: _Id = None
    text: str | None = None
    full_text: str | None = None
    extended_tweet: _ExtendedTweet | None = None
    in_reply_to_status_id: _Id = None
    in_reply_to_status_id_str: _Id = None
    in_reply_to_user_id: _Id = None
    in_reply_to_user_id_str: _Id = None
    retweeted_status: TweetV1 | None = None
    quoted_status: TweetV1 | None = None
    quoted_status_id: _Id = None
    quoted_status_id_str: _Id = None
    edit_history: _EditHistory | None = None
    delete: _Deletion | None = None

    def to_post(self, incident: str) -> Post:
        """Convert the tweet to a post of `incident`."""
        user = self.user
        if not (user and self.created_at):
            raise ValueError("it has no user or no created_at")
        post_id = _select_id("id", self.id_str, self.id) or ""
        parent_id = _select_id(
            "in_reply_to_status_id", self.in_reply_to_status_id_str, self.in_reply_to_status_id
        )
        parent_id = None if parent_id == "0" else parent_id
        text = self.extended_tweet.full_text if self.extended_tweet else self.full_text or self.text
        post = Post(
            incident,
            post_id,
            parent_id or post_id,
            _select_id("user.id", user.id_str, user.id) or "",
            read_time(str(self.created_at), None),
            clean_tweet_text(text or ""),
            parent_id,
            _select_id(
                "in_reply_to_user_id", self.in_reply_to_user_id_str, self.in_reply_to_user_id
            ),
            screen_name=user.screen_name,
            followers=user.followers_count,
            favourites=user.favourites_count,
            verified=user.verified,
        )
        if self.retweeted_status:
            mark_as_repost(post, self.retweeted_status.to_post(incident))
        elif self.quoted_status and self.quoted_status.user:
            quoted = self.quoted_status.to_post(incident)
            mark_as_quote(post, quoted.id, quoted.user_id, quoted.thread_id)
        elif quoted_id := _select_id(
            "quoted_status_id", self.quoted_status_id_str, self.quoted_status_id
        ):
            mark_as_quote(post, quoted_id, None)
        return post


_decode = msgspec.json.Decoder(TweetV1).decode


def read_v1(record: bytes, incident: str) -> Iterator[ParsedItem]:
    """Yield the post, deletion or skip reason in `record`. An edit history precedes its post."""
    tweet = _decode(record)
    if tweet.delete and (status := tweet.delete.status):
        post_id, timestamp_ms = (
            _select_id("id", status.id_str, status.id),
            tweet.delete.timestamp_ms,
        )
        yield Delete(
            incident,
            post_id or "",
            read_time(str(timestamp_ms), None) if timestamp_ms else MIN_EVENT_TIME,
        )
    elif not tweet.user and (tweet.delete or _NOTICE_FIELDS & msgspec.json.decode(record).keys()):
        yield "notices"
    else:
        if tweet.edit_history and len(tweet.edit_history.edit_tweet_ids) > 1:
            yield EditHistory(list(map(str, tweet.edit_history.edit_tweet_ids)))
        yield tweet.to_post(incident)
