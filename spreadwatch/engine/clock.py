"""An incident's event-time clock, which is robust to late posts and to wrong timestamps."""

from spreadwatch.core.jit import Record, jit_inline

# The clock is reset only if two consecutive posts are both more than this far behind it.
MAX_DISORDER_SECONDS = 3600


@jit_inline
def advance_clock(totals: Record, post_time: float) -> None:
    """Update the clocks in `totals` for a post that is dated `post_time`.

    `settled_clock` is the latest time that two consecutive posts have reached, and never goes
    back. `clock` is the latest time of all, unless two consecutive posts show that to be an
    outlier, by continuing from `settled_clock` far behind it.
    """
    earlier, later = min(post_time, totals.last_post_time), max(post_time, totals.last_post_time)
    if earlier >= totals.settled_clock and later < totals.clock - MAX_DISORDER_SECONDS:
        totals.clock = later
    totals.clock = max(totals.clock, post_time)
    totals.settled_clock, totals.last_post_time = max(totals.settled_clock, earlier), post_time
