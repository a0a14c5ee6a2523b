"""Detects the decisions that a reviewer would replace without having seen them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from spreadwatch.console.schemas import TrustDecision
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.output.phrases import format_count
from spreadwatch.queries.incident.alerts import Reviewed
from spreadwatch.queries.incident.threads import Judged


class ConflictError(SpreadwatchError):
    """A decision that the client has not seen. `counts` has each subject's count of decisions.

    A client that sends those counts replaces what the message describes, and nothing newer.
    """

    def __init__(self, message: str, counts: Mapping[str, int]) -> None:
        super().__init__(message)
        self.counts = counts


def check_unseen_verdicts(
    verdicts_by_thread: Mapping[str, Sequence[Judged]], seen_counts: Mapping[str, int]
) -> None:
    """Raise `ConflictError` if a thread has more verdicts than its item in `seen_counts`."""
    thread_counts = Counter(
        _describe_verdict(verdicts[-1])
        for thread_id, verdicts in verdicts_by_thread.items()
        if len(verdicts) > seen_counts[thread_id]
    )
    if thread_counts:
        descriptions = (
            f"{description} on {format_count(thread_count, 'thread')}"
            for description, thread_count in thread_counts.items()
        )
        raise ConflictError(
            f"judged meanwhile by {', '.join(descriptions)}",
            {thread_id: len(verdicts) for thread_id, verdicts in verdicts_by_thread.items()},
        )


def check_unseen_user_decisions(
    user_id: str, decisions: Sequence[Reviewed | TrustDecision], seen_count: int
) -> None:
    """Raise `ConflictError` if `decisions`, those on `user_id`, are more than `seen_count`."""
    if len(decisions) > seen_count:
        latest = decisions[-1]
        raise ConflictError(
            f"{latest.decision} meanwhile by {latest.by or 'someone'}", {user_id: len(decisions)}
        )


def _describe_verdict(verdict: Judged) -> str:
    """Return the author and label of `verdict`, such as "Ann (false)"."""
    return f"{verdict.by or ('someone' if verdict.correction else 'the source')} ({verdict.ruling})"
