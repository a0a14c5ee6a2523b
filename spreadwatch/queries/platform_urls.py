"""Parses the URLs of posts and profiles into the ids and handles that the readers produce."""

import re
from typing import NamedTuple
from urllib.parse import unquote

_URL = re.compile(r"(?i)(?:https?://|(?=[^/]+/))(?:www\.)?((?:[\w-]+\.)+[a-z]{2,}(?:[:/?#]\S*)?)")
_X_HOST = r"(?:(?:mobile|m)\.)?(?:x|(?:fx|vx)?twitter|fixupx)\.com"
_X_RESERVED_PATH = r"(?:i|home|explore|search|hashtag|intent|share|settings|messages|notifications)"
_REDDIT_HOST = r"(?:\w+\.)?reddit\.com"
# Any host may be a Mastodon server, except these, whose profile URLs have the same form.
_MASTODON_HOST = r"(?!(?:m\.)?(?:youtube|tiktok|medium|threads)\.(?:com|net)/)(?P<server>[^/]+)"
# Each pattern matches the start of a URL without its scheme. The first that matches applies.
_URL_PATTERNS = [
    re.compile(rf"(?i){pattern}(?![^/?#&])")
    for pattern in (
        rf"{_X_HOST}/(?:i/web|i|(?P<user>\w+))/status(?:es)?/(?P<post>\d+)",
        rf"{_X_HOST}/(?:i/user/|intent/\w+\?(?:user_id|screen_name)=)(?P<user>\w+)",
        rf"{_X_HOST}/(?!{_X_RESERVED_PATH}\b)@?(?P<user>\w+)",
        r"bsky\.app/profile/(?P<user>[^/?#]+)(?:/post/(?P<record_key>[\w.~:-]+))?",
        rf"{_REDDIT_HOST}/(?:\w+/[\w-]+/)?comments/\w+/[^/?#]*/(?P<post>\w+)",
        rf"{_REDDIT_HOST}/(?:\w+/[\w-]+/)?(?:comments|gallery)/(?P<post>\w+)",
        rf"{_REDDIT_HOST}/u(?:ser)?/(?P<user>[\w-]+)",
        r"redd\.it/(?P<post>\w+)",
        r"t\.me/(?P<user>\w{4,})",
        rf"{_MASTODON_HOST}/(?:web/|deck/)?@(?P<user>[\w.@-]+)(?:/(?P<post>\d+))?",
        rf"{_MASTODON_HOST}/users/(?P<user>[\w.-]+)(?:/statuses/(?P<post>\d+))?",
        rf"{_MASTODON_HOST}/(?:web|deck)/statuses/(?P<post>\d+)",
    )
]


class UrlTarget(NamedTuple):
    """What a URL identifies. Each field is empty if the URL does not contain it."""

    user_names: tuple[str, ...] = ()  # the user's possible handles or ids, the most specific first
    post_id: str = ""
    record_key: str = ""  # of a Bluesky post; it is unique only for one author


def strip_url_scheme(text: str) -> str | None:
    """Return the URL `text` without its scheme and "www.", or None if `text` is not a URL."""
    match = _URL.fullmatch(text)
    return match[1] if match else None


def parse_url(url: str) -> UrlTarget:
    """Return the user and the post that `url` identifies on a known platform."""
    address = unquote(strip_url_scheme(url) or "")
    match = next(filter(None, (pattern.match(address) for pattern in _URL_PATTERNS)), None)
    groups = match.groupdict("") if match else {}
    user, server = groups.get("user"), groups.get("server")
    user_names: tuple[str, ...] = (user,) if user else ()
    if user and server:
        user_names = expand_mastodon_handle(user if "@" in user else f"{user}@{server}")
    return UrlTarget(user_names, groups.get("post", ""), groups.get("record_key", ""))


def expand_mastodon_handle(handle: str) -> tuple[str, str]:
    """Return `handle`, "name@server", and "name", which is how that server itself gives it."""
    return handle, handle.partition("@")[0]
