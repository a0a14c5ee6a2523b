"""Truncation of users' text, and isolation of its writing direction."""

import re
import unicodedata

_BIDI_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")  # embeddings, overrides and isolates
_URL_WORD = re.compile(r"://|^https?(:/?)?…$")  # platforms cut a long repost inside its URL
_LEFT_TO_RIGHT_MARK = "\u200e"


def truncate_text(text: str, max_length: int) -> str:
    """Return `text`, cut between graphemes to at most `max_length` code points with an ellipsis."""
    if len(text) <= max_length:
        return text
    *_, last_grapheme = unicodedata.iter_graphemes(text, 0, max_length)
    return text[: max_length - len(str(last_grapheme))] + "…"


def remove_bidi_controls(text: str) -> str:
    """Return `text` without the control characters that can reverse the text after it."""
    return _BIDI_CONTROL.sub("", text)


def isolate_direction(text: str) -> str:
    """Return `text` in a form that cannot reorder the plain text after it, such as a number.

    Right-to-left text gets a trailing left-to-right mark, as few terminals support isolates.
    """
    if text.isascii():
        return text
    has_right_to_left = not {"R", "AL"}.isdisjoint(map(unicodedata.bidirectional, text))
    return remove_bidi_controls(text) + _LEFT_TO_RIGHT_MARK * has_right_to_left


def format_excerpt(text: str, max_length: int) -> str:
    """Return `text` on one line, cut to `max_length`, without URLs unless it has nothing else."""
    words = text.split()
    return truncate_text(
        " ".join([word for word in words if not _URL_WORD.search(word)] or words), max_length
    )
