"""Mastodon's statuses. Ids are local to the server that was queried."""

import re
from collections.abc import Iterator

import msgspec
from markupsafe import Markup
from msgspec import Struct

from spreadwatch.core.events import Post, Time
from spreadwatch.replay.options import ParsedItem
from spreadwatch.replay.readers.posts import mark_as_quote, mark_as_repost

_LINE_BREAK_PATTERN = re.compile(r"<br\s*/?>|</(?:p|li|blockquote|pre|h\d)>")


class _Account(Struct):
    id: int | str
    acct: str | None = None
    followers_count: int | None = None


class _Quote(Struct):
    quoted_status: _Status | None = None
    quoted_status_id: int | str | None = None


class _Status(Struct):
    id: int | str
    created_at: Time
    account: _Account
    content: str | None = None
    spoiler_text: str | None = None
    visibility: str | None = None
    in_reply_to_id: int | str | None = None
    in_reply_to_account_id: int | str | None = None
    reblog: _Status | None = None
    quote: _Quote | None = None

    def to_post(self, incident: str) -> Post:
        """Convert the status to a post of `incident`, with its HTML reduced to plain text."""
        lines = (Markup(line).striptags() for line in _LINE_BREAK_PATTERN.split(self.content or ""))
        post_id, parent_id, account = str(self.id), _format_id(self.in_reply_to_id), self.account
        is_follower_count_hidden = (account.followers_count or 0) < 0
        post = Post(
            incident,
            post_id,
            parent_id or post_id,
            str(account.id),
            self.created_at,
            "\n".join(filter(None, [self.spoiler_text, *lines])),
            parent_id,
            _format_id(self.in_reply_to_account_id),
            screen_name=account.acct,
            followers=None if is_follower_count_hidden else account.followers_count,
        )
        if self.reblog:
            mark_as_repost(post, self.reblog.to_post(incident))
        elif self.quote and self.quote.quoted_status:
            quoted = self.quote.quoted_status.to_post(incident)
            mark_as_quote(post, quoted.id, quoted.user_id, quoted.thread_id)
        elif self.quote and self.quote.quoted_status_id:
            mark_as_quote(post, str(self.quote.quoted_status_id), None)
        return post


_decode = msgspec.json.Decoder(_Status, strict=False).decode


def read_status(record: bytes, incident: str) -> Iterator[ParsedItem]:
    """Yield the post in `record`, or a skip reason if it is not public."""
    status = _decode(record)
    is_private = status.visibility in ("private", "direct")
    yield "posts that are not public" if is_private else status.to_post(incident)


def _format_id(raw_id: int | str | None) -> str | None:
    return None if raw_id is None else str(raw_id)
