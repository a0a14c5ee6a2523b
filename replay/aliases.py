"""Resolution of posts that have more than one id in a source, and of handles to user ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import override

from spreadwatch.core.events import Event, Post
from spreadwatch.log.erasure.identity import normalise_handle
from spreadwatch.replay.options import EditHistory, ParsedItem, ReadOptions
from spreadwatch.replay.readers.posts import PLACEHOLDER_THREAD_PREFIX, make_placeholder_thread_id
from spreadwatch.replay.threads import SKIP_LATER_VERSION, PostIndex, resolve_references

# X's API v1.1 cuts a long tweet at another length than it cuts the retweets of that tweet.
_TRUNCATED_TEXT_PATTERN = re.compile(r"(?s)(.{50,})… https://t\.co/\w+")


class AliasIndex(PostIndex):
    """A mapping from edited posts and placeholder threads to canonical posts, in any incident.

    An edited post is represented by its earliest version in the source, so that a replay does not
    see an edit in advance. A repost with no id for its original is linked to the post that has the
    same text and the author that the repost names. A `parent_screen_name` is linked to the
    account that has that handle in the same incident.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._first_version_ids: dict[str, str] = {}  # by the id of any version
        # The time and id of the earliest version in the source, by first version id.
        self._canonical_versions: dict[str, tuple[datetime, str]] = {}
        self._placeholder_post_counts = Counter[str]()  # by placeholder thread id
        self._originals: dict[str, Post] = {}  # by the placeholder thread id of their reposts
        # By the author that reposts name: the text of each placeholder thread, by its id.
        self._placeholder_texts = defaultdict[str, dict[str, str]](dict)
        # By the incident and handle of each parent that has no user id: the accounts that have
        # the handle, as the time of its first use by user id.
        self._handle_owners: dict[tuple[str, str], dict[str, datetime]] = {}

    def __bool__(self) -> bool:
        return bool(self._first_version_ids or self._placeholder_post_counts or self._handle_owners)

    def collect_aliases(self, items: Iterable[ParsedItem]) -> Iterator[Event]:
        """Yield the events in `items`, and record edit histories, placeholders and skip reasons."""
        for item in items:
            if isinstance(item, EditHistory):
                self._first_version_ids |= dict.fromkeys(item.ids, item.ids[0])
            elif isinstance(item, str):
                self._options.skipped_counts[item] += 1
            else:
                if type(item) is Post:
                    if item.thread_id.startswith(PLACEHOLDER_THREAD_PREFIX):
                        self._placeholder_post_counts[item.thread_id] += 1
                        if item.repost and item.parent_screen_name:
                            author = normalise_handle(item.parent_screen_name)
                            self._placeholder_texts[author].setdefault(item.thread_id, item.text)
                    if item.parent_screen_name and not item.parent_user_id:
                        handle = normalise_handle(item.parent_screen_name)
                        self._handle_owners.setdefault((item.incident, handle), {})
                yield item

    @property
    def unresolved_post_count(self) -> int:
        """The number of replies, reposts and quotes whose original was not found."""
        return sum(
            post_count
            for thread_id, post_count in self._placeholder_post_counts.items()
            if thread_id not in self._originals
        )

    def find_canonical_posts(self, events: Iterable[Event]) -> None:
        """Record the earliest versions, the placeholder threads' originals and handles' owners."""
        for post in (event for event in events if type(event) is Post):
            if first_version_id := self._first_version_ids.get(post.id):
                version = post.created_at, post.id
                self._canonical_versions[first_version_id] = min(
                    self._canonical_versions.get(first_version_id, version), version
                )
            handle = normalise_handle(post.screen_name or post.user_id)  # the id may be the handle
            if self._placeholder_post_counts and not post.repost:
                for placeholder_id in self._find_placeholder_threads(handle, post.text):
                    self._originals.setdefault(placeholder_id, post)
            self._record_owner(post, handle, post.user_id)
            if post.parent_screen_name and post.parent_user_id:
                parent_handle = normalise_handle(post.parent_screen_name)
                self._record_owner(post, parent_handle, post.parent_user_id)

    def _find_placeholder_threads(self, handle: str, text: str) -> list[str]:
        """Return the ids of the placeholder threads that repost `text` by the author `handle`."""
        if not (texts := self._placeholder_texts.get(handle)):
            return []
        if (thread_id := make_placeholder_thread_id(handle, text)) in texts:
            return [thread_id]
        match = _TRUNCATED_TEXT_PATTERN.fullmatch(text)
        return [thread_id for thread_id in texts if match and texts[thread_id].startswith(match[1])]

    def _record_owner(self, post: Post, handle: str, user_id: str) -> None:
        """Record that `post` shows `handle` to belong to `user_id`, if that handle is needed."""
        if (first_uses := self._handle_owners.get((post.incident, handle))) is not None:
            first_uses[user_id] = min(first_uses.get(user_id, post.created_at), post.created_at)

    def _find_owner(self, post: Post, handle: str) -> str | None:
        """Return the id of the last account to take `handle` before `post`, or else the first."""
        first_uses = self._handle_owners[post.incident, normalise_handle(handle)]
        user_ids = sorted(first_uses, key=first_uses.__getitem__)
        earlier_ids = [user_id for user_id in user_ids if first_uses[user_id] <= post.created_at]
        return earlier_ids[-1] if earlier_ids else next(iter(user_ids), None)

    @override
    def get_canonical_id(self, incident: str, post_id: str) -> str:
        if not (first_version_id := self._first_version_ids.get(post_id)):
            return post_id
        version = self._canonical_versions.get(first_version_id)
        return version[1] if version else first_version_id

    @override
    def get_placeholder_original(self, thread_id: str) -> Post | None:
        return self._originals.get(thread_id)

    def rewrite_events(self, events: Iterable[Event]) -> Iterator[Event]:
        """Yield `events` with canonical ids, set in place, and skip later versions of posts."""
        for event in events:
            if type(event) is Post and self.get_canonical_id(event.incident, event.id) != event.id:
                self._options.skipped_counts[SKIP_LATER_VERSION] += 1
            else:
                resolve_references(event, self)
                if type(event) is Post and event.parent_screen_name and not event.parent_user_id:
                    event.parent_user_id = self._find_owner(event, event.parent_screen_name)
                yield event
