"""Ranks threads and claims by their risk and spread.

A thread's *spread* is the count of its posts that are not challenges, plus the reposts that its
author's followers are expected to make. Its *recent spread* weights each post by
1 / (1 + age in hours)², and the followers by that weight of the opening post. It ranks by the posts
still to come, which is what a check could prevent. Both add up over a claim's threads.
"""

from typing import Literal, NamedTuple

import numpy as np

from spreadwatch.engine import loop
from spreadwatch.engine.state import EngineState
from spreadwatch.engine.users.ranking import FOLLOWERS_PER_REPOST
from spreadwatch.log.schema import NONE, VerdictKind

ClaimOrder = Literal["urgency", "size", "growth"]
_HOUR_SECONDS = 3600


class ThreadSpread(NamedTuple):
    """Columns with one item for each thread. Ages and hours go by the incident's clock."""

    total: np.ndarray
    recent: np.ndarray
    last_hour_post_counts: np.ndarray  # these two include challenges
    previous_hour_post_counts: np.ndarray
    age_hours: np.ndarray  # of its opening post


def measure_thread_spread(state: EngineState, row_count: int, thread_count: int) -> ThreadSpread:
    """Return the spread of the first `thread_count` threads, from the first `row_count` rows."""
    posts, threads = state.posts[:row_count], state.threads[:thread_count]
    clock, is_post = state.totals["clock"][0], posts["user"] != NONE
    thread_indices, is_spread = posts["thread"][is_post], ~posts["is_challenge"][is_post]
    post_ages, thread_ages = (
        np.maximum(clock - times, 0) / _HOUR_SECONDS
        for times in (posts["time"][is_post], threads["time"])
    )
    authors = threads["author"]
    followers = np.where(authors == NONE, 0, np.maximum(state.users["followers"][authors], 0))
    expected_reposts = followers / FOLLOWERS_PER_REPOST * ~threads["is_denial"]

    def sum_by_thread(weights: np.ndarray) -> np.ndarray:
        return np.bincount(thread_indices, weights, thread_count)

    return ThreadSpread(
        sum_by_thread(is_spread) + expected_reposts,
        sum_by_thread(is_spread * _weigh_ages(post_ages))
        + expected_reposts * _weigh_ages(thread_ages),
        sum_by_thread(post_ages < 1),
        sum_by_thread((post_ages >= 1) & (post_ages < 2)),
        thread_ages,
    )


def _weigh_ages(age_hours: np.ndarray) -> np.ndarray:
    return 1 / (1 + age_hours) ** 2


class ClaimRanking:
    """The current order of the threads and claims in `state`."""

    def __init__(self, state: EngineState, spread: ThreadSpread) -> None:
        self._threads, self._spread = state.threads[: len(spread.total)], spread
        verdicts = self._threads["verdict"]
        self._is_unjudged = verdicts == VerdictKind.UNJUDGED
        self._risks = (verdicts == VerdictKind.RUMOUR).astype(float)
        self._risks[self._is_unjudged] = loop.compute_risks(
            state, np.flatnonzero(self._is_unjudged)
        )

    def compute_urgencies(self) -> np.ndarray:
        """Return each thread's risk times its recent spread, or 0 if it has a verdict."""
        return self._risks * self._spread.recent * self._is_unjudged

    def rank_claims(self, order: ClaimOrder, unjudged_only: bool, new_only: bool) -> np.ndarray:
        """Return claim indices in descending `order`. Ties go by urgency, size, then arrival.

        urgency: risk times spread, summed over its threads but for denials. With `unjudged_only`,
            the sum of `compute_urgencies` instead.
        size: its posts.
        growth: its posts in the last hour, less those in the hour before. Claims with no post in
            the last hour come last.

        `unjudged_only` keeps the claims with an unjudged thread, and `new_only` those whose threads
        all began in the last hour.
        """
        threads, spread = self._threads, self._spread
        is_in_claim = threads["has_claim_features"]
        claims, groups = np.unique(threads["claim"][is_in_claim], return_inverse=True)

        def sum_by_claim(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, values[is_in_claim], len(claims))

        urgencies = self.compute_urgencies() if unjudged_only else self._risks * spread.total
        sizes = sum_by_claim(threads["post_count"])
        sort_keys = [sizes, sum_by_claim(urgencies * ~threads["is_denial"])]  # the last is primary
        if order == "size":
            sort_keys.append(sizes)
        elif order == "growth":
            last_hour_counts = sum_by_claim(spread.last_hour_post_counts)
            growths = last_hour_counts - sum_by_claim(spread.previous_hour_post_counts)
            sort_keys.append(np.where(last_hour_counts, growths, -np.inf))
        is_selected = np.ones(len(claims), bool)
        if unjudged_only:
            is_selected &= sum_by_claim(self._is_unjudged) > 0
        if new_only:
            is_selected &= sum_by_claim(spread.age_hours >= 1) == 0
        ranking = np.lexsort([-keys for keys in sort_keys])
        return claims[ranking[is_selected[ranking]]]
