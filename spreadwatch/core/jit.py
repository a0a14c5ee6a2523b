"""The numba decorators, intrinsics and disk cache for the engine's compiled loops."""

import math
from collections.abc import Callable
from threading import Lock
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic, register_jitable

from spreadwatch.core.jit_progress import CompileProgress
from spreadwatch.core.paths import ENGINE_PACKAGES, get_cache_directory, hash_sources

Record = Any  # one element of a structured array; compiled code reads its fields as attributes
# No fastmath: it rounds differently from one compilation to the next, and workers must agree.
_JIT_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_uncached_dispatchers: list[Any] = []
_lock = Lock()


def jit[F: Callable](function: F, **options: Any) -> F:
    """Compile `function` on its first call. `options` are passed to `numba.njit`."""
    _uncached_dispatchers.append(dispatcher := numba.njit(**_JIT_OPTIONS, **options)(function))
    # numba would compile a callee again for each constant argument and each width of integer.
    get_call_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda argument_types, keyword_types: get_call_template(
        tuple(map(_generalise_type, argument_types)), keyword_types
    )
    return cast(F, dispatcher)


def _generalise_type(argument_type: Any) -> Any:
    """Return `argument_type` without any constant value, or int64 if it is a signed integer."""
    argument_type = numba.types.unliteral(argument_type)
    is_signed = argument_type in numba.types.signed_domain
    return numba.int64 if is_signed else argument_type


def jit_no_alloc[F: Callable](function: F) -> F:
    """Compile `function` on its first call, without allocation or reference counting.

    Use it for functions of the per-post loop.
    """
    return jit(function, _nrt=False)


def jit_inline[F: Callable](function: F) -> F:
    """Compile `function` like `jit_no_alloc`, and inline it into every caller.

    Use it for a function that runs for every post, since a call copies the descriptor of each array
    argument. It is slower to compile, and only compiled code can call it.
    """
    return cast(F, register_jitable(**_JIT_OPTIONS, _nrt=False, forceinline=True)(function))


def enable_jit_cache() -> None:
    """Enable numba's disk cache for every function that has been decorated so far.

    This creates directories, so it is not done at import.
    """
    with _lock:
        if not _uncached_dispatchers:
            return
        # numba detects a change only in a function's own file, not in the files of its callees, so
        # the directory is named for a digest of all the sources.
        cache_directory = str(get_cache_directory("compiled") / hash_sources(*ENGINE_PACKAGES))
        config: Any = numba.config
        previous_directory, config.CACHE_DIR = config.CACHE_DIR, cache_directory
        event.register("numba:compile", CompileProgress(_uncached_dispatchers))
        while _uncached_dispatchers:
            _uncached_dispatchers.pop().enable_caching()
        config.CACHE_DIR = previous_directory


def make_struct_dtype(**fields: str | np.dtype) -> np.dtype:
    """Return an aligned structured dtype with `fields`, in the order given."""
    return np.dtype(list(fields.items()), align=True)


def _define_popcount(_: Any, word: Any) -> Any:
    """Return the signature and code generator of the `popcount` intrinsic."""
    return numba.int64(numba.uint64), lambda context, builder, types, args: builder.ctpop(args[0])


popcount: Any = intrinsic(_define_popcount)  # the number of set bits in a 64-bit word


@jit_no_alloc
def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))
