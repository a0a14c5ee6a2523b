"""A hash table of counts for compiled code, keyed by pairs of 32-bit integers.

It uses linear probing, and its length is a power of two. A key whose count is 0 is absent.
"""

import numpy as np

from spreadwatch.core.arrays import allocate_zeros
from spreadwatch.core.jit import jit_no_alloc

COUNTER = np.dtype([("first", "i4"), ("second", "i4"), ("count", "i4")])
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio


def reserve_counters(table: np.ndarray, key_count: int) -> np.ndarray:
    """Return `table`, or a longer copy, such that `key_count` keys fill at most 3/4 of it."""
    if 4 * key_count < 3 * len(table):
        return table
    resized = allocate_zeros((1 << (4 * key_count // 3).bit_length(),), COUNTER)
    _copy_counts(table, resized)
    return resized


@jit_no_alloc
def _copy_counts(source: np.ndarray, target: np.ndarray) -> None:
    for counter in source:
        if counter.count:
            add_count(target, counter.first, counter.second, counter.count)


@jit_no_alloc
def _compute_home_slot(first: int, second: int, mask: int) -> int:
    key = np.uint64(np.uint32(first)) << np.uint64(32) | np.uint64(np.uint32(second))
    key *= _HASH_MULTIPLIER
    key = (key ^ key >> np.uint64(32)) * _HASH_MULTIPLIER
    return int(np.int64(key >> np.uint64(32)) & mask)


@jit_no_alloc
def add_count(table: np.ndarray, first: int, second: int, delta: int) -> int:
    """Add `delta` to the count of the key (`first`, `second`), and return the new count."""
    mask = len(table) - 1
    slot = _compute_home_slot(first, second, mask)
    while table[slot].count and (table[slot].first != first or table[slot].second != second):
        slot = (slot + 1) & mask
    counter = table[slot]
    counter.first, counter.second = first, second
    counter.count += delta
    count = counter.count
    # A removal leaves a gap, into which each later key whose probe sequence crosses it moves.
    next_slot = (slot + 1) & mask
    while not count and delta and table[next_slot].count:
        moved = table[next_slot]
        home_slot = _compute_home_slot(moved.first, moved.second, mask)
        if (next_slot - home_slot) & mask >= (next_slot - slot) & mask:
            table[slot], slot = moved, next_slot
            moved.count = 0
        next_slot = (next_slot + 1) & mask
    return count
