"""Slack's Block Kit objects, within its limits. Users' text appears only in plain_text objects."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from spreadwatch.core.text import truncate_text

MAX_BLOCKS = 50  # in one message
_MAX_TEXT_LENGTH = 3000  # of a text object, after escaping
_URL_LENGTH_LIMIT = 900  # exclusive
# Other chat servers that accept Slack's format act on these mentions.
_BROADCAST_MENTION = re.compile(r"(?i)@(?=(?:channel|here|everyone|all)\b)")
type Block = dict[str, Any]


def build_section_block(text: str) -> Block:
    return {"type": "section", "text": build_plain_text(text)}


def build_section_blocks(lines: Iterable[str]) -> Iterator[Block]:
    """Yield the fewest section blocks that hold `lines`, in order and without splitting one."""
    text = ""
    for line in lines:
        if text and len(escape_text(text + line)) > _MAX_TEXT_LENGTH:
            yield build_section_block(text.rstrip())
            text = ""
        text += f"{line}\n"
    if text:
        yield build_section_block(text.rstrip())


def build_context_block(*text_objects: Block) -> Block:
    """Wrap `text_objects` in a context block, which Slack shows in small type."""
    return {"type": "context", "elements": list(text_objects)}


def build_plain_text(text: str) -> Block:
    """Return a plain_text object with `text`, escaped and truncated to Slack's limit."""
    escaped_text = truncate_text(escape_text(text), _MAX_TEXT_LENGTH)
    return {"type": "plain_text", "text": escaped_text, "emoji": False}


def build_mrkdwn_links(links: Iterable[tuple[str | None, str]]) -> Block:
    """Return a mrkdwn text object with the (URL, label) pairs in `links` that have a short URL."""
    escaped_links = (
        (html.escape(quote(url, ":/?#&=%@+"), False), label) for url, label in links if url
    )
    text = " · ".join(
        f"<{url}|{label}>" for url, label in escaped_links if len(url) < _URL_LENGTH_LIMIT
    )
    return {"type": "mrkdwn", "text": text or "See the console.", "verbatim": True}


def escape_text(text: str) -> str:
    """Disable the broadcast mentions in `text`, and escape &, < and >."""
    return html.escape(_BROADCAST_MENTION.sub("@\u200b", text), quote=False)
