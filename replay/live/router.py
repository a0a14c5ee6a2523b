"""Routing of a stream's events, as they arrive, to their threads and days."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from spreadwatch.core.events import Delete, Erase, Event, NonPost, Post, Trust
from spreadwatch.replay.live.day_assigner import DayAssigner
from spreadwatch.replay.live.feed_index import FeedIndex
from spreadwatch.replay.live.state import FeedState, KnownAuthor, KnownPost, KnownThread
from spreadwatch.replay.options import EditHistory, ParsedItem, ReadOptions
from spreadwatch.replay.threads import (
    SKIP_ACCOUNT_EVENT,
    SKIP_LATER_VERSION,
    SKIP_NOT_MATCHING,
    compile_keyword_matcher,
    get_target_post_id,
    resolve_references,
)

if TYPE_CHECKING:
    from spreadwatch.replay.live.bluesky import BlueskyClient

_SKIP_UNKNOWN_POST = "deletions of earlier posts"
_MAX_ANCESTOR_FETCH_DEPTH = 3  # a repost's subject may be a reply to a quote


class EventRouter:
    """A router that assigns each event to a thread and a day, or skips it.

    A thread is kept from its first matching post onwards, in the day in which it began. An input
    event has its feed's name as its incident, and an output event has its day's name.

    If `needs_root_resolution`, a post's `thread_id` is only its nearest known ancestor. If
    `is_firehose`, the stream has all users' events and may repeat some, so only new and relevant
    events are forwarded.
    """

    def __init__(
        self,
        state: FeedState,
        day_assigner: DayAssigner,
        options: ReadOptions,
        needs_root_resolution: bool,
        is_firehose: bool = False,
        api: BlueskyClient | None = None,
    ) -> None:
        self._day_assigner, self._skipped_counts = day_assigner, options.skipped_counts
        self._needs_root_resolution, self._is_firehose = needs_root_resolution, is_firehose
        self._index, self._api = FeedIndex(state, day_assigner, needs_root_resolution), api
        self._search_keywords = compile_keyword_matcher(options.match) if options.match else None
        self._version_ids: Sequence[str] = ()  # of the next post
        self._fetched_posts: dict[str, Post | None] = {}  # None if the API does not have it

    def route_batch(self, batch: Sequence[ParsedItem]) -> list[Event]:
        """Return the events of `batch` to forward. Call it within `FeedState.begin_transaction`."""
        events = [item for item in batch if not isinstance(item, (str, EditHistory))]
        self._index.preload_rows(events, include_awaiting_threads=bool(self._search_keywords))
        if self._api:
            self._fetch_ancestors(self._api, [event for event in events if type(event) is Post])
        routed_events: list[Event] = []
        for next_index, item in enumerate(batch, 1):
            if isinstance(item, str):
                self._skipped_counts[item] += 1
            elif isinstance(item, EditHistory):
                self._version_ids = item.ids
            else:
                self._day_assigner.observe_event(
                    item, map(batch.__getitem__, range(next_index, len(batch)))
                )
                routed_events += (
                    self._route_post(item) if isinstance(item, Post) else self._route_non_post(item)
                )
        self._index.save_changes()
        self._fetched_posts = {}
        if self._api:
            self._api.add_author_profiles([event for event in routed_events if type(event) is Post])
        return routed_events

    def _fetch_ancestors(self, api: BlueskyClient, posts: Sequence[Post]) -> None:
        """Fetch from `api` the missing ancestors of those `posts` that will be kept."""
        index, kept_posts = self._index, list(filter(self._is_in_matching_thread, posts))
        seen_ids = {post.id for post in kept_posts}
        for _ in range(_MAX_ANCESTOR_FETCH_DEPTH):
            missing_posts = {
                post.thread_id: post.incident
                for post in kept_posts
                if post.thread_id not in seen_ids
                and not index.get_retained_row(index.posts, post.incident, post.thread_id)
                and not (
                    (thread := index.threads[post.incident, post.thread_id])
                    and thread.is_root_requested
                )
            }
            self._fetched_posts |= (ancestors := api.fetch_posts(missing_posts))
            kept_posts, seen_ids = (
                list(filter(None, ancestors.values())),
                seen_ids | missing_posts.keys(),
            )

    def _is_in_matching_thread(self, post: Post) -> bool:
        """Return whether the thread of `post` is followed, or it passes the keyword filter."""
        search_keywords = self._search_keywords
        return (
            not search_keywords or self._index.has_thread(post) or bool(search_keywords(post.text))
        )

    def _route_post(self, post: Post, force_keep: bool = False) -> Iterator[Event]:
        """Store `post` and yield it with its thread and day set, after any fetched ancestors.

        Yield nothing for a later version of a post, a duplicate from a firehose, or a post that the
        keyword filter rejects. `force_keep` bypasses that filter.
        """
        feed, index = post.incident, self._index
        version_ids, self._version_ids = self._version_ids, ()
        if known_post := index.get_retained_row(index.posts, feed, post.id):
            if not (self._is_firehose or known_post.canonical_id):  # to be counted as a duplicate
                post.incident, post.thread_id = feed + known_post.day, known_post.thread_id
                yield post
            return
        if index.add_later_version(post, version_ids):
            self._skipped_counts[SKIP_LATER_VERSION] += 1
            return
        # A thread row with this id means that its root post is expected.
        if not (force_keep or self._is_in_matching_thread(post) or index.threads[feed, post.id]):
            self._skipped_counts[SKIP_NOT_MATCHING] += 1
            return
        is_root_requested = post.thread_id in self._fetched_posts
        if ancestor := self._fetched_posts.pop(post.thread_id, None):
            yield from self._route_post(ancestor, force_keep=True)
        resolve_references(post, index)
        day = index.add_post(post, is_root_requested)
        index.add_earlier_versions(post, version_ids)
        post.incident = feed + day
        yield post

    def _route_non_post(self, event: NonPost) -> Iterator[Event]:
        """Yield `event` in the day of its user, post or thread, or else in the current day.

        An event about an unknown user, post or thread is skipped where it cannot be relevant. A
        `Trust` goes to the current day, and a copy to the user's latest day if that is earlier.
        """
        feed, index = event.incident, self._index
        row: KnownAuthor | KnownPost | KnownThread | None = None
        if type(event) is Erase:
            row = index.authors[feed, event.user_id]
            if self._needs_root_resolution and not row:  # platforms report every user's erasure
                self._skipped_counts[SKIP_ACCOUNT_EVENT] += 1
                return
            if self._api:
                self._api.erase_profile(event.user_id)
        elif type(event) is Trust:
            author = index.get_retained_row(index.authors, feed, event.user_id)
            if author and author.day != self._day_assigner.get_current_day(feed):
                yield replace(event, incident=feed + author.day)
        elif subject_id := get_target_post_id(event):
            row = index.posts[feed, subject_id] or index.threads[feed, subject_id]
            if not row and (self._search_keywords or self._is_firehose):
                reason = SKIP_NOT_MATCHING if self._search_keywords else _SKIP_UNKNOWN_POST
                self._skipped_counts[reason] += 1
                return
            if type(event) is Delete and type(row) is KnownPost:
                if row.is_deleted and self._is_firehose:
                    return
                index.posts[feed, subject_id] = row._replace(is_deleted=True)
            resolve_references(event, index)
        if row and self._day_assigner.is_day_retained(feed, row.day):
            day = row.day
        else:
            day = self._day_assigner.get_current_day(feed)
            if event.target_type == "thread":  # its posts may follow
                index.threads[feed, event.target_id] = KnownThread(day)
        event.incident = feed + day
        yield event
