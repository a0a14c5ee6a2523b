"""The replay of a held-out incident through the real engine, recorded for the live measure."""

import random
from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from spreadwatch.core.events import Alert, Verdict
from spreadwatch.core.policy import Policy
from spreadwatch.engine.schedule import FixedModelSchedule, score_events
from spreadwatch.model.model import Model
from spreadwatch.queries.dataset import VERDICT_DELAY, Incident
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.training.evaluation.spread import select_top_users
from spreadwatch.training.fit.labels import label_spreaders
from spreadwatch.training.refresh.refresher import ModelPart, Refresher

EARLY_WINDOW = timedelta(
    minutes=60
)  # fixed, so that the cohort does not depend on the verdict delay


@dataclass(frozen=True)
class ReplaySettings:
    """The settings for how verdicts arrive and how alerts are raised in a replay."""

    verdict_delay: timedelta | None = VERDICT_DELAY
    verdict_share: float = 1.0  # the fraction of the verdicts that is replayed
    policy: Policy = Policy()  # noqa: RUF009 (it is frozen)
    seed: int = 0


class Trace(NamedTuple):
    """The record of one replay. Each array has one item for each post."""

    scores: np.ndarray
    rumour_probabilities: np.ndarray  # of the post's thread, as the score read it
    is_after_verdict: np.ndarray  # whether the post's thread had been judged
    verdict_counts: np.ndarray  # the verdicts that had arrived before the post
    first_alerts: dict[str, Alert]  # by user id
    # For each user with an early alert: the minutes until the verdict, or None if none came.
    early_lead_minutes: dict[str, float | None]
    refresh_count: int
    rankings: dict[str, list[str]]  # the top user ids at `ranking_time`, by ranking


def replay_incident(
    incident: Incident,
    model: Model,
    settings: ReplaySettings,
    refreshed_parts: Collection[ModelPart],
    ranking_time: datetime | None = None,
) -> Trace:
    """Replay `incident` through the engine, starting with `model`, and return the trace.

    The model is refreshed during the replay unless `refreshed_parts` is empty. If `ranking_time` is
    given, the trace has the rankings from the events before it.
    """
    draw_uniform = random.Random(settings.seed).random
    sampled_verdicts = {
        thread_id: thread_verdict
        for thread_id, thread_verdict in sorted(incident.verdicts.items())
        if draw_uniform() < settings.verdict_share
    }
    events = Incident(incident.name, incident.posts, sampled_verdicts).events(
        settings.verdict_delay
    )
    history = IncidentHistory(incident.name, model, settings.policy)
    schedule = (
        Refresher(incident.name, model, parts=refreshed_parts)
        if refreshed_parts
        else FixedModelSchedule(model)
    )
    entries, rankings, split_index = [], {}, 0
    if ranking_time:
        split_index = bisect_left(events, ranking_time, key=attrgetter("created_at"))
        entries = [result.entry for result in score_events(history, events[:split_index], schedule)]
        rankings = select_top_users(history.engine.get_users())
    entries += [result.entry for result in score_events(history, events[split_index:], schedule)]
    scores = np.concatenate([entry.get_post_scores().scores for entry in entries])
    refresh_count = len({entry.model_outputs.model_version for entry in entries}) - 1

    verdict_times = {
        event.thread_id: event.created_at for event in events if isinstance(event, Verdict)
    }
    first_alerts: dict[str, Alert] = {}
    for alert in history.alerts:
        first_alerts.setdefault(alert.user_id, alert)
    lead_minutes: dict[str, float | None] = {}
    for user_id, alert in first_alerts.items():
        verdict_time = verdict_times.get(alert.thread_id)
        if alert.post_id is not None and (verdict_time is None or alert.created_at <= verdict_time):
            lead_minutes[user_id] = (
                (verdict_time - alert.created_at) / timedelta(minutes=1) if verdict_time else None
            )
    return Trace(
        scores, *history.get_arrivals(), first_alerts, lead_minutes, refresh_count, rankings
    )


class Cohort(NamedTuple):
    """The measured users: those whose first post was within `EARLY_WINDOW` of its thread's start.

    Each array has one item for each user.
    """

    post_indices: np.ndarray  # of each user's first post, in the incident's posts
    labels: np.ndarray
    thread_indices: np.ndarray  # of that post's thread, renumbered densely from 0

    @classmethod
    def from_incident(cls, incident: Incident) -> Cohort:
        """Return the cohort of the labelled users of `incident`, in order of their first posts."""
        label_by_user = label_spreaders(incident)
        first_posts = {
            post.user_id: (post_index, post)
            for post_index, post in reversed([*enumerate(incident.posts)])
        }
        members = sorted(
            (post_index, label_by_user[user_id], post.thread_id)
            for user_id, (post_index, post) in first_posts.items()
            if user_id in label_by_user
            and post.created_at - incident.thread_start_times[post.thread_id] < EARLY_WINDOW
        )
        post_indices, labels, thread_ids = (
            [member[column] for member in members] for column in range(3)
        )
        return cls(
            np.array(post_indices, int),
            np.array(labels, bool),
            np.unique(thread_ids, return_inverse=True)[1],
        )

    def select_subset(self, mask: np.ndarray) -> Cohort:
        """Return the cohort of the users for which `mask` is true, with its threads renumbered."""
        thread_indices = np.unique(self.thread_indices[mask], return_inverse=True)[1]
        return Cohort(self.post_indices[mask], self.labels[mask], thread_indices)
