"""Bluesky's records, and its API's views of them: posts, feeds and threads.

A post's id is its at:// URI, and a user's id is their DID.
"""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from spreadwatch.core.events import Count, Name, Post, Time
from spreadwatch.replay.options import ParsedItem
from spreadwatch.replay.readers.posts import mark_as_quote, mark_as_repost

POST_COLLECTION, REPOST_COLLECTION = "app.bsky.feed.post", "app.bsky.feed.repost"


def extract_author_did(uri: str) -> str:
    return uri.removeprefix("at://").partition("/")[0]


class _Reference(Struct):
    uri: str


class _Reply(Struct):
    root: _Reference
    parent: _Reference


class _Embed(Struct):
    """An embedded record. A quote's reference is nested one level deeper if it also has media."""

    uri: str = ""
    record: _Embed | None = None


class Record(Struct):
    """The record of a post or repost."""

    text: str = ""
    reply: _Reply | None = None
    subject: _Reference | None = None
    embed: _Embed | None = None

    def to_post(self, incident: str, uri: str, time: datetime) -> Post:
        """Convert the record at `uri` to a post of `incident`.

        `time` is when the network received it. Its own `createdAt` is set by its author, and is not
        trusted.
        """
        post, embed = Post(incident, uri, uri, extract_author_did(uri), time, self.text), self.embed
        if f"/{REPOST_COLLECTION}/" in uri:
            if self.subject is None:
                raise ValueError("a repost names no subject")
            post.thread_id = post.parent_id = self.subject.uri
            post.parent_user_id, post.repost = extract_author_did(self.subject.uri), True
        elif reply := self.reply:
            post.thread_id = reply.root.uri
            post.parent_id, post.parent_user_id = (
                reply.parent.uri,
                extract_author_did(reply.parent.uri),
            )
        while embed and embed.record:
            embed = embed.record
        if embed and f"/{POST_COLLECTION}/" in embed.uri:  # and not a list or a feed
            mark_as_quote(post, embed.uri, extract_author_did(embed.uri))
        return post


class _Label(Struct):
    val: str = ""
    neg: bool = False  # it negates an earlier label


def _requires_login(labels: list[_Label]) -> bool:
    """Return whether `labels` ask that the content be hidden from anyone who is not logged in."""
    return any(label.val == "!no-unauthenticated" and not label.neg for label in labels)


class Actor(Struct, rename="camel"):
    did: str
    handle: Name | None = None
    followers_count: Count | None = None
    labels: list[_Label] | None = None

    @property
    def requires_login(self) -> bool:
        return _requires_login(self.labels or [])

    @property
    def screen_name(self) -> str | None:
        return None if self.handle == "handle.invalid" else self.handle


class _Reason(Struct, rename="camel"):
    by: Actor | None = None  # who reposted it; a pinned post has none
    uri: str | None = None
    indexed_at: Time | None = None


class View(Struct, rename="camel"):
    """A post's view, or any of the objects that hold one."""

    uri: str = ""
    author: Actor | None = None
    record: Record | None = None
    indexed_at: Time | None = None
    sdk_indexed_at: Time | None = msgspec.field(default=None, name="indexed_at")
    post: View | None = None
    reason: _Reason | None = None
    thread: View | list[View] | None = None
    value: View | None = None
    parent: View | None = None
    replies: list[View] | None = None
    labels: list[_Label] | None = None

    @property
    def requires_login(self) -> bool:
        return _requires_login(self.labels or []) or bool(
            self.author and self.author.requires_login
        )

    def to_post(self, incident: str) -> Post | None:
        """Convert the view to a post of `incident`, or None if it has no author or record."""
        if not (self.author and self.record):
            return None
        if not (time := self.indexed_at or self.sdk_indexed_at):
            raise ValueError(f"{self.uri} has no indexedAt")
        post = self.record.to_post(incident, self.uri, time)
        post.screen_name = self.author.screen_name
        return post


_decode = msgspec.json.Decoder(View).decode


def read_view(record: bytes, incident: str) -> Iterator[ParsedItem]:
    """Yield a post or a skip reason for each view in `record`, and the reposts that it reports."""
    stack = [_decode(record)]
    while stack:
        view = stack.pop()
        if wrapped := view.thread or view.value:
            stack += wrapped[::-1] if isinstance(wrapped, list) else [wrapped]
            continue
        stack += filter(None, [*(view.replies or ())[::-1], view.parent])
        post = (view.post or view).to_post(incident)
        yield post or "posts that are blocked or not found"
        if post and (reason := view.reason) and reason.by and reason.indexed_at:
            # Older views do not give the repost's own address.
            uri = (
                reason.uri
                or f"at://{reason.by.did}/{REPOST_COLLECTION}/of-{post.id.rpartition('/')[2]}"
            )
            repost = Post(incident, uri, uri, reason.by.did, reason.indexed_at, "")
            repost.screen_name = reason.by.screen_name
            mark_as_repost(repost, post)
            yield repost
