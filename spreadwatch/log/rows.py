"""Writes events as rows of the log, and interns their ids."""

import struct
from datetime import UTC, timedelta
from typing import Any

import numpy as np
from msgspec import Struct, field

from spreadwatch.core.events import NonPost, Post, Trust, Verdict
from spreadwatch.log.entries import EventColumns
from spreadwatch.log.interning import IdInterner
from spreadwatch.log.schema import LOG_ROW, NONE, PostKind

# Takes the fields of `LOG_ROW` in order, and returns the row's bytes.
_pack_row = struct.Struct("<" + "".join(LOG_ROW[name].char for name in LOG_ROW.names or ())).pack
_FLAG_CODES = {None: NONE, False: 0, True: 1}
_MINUTE = timedelta(minutes=1)


class RowWriter(Struct):
    """Every id in an incident's log so far, with which the next rows are written."""

    users: IdInterner = field(default_factory=IdInterner)
    threads: IdInterner = field(default_factory=IdInterner)
    posts: IdInterner = field(default_factory=IdInterner)  # by row; None if it is not a post
    # The rows of the replies whose parent has not arrived, by the id of that parent.
    orphan_rows: dict[str, list[int]] = {}
    last_post_time: float = 0.0  # in seconds since 1970

    def write_post(self, post: Post, columns: EventColumns) -> bytes:
        """Return the row of the new `post`, and add any unusual parent links to `columns`."""
        post_id, thread_id, parent_id = post.id, post.thread_id, post.parent_id
        row_index = self.posts.intern_id(post_id)
        if self.orphan_rows and post_id in self.orphan_rows:
            columns.late_parent_links += (
                (row_index, child_row) for child_row in self.orphan_rows.pop(post_id)
            )
        user_index, parent_row, parent_user = self.users.intern_id(post.user_id), NONE, NONE
        kind = (
            PostKind.REPOST
            if post.repost
            else PostKind.THREAD_START
            if post_id == thread_id
            else PostKind.REPLY
        )
        if kind == PostKind.THREAD_START:
            if post.parent_user_id:
                columns.external_parents.append((row_index, post.parent_user_id))
        elif post.parent_user_id:
            parent_user = self.users.intern_id(post.parent_user_id)
        elif parent_id and (parent_row := self.posts.indices.get(parent_id, NONE)) == NONE:
            self.orphan_rows.setdefault(parent_id, []).append(row_index)
        time = post.created_at
        self.last_post_time = timestamp = time.timestamp()
        return _pack_row(
            timestamp,
            user_index,
            self.threads.intern_id(thread_id),
            parent_row,
            parent_user,
            NONE if post.followers is None else post.followers,
            NONE if post.favourites is None else post.favourites,
            _FLAG_CODES[post.verified],
            kind,
            not parent_id or parent_id == thread_id,
            post.replay,
            0 if time.tzinfo is UTC else (time.utcoffset() or 0 * _MINUTE) // _MINUTE,
            _FLAG_CODES[post.repost],
            post.quote,
        )

    def write_non_post(self, event: NonPost, kind: int) -> bytes:
        """Return the row of `event`, which has the row kind `kind`.

        Only a verdict's row has its own time. Any other takes that of the preceding post.
        """
        self.posts.ids.append(None)
        row: dict[str, Any] = dict.fromkeys(LOG_ROW.names or (), NONE)
        row |= {"time": self.last_post_time, "kind": kind, "replay": event.replay}
        row |= {"replies_to_root": False, "utc_offset_minutes": 0, "quote": False}
        if type(event) is Verdict:
            row["time"] = event.created_at.timestamp()
        match event.target_type:
            case "thread":
                row["thread"] = self.threads.intern_id(event.target_id)
            case "post":
                row["parent_row"] = self.posts.indices.get(event.target_id, NONE)
            case "user" if type(event) is Trust:  # it also applies to a user who arrives later
                row["parent_user"] = self.users.intern_id(event.target_id)
            case "user":
                row["parent_user"] = self.users.indices.get(event.target_id, NONE)
        return _pack_row(*row.values())

    def restore_entry(self, columns: EventColumns) -> None:
        """Restore the ids and the orphan replies from `columns`, of the log's next entry."""
        self.users.extend(columns.new_user_ids)
        self.threads.extend(columns.new_thread_ids)
        self.posts.extend(columns.post_ids)
        rows = np.frombuffer(columns.rows, LOG_ROW)
        is_unlinked = (rows["parent_row"] == NONE) & (rows["parent_user"] == NONE)
        for index in np.flatnonzero(is_unlinked & (rows["kind"] != PostKind.THREAD_START)).tolist():
            if parent_id := columns.parent_ids[index]:
                self.orphan_rows.setdefault(parent_id, []).append(columns.start.row_count + index)
        for parent_row, _ in columns.late_parent_links:
            self.orphan_rows.pop(self.posts.ids[parent_row], None)
        if len(post_times := rows["time"][rows["user"] != NONE]):
            self.last_post_time = float(post_times[-1])
