"""Tracks the posts whose text is deleted: deleted posts, and the reposts that copy their text."""

from msgspec import Struct


class DeletionTracker(Struct):
    """The ids of deleted posts.

    The result does not depend on the arrival order of a post, its reposts and its deletion.
    """

    deleted_post_ids: set[str] = set()
    newly_deleted_ids: list[str] = []  # added since the caller last reset this list
    _reposts_by_original: dict[str, list[str]] = {}
    _unindexed_reposts: list[str] = []
    _unindexed_originals: list[str] = []  # parallel to `_unindexed_reposts`

    def add_reposts(self, repost_ids: list[str], original_ids: list[str]) -> None:
        """Record that each of `repost_ids` copies the corresponding post of `original_ids`.

        Call this after each batch. Reposts of deleted posts are deleted too. Reposts are indexed
        only once the incident has a deletion.
        """
        self._unindexed_reposts += repost_ids
        self._unindexed_originals += original_ids
        if self.deleted_post_ids:
            for repost_id, original_id in zip(
                self._unindexed_reposts, self._unindexed_originals, strict=True
            ):
                if original_id in self.deleted_post_ids:
                    self.mark_deleted(repost_id)
                else:
                    self._reposts_by_original.setdefault(original_id, []).append(repost_id)
            self._unindexed_reposts, self._unindexed_originals = [], []

    def mark_deleted(self, post_id: str) -> None:
        """Mark `post_id` as deleted, and transitively its indexed reposts."""
        pending_ids = [post_id]
        while pending_ids:
            if (post_id := pending_ids.pop()) not in self.deleted_post_ids:
                self.deleted_post_ids.add(post_id)
                self.newly_deleted_ids.append(post_id)
                pending_ids += self._reposts_by_original.pop(post_id, ())
