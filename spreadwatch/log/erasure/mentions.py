"""Finds the handles in a text: mentions, and links to profiles on the supported platforms."""

import re
from collections.abc import Iterator

_NAME_PATTERN = r"\w+(?:[.-]\w+)*"
_PROFILE_URL_PATTERN = (
    r"(?:twitter\.com|x\.com|t\.me|bsky\.app/profile|reddit\.com/u(?:ser)?|weibo\.com/n)/"
)
_MENTION = re.compile(
    rf"(?:@(?<![A-Za-z0-9_]@)|@(?<=\b[RM]T@)|(?<![\w-])(?i:{_PROFILE_URL_PATTERN})|(?<![\w/])/?u/)"
    rf"({_NAME_PATTERN}(?:@{_NAME_PATTERN})?)"
)
_HOST = re.compile(r"([\w.-]{1,253})/@$")
_MAX_HOST_MATCH_CHARACTERS = 255  # the longest match of `_HOST`
_NEXT_SENTENCE = re.compile(r"\.[A-Z][a-z]*$")


def find_handles(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield each handle in `text` in lower case, with its start and end offsets.

    "host/@name" gives "name@host". "@name.Is that so" gives "name", and "@name.example" does not.
    """
    if "@" not in text and "/" not in text:
        return
    for match in _MENTION.finditer(text):
        handle, start = _NEXT_SENTENCE.sub("", match[1]), match.start(1)
        end = start + len(handle)
        is_link = text[start - 2 : start] == "/@" and "@" not in handle
        if is_link and (
            host := _HOST.search(text[max(start - _MAX_HOST_MATCH_CHARACTERS, 0) : start])
        ):
            handle = f"{handle}@{host[1]}"
        yield handle.lower(), start, end
