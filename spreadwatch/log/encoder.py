"""Interns an incident's ids, deduplicates its events, and encodes them as log columns."""

import hashlib
import struct
from collections.abc import Iterable
from itertools import compress
from typing import Any, cast

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from spreadwatch.core.events import (
    Delete,
    Erase,
    Event,
    FactCheck,
    NonPost,
    Post,
    Trust,
    encode_json,
)
from spreadwatch.log.deduplication import (
    Deduplicator,
    FactCheckDeduplicator,
    TrustDeduplicator,
)
from spreadwatch.log.deletions import DeletionTracker
from spreadwatch.log.entries import EventColumns
from spreadwatch.log.erasure.redaction import strip_text_and_profile
from spreadwatch.log.handles import HandleIndex
from spreadwatch.log.rows import RowWriter
from spreadwatch.log.schema import LOG_ROW, NONE, ErasureKind, PostKind


class EventEncoder[DeduplicatorT: Deduplicator = Deduplicator](Struct, dict=True, weakref=True):
    """The encoder of one incident's events. Its fields are its whole state.

    Deletions and erasures have no deduplicator. They change how posts are encoded, so the encoder
    tracks them itself.
    """

    deduplicators: dict[str, DeduplicatorT]  # by the class name of their events
    screen_names: list[str | None] = []  # one for each row
    erased_users: dict[str, int] = {}  # user id to the row count before the erasure
    deletions: DeletionTracker = field(default_factory=DeletionTracker)
    handles: HandleIndex = field(default_factory=HandleIndex)
    _rows: RowWriter = field(default_factory=RowWriter)
    _non_post_digests: set[bytes] = set()  # of each non-post event in the log

    def __post_init__(self) -> None:
        rows = self._rows
        self.users, self.threads, self.posts = rows.users, rows.threads, rows.posts
        self.fact_checks = cast(FactCheckDeduplicator, self.deduplicators[FactCheck.__name__])
        self.trust = cast(TrustDeduplicator, self.deduplicators[Trust.__name__])

    def encode_events(self, events: Iterable[Event], columns: EventColumns) -> list[Any]:
        """Write the new `events` to the empty `columns`, and return the event of each row.

        Duplicates are only counted.
        """
        rows, row_events = list[bytes](), list[Any]()
        post_indices, write_post = self.posts.indices, self._rows.write_post
        register_handle = self.handles.register_handle
        for event in events:
            if not isinstance(event, Post):
                if row := self._encode_non_post(event, columns):
                    rows.append(row)
                    row_events.append(event)
            elif event.id in post_indices:
                columns.duplicate_count += 1
            else:
                post = self.handles.resolve_parent(event) if event.parent_screen_name else event
                post = self._redact_post(post) if self.erased_users else post
                try:
                    rows.append(write_post(post, columns))
                except (struct.error, KeyError) as error:
                    raise ValueError(
                        f"post {post.id!r} holds a value of the wrong type, or out of range"
                    ) from error
                if post.screen_name:
                    register_handle(post.screen_name, post.user_id, self._rows, columns)
                if post.parent_screen_name:
                    self._register_parent_handle(post, post.parent_screen_name, columns)
                row_events.append(post)
        columns.rows = b"".join(rows)
        columns.post_ids = self.posts.ids[columns.start.row_count :]
        columns.new_user_ids = self.users.ids[columns.start.user_count :]
        columns.new_thread_ids = self.threads.ids[columns.start.thread_count :]
        columns.parent_ids = [
            event.parent_id if type(event) is Post else None for event in row_events
        ]
        columns.screen_names = [
            event.screen_name if type(event) is Post else None for event in row_events
        ]
        self._index_columns(columns)
        return row_events

    def restore_entry(self, columns: EventColumns) -> None:
        """Restore the ids and deduplication state from `columns`, of the log's next entry."""
        self._rows.restore_entry(columns)
        self.handles.restore_entry(columns, self.users)
        applied_object_ids = set(map(id, columns.get_non_posts_by_row().values()))
        for row_index, event in columns.non_posts:
            if (deduplicator := self.deduplicators.get(type(event).__name__)) is None:
                self._register_non_post(event, row_index)
            elif id(event) in applied_object_ids:
                deduplicator.record_event(event)
            self._non_post_digests.add(_digest_event(event))
        self._index_columns(columns)

    def get_screen_name(self, user_index: int, screen_name_row: int, row_index: int) -> str | None:
        """Return the handle of user `user_index` as of row `row_index`, or None if it is unknown.

        `screen_name_row` is their latest post with a screen name. If that is NONE, the handle is
        the first that another post gave for them.
        """
        if screen_name_row != NONE:
            return self.screen_names[screen_name_row]
        first_row, name = self.handles.parent_names.get(user_index, (NONE, None))
        if name is None or first_row > row_index:
            return None
        erasure_row = self.erased_users.get(self.users.ids[user_index])
        return name if erasure_row is None or row_index < erasure_row else None

    def has_logged_event(self, event: NonPost) -> bool:
        """Return whether the log contains `event`, ignoring its `replay` flag and `note`."""
        return _digest_event(_strip_copied_text(event)) in self._non_post_digests

    def _encode_non_post(self, event: NonPost, columns: EventColumns) -> bytes | None:
        """Add `event` to `columns` unless it is a duplicate, and return its row if it has one."""
        event, row_index = _strip_copied_text(event), len(self.posts)
        kind, digest = self._register_non_post(event, row_index), _digest_event(event)
        if kind == NONE and digest in self._non_post_digests:
            columns.duplicate_count += 1
            return None
        self._non_post_digests.add(digest)
        columns.non_posts.append((row_index, event))
        return None if kind == NONE else self._rows.write_non_post(event, kind)

    def _register_non_post(self, event: NonPost, row_index: int) -> int:
        """Register `event`, which follows `row_index` rows, and return its row kind or NONE.

        An erasure has a row only if it is the user's first, and the user is known.
        """
        if type(event) is Delete:
            self.deletions.mark_deleted(event.id)
            return NONE
        if type(event) is not Erase:
            return self.deduplicators[type(event).__name__].register_event(event)
        is_first_erasure = event.user_id not in self.erased_users
        self.erased_users.setdefault(event.user_id, row_index)
        return ErasureKind.ERASURE if is_first_erasure and event.user_id in self.users else NONE

    def _register_parent_handle(self, post: Post, handle: str, columns: EventColumns) -> None:
        """Log `handle` as that of the parent's author of `post`, which is in the last row."""
        columns.parent_screen_names.append((len(self.posts) - 1, handle))
        if post.parent_user_id and (post.repost or post.id != post.thread_id):
            self.handles.register_handle(handle, post.parent_user_id, self._rows, columns)

    def _redact_post(self, post: Post) -> Post:
        """Return the new `post`, without its text and profile if its author is erased.

        It is also marked as deleted if it is by an erased user, or reposts one. It loses the handle
        of an erased parent.
        """
        is_author_erased = post.user_id in self.erased_users
        is_parent_erased = post.parent_user_id in self.erased_users
        if is_author_erased or (post.repost and is_parent_erased):
            self.deletions.mark_deleted(post.id)
        if is_parent_erased:
            post = replace(post, parent_screen_name=None)
        return strip_text_and_profile(post) if is_author_erased else post

    def _index_columns(self, columns: EventColumns) -> None:
        """Record the screen names in `columns`, and pass its reposts to the deletion tracker."""
        self.screen_names += columns.screen_names
        if columns.parent_screen_names:
            self.handles.index_parent_names(columns)
        rows, thread_ids = np.frombuffer(columns.rows, LOG_ROW), self.threads.ids
        is_repost = rows["kind"] == PostKind.REPOST
        repost_ids, parent_ids = (
            compress(column, is_repost.tobytes())
            for column in (columns.post_ids, columns.parent_ids)
        )
        parents_and_threads = zip(parent_ids, rows["thread"][is_repost].tolist(), strict=True)
        original_ids = [
            parent_id or thread_ids[thread] for parent_id, thread in parents_and_threads
        ]
        self.deletions.add_reposts(list(filter(None, repost_ids)), original_ids)


def _strip_copied_text(event: NonPost) -> NonPost:
    """Return `event` as it is logged: a fact-check that copies a post loses its `text`."""
    return replace(event, text="") if type(event) is FactCheck and event.post_id else event


def _digest_event(event: NonPost) -> bytes:
    """Hash `event` without `replay` and `note`, so that replays and redacted copies match it."""
    if hasattr(event, "note"):
        event = replace(event, note=None)
    return hashlib.blake2b(encode_json(replace(event, replay=False)), digest_size=12).digest()
