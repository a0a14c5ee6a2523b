"""Converts a log entry to the input of the compiled loop."""

from collections.abc import Iterable
from math import inf

import numpy as np

from spreadwatch.core.policy import Policy
from spreadwatch.engine.loop import RowBatch
from spreadwatch.log.encoder import EventEncoder
from spreadwatch.log.entries import LogEntry
from spreadwatch.log.erasure.identity import normalise_handle
from spreadwatch.log.schema import NONE, PostKind

_HOUR_SECONDS = 3600


def build_row_batch(
    entry: LogEntry, ids: EventEncoder, policy: Policy, index_by_hour: dict[int, int]
) -> RowBatch:
    """Return the loop's input for `entry`, whose ids are in `ids`.

    If `policy` has an hourly cap, each new hour of `entry` takes the next index in `index_by_hour`.
    """
    rows, claim_features = entry.get_rows(), entry.get_claim_features()
    hour_indices = np.zeros(len(rows), np.int64)
    if policy.hourly_cap is not None:
        hour_indices[:] = [
            index_by_hour.setdefault(int(hour), len(index_by_hour))
            for hour in (rows["time"] // _HOUR_SECONDS).tolist()
        ]
    if ids.fact_checks.applied:
        claim_features = np.frombuffer(
            claim_features[claim_features["thread"] != NONE].tobytes(), claim_features.dtype
        )  # read-only like the original, since numba would compile a second version otherwise
    return RowBatch(
        entry.start.row_count,
        rows,
        entry.get_text_features(),
        claim_features,
        np.array(entry.events.late_parent_links, np.int64).reshape(-1, 2),
        np.array(entry.events.user_joins, np.int64).reshape(-1, 3),
        entry.get_score_updates(),
        _find_reposted_rows(entry, ids),
        np.frombuffer(bytes(map(bool, entry.events.screen_names)), bool),
        *_find_muted_rows(entry, ids, policy),
        hour_indices,
    )


def _find_reposted_rows(entry: LogEntry, ids: EventEncoder) -> np.ndarray:
    """Return the row of the earlier post that each row of `entry` reposts.

    It is NONE for a repost of a root post or of an unknown post, and for any other row.
    """
    rows = entry.get_rows()
    reposted_rows = np.full(len(rows), NONE, np.int32)
    indices = np.flatnonzero((rows["kind"] == PostKind.REPOST) & ~rows["replies_to_root"])
    if len(indices):
        get_row, parent_ids = ids.posts.indices.get, entry.events.parent_ids
        parent_rows = np.array([get_row(parent_ids[i] or "", NONE) for i in indices.tolist()])
        is_earlier = parent_rows < indices + entry.start.row_count
        reposted_rows[indices[is_earlier]] = parent_rows[is_earlier]
    return reposted_rows


def _find_muted_rows(
    entry: LogEntry, ids: EventEncoder, policy: Policy
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the posts of `entry` whose author, and whose parent's author, is muted.

    A user is muted if `policy` mutes them, or if they were erased earlier.
    """
    rows, start_row, user_ids = entry.get_rows(), entry.start.row_count, ids.users.ids
    if not (policy.muted or ids.erased_users):
        return np.zeros(len(rows), bool), np.zeros(len(rows), bool)

    def build_mask(user_indices: np.ndarray, names: Iterable[str | None]) -> np.ndarray:
        users = zip(user_indices.tolist(), names, strict=True)
        return np.array(
            [
                user_index != NONE
                and (
                    row_index >= ids.erased_users.get(user_id := user_ids[user_index], inf)
                    or not policy.muted.isdisjoint((user_id.lower(), normalise_handle(name or "")))
                )
                for row_index, (user_index, name) in enumerate(users, start_row)
            ],
            bool,
        )

    source_users = np.where(rows["kind"] == PostKind.REPOST, rows["parent_user"], NONE)
    parent_names = dict(entry.events.parent_screen_names)
    return (
        build_mask(rows["user"], entry.events.screen_names),
        build_mask(source_users, map(parent_names.get, range(start_row, start_row + len(rows)))),
    )
