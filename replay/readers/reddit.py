"""Reddit's submissions and comments, from Pushshift's or Arctic Shift's dumps, or its API.

A user's id is their name, since older dumps give no other.
"""

import html
from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec import Struct

from spreadwatch.core.events import Post
from spreadwatch.replay.options import ParsedItem
from spreadwatch.replay.readers.cells import read_time
from spreadwatch.replay.readers.posts import mark_as_quote

DELETED_MARKERS = {"[deleted]", "[removed]"}  # Reddit's substitutes for a name or a text
SKIP_DELETED_AUTHOR = "posts whose account was deleted"
_TYPE_PREFIXES = "t1_", "t3_"  # of a comment, and of a submission


def strip_type_prefix(reddit_id: str) -> str:
    """Return `reddit_id` without the type prefix of a comment or submission."""
    return reddit_id[3:] if reddit_id.startswith(_TYPE_PREFIXES) else reddit_id


def join_texts(*texts: str | None) -> str:
    """Join `texts` with blank lines, and omit those that are empty or deleted."""
    return "\n\n".join(text for text in texts if text and text not in DELETED_MARKERS)


class _Thing(Struct):
    """A submission or comment (a "thing" in Reddit's API), or a wrapper or listing of them."""

    data: _Thing | list[_Thing] | None = None
    children: list[_Thing | str] | None = None  # strings are comments that were not loaded
    replies: _Thing | str | None = None
    id: str | int = ""
    author: str | None = None
    created_utc: int | float | str | None = None
    title: str | None = None
    selftext: str | None = None
    body: str | None = None
    link_id: str | None = None
    parent_id: str | int | None = None
    crosspost_parent: str | None = None


_decode = msgspec.json.Decoder(_Thing).decode


def read_thing(record: bytes, incident: str) -> Iterator[ParsedItem]:
    """Yield a post or a skip reason for each submission and comment in `record`."""
    return _walk_thing(_decode(record), incident)


def _walk_thing(thing: _Thing | str, incident: str) -> Iterator[ParsedItem]:
    """Yield the items of `thing` and of its children and replies, depth first."""
    if isinstance(thing, str):
        yield from ["comments that were not loaded"] * bool(thing)
    elif (children := thing.children if thing.data is None else thing.data) is not None:
        for child in children if isinstance(children, list) else [children]:
            yield from _walk_thing(child, incident)
    else:
        yield _build_post(thing, incident)
        if thing.replies:
            yield from _walk_thing(thing.replies, incident)


def _build_post(thing: _Thing, incident: str) -> ParsedItem:
    """Convert `thing` to a post of `incident`, or return a skip reason if its author is deleted."""
    if thing.created_utc is None:
        raise ValueError("it has no created_utc")
    if not thing.author or thing.author in DELETED_MARKERS:
        return SKIP_DELETED_AUTHOR
    post_id, parent_id = strip_type_prefix(str(thing.id)), None
    if isinstance(thing.parent_id, int):  # some dumps store the base-36 id as an integer
        parent_id = np.base_repr(thing.parent_id, 36).lower()
    elif thing.parent_id:
        parent_id = strip_type_prefix(thing.parent_id)
    post = Post(
        incident,
        post_id,
        strip_type_prefix(thing.link_id or parent_id or post_id),
        thing.author,
        read_time(str(thing.created_utc), None),
        html.unescape(
            join_texts(thing.body) if thing.link_id else join_texts(thing.title, thing.selftext)
        ),
        parent_id,
        screen_name=thing.author,
    )
    if thing.crosspost_parent:
        mark_as_quote(post, strip_type_prefix(thing.crosspost_parent), None)
    return post
