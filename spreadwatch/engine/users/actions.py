"""The actions that a post can be, and the test that it is evidence."""

from spreadwatch.core.events import ROLES
from spreadwatch.core.jit import Record, jit_no_alloc
from spreadwatch.log.schema import NONE, VerdictKind

ORIGINATOR, AMPLIFIER, PARTICIPANT, CHALLENGER = range(len(ROLES))
SUSPECT_THRESHOLD = 0.6  # the minimum risk at which an unjudged thread is probably a rumour
# An alert needs this weight. A root post, a repost or a verbatim repeat has it, and a quotation or
# a reply has weight 1.
MIN_EVIDENCE_WEIGHT = 2


@jit_no_alloc
def is_in_suspect_thread(post: Record, verdict: int) -> bool:
    """Return whether the thread of `post` is suspect for it, while that thread has `verdict`."""
    return verdict == VerdictKind.RUMOUR or (verdict == VerdictKind.UNJUDGED and post.is_suspect)


@jit_no_alloc
def is_evidence(post: Record, verdict: int) -> bool:
    """Return whether `post` is evidence while its thread has `verdict`."""
    return is_in_suspect_thread(post, verdict) and post.action != NONE and not post.is_dismissed


@jit_no_alloc
def is_evidence_for_role(post: Record, verdict: int, role: int) -> bool:
    """Return whether `post` is evidence of `role` or of a stronger (lower-numbered) role."""
    return is_evidence(post, verdict) and post.action <= role
