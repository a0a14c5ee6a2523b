"""Validation of a verdict, shared by the command, the console and verdict files."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from spreadwatch.core.errors import InvalidEventError
from spreadwatch.core.events import Verdict
from spreadwatch.queries.platform_urls import parse_url
from spreadwatch.replay.options import validate_event

_POST_URL = re.compile(r"(?:/status(?:es)?/|/post/|/app\.bsky\.feed\.post/)([\w.~:-]+)")
_BLUESKY_AUTHOR = re.compile(r"did:\w+:[\w.:%-]+")


class UnknownThreadError(InvalidEventError):
    """An id or URL matches no thread, or more than one."""


def extract_post_key(id_or_url: str) -> str:
    """Return the part of `id_or_url` that a post's id and all of its URLs have in common."""
    if "/" not in id_or_url:
        return id_or_url
    match = _POST_URL.search(id_or_url)
    return match[1] if match else parse_url(id_or_url).post_id or id_or_url


def make_quote_verdict_error(id_or_url: str) -> InvalidEventError:
    """Return the error that rejects a verdict on the quote post `id_or_url`.

    The false claim may be in the quote itself, and the verdict would then accuse the wrong user.
    """
    return InvalidEventError(
        f"{id_or_url!r} quotes another post, and a verdict would fall on that post and its author;"
        " to judge that one, name it"
    )


def validate_verdict(draft: Verdict, thread_by_post: Mapping[str, str] | None) -> Verdict:
    """Validate `draft`, and return a copy whose `thread_id` is resolved to a thread's id.

    `draft.thread_id` may be the id or URL of any post in the thread. `thread_by_post` maps each id
    in the incident that has the same post key to its thread id. If it is None, the thread need not
    be known.
    """
    if draft.rumour is False and draft.veracity == "false":
        raise InvalidEventError(
            "a claim that proved false is a rumour, but the label says non-rumour"
        )
    if draft.withdrawn and draft.veracity:
        raise InvalidEventError("a withdrawal takes no veracity")
    id_or_url = draft.thread_id.strip()
    thread_id = (
        _parse_thread_id(id_or_url)
        if thread_by_post is None
        else find_thread_id(id_or_url, draft.incident, thread_by_post)
    )
    return validate_event(replace(draft, thread_id=thread_id))


def find_thread_id(id_or_url: str, incident: str, thread_by_post: Mapping[str, str]) -> str:
    """Return the id of the one thread that `id_or_url` refers to, or raise `UnknownThreadError`.

    `thread_by_post` maps each id in `incident` that has the same post key to its thread id.
    """
    if id_or_url in thread_by_post:
        return thread_by_post[id_or_url]
    # Bluesky's post keys are unique only for one author, whom a URL may give as a handle.
    author_match = _BLUESKY_AUTHOR.search(id_or_url)
    thread_ids = {
        thread_id
        for post_id, thread_id in thread_by_post.items()
        if not author_match or f"/{author_match[0]}/" in post_id
    }
    if not thread_ids:
        raise UnknownThreadError(f"unknown thread or post {id_or_url!r} in {incident!r}")
    if len(thread_ids) > 1:
        raise UnknownThreadError(
            f"{id_or_url!r} fits posts in {len(thread_ids)} threads; give the post's id"
        )
    return thread_ids.pop()


def _parse_thread_id(id_or_url: str) -> str:
    """Return the id in `id_or_url` without a lookup. A URL must contain a numeric post id."""
    if not id_or_url.startswith(("http://", "https://")):
        return id_or_url
    if not extract_post_key(id_or_url).isdecimal():
        raise InvalidEventError(f"{id_or_url!r} does not show the id of its thread; give the id")
    return extract_post_key(id_or_url)
