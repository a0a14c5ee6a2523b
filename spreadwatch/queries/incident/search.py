"""Finds in an incident's history the post, users and threads that match a `SearchQuery`."""

from itertools import batched, chain

from spreadwatch.queries.incident.source import IncidentSource
from spreadwatch.queries.search_query import SearchQuery
lazy from spreadwatch.queries.history.views import PostView

_TEXTS_PER_READ = 4096
_EXACT_MATCH_COUNT = 2  # `find_users` returns an equal id first, and then an equal handle


def find_post(source: IncidentSource, query: SearchQuery) -> PostView | None:
    """Return the post whose id or URL `query` contains, or None."""
    history, post_ids = source.history, list(query.post_ids)
    if record_key := query.record_key:
        post_ids += (
            post_id for post_id in history.post_ids if post_id and post_id.endswith(record_key)
        )
    posts = filter(None, map(history.get_post, post_ids))
    return next((post for post in posts if query.matches_post(post.id, post.screen_name)), None)


def find_user_ids(source: IncidentSource, query: SearchQuery, limit: int) -> list[str]:
    """Return the id of the user that `query` names, or else of up to `limit` partial matches."""
    history = source.history
    for name in query.user_names:
        for user_id in history.find_users(name, _EXACT_MATCH_COUNT):
            if user_id == name or _has_posted_as(source, user_id, name):
                return [user_id]
    matches = (history.find_users(substring, limit) for substring in query.user_substrings)
    return list(dict.fromkeys(chain.from_iterable(matches)))[:limit]


def find_thread_ids(source: IncidentSource, query: SearchQuery) -> list[str]:
    """Return the thread of the post that `query` names, or else those whose opening matches."""
    if post := find_post(source, query):
        return [post.thread_id]
    thread_id_by_post_id = source.history.get_threads_by_opening_post()
    return [
        thread_id_by_post_id[post_id]
        for post_ids in batched(thread_id_by_post_id, _TEXTS_PER_READ, strict=False)
        for post_id, text in source.get_texts(list(post_ids)).items()
        if query.matches_text(text)
    ]


def _has_posted_as(source: IncidentSource, user_id: str, handle: str) -> bool:
    """Return whether a post gives `user_id` the screen name `handle`, ignoring case."""
    ids = source.history.engine.ids
    if ids.handles.user_ids.get(handle.lower()) == user_id:
        return True
    post_ids = source.history.list_user_post_ids(user_id)
    screen_names = {ids.screen_names[ids.posts[post_id]] for post_id in post_ids}
    return handle.lower() in {name.lower() for name in screen_names if name}
