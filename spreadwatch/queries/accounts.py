"""Queries about one user that read only the log. They need no engine, so they start quickly."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from spreadwatch.core.events import Alert, VerdictLabel
from spreadwatch.log.deduplication import VERDICT_LABELS
from spreadwatch.log.entries import LogEntry
from spreadwatch.log.erasure.identity import normalise_handle
from spreadwatch.log.id_tables import IdTables
from spreadwatch.log.schema import NONE, VERDICT_ROW_KINDS

PostKindName = Literal["start", "reply", "repost"]
_KINDS: tuple[PostKindName, ...] = "start", "reply", "repost"


class UserPost(NamedTuple):
    """One post in a user's activity."""

    id: str
    time: datetime
    kind: PostKindName
    thread_id: str
    verdict: VerdictLabel | None  # the verdict on its thread


def find_user_by_handle(log: Iterable[LogEntry], handle: str) -> str | None:
    """Return the id of the user who last posted under `handle`, ignoring case, or None.

    If nobody did, it is the user whom another post last gave that name, who may be a placeholder.
    """
    handle, ids, user_id, named_user_id = normalise_handle(handle), IdTables(), None, None
    for entry in log:
        ids.add_entry(entry)
        screen_names = entry.events.screen_names
        if handle in "\n".join(filter(None, screen_names)).lower():
            for name, user_index in zip(
                screen_names, entry.get_rows()["user"].tolist(), strict=True
            ):
                if name and normalise_handle(name) == handle:
                    user_id = ids.user_ids[user_index]
        for row_index, name in entry.events.parent_screen_names:
            if normalise_handle(name) == handle:
                user_index = entry.get_rows()["parent_user"][row_index - entry.start.row_count]
                named_user_id = named_user_id if user_index == NONE else ids.user_ids[user_index]
    return user_id or named_user_id


def read_user_activity(log: Iterable[LogEntry], user_id: str) -> tuple[list[UserPost], list[Alert]]:
    """Return the posts and the alerts of `user_id` in `log`, oldest first."""
    user_index, ids, verdict_kinds = None, IdTables(), dict[int, int]()
    posts, alerts = list[Any](), list[Alert]()
    for entry in log:
        events, rows = entry.events, entry.get_rows()
        ids.add_entry(entry)
        if user_index is None and user_id in events.new_user_ids:
            user_index = entry.start.user_count + events.new_user_ids.index(user_id)
        verdict_rows = rows[np.isin(rows["kind"], VERDICT_ROW_KINDS)]
        verdict_kinds |= verdict_rows[["thread", "kind"]].tolist()
        for index in (
            np.flatnonzero(rows["user"] == user_index).tolist() if user_index is not None else ()
        ):
            posts.append((events.post_ids[index], *rows[["time", "kind", "thread"]][index].item()))
        alerts += (alert for alert in entry.alerts if alert.user_id == user_id)
    return [
        UserPost(
            post_id,
            datetime.fromtimestamp(time, UTC),
            _KINDS[kind],
            ids.thread_ids[thread_index],
            VERDICT_LABELS.get(verdict_kinds.get(thread_index, 0)),
        )
        for post_id, time, kind, thread_index in posts
    ], alerts
