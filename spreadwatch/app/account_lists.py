"""Parses the mute list and the trust list, whose entries are ids, handles and profile URLs."""

import json
import logging
import re
from collections.abc import Iterable
from pathlib import Path

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.queries.platform_urls import parse_url, strip_url_scheme

# A "#" within a word is part of it, as in the fragment of a URL.
_COMMENT = re.compile(r"(?<![^\s,;\"])#.*|#(?!\S).*")
_SEPARATOR = re.compile(r"[\t,;\"]")
_INVISIBLE_CHARACTERS = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_HANDLE_PREFIX = re.compile(r"^(?:@+|/?u/)")
_MAX_QUOTED_CHARACTERS = 200
log = logging.getLogger(__name__)


def read_account_list(path: Path) -> frozenset[str]:
    """Return `parse_accounts` of the lines in the UTF-8 or UTF-16 file `path`."""
    content = path.read_bytes()
    try:
        lines = content.decode(json.detect_encoding(content)).splitlines()
    except UnicodeError:
        raise SpreadwatchError(f"{path} is not UTF-8 text") from None
    return parse_accounts(
        (f"{path}, line {line_number}", entry)
        for line_number, line in enumerate(lines, 1)
        for entry in _SEPARATOR.split(_COMMENT.sub("", line))
    )


def parse_accounts(entries: Iterable[tuple[str, str]]) -> frozenset[str]:
    """Return the lower-case ids and handles in `entries`, as `Policy` holds them.

    Each entry is (location, text). One that is no id, handle or profile URL is logged with its
    location. It is kept whole, since a source may use any string as an id.
    """
    names = set[str]()
    for location, text in entries:
        text = _INVISIBLE_CHARACTERS.sub("", text).strip()
        words = text.split()
        for entry in words if all(map(_is_explicit_account, words)) else [text]:
            names.add(_HANDLE_PREFIX.sub("", entry))
            names.update(parse_url(entry).user_names)
            if problem := _find_problem(entry):
                log.warning(
                    "%s: %r %s. It matches only an account with exactly this id or screen name",
                    *(location, entry[:_MAX_QUOTED_CHARACTERS], problem),
                )
    return frozenset(name.lower() for name in names if name)


def _is_explicit_account(word: str) -> bool:
    """Return whether `word` cannot be a word of a display name."""
    return word.startswith(("@", "did:")) or word.isdecimal() or bool(strip_url_scheme(word))


def _find_problem(entry: str) -> str | None:
    """Return a predicate that says why `entry` is unlikely to name an account, or None."""
    if len(entry.split()) > 1:
        return "has spaces, so it is no handle"
    if "://" in entry or strip_url_scheme(entry):
        target = parse_url(entry)
        if target.user_names:
            return None
        return (
            "is the URL of a post, and does not name its author"
            if target.post_id
            else "is no profile URL on X, Bluesky, Mastodon, Reddit or Telegram"
        )
    if re.fullmatch(r"\d\.\d+[eE]\+\d+", entry):
        return "is an id that a spreadsheet has rounded"
    if not re.fullmatch(r"(?:[\w@.:/-]|[^\x00-\x7f])*\w[^\x00-/:-@\[-^`{-\x7f]*", entry):
        return "has punctuation that no handle has"
    return None
