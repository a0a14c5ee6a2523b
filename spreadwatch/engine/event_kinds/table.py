"""The table of event kinds. The codecs, the log and the compiled loop are built from it."""

from typing import Any, Union

from spreadwatch.core.events import Delete
from spreadwatch.engine.event_kinds import erasure, fact_check, review, trust, verdict
from spreadwatch.engine.event_kinds.definition import EventKind

EVENT_KINDS = (
    verdict.KIND,
    EventKind(Delete),
    fact_check.KIND,
    review.KIND,
    erasure.KIND,
    trust.KIND,
)

AnyNonPost: Any = Union[*(kind.event_type for kind in EVENT_KINDS)]
HANDLERS = {kind.event_type: kind.handler for kind in EVENT_KINDS if kind.handler}
DEDUPLICATOR_TYPES = {
    kind.event_type.__name__: kind.deduplicator_type
    for kind in EVENT_KINDS
    if kind.deduplicator_type
}
