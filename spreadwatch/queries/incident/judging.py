"""What a person needs to judge a claim: each thread's verdicts, and the claim's history."""

from collections import Counter

from msgspec import Struct

from spreadwatch.core.events import FactCheck
from spreadwatch.queries.incident.source import IncidentSource
from spreadwatch.queries.incident.threads import Judged, ThreadQueries


class ThreadToJudge(Struct):
    """A thread of a claim, without its text."""

    id: str
    user_id: str  # the author of its opening post
    screen_name: str | None
    denial: bool
    left_out: bool  # it is unjudged, and was in the claim when a person last judged that
    verdict_indices: list[int]  # into `Judging.verdicts`, in the order in which they apply


class Judging(Struct):
    """Every thread of a claim, and every verdict that they have had."""

    threads: list[ThreadToJudge]  # in order of arrival
    verdicts: list[Judged]  # one for each decision, however many threads it covered
    fact_checks: list[FactCheck]


class JudgingQueries:
    """Queries for judging a claim. They all need the history."""

    def __init__(self, source: IncidentSource, threads: ThreadQueries) -> None:
        self._source, self._threads = source, threads

    def get_judging(self, claim_id: str) -> Judging:
        """Return the threads and verdicts of `claim_id`, or raise `NotFoundError`."""
        history = self._source.history
        if not (claims := history.get_claims([claim_id])):
            raise self._source.make_not_found_error("claim", claim_id)
        thread_ids = [thread.id for thread in claims[0].threads]
        has_pending = not self._source.pending_decisions.verdicts.keys().isdisjoint(thread_ids)
        earlier_ids = set(
            thread_ids if has_pending else history.list_threads_before_last_decision(claims[0])
        )
        verdicts, index_by_decision, threads = list[Judged](), dict[object, int](), []
        for thread in claims[0].threads:
            verdict_indices, occurrence_counts = [], Counter[object]()
            for verdict in self._threads.get_verdicts(thread.id):
                # The verdicts of one decision have the same time, or in older logs nearly so.
                second = verdict.time.replace(microsecond=0)
                content = verdict.ruling, verdict.by, verdict.note, verdict.waiting, second
                occurrence_counts[content] += 1
                decision = content, occurrence_counts[content]
                if decision not in index_by_decision:
                    index_by_decision[decision] = len(verdicts)
                    verdicts.append(verdict)
                verdict_indices.append(index_by_decision[decision])
            opening_post = history.get_post(thread.opening_post_id or "")
            assert opening_post
            is_unjudged = not self._threads.get_current_label(thread.id)
            threads.append(
                ThreadToJudge(
                    thread.id,
                    opening_post.user_id,
                    opening_post.screen_name,
                    thread.is_denial,
                    is_unjudged and thread.id in earlier_ids,
                    verdict_indices,
                )
            )
        return Judging(threads, verdicts, self._threads.find_fact_checks(thread_ids))
