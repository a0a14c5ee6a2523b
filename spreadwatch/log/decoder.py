"""Decodes a log into the events that it was encoded from."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from functools import cache

from msgspec.structs import replace

from spreadwatch.core.events import Event, FactCheck, Post
from spreadwatch.log.entries import LogEntry
from spreadwatch.log.id_tables import IdTables
from spreadwatch.log.schema import NONE

# Takes post ids, and returns their texts by id. Erased texts are omitted.
TextLookup = Callable[[Sequence[str]], Mapping[str, str]]
_POST_ROW_FIELDS = (
    "time utc_offset_minutes user thread parent_user followers favourites verified repost replay"
    " quote"
)
_OPTIONAL_BOOLS = {NONE: None, 0: False, 1: True}


def decode_log(
    incident: str, entries: Iterable[LogEntry], get_texts: TextLookup
) -> Iterator[Event]:
    """Yield each event of `incident` once, in order of arrival.

    `entries` must begin at the start of the log. A post whose text was erased has an empty `text`.
    """
    id_tables = IdTables()
    user_ids, thread_ids = id_tables.user_ids, id_tables.thread_ids
    for entry in entries:
        columns, texts = entry.events, get_texts(entry.text_ids)
        id_tables.add_entry(entry)
        pending_non_posts = deque(columns.non_posts)
        external_parents = dict(columns.external_parents)
        parent_screen_names = dict(columns.parent_screen_names)
        rows = entry.get_rows()[_POST_ROW_FIELDS.split()].tolist()
        rows_with_ids = zip(
            rows, columns.post_ids, columns.parent_ids, columns.screen_names, strict=True
        )
        for row_index, (row, post_id, parent_id, screen_name) in enumerate(
            rows_with_ids, entry.start.row_count
        ):
            while pending_non_posts and pending_non_posts[0][0] <= row_index:
                yield restore_copied_text(pending_non_posts.popleft()[1], texts)
            if post_id is None:
                continue
            (
                time,
                utc_offset_minutes,
                user,
                thread,
                parent_user,
                followers,
                favourites,
                verified,
                repost,
                replay,
                quote,
            ) = row
            yield Post(
                incident,
                post_id,
                thread_ids[thread],
                user_ids[user],
                datetime.fromtimestamp(time, _get_timezone(utc_offset_minutes)),
                texts.get(post_id, ""),
                parent_id,
                external_parents.get(row_index) if parent_user == NONE else user_ids[parent_user],
                _OPTIONAL_BOOLS[repost],
                screen_name,
                None if followers == NONE else followers,
                None if favourites == NONE else favourites,
                _OPTIONAL_BOOLS[verified],
                replay,
                quote,
                parent_screen_names.get(row_index),
            )
        yield from (restore_copied_text(event, texts) for _, event in pending_non_posts)


def restore_copied_text[Kind: Event](event: Kind, texts: Mapping[str, str]) -> Kind:
    """Return `event`, with its `text` from `texts` if it is a fact-check that copies a post.

    Such a fact-check is logged without its text. `texts` is keyed by post id.
    """
    post_id = event.post_id if isinstance(event, FactCheck) else None
    return replace(event, text=texts.get(post_id, "")) if post_id else event


@cache
def _get_timezone(utc_offset_minutes: int) -> timezone:
    return timezone(timedelta(minutes=utc_offset_minutes))
