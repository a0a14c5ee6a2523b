"""Compiles the handlers of all event kinds into one function for the compiled loop."""

import sys

from spreadwatch.core.jit import Record, jit, jit_no_alloc
from spreadwatch.engine.event_kinds.definition import ApplyRow, RowHandler
from spreadwatch.engine.event_kinds.table import HANDLERS
from spreadwatch.engine.state import EngineState


@jit_no_alloc
def _reject_row(state: EngineState, row_index: int, row: Record) -> None:
    """Raise `ValueError`, since no handler has the kind of `row`."""
    raise ValueError("the log has a row of an unknown kind, so a later release wrote it")


def _prepend_handler(apply_other_row: ApplyRow, handler: RowHandler) -> ApplyRow:
    """Return a function that applies the rows of `handler`, and passes on all other rows."""
    # numba reads a module's dictionary, which holds a lazy import unresolved until its first use.
    module = sys.modules[handler.apply_row.__module__]
    vars(module).update({name: getattr(module, name) for name in list(vars(module))})
    row_kinds, apply_own_row = (
        tuple(map(int, handler.row_kinds)),
        jit(handler.apply_row, inline="always"),
    )

    def apply_row(state: EngineState, row_index: int, row: Record) -> None:
        if row.kind in row_kinds:
            apply_own_row(state, row_index, row)
        else:
            apply_other_row(state, row_index, row)

    # Unlike `jit_inline`, this does not optimise all the earlier handlers again for each new one.
    return jit(apply_row, inline="always")


# Takes the state, a row's index and the row, which is not a post.
apply_non_post_row: ApplyRow = _reject_row
for _handler in HANDLERS.values():
    apply_non_post_row = _prepend_handler(apply_non_post_row, _handler)
