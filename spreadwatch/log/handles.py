"""Resolves handles to user ids, with a placeholder for an account whose id is not known yet."""

from itertools import compress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from spreadwatch.core.events import Post
from spreadwatch.log.entries import EventColumns
from spreadwatch.log.erasure.identity import (
    is_placeholder_user,
    make_placeholder_user_id,
    normalise_handle,
)
from spreadwatch.log.interning import IdInterner
from spreadwatch.log.rows import RowWriter
from spreadwatch.log.schema import LOG_ROW, NONE


class HandleIndex(Struct):
    """The handles in one incident's log. Its fields are its whole state."""

    user_ids: dict[str, str] = {}  # by normalised handle: the last user to have it
    # By user index: the first row that gives the user's handle as its parent's, and that handle.
    parent_names: dict[int, tuple[int, str]] = {}

    def find_parent_user_id(self, post: Post) -> str | None:
        """Return the id of the author of the parent of `post`, which may be a placeholder's."""
        handle, user_id = post.parent_screen_name, post.parent_user_id
        if not handle or (user_id and not is_placeholder_user(user_id)):
            return user_id
        handle = normalise_handle(handle)
        if post.screen_name and normalise_handle(post.screen_name) == handle:
            return post.user_id  # `user_ids` does not have this post's handle yet
        return self.user_ids.get(handle) or make_placeholder_user_id(handle)

    def resolve_parent(self, post: Post) -> Post:
        """Return `post` with the `parent_user_id` that its `parent_screen_name` implies."""
        return replace(post, parent_user_id=self.find_parent_user_id(post))

    def register_handle(
        self, handle: str, user_id: str, rows: RowWriter, columns: EventColumns
    ) -> None:
        """Record that the last of `rows` gives `user_id` `handle`; add any join to `columns`."""
        previous_id = self.user_ids.get(handle := normalise_handle(handle))
        if previous_id != user_id:
            self.user_ids[handle] = user_id
            if previous_id and is_placeholder_user(previous_id):
                user_indices = rows.users[previous_id], rows.users[user_id]
                columns.user_joins.append((len(rows.posts) - 1, *user_indices))

    def index_parent_names(self, columns: EventColumns) -> None:
        """Add the names in `columns` to `parent_names`."""
        parent_users = np.frombuffer(columns.rows, LOG_ROW)["parent_user"]
        for row_index, name in columns.parent_screen_names:
            if (user_index := int(parent_users[row_index - columns.start.row_count])) != NONE:
                self.parent_names.setdefault(user_index, (row_index, name))

    def restore_entry(self, columns: EventColumns, users: IdInterner) -> None:
        """Restore `user_ids` from `columns`, whose users are in `users`."""
        rows, names = np.frombuffer(columns.rows, LOG_ROW), columns.screen_names
        user_indices = rows["user"].tolist()
        if columns.parent_screen_names:  # each goes after the name of its row's author
            names = [name for author_name in names for name in (author_name, None)]
            user_indices = np.column_stack([rows["user"], rows["parent_user"]]).ravel().tolist()
            for row_index, name in columns.parent_screen_names:
                index = 2 * (row_index - columns.start.row_count) + 1
                names[index] = None if user_indices[index] == NONE else name
        user_ids = map(users.ids.__getitem__, compress(user_indices, names))
        self.user_ids.update(zip(map(normalise_handle, filter(None, names)), user_ids, strict=True))
