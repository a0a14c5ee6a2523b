"""ClaimReview JSON and Google's claims:search JSON, as a table."""

import json
from collections.abc import Iterator
from typing import Any

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.replay.readers.tables.columns import Table

_HEADER = "claim", "rating", "check_url", "checked_by", "checked_at", "posts"
_ReviewCells = tuple[str, str, str, str, str, str]


def parse_claim_reviews(content: bytes, name: str) -> Table:
    """Parse the JSON `content` of the file `name` into a table with a row for each review.

    The `posts` column holds the space-separated URLs at which the claim appeared.
    """
    try:
        reviews = list(_find_reviews(list(_decode_documents(content.decode()))))
    except (ValueError, RecursionError) as error:
        raise SpreadwatchError(f"{name} is not valid JSON: {error}") from None
    rows = [
        (f"fact-check {review_number}", cells) for review_number, cells in enumerate(reviews, 1)
    ]
    return Table(name, _HEADER, {title: index for index, title in enumerate(_HEADER)}, rows)


def _decode_documents(text: str) -> Iterator[Any]:
    """Yield each JSON document in `text`. Saved pages of results may be concatenated."""
    decoder, offset = json.JSONDecoder(), 0
    while (offset := json.decoder.WHITESPACE.match(text, offset).end()) < len(text):  # type: ignore[attr-defined]
        document, offset = decoder.raw_decode(text, offset)
        yield document


def _find_reviews(node: Any) -> Iterator[_ReviewCells]:
    """Yield the cells of each review in `node` at any depth, as publishers nest them variously."""
    if isinstance(node, list):
        for child in node:
            yield from _find_reviews(child)
    elif not isinstance(node, dict):
        return
    elif "claimReviewed" in node:
        rating = _get_first_string(node, "reviewRating", "alternateName") or _get_first_string(
            node, "reviewRating", "name"
        )
        metadata = (
            _get_first_string(node, "url"),
            _get_first_string(node, "author", "name"),
            _get_first_string(node, "datePublished"),
        )
        url_paths = ("appearance", "url"), ("firstAppearance", "url"), ("url",), ("sameAs",)
        post_urls = (
            url for path in url_paths for url in _find_strings(node, "itemReviewed", *path)
        )
        yield (
            _get_first_string(node, "claimReviewed"),
            rating,
            *metadata,
            " ".join(dict.fromkeys(post_urls)),
        )
    elif isinstance(node.get("claimReview"), list):
        for review in node["claimReview"]:
            metadata = (
                _get_first_string(review, "url"),
                _get_first_string(review, "publisher", "name"),
                _get_first_string(review, "reviewDate"),
            )
            yield (
                _get_first_string(node, "text"),
                _get_first_string(review, "textualRating"),
                *metadata,
                "",
            )
    else:
        yield from _find_reviews(list(node.values()))


def _get_first_string(node: Any, *path: str) -> str:
    """Return the first string at the key `path` under `node`, or "" if there is none."""
    return next(_find_strings(node, *path), "")


def _find_strings(node: Any, *path: str) -> Iterator[str]:
    """Yield each string at the key `path` under `node`.

    JSON-LD allows a list wherever it allows one value, and a string instead of an object.
    """
    if isinstance(node, list):
        for child in node:
            yield from _find_strings(child, *path)
    elif path and isinstance(node, dict):
        yield from _find_strings(node.get(path[0]), *path[1:])
    elif isinstance(node, str):
        yield node
