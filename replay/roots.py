"""Resolution of a whole source's threads from its reply chains, and filtering by thread."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import cast, override

import numpy as np

from spreadwatch.core.events import Event, Post
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.spool import EventSpool, compute_key
from spreadwatch.replay.threads import (
    SKIP_ACCOUNT_EVENT,
    SKIP_NOT_MATCHING,
    PostIndex,
    compile_keyword_matcher,
    get_author_ids,
    resolve_references,
)

_NONE = -1  # no record index
_POST_CACHE_SIZE = 2048  # entries in each of two caches


class RootIndex(PostIndex):
    """The root and the text of each post in `spool`. Of posts with one id, the first is used."""

    def __init__(self, spool: EventSpool) -> None:
        post_keys = np.asarray(spool.post_keys)
        self._order = np.argsort(post_keys, kind="stable")
        self._sorted_keys = post_keys[self._order]
        self.root_indices = _find_roots(
            np.where(post_keys != 0, self.find_records(np.asarray(spool.subject_keys)), _NONE)
        )
        # Memory views are faster than NumPy for a single element.
        keys, order, root_indices = self._sorted_keys.data, self._order.data, self.root_indices.data

        @lru_cache(_POST_CACHE_SIZE)
        def read_post(record_index: int) -> Post:
            return cast(Post, decode_event(spool.read_record(record_index)))

        @lru_cache(_POST_CACHE_SIZE)
        def read_thread_id_and_text(incident: str, post_id: str) -> tuple[str | None, str]:
            rank = bisect_left(keys, key := compute_key((incident, post_id)))
            if rank == len(keys) or keys[rank] != key:
                return None, ""
            return read_post(root_indices[order[rank]]).thread_id, read_post(order[rank]).text

        self._read_thread_id_and_text = read_thread_id_and_text

    def find_records(self, keys: np.ndarray) -> np.ndarray:
        """Return the record index of the post with each of `keys`, or `_NONE` if it is absent."""
        ranks = np.searchsorted(self._sorted_keys, keys).clip(max=len(self._order) - 1)
        return np.where(self._sorted_keys[ranks] == keys, self._order[ranks], _NONE)

    @override
    def get_thread_id(self, incident: str, post_id: str) -> str | None:
        return self._read_thread_id_and_text(incident, post_id)[0]

    @override
    def has_post(self, incident: str, post_id: str) -> bool:
        return self.get_thread_id(incident, post_id) is not None

    @override
    def get_text(self, incident: str, post_id: str) -> str:
        return self._read_thread_id_and_text(incident, post_id)[1]


def resolve_thread_roots(
    spool: EventSpool, needs_root_resolution: bool, options: ReadOptions
) -> EventSpool:
    """Return a spool with each post in its root's thread, filtered by `options.match`.

    If `needs_root_resolution`, each post's `thread_id` in `spool` is only its nearest known
    ancestor, and the erasures of users with no retained post are dropped. The root may be a post
    that the source lacks. If nothing changes, `spool` itself is returned.
    """
    index, thread_keys = PostIndex(), np.asarray(spool.subject_keys)
    change_mask, keep_mask = np.zeros(len(thread_keys), bool), np.ones(len(thread_keys), bool)
    if needs_root_resolution:
        index = RootIndex(spool)
        thread_keys = thread_keys[index.root_indices]
        change_mask = thread_keys != spool.subject_keys
        repost_indices, parent_keys = np.asarray(spool.dependent_reposts).reshape(-1, 2).T
        change_mask[repost_indices] |= index.find_records(parent_keys) != _NONE
    if options.match:
        keep_mask = _match_threads(spool, thread_keys, options.match)
        if not keep_mask.all():
            options.skipped_counts[SKIP_NOT_MATCHING] += int((~keep_mask).sum())
    if needs_root_resolution and (erasure_indices := _find_unrelated_erasures(spool, keep_mask)):
        keep_mask[erasure_indices] = False
        options.skipped_counts[SKIP_ACCOUNT_EVENT] += len(erasure_indices)
    if keep_mask.all() and not change_mask.any():
        return spool

    def iter_resolved_events() -> Iterator[Event]:
        for event, changes in compress(zip(spool, change_mask.data, strict=True), keep_mask.data):
            if changes:
                resolve_references(event, index)
            yield event

    return EventSpool(iter_resolved_events())


def _match_threads(
    spool: EventSpool, thread_keys: np.ndarray, keywords: Sequence[str]
) -> np.ndarray:
    """Return a mask of the records in threads with any of `keywords`, or with no subject."""
    search_keywords = compile_keyword_matcher(keywords)
    post_keys, subject_keys = np.asarray(spool.post_keys), np.asarray(spool.subject_keys)
    match_mask = np.fromiter(
        (type(event) is Post and bool(search_keywords(event.text)) for event in spool), bool
    )
    keep_mask = np.isin(thread_keys, thread_keys[match_mask])
    return keep_mask | (post_keys == 0) & (
        (subject_keys == 0) | np.isin(subject_keys, post_keys[keep_mask])
    )


def _find_unrelated_erasures(spool: EventSpool, keep_mask: np.ndarray) -> list[int]:
    """Return the record indices of the erasures of users with no post in `keep_mask`.

    A repost counts as a post by its original's author too.
    A platform's stream reports every user's erasure.
    """
    if unknown_user_ids := set(spool.erased_user_ids.values()):
        unknown_user_ids.difference_update(
            user_id
            for event in compress(spool, keep_mask.data)
            if type(event) is Post
            for user_id in get_author_ids(event)
        )
    return [
        index for index, user_id in spool.erased_user_ids.items() if user_id in unknown_user_ids
    ]


def _find_roots(ancestor_indices: np.ndarray) -> np.ndarray:
    """Return, for each record, the index of the last record in its chain of `ancestor_indices`.

    A chain with a cycle ends at the cycle's lowest record index.
    """
    min_indices = np.arange(len(ancestor_indices))
    pointers = np.where(ancestor_indices != _NONE, ancestor_indices, min_indices)
    for _ in range(len(pointers).bit_length()):  # pointer jumping: the step doubles each round
        min_indices, next_pointers = (
            np.minimum(min_indices, min_indices[pointers]),
            pointers[pointers],
        )
        if np.array_equal(next_pointers, pointers):
            break
        pointers = next_pointers
    return min_indices[pointers]
