"""Builds the platform URLs of posts and profiles."""

import re
from datetime import datetime
from urllib.parse import quote

_TWITTER_EPOCH_SECONDS = 1_288_834_974.657
_TWEET_ID_TIMESTAMP_SHIFT = 22  # the higher bits are milliseconds since the Twitter epoch
_DAY_SECONDS = 86400
_BLUESKY_POST_URI = re.compile(r"at://(did:[\w.:%-]+)/app\.bsky\.feed\.post/([\w.~:-]+)")


def build_post_url(
    post_id: str, screen_name: str | None, post_time: datetime, tolerance_days: int = 1
) -> str | None:
    """Return the URL of the post on its platform, or None if `post_id` does not identify one.

    A tweet's id encodes its creation time. A numeric `post_id` counts as a tweet's, and not another
    platform's, only if that time is within `tolerance_days` of `post_time`.
    """
    if match := _BLUESKY_POST_URI.fullmatch(post_id):
        return f"https://bsky.app/profile/{match[1]}/post/{match[2]}"
    if post_id.isascii() and post_id.isdecimal() and len(post_id) < 21:
        id_timestamp = _TWITTER_EPOCH_SECONDS + (int(post_id) >> _TWEET_ID_TIMESTAMP_SHIFT) / 1000
        if abs(id_timestamp - post_time.timestamp()) < tolerance_days * _DAY_SECONDS:
            return f"https://x.com/{quote(screen_name or 'i', safe='')}/status/{post_id}"
    return post_id if post_id.startswith("https://") else None


def build_profile_url(
    user_id: str | None, screen_name: str | None, post_url: str | None
) -> str | None:
    """Return the URL of a profile on the platform of `post_url`, or None if it cannot be told.

    It prefers `user_id`, since a handle can pass to someone else.
    """
    if not post_url:
        return None
    handle = quote(screen_name or "", safe="")
    if post_url.startswith("https://x.com/"):
        if user_id and user_id.isascii() and user_id.isdecimal():
            return f"https://x.com/i/user/{user_id}"
        return f"https://x.com/{handle}" if handle else None
    if post_url.startswith("https://bsky.app/"):
        actor = quote(user_id, safe=":") if user_id and user_id.startswith("did:") else handle
        return f"https://bsky.app/profile/{actor}" if actor else None
    return user_id if user_id and user_id.startswith("https://") else None
