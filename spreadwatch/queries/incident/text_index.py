"""An in-memory copy of an incident's texts, for text search."""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from spreadwatch.queries.search_query import normalize_text
from spreadwatch.queries.store import ReadOnlyStore

_ROWS_PER_CHUNK = 2048  # few enough that reading one chunk does not block other requests


class _Chunk(NamedTuple):
    """The texts of consecutive posts, concatenated."""

    post_ids: list[str]
    texts: bytes  # normalised, one per line
    end_offsets: list[int]  # in `texts`, one past each line's newline


class TextIndex:
    """An incident's normalised post texts, loaded incrementally and searched by substring."""

    def __init__(self, store: ReadOnlyStore, incident: str, post_ids: Sequence[str | None]) -> None:
        """Create an empty index. `post_ids` has one element per log row, and may grow later."""
        self._store, self._incident, self._post_ids = store, incident, post_ids
        self._chunks: list[_Chunk] = []
        self._indexed_row_count, self._lock = 0, threading.Lock()

    def index_new_posts(self) -> None:
        """Load from the store the texts of the log rows that are not indexed yet."""
        with self._lock:
            while post_ids := self._post_ids[
                self._indexed_row_count : self._indexed_row_count + _ROWS_PER_CHUNK
            ]:
                texts = self._store.get_texts(self._incident, list(filter(None, post_ids)))
                lines = [normalize_text(text).encode() + b"\n" for text in texts.values()]
                self._chunks.append(
                    _Chunk([*texts], b"".join(lines), [*accumulate(map(len, lines))])
                )
                self._indexed_row_count += len(post_ids)

    def search_terms(self, terms: Sequence[str], limit: int) -> list[str]:
        """Return the ids of up to `limit` posts that contain all normalised `terms`, newest first.

        Matches are checked against the store, to exclude posts deleted since they were indexed.
        """
        self.index_new_posts()
        matches, post_ids = self._iter_matches([term.encode() for term in terms]), list[str]()
        while len(post_ids) < limit and (candidate_ids := list(islice(matches, limit))):
            post_ids += self._store.get_texts(self._incident, candidate_ids)
        return post_ids[:limit]

    def _iter_matches(self, terms: Sequence[bytes]) -> Iterator[str]:
        """Yield the id of each indexed post that contains all of `terms`, newest first."""
        longest_term = max(terms, key=len, default=b"")
        for post_ids, texts, end_offsets in self._chunks[::-1] if longest_term else ():
            post_indices, offset = [], texts.find(longest_term)
            while offset >= 0:
                index = bisect_right(end_offsets, offset)
                text = texts[end_offsets[index - 1] if index else 0 : end_offsets[index]]
                if all(map(text.__contains__, terms)):
                    post_indices.append(index)
                offset = texts.find(longest_term, end_offsets[index])
            yield from map(post_ids.__getitem__, reversed(post_indices))
