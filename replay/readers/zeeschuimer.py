"""Zeeschuimer's captures of X, which hold the site's own GraphQL objects."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from spreadwatch.core.events import Post
from spreadwatch.replay.options import EditHistory, ParsedItem
from spreadwatch.replay.readers.cells import read_time
from spreadwatch.replay.readers.posts import (
    clean_tweet_text,
    mark_as_quote,
    mark_as_repost,
    mark_as_unresolved_repost,
)


class _Profile(Struct):
    """A user's fields, which X has moved between `legacy`, `core` and `verification`."""

    screen_name: str | None = None
    followers_count: int | None = None
    favourites_count: int | None = None
    verified: bool | None = None


class _Wrapper(Struct):
    """Any of the objects that wrap a user, or a long post's text."""

    user_results: _Wrapper | None = None
    note_tweet_results: _Wrapper | None = None
    result: _Wrapper | None = None
    rest_id: str | None = None
    text: str | None = None
    legacy: _Profile | None = None
    core: _Profile | None = None
    verification: _Profile | None = None

    def unwrap_object(self) -> _Wrapper:
        """Return the innermost wrapped object, or this one if it wraps none."""
        wrapped = self.user_results or self.note_tweet_results or self.result
        return wrapped.unwrap_object() if wrapped else self


class _EditControl(Struct):
    edit_tweet_ids: list[str] = []
    edit_control_initial: _EditControl | None = None


class _Legacy(Struct):
    created_at: str
    id_str: str | None = None
    user_id_str: str | None = None
    full_text: str = ""
    conversation_id_str: str | None = None
    in_reply_to_status_id_str: str | None = None
    in_reply_to_user_id_str: str | None = None
    quoted_status_id_str: str | None = None
    retweeted_status_result: _Tweet | None = None


class _Tweet(Struct):
    """A tweet, or an object that wraps one in `data`, `result` or `tweet`."""

    data: _Tweet | None = None
    result: _Tweet | None = None
    tweet: _Tweet | None = None
    rest_id: str | None = None
    legacy: _Legacy | None = None
    core: _Wrapper | None = None
    user: _Profile | None = None  # in captures of the older site
    note_tweet: _Wrapper | None = None
    quoted_status_result: _Tweet | None = None
    edit_control: _EditControl | None = None

    def unwrap_object(self) -> _Tweet:
        """Return the innermost wrapped tweet, or this one if it wraps none."""
        wrapped = self.data or self.result or self.tweet
        return wrapped.unwrap_object() if wrapped else self


_decode = msgspec.json.Decoder(_Tweet, strict=False).decode
_EMPTY_WRAPPER, _EMPTY_PROFILE = _Wrapper(), _Profile()


def read_capture(record: bytes, incident: str) -> Iterator[ParsedItem]:
    """Yield the edit history in `record`, if any, and then its post or a skip reason."""
    tweet = _decode(record).unwrap_object()
    if edits := tweet.edit_control:
        version_ids = (edits.edit_control_initial or edits).edit_tweet_ids
        yield from [EditHistory(version_ids)] * (len(version_ids) > 1)
    yield _build_post(tweet, incident) or "posts that X did not show"


def _build_post(tweet: _Tweet | None, incident: str) -> Post | None:
    """Convert `tweet` to a post of `incident`, or return None if the capture lacks its content."""
    if not (tweet and (tweet := tweet.unwrap_object()) and (legacy := tweet.legacy)):
        return None
    user = (tweet.core or _EMPTY_WRAPPER).unwrap_object()
    profile, post_id = (
        user.legacy or tweet.user or _EMPTY_PROFILE,
        tweet.rest_id or legacy.id_str or "",
    )
    post = Post(
        incident,
        post_id,
        legacy.conversation_id_str or legacy.in_reply_to_status_id_str or post_id,
        legacy.user_id_str or user.rest_id or "",
        read_time(legacy.created_at, None),
        (tweet.note_tweet or _EMPTY_WRAPPER).unwrap_object().text
        or clean_tweet_text(legacy.full_text),
        legacy.in_reply_to_status_id_str,
        legacy.in_reply_to_user_id_str,
        screen_name=(user.core or profile).screen_name or profile.screen_name,
        followers=profile.followers_count,
        favourites=profile.favourites_count,
        verified=(user.verification or profile).verified,
    )
    if original := _build_post(legacy.retweeted_status_result, incident):
        mark_as_repost(post, original)
    elif legacy.retweeted_status_result:
        post.parent_user_id = None  # if set, it is the user whom the original replied to
        mark_as_unresolved_repost(post)
    elif quoted := _build_post(tweet.quoted_status_result, incident):
        mark_as_quote(post, quoted.id, quoted.user_id, quoted.thread_id)
    elif legacy.quoted_status_id_str:
        mark_as_quote(post, legacy.quoted_status_id_str, None)
    return post
