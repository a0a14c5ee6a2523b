"""The summary of a post that is part of a thread's or a post's result."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from spreadwatch.queries.history.views import PostView
from spreadwatch.queries.incident.source import IncidentSource
from spreadwatch.queries.post_urls import build_post_url


# A summary of any post, not only of a quote post.
class Quote(Struct):
    id: str
    user_id: str
    screen_name: str | None
    time: datetime
    text: str | None  # null if it was deleted, or never had any
    url: str | None  # on its platform, if `id` identifies one


def get_post_views(source: IncidentSource, post_ids: Iterable[str | None]) -> list[PostView]:
    """Return a view of each known post in `post_ids`, in the same order."""
    return list(filter(None, map(source.history.get_post, filter(None, post_ids))))


def summarise_posts(source: IncidentSource, post_ids: Iterable[str | None]) -> dict[str, Quote]:
    """Return the author, time, text and URL of each known post in `post_ids`, by post id."""
    posts = get_post_views(source, post_ids)
    texts = source.get_texts([post.id for post in posts])
    return {
        post.id: Quote(
            *post[:4],
            texts.get(post.id) or None,
            build_post_url(post.id, post.screen_name, post.time),
        )
        for post in posts
    }
