import numpy as np

from spreadwatch.core.arrays import ensure_capacity


def test_a_large_array_keeps_its_values_and_grows_in_place():
    array = ensure_capacity(np.arange(100), 200_000)
    assert array[:100].tolist() == list(range(100))
    assert not array[100:200_000].any()
    assert ensure_capacity(array, 10_000_000) is array
