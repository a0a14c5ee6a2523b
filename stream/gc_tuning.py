"""Garbage collector settings for a long-lived process that holds engines."""

import gc

# Net allocations between collections. A batch creates many objects, and very few cycles.
_COLLECTION_THRESHOLD = 20_000


def tune_garbage_collector() -> None:
    """Freeze all existing objects, and make collections less frequent. Call it after imports."""
    gc.freeze()  # otherwise each full collection would spend 100 ms on the modules
    gc.set_threshold(_COLLECTION_THRESHOLD)
