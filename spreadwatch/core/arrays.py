"""Allocation of the arrays that grow with an incident."""

import math
import mmap
import sys

import numpy as np

_MIN_MMAP_BYTES = 1 << 18
_MIN_RESERVING_BYTES = 1 << 20  # an array of this size reserves `_RESERVED_BYTES`
# Other systems use NumPy's allocator, and Windows would charge a reservation to its page file.
_RESERVED_BYTES = 1 << 28 if sys.platform == "linux" else 0
_GROWTH_FACTOR = 4
_MIN_CAPACITY = 64  # elements


def allocate_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Allocate a zero-filled array. On Linux, a large one gets its own anonymous memory mapping.

    A mapping uses memory only for the pages that are touched, and releases all of it when freed.
    With glibc, `np.zeros` eventually serves such arrays from the heap, which then grows with each
    day of a feed.
    """
    byte_count = math.prod(shape) * dtype.itemsize
    if sys.platform != "linux" or byte_count < _MIN_MMAP_BYTES:
        return np.zeros(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, byte_count, mmap.MAP_PRIVATE), dtype).reshape(shape)


def ensure_capacity(array: np.ndarray, min_length: int) -> np.ndarray:
    """Return `array` if it has at least `min_length` elements, or else a longer, zero-padded copy.

    Copying a large array is slow and address space is cheap, so the copy reserves far more than
    `min_length`.
    """
    if min_length <= len(array):
        return array
    element_bytes = math.prod(array.shape[1:]) * array.itemsize
    reserved_length = (
        _RESERVED_BYTES // element_bytes
        if min_length * element_bytes >= _MIN_RESERVING_BYTES
        else 0
    )
    resized = allocate_zeros(
        (max(_GROWTH_FACTOR * min_length, reserved_length, _MIN_CAPACITY), *array.shape[1:]),
        array.dtype,
    )
    # Copy raw bytes, since NumPy copies structured fields slowly.
    resized[: len(array)].view(np.uint8)[:] = array.view(np.uint8)
    return resized
