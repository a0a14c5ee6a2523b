"""Detects when a claim begins to spread, surges, or gets another verdict.

A claim's `activity` is its post count, with each post's weight decaying by a factor of e in an
hour. It is new once that reaches `MIN_ACTIVITY`. It surges once that is `SURGE_RATIO` times its
value at the previous such update, which decays by a factor of e in a day. So steady spread gives
about one update a day, and exponential growth gives one for each tripling.
"""

import math

from spreadwatch.core.jit import Record, jit_inline
from spreadwatch.engine.state import EngineState
from spreadwatch.log.schema import NONE, VerdictKind

NEW, SURGING, JUDGED = range(3)  # indices into the values of `ClaimStatus`
MIN_ACTIVITY = 15.0
SURGE_RATIO = 3.0
_ACTIVITY_DECAY_SECONDS, _REPORTED_DECAY_SECONDS = 3600.0, 86400.0
_CLEARED_VERDICTS = VerdictKind.TRUE_RUMOUR.value, VerdictKind.NON_RUMOUR.value
# A claim has the first of these verdicts that any of its threads has.
_VERDICT_PRECEDENCE = VerdictKind.FALSE_RUMOUR.value, VerdictKind.RUMOUR.value, *_CLEARED_VERDICTS


@jit_inline
def update_claim(state: EngineState, row: Record) -> int:
    """Add the applied `row` to its thread's claim, and return the update's status, or NONE."""
    thread = state.threads[row.thread]
    if not thread.has_claim_features:
        return NONE
    claim = state.threads[thread.claim]
    if row.user != NONE:
        _add_activity(claim, row.time, state.totals[0].clock)
    if _update_verdict(claim, thread):
        return JUDGED
    if (
        row.user == NONE
        or claim.activity < max(MIN_ACTIVITY, SURGE_RATIO * claim.reported_activity)
        or not claim.has_claim
        or claim.claim_verdict in _CLEARED_VERDICTS
    ):
        return NONE
    is_new, claim.reported_activity = not claim.reported_activity, claim.activity
    return NEW if is_new else SURGING


@jit_inline
def _add_activity(claim: Record, post_time: float, clock: float) -> None:
    """Decay the activities of `claim` to `clock`, and add a post that is dated `post_time`."""
    elapsed_seconds = clock - claim.activity_time
    if elapsed_seconds > 0:
        claim.activity *= math.exp(-elapsed_seconds / _ACTIVITY_DECAY_SECONDS)
        if claim.reported_activity:  # it stays above 0, since 0 means that the claim is new
            claim.reported_activity = max(
                claim.reported_activity * math.exp(-elapsed_seconds / _REPORTED_DECAY_SECONDS), 1
            )
    claim.activity_time = clock  # it goes back if the clock does, after a wrong date
    claim.activity += math.exp(min(post_time - clock, 0) / _ACTIVITY_DECAY_SECONDS)


@jit_inline
def _update_verdict(claim: Record, thread: Record) -> bool:
    """Count the current verdict of `thread`, and return whether that of its `claim` changes.

    A denial's verdict is ignored, unless the claim began as a denial.
    """
    verdict = VerdictKind.FALSE_RUMOUR.value if thread.proved_false else thread.verdict
    if verdict == thread.counted_verdict or thread.is_textual_denial > claim.is_textual_denial:
        return False
    claim.verdict_counts[thread.counted_verdict] -= 1  # the count for UNJUDGED is never read
    claim.verdict_counts[verdict] += 1
    thread.counted_verdict, old_verdict = verdict, claim.claim_verdict
    claim.claim_verdict = VerdictKind.UNJUDGED
    for kind in _VERDICT_PRECEDENCE:
        if claim.verdict_counts[kind]:
            claim.claim_verdict = kind
            break
    return claim.claim_verdict != old_verdict
