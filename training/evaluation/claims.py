"""The accuracy of grouping threads into claims, and a simulated desk that checks claims."""

from collections import Counter
from collections.abc import Container, Mapping
from datetime import datetime, timedelta
from itertools import groupby
from statistics import fmean

from msgspec.structs import replace

from spreadwatch.model.model import Model
from spreadwatch.queries.dataset import Incident
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.training.evaluation.trace import EARLY_WINDOW
from spreadwatch.training.fit.grouping import ClaimLabels
from spreadwatch.training.report import Row, compute_ratio

CHECK_INTERVAL = timedelta(minutes=6)
_MAX_QUEUE_DEPTH = 50  # how many queue entries the desk searches for a labelled thread


def build_grouping_rows(
    incident: Incident, models: Mapping[str, Model], claim_labels: ClaimLabels
) -> list[Row]:
    """Return a row of B-cubed metrics for each of `models`, and one for no grouping.

    Only the threads in `claim_labels` count. If `incident` has none of them, there are no rows.
    """
    thread_ids = sorted(claim_labels.keys() & incident.thread_start_times.keys())
    groupings = {}
    for name, model in models.items():
        (history := IncidentHistory(incident.name, model)).process(incident.events())
        threads = filter(None, map(history.get_thread, thread_ids))
        groupings[name] = {thread.id: thread.claim_id or thread.id for thread in threads}
    groupings["each thread alone"] = {thread_id: thread_id for thread_id in thread_ids}
    return [
        {"incident": incident.name, "grouping": name} | _compute_b_cubed(groups, claim_labels)
        for name, groups in groupings.items()
        if thread_ids
    ]


def _compute_b_cubed(groups: Mapping[str, str], claim_labels: ClaimLabels) -> Row:
    """Return the B-cubed precision and recall of `groups`, by thread id, against `claim_labels`."""
    pairs = [(group, claim_labels[thread_id]) for thread_id, group in groups.items()]
    pair_counts, group_sizes, claim_sizes = Counter(pairs), *map(Counter, zip(*pairs, strict=True))
    return {
        "precision": fmean(pair_counts[pair] / group_sizes[pair[0]] for pair in pairs),
        "recall": fmean(pair_counts[pair] / claim_sizes[pair[1]] for pair in pairs),
        "groups_per_thread": len(group_sizes) / len(pairs),
    }


def build_desk_row(incident: Incident, model: Model) -> Row:
    """Return a row of the rumour threads judged early, by a desk that checks threads or claims."""
    rumour_count = sum(bool(verdict.rumour) for verdict in incident.verdicts.values())
    by_thread_count, by_claim_count = (
        _count_rumours_judged_early(incident, model, by_claim) for by_claim in (False, True)
    )
    counts = {
        "rumour_threads": rumour_count,
        "by_thread": by_thread_count,
        "by_claim": by_claim_count,
    }
    return (
        {"incident": incident.name}
        | counts
        | {"times": compute_ratio(by_claim_count, by_thread_count)}
    )


def prepend_total_row(rows: list[Row]) -> list[Row]:
    """Return the desk `rows` preceded by their total, or no rows if there are none."""
    total = {
        name: sum(row[name] for row in rows) for name in ("rumour_threads", "by_thread", "by_claim")
    }
    ratio = compute_ratio(total["by_claim"], total["by_thread"])
    return [{"incident": "all"} | total | {"times": ratio}, *rows] if rows else []


def _count_rumours_judged_early(incident: Incident, model: Model, by_claim: bool) -> int:
    """Simulate a desk, and count the rumour threads that it judges in their first hour.

    The desk checks the head of the thread queue, or of the claim queue if `by_claim`, once in each
    `CHECK_INTERVAL`. For a claim it reads the representative thread, and the verdict covers the
    claim's threads that have the same label. The others stay in the queue.
    """
    history, verdicts, early_count = IncidentHistory(incident.name, model), incident.verdicts, 0
    start_time, slot_index = incident.posts[0].created_at, 0
    slot_groups = groupby(
        incident.posts, lambda post: (post.created_at - start_time) // CHECK_INTERVAL
    )
    posts_by_slot = {slot: list(posts) for slot, posts in slot_groups}
    last_slot_index = (
        max(incident.thread_start_times.values()) + EARLY_WINDOW - start_time
    ) // CHECK_INTERVAL
    while slot_index <= last_slot_index:
        history.process(posts_by_slot.pop(slot_index, []))
        slot_index += 1
        now: datetime = start_time + slot_index * CHECK_INTERVAL
        thread_ids = _select_next_threads(history, verdicts, by_claim)
        judged_ids = [
            thread_id
            for thread_id in thread_ids
            if verdicts[thread_id].rumour == verdicts[thread_ids[0]].rumour
        ]
        history.process(replace(verdicts[thread_id], created_at=now) for thread_id in judged_ids)
        early_count += sum(
            bool(verdicts[thread_id].rumour)
            and now - incident.thread_start_times[thread_id] <= EARLY_WINDOW
            for thread_id in judged_ids
        )
        if not thread_ids:
            slot_index = min(posts_by_slot, default=last_slot_index + 1)
    return early_count


def _select_next_threads(
    history: IncidentHistory, labelled_thread_ids: Container[str], by_claim: bool
) -> list[str]:
    """Return the ids of the threads that the next check covers; the desk reads the first.

    They are the unjudged, labelled threads of the first queue entry that has any, if they agree
    with the first on being a denial.
    """
    for depth in 1, _MAX_QUEUE_DEPTH:
        if by_claim:
            claims = history.get_claims(history.list_claim_ids(unjudged_only=True)[:depth])
            queue = [
                sorted(
                    claim.threads,
                    key=lambda thread: thread.opening_post_id != claim.representative_post_ids[0],
                )
                for claim in claims
            ]
        else:
            queue = [
                [thread] for thread in history.get_threads(history.list_thread_ids(False)[:depth])
            ]
        for threads in queue:
            unjudged_threads = [
                thread
                for thread in threads
                if not thread.verdict and thread.id in labelled_thread_ids
            ]
            if unjudged_threads:
                return [
                    thread.id
                    for thread in unjudged_threads
                    if thread.is_denial == unjudged_threads[0].is_denial
                ]
    return []
