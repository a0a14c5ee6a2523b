"""A mapping between string ids and the dense indices that compiled code uses."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct


class IdInterner(Struct, dict=True):
    """A two-way mapping of ids and indices: `ids[indices[id]] == id`.

    An item of `ids` may be None, which takes up an index and cannot be looked up.
    """

    ids: list[Any] = []

    def __post_init__(self) -> None:
        self.indices: dict[str, int] = {}
        self._index_ids(self.ids, 0)

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, string_id: str) -> bool:
        return string_id in self.indices

    def __getitem__(self, string_id: str) -> int:
        return self.indices[string_id]

    def get(self, string_id: str) -> int | None:
        """Return the index of `string_id`, or None if it is not interned."""
        return self.indices.get(string_id)

    def intern_id(self, string_id: str) -> int:
        """Return the index of `string_id`, which takes the next index if it is new."""
        if (index := self.indices.get(string_id)) is None:
            index = self.indices[string_id] = len(self.ids)
            self.ids.append(string_id)
        return index

    def lookup_indices(self, ids: Iterable[str]) -> np.ndarray:
        """Return the indices of `ids`, omitting the ids that are not interned."""
        indices = map(self.indices.get, ids)
        return np.array([index for index in indices if index is not None], np.int64)

    def extend(self, ids: Sequence[str | None]) -> None:
        """Assign the next indices to `ids`, which must be new and distinct."""
        self._index_ids(ids, len(self.ids))
        self.ids += ids

    def _index_ids(self, ids: Sequence[Any], first_index: int) -> None:
        """Add `ids` to `indices`, numbered from `first_index`."""
        indices: dict[Any, int] = self.indices
        indices.update(zip(ids, range(first_index, first_index + len(ids)), strict=True))
        indices.pop(None, None)
