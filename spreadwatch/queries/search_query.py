"""Parses a search: a post's URL or id, a profile's URL, a handle, quoted phrases or words."""

import re
from dataclasses import dataclass

from spreadwatch.queries.platform_urls import expand_mastodon_handle, parse_url, strip_url_scheme

_ASCII_QUOTES_TABLE = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u02bc", "'") | dict.fromkeys("“”„«»", '"')
)
_DELIMITERS = ":,.;!?\"'()<> "  # punctuation that is copied along with a handle or a URL
_TERM = re.compile(r""""([^"]*)"|(?<!\S)'(.+?)'(?!\S)|([^\s"]+)""")
_REDDIT_HANDLE = re.compile(r"(?i)/?u/([\w-]+)/?")
_REDDIT_TYPE_PREFIX = re.compile(r"^t[13]_")
_MASTODON_HANDLE = re.compile(r"@?([\w.-]+@[\w-]+(?:\.[\w-]+)+)")


def normalize_text(text: str) -> str:
    """Return `text` case-folded, with ASCII quotation marks and single spaces."""
    text = text if text.isascii() else text.translate(_ASCII_QUOTES_TABLE)
    return " ".join(text.casefold().split())


@dataclass(frozen=True)
class SearchQuery:
    """The criteria of one search. An empty criterion matches nothing."""

    terms: tuple[str, ...]  # normalised words and phrases, all of which a text must contain
    post_ids: tuple[str, ...]  # the possible ids of one post
    record_key: str = ""  # of a Bluesky post by one of `user_names`
    user_names: tuple[str, ...] = ()  # one user's possible handles or ids, the most specific first
    user_substrings: tuple[str, ...] = ()  # alternative parts of a handle or an id

    def matches_text(self, text: str) -> bool:
        """Return whether `text` contains all of `terms`."""
        return bool(self.terms) and all(map(normalize_text(text).__contains__, self.terms))

    def matches_post(self, post_id: str, screen_name: str | None) -> bool:
        """Return whether the search identifies the post `post_id`, whose author has `screen_name`.

        Jetstream gives no handles, so without `screen_name` any handle in a URL is accepted.
        """
        if not (self.record_key and post_id.endswith(f"/app.bsky.feed.post/{self.record_key}")):
            return post_id in self.post_ids
        author = self.user_names[0]
        if author.startswith("did:"):
            return post_id.startswith(f"at://{author}/")
        return not screen_name or screen_name.lower() == author.lower()

    def matches_user_id(self, user_id: str) -> bool:
        return user_id in self.user_names or any(map(user_id.__contains__, self.user_substrings))

    def matches_screen_name(self, screen_name: str) -> bool:
        """Return whether `screen_name` matches `user_names` or `user_substrings`, in any case."""
        screen_name = screen_name.lower()
        return any(name.lower() == screen_name for name in self.user_names) or any(
            substring.lower() in screen_name for substring in self.user_substrings
        )


def parse_search_query(search: str) -> SearchQuery:
    """Return the criteria for `search`, the text that was typed or pasted."""
    search = search.strip()
    text = search.translate(_ASCII_QUOTES_TABLE)
    token = text.strip(_DELIMITERS)
    post_ids = search, _REDDIT_TYPE_PREFIX.sub("", token)  # an id may itself be a URL
    if address := strip_url_scheme(token):
        target = parse_url(token)
        return SearchQuery(
            (normalize_text(address),),
            tuple(filter(None, (*post_ids, target.post_id))),
            target.record_key,
            (*target.user_names, token),
        )
    if match := _REDDIT_HANDLE.fullmatch(token):
        return SearchQuery((normalize_text(f"u/{match[1]}"),), post_ids, user_names=(match[1],))
    if match := _MASTODON_HANDLE.fullmatch(token):
        _, local_name = user_names = expand_mastodon_handle(match[1])
        # A mention omits the server. A `token` with no leading "@" may be an e-mail address.
        term = f"@{local_name}" if token.startswith("@") else token
        return SearchQuery((normalize_text(term),), post_ids, user_names=user_names)
    is_mention = token.startswith("@") and " " not in token
    terms = (
        normalize_text("".join(groups)) for groups in _TERM.findall(token if is_mention else text)
    )
    name = token.removeprefix("@") or search
    substrings = name, name.replace("'", "\u2019")
    return SearchQuery(
        tuple(dict.fromkeys(filter(None, terms))),
        post_ids,
        user_substrings=tuple(dict.fromkeys(filter(None, substrings))),
    )
