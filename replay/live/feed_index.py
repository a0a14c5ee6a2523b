"""The posts, threads and authors that a live feed has routed, over its SQLite state."""

from collections.abc import Sequence
from itertools import takewhile
from typing import override

from spreadwatch.core.events import Delete, Event, Post
from spreadwatch.replay.live.day_assigner import DayAssigner
from spreadwatch.replay.live.state import FeedState, KnownAuthor, KnownPost, KnownThread, TableCache
from spreadwatch.replay.threads import PostIndex, find_thread_id, get_author_ids


class FeedIndex(PostIndex):
    """A feed's tables, cached for one batch. Each `incident` is the name of a feed.

    Unless `needs_root_resolution`, a post's `thread_id` is already its root's id.
    """

    def __init__(
        self, state: FeedState, day_assigner: DayAssigner, needs_root_resolution: bool
    ) -> None:
        self._day_assigner, self._needs_root_resolution = day_assigner, needs_root_resolution
        self.posts, self.threads = TableCache(state, KnownPost), TableCache(state, KnownThread)
        self.authors = TableCache(state, KnownAuthor)

    @override
    def get_canonical_id(self, incident: str, post_id: str) -> str:
        known_post = self.posts[incident, post_id]
        return (known_post and known_post.canonical_id) or post_id

    @override
    def get_thread_id(self, incident: str, post_id: str) -> str | None:
        known_post = self.posts[incident, post_id] if self._needs_root_resolution else None
        return known_post.thread_id if known_post else None

    @override
    def has_post(self, incident: str, post_id: str) -> bool:
        return self._needs_root_resolution and bool(
            self.get_retained_row(self.posts, incident, post_id)
        )

    def get_retained_row[Row: (KnownPost, KnownThread, KnownAuthor)](
        self, table: TableCache[Row], feed: str, entity_id: str
    ) -> Row | None:
        """Return the row of `entity_id` in `table`, or None if it is absent or its day expired."""
        row = table[feed, entity_id]
        return row if row and self._day_assigner.is_day_retained(feed, row.day) else None

    def has_thread(self, post: Post) -> bool:
        """Return whether the thread of the unresolved `post` is being followed."""
        return bool(self.get_retained_row(self.threads, post.incident, find_thread_id(post, self)))

    def add_later_version(self, post: Post, version_ids: Sequence[str]) -> bool:
        """Store `post` as an alias if one of `version_ids` is stored. Return whether it is one."""
        for version_id in version_ids:
            if version := self.get_retained_row(self.posts, post.incident, version_id):
                self.posts[post.incident, post.id] = version._replace(
                    canonical_id=version.canonical_id or version_id
                )
                return True
        return False

    def add_post(self, post: Post, is_root_requested: bool) -> str:
        """Store the resolved `post`, its thread and its authors, and return the thread's day."""
        feed, thread_id = post.incident, post.thread_id
        thread = self.get_retained_row(self.threads, feed, thread_id)
        day = thread.day if thread else self._day_assigner.get_current_day(feed)
        if not thread or (is_root_requested and not thread.is_root_requested):
            self.threads[feed, thread_id] = KnownThread(day, is_root_requested)
        self.posts[feed, post.id] = KnownPost(thread_id, day, thread_id == post.id)
        for user_id in get_author_ids(post):
            if (author := self.authors[feed, user_id]) is None or author.day < day:
                self.authors[feed, user_id] = KnownAuthor(day)
        return day

    def add_earlier_versions(self, post: Post, version_ids: Sequence[str]) -> None:
        """Store as aliases of the stored `post` the ids that precede its own in `version_ids`."""
        for version_id in takewhile(post.id.__ne__, version_ids):
            if row := self.posts[post.incident, post.id]:
                self.posts[post.incident, version_id] = row._replace(canonical_id=post.id)

    def preload_rows(self, events: Sequence[Event], include_awaiting_threads: bool) -> None:
        """Load the rows for `events` with one query per table, instead of several per event.

        If `include_awaiting_threads`, also load any thread that has the id of one of the posts.
        """
        posts = [event for event in events if type(event) is Post]
        post_keys = {
            (post.incident, post_id) for post in posts for post_id in (post.id, post.thread_id)
        }
        post_keys |= {(event.incident, event.id) for event in events if type(event) is Delete}
        self.posts.load_rows(
            post_keys | {(post.incident, post.parent_id) for post in posts if post.parent_id}
        )
        self.authors.load_rows(
            {(post.incident, user_id) for post in posts for user_id in get_author_ids(post)}
        )
        thread_keys = {(post.incident, find_thread_id(post, self)) for post in posts}
        self.threads.load_rows(thread_keys | post_keys if include_awaiting_threads else thread_keys)

    def save_changes(self) -> None:
        """Write the changed rows to the tables, and clear the caches."""
        for table in self.posts, self.threads, self.authors:
            table.save_changes()
