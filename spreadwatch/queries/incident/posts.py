"""Queries about posts: their context, their order in a thread, their scores, and search."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from spreadwatch.core.events import Role
from spreadwatch.log.id_tables import IdTables, ScoreColumns
from spreadwatch.log.merging import merge_entries
from spreadwatch.queries.history.views import PostView
from spreadwatch.queries.incident.post_summaries import Quote, get_post_views, summarise_posts
from spreadwatch.queries.incident.search import find_post
from spreadwatch.queries.incident.source import IncidentSource
from spreadwatch.queries.incident.text_index import TextIndex
from spreadwatch.queries.incident.threads import Thread, ThreadQueries
from spreadwatch.queries.search_query import SearchQuery

_MAX_REPLY_DEPTH = 4
_MAX_TREE_ORDER_POSTS = 20_000  # a longer conversation is listed in arrival order


# A post, with its parent and its thread.
class PostInContext(Struct):
    post: Quote
    repost: bool
    challenges: bool
    parent: Quote | None  # null if the parent is the root post, or is unknown
    thread: Thread
    act: Role | None  # the role that the post is evidence of, if its thread is suspect


class Reply(Struct):
    """A post in its thread."""

    post: Quote
    repost: bool
    challenges: bool
    act: Role | None
    depth: int
    parent_name: str | None


class PostQueries:
    """Queries about posts. Only the `read_` methods need no history."""

    def __init__(self, source: IncidentSource, threads: ThreadQueries) -> None:
        self._source, self._threads = source, threads

    @cached_property
    def text_index(self) -> TextIndex:
        """The index for text search. It reads the texts on its first use."""
        return TextIndex(self._source.store, self._source.incident, self._source.history.post_ids)

    def get_post(self, post_id: str) -> PostView | None:
        return self._source.history.get_post(post_id)

    def search_ids(self, query: SearchQuery, limit: int) -> list[str]:
        """Return the id of the post that `query` names, or else of up to `limit` text matches."""
        post = find_post(self._source, query)
        return [post.id] if post else self.text_index.search_terms(query.terms, limit)

    def find_author_id(self, query: SearchQuery) -> str | None:
        """Return the id of the author of the post that `query` names, or None."""
        post = find_post(self._source, query)
        return post.user_id if post else None

    def is_quote(self, post_id: str) -> bool:
        return self._source.history.is_quote(post_id)

    def list_ids_by_author(self, user_id: str) -> list[str]:
        """Return the ids of the posts of `user_id`, newest first."""
        return self._source.history.list_user_post_ids(user_id)

    def list_conversation_ids(self, thread_id: str) -> list[str]:
        """Return the post ids of `thread_id` depth first: each post, then its replies.

        A thread of more than `_MAX_TREE_ORDER_POSTS` posts is returned in arrival order.
        """
        parent_ids = dict(self._source.history.get_conversation(thread_id))
        if len(parent_ids) > _MAX_TREE_ORDER_POSTS:
            return list(parent_ids)
        reply_ids: defaultdict[str | None, list[str]] = defaultdict(list)
        for post_id, parent_id in parent_ids.items():
            if post_id != thread_id:
                reply_ids[parent_id if parent_id in parent_ids else thread_id].append(post_id)
        ordered_ids, stack = list[str](), [thread_id]
        while stack:
            ordered_ids.append(post_id := stack.pop())
            stack += reversed(reply_ids[post_id])
        # Replies that form a cycle are unreachable from the root, and come last.
        return list(dict.fromkeys([*filter(parent_ids.__contains__, ordered_ids), *parent_ids]))

    def get_posts_in_context(self, post_ids: Sequence[str]) -> list[PostInContext]:
        """Return each of `post_ids` with its thread, and its parent unless that is the root."""
        posts = get_post_views(self._source, post_ids)
        thread_ids = [post.thread_id for post in posts]
        threads = {thread.id: thread for thread in self._threads.get_threads(thread_ids)}
        summaries = summarise_posts(
            self._source, [post_id for post in posts for post_id in (post.id, post.parent_id)]
        )
        return [
            PostInContext(
                summaries[post.id],
                post.is_repost,
                post.is_challenge,
                None if post.parent_id == post.thread_id else summaries.get(post.parent_id or ""),
                threads[post.thread_id],
                post.action,
            )
            for post in posts
        ]

    def get_replies(self, post_ids: Sequence[str]) -> list[Reply]:
        """Return each post with its parent's author and its depth, capped at `_MAX_REPLY_DEPTH`."""
        replies, summaries = [], summarise_posts(self._source, post_ids)
        for post in get_post_views(self._source, post_ids):
            path = [post]  # the post, then its ancestors
            while len(path) <= _MAX_REPLY_DEPTH and path[-1].id != post.thread_id:
                if not (parent := self.get_post(path[-1].parent_id or post.thread_id)):
                    break
                path.append(parent)
            parent_name = path[1].screen_name or path[1].user_id if len(path) > 1 else None
            action_fields = post.is_repost, post.is_challenge, post.action
            replies.append(Reply(summaries[post.id], *action_fields, len(path) - 1, parent_name))
        return replies

    def read_texts(self, post_ids: Sequence[str]) -> dict[str, str]:
        """Return the text of each of `post_ids` that has a stored one."""
        return self._source.get_texts(post_ids)

    def read_scores(self) -> ScoreColumns:
        """Return every post with its author's score when it arrived, in order of arrival."""
        whole_log = merge_entries(list(self._source.read_entries()))
        return IdTables([whole_log]).resolve_scores(whole_log)
