"""The rules that give an event its thread and its canonical ids, in a file or a live feed.

The rules read a `PostIndex`. A file is indexed whole, first by `AliasIndex` and then by
`RootIndex`. A feed's `FeedIndex` has only the posts that it has routed, and none of their texts.
The results therefore differ in five cases:

- A post that precedes its ancestor joins the root's thread in a file. In a feed, the ancestor's id
  remains its thread id.
- An edited post's canonical version is the earliest in a file, and the first to arrive in a feed.
  Only a file rewrites the id of a later version that has not been read.
- Only a file gives a repost its original's text, or merges a placeholder thread into its
  original's.
- Only a file gives a repost the id of the account that later posts under its `parent_screen_name`.
- A file keeps the whole of a thread with a keyword. A feed keeps it from the first match onwards.
"""

import re
from collections.abc import Callable, Sequence

from spreadwatch.core.events import Event, NonPost, Post

SKIP_LATER_VERSION = "later versions of edited posts"
SKIP_NOT_MATCHING = "not matching"
SKIP_ACCOUNT_EVENT = "account events"


class PostIndex:
    """An empty index of a source's posts. A subclass overrides the lookups that it has data for."""

    def get_canonical_id(self, incident: str, post_id: str) -> str:
        """Return the id of the version that represents `post_id`, which is itself if unedited."""
        return post_id

    def get_thread_id(self, incident: str, post_id: str) -> str | None:
        """Return the resolved thread id of `post_id`, or None if it is unknown."""
        return None

    def has_post(self, incident: str, post_id: str) -> bool:
        """Return whether the post `post_id` is known to be sent with `incident`."""
        return False

    def get_text(self, incident: str, post_id: str) -> str:
        """Return the text of `post_id`, or "" if it is unknown."""
        return ""

    def get_placeholder_original(self, thread_id: str) -> Post | None:
        """Return the original of the reposts in `thread_id`, if that is a placeholder thread."""
        return None


def find_thread_id(post: Post, index: PostIndex) -> str:
    """Return the thread id of the ancestor that `post.thread_id` names, or else that post's id."""
    incident, ancestor_id = post.incident, post.thread_id
    thread_id = index.get_thread_id(incident, ancestor_id)
    return thread_id or index.get_canonical_id(incident, ancestor_id)


def resolve_references(event: Event, index: PostIndex) -> None:
    """Rewrite, in place, the references of `event` to other posts, with the data in `index`.

    A reply, quote or repost joins its ancestor's thread. A repost inherits what it lacks from its
    original, and keeps `parent_screen_name` only if `index` lacks that. The id of any version of
    an edited post becomes the canonical id.
    """
    if type(event) is Post:
        if original := index.get_placeholder_original(event.thread_id):
            event.thread_id, event.text = original.thread_id, original.text
            event.parent_id, event.parent_user_id = original.id, original.user_id
        original_id = event.parent_id or event.thread_id
        if (
            event.repost
            and event.parent_screen_name
            and index.has_post(event.incident, original_id)
        ):
            event.parent_screen_name = None
        event.thread_id = find_thread_id(event, index)
        if event.parent_id:
            event.parent_id = index.get_canonical_id(event.incident, event.parent_id)
            if event.repost and not event.text:
                event.text = index.get_text(event.incident, event.parent_id)
    elif isinstance(event, NonPost) and event.target_type == "post":
        event.target_id = index.get_canonical_id(event.incident, event.target_id)


def get_author_ids(post: Post) -> tuple[str, ...]:
    """Return the user id of `post`, and for a repost also that of its original, if it is known."""
    if post.repost and post.parent_user_id:
        return post.user_id, post.parent_user_id
    return (post.user_id,)


def get_target_post_id(event: NonPost) -> str | None:
    """Return the id of the post or thread that `event` is about, if there is one."""
    return event.target_id if event.target_type in ("post", "thread") else None


def compile_keyword_matcher(keywords: Sequence[str]) -> Callable[[str], object]:
    """Return a function that searches a text for any of `keywords` as a whole word, in any case."""
    alternatives = "|".join(map(re.escape, keywords))
    return re.compile(rf"(?<![a-z0-9])(?:{alternatives})(?![a-z0-9])", re.IGNORECASE).search
