"""Helpers that the readers of posts share.

A reader sets each post's `thread_id` to the nearest ancestor that the post names, and
`replay.threads` finds the root. Repost and like counts are omitted, because they were collected
after the post's time.
"""

import hashlib
import html
import re

from spreadwatch.core.events import Post

PLACEHOLDER_THREAD_PREFIX = "unnamed:"  # for a thread whose root post has no id in the source
RETWEET_PREFIX_PATTERN = re.compile(r"RT @(\w{1,50}):?\s")
_RETWEET_TEXT_PREFIX_LENGTH = 100  # characters of the original that a truncated retweet retains
_NOTICE_PATTERN = re.compile(
    r"(?:@\w+'s (?:account|tweet|post)|This (?:tweet|post) from @\w+)"
    r" (?:has been withheld|is temporarily unavailable)",
    re.IGNORECASE,
)


def clean_tweet_text(text: str) -> str:
    """Return `text` with HTML entities unescaped, or "" if it is a platform notice."""
    return remove_platform_notice(html.unescape(text))


def remove_platform_notice(text: str) -> str:
    """Return `text`, or "" if it is a notice that X substituted for the author's text."""
    return "" if _NOTICE_PATTERN.match(text) else text


def extract_retweet_prefix(post: Post) -> None:
    """Remove "RT @name:" from the text of the repost `post`.

    The name becomes its `parent_screen_name`, unless it has one.
    """
    if match := RETWEET_PREFIX_PATTERN.match(post.text):
        post.parent_screen_name = post.parent_screen_name or match[1]
        post.text = post.text[match.end() :]


def mark_as_repost(post: Post, original: Post) -> None:
    """Modify `post` to be a repost of `original`, with its thread, author and text."""
    post.parent_screen_name = original.screen_name
    extract_retweet_prefix(post)
    post.thread_id, post.repost, post.quote = original.thread_id, True, False
    post.parent_id, post.parent_user_id = original.id, original.user_id
    post.text = original.text


def mark_as_unresolved_repost(post: Post) -> None:
    """Modify `post` to be a repost of an unidentified original, in a placeholder thread.

    Reposts of one post share that thread, which `replay.aliases` merges into the original's if it
    finds the original.
    """
    extract_retweet_prefix(post)
    post.thread_id = make_placeholder_thread_id(post.parent_screen_name, post.text or post.id)
    post.repost, post.parent_id = True, None


def make_placeholder_thread_id(author: str | None, text: str) -> str:
    """Return a placeholder thread id that is a hash of `author` and the start of `text`."""
    hash_input = f"{(author or '').lower()} {text[:_RETWEET_TEXT_PREFIX_LENGTH]}".encode(
        errors="replace"
    )
    return PLACEHOLDER_THREAD_PREFIX + hashlib.blake2b(hash_input, digest_size=8).hexdigest()


def mark_as_quote(
    post: Post, quoted_id: str, quoted_user_id: str | None, thread_id: str | None = None
) -> None:
    """Modify `post` to be a quote of `quoted_id`. A reply or repost is left unchanged."""
    if post.thread_id == post.id and not post.repost:
        post.thread_id, post.quote = thread_id or quoted_id, True
        post.parent_id, post.parent_user_id = quoted_id, quoted_user_id
