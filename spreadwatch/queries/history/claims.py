"""The history's queries about claims, and about the threads that need a verdict."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from spreadwatch.core.events import FactCheck
from spreadwatch.core.policy import Policy
from spreadwatch.engine.users.actions import AMPLIFIER
from spreadwatch.log.schema import NONE, PostKind, VerdictKind
from spreadwatch.model.model import Model
from spreadwatch.queries.history.claim_listing import find_similar_pairs, summarise_claims
from spreadwatch.queries.history.claim_ranking import (
    ClaimOrder,
    ClaimRanking,
    ThreadSpread,
    measure_thread_spread,
)
from spreadwatch.queries.history.posts import PostHistory
from spreadwatch.queries.history.scans import score_fact_checks
from spreadwatch.queries.history.views import ClaimView, SpreadColumns, ThreadView

_MAX_MATCHED_THREADS, _MAX_EXTRA_MATCHES = 32, 10


class ClaimHistory(PostHistory):
    """A history with queries about claims and lists of threads."""

    def __init__(self, incident: str, model: Model, policy: Policy | None = None) -> None:
        super().__init__(incident, model, policy)
        self._spread_cache: tuple[int, ThreadSpread] | None = None  # with its row count

    def list_thread_ids(self, judged: bool) -> list[str]:
        """Return the ids of the judged threads, latest verdict first, or else of the unjudged.

        Unjudged threads are in descending order of urgency, and those whose opening post is missing
        come last. Threads with no posts are omitted.
        """
        threads = self.engine.used_threads
        is_selected = (threads["verdict"] != VerdictKind.UNJUDGED) == judged
        thread_indices = np.flatnonzero(is_selected & (threads["post_count"] > 0))
        sort_keys = [threads["verdict_row"]]
        if not judged and len(thread_indices):
            sort_keys = [self._build_ranking().compute_urgencies(), threads["has_claim_features"]]
        order = np.lexsort([-1.0 * keys[thread_indices] for keys in sort_keys])
        return self._get_thread_ids(thread_indices[order])

    def get_threads(self, thread_ids: Sequence[str]) -> list[ThreadView]:
        """Return a view of each thread in `thread_ids`, skipping unknown ids."""
        return self._build_thread_views(self._lookup_thread_indices(thread_ids))

    def list_claim_ids(
        self,
        unjudged_only: bool = False,
        thread_ids: Collection[str] | None = None,
        order: ClaimOrder = "urgency",
        new_only: bool = False,
    ) -> list[str]:
        """Return the claim ids as `ClaimRanking.rank_claims` selects and orders them.

        If `thread_ids` is given, only the claims that contain one of those threads are returned.
        """
        if not self.log_position.user_count:
            return []
        claim_indices = self._build_ranking().rank_claims(order, unjudged_only, new_only)
        if thread_ids is not None:
            threads = self.engine.state.threads[self._lookup_thread_indices(thread_ids)]
            matches = threads["claim"][threads["has_claim_features"]]
            claim_indices = claim_indices[np.isin(claim_indices, matches)]
        return self._get_thread_ids(claim_indices)

    def get_clock(self) -> float:
        """Return the incident's clock, in seconds since 1970."""
        return float(self.engine.state.totals["clock"][0])

    def get_claims(self, claim_ids: Sequence[str]) -> list[ClaimView]:
        """Return a view of each distinct claim in `claim_ids`, skipping unknown ids."""
        state = self.engine.state
        indices = self._lookup_thread_indices(dict.fromkeys(claim_ids))
        is_claim = state.threads["has_claim_features"][indices] & (
            state.threads["claim"][indices] == indices
        )
        return list(map(self._build_claim_view, summarise_claims(state, indices[is_claim])))

    def get_spread(self, claim: ClaimView) -> SpreadColumns:
        """Return the time, thread and action of each post in `claim`, in order of arrival."""
        # A position is an index into `claim.threads`, or -1 for any other thread.
        thread_positions = np.full(self.log_position.thread_count + 1, -1)
        thread_positions[self._lookup_thread_indices([thread.id for thread in claim.threads])] = (
            range(len(claim.threads))
        )
        row_positions = thread_positions[
            self.engine.state.posts["thread"][: self.log_position.row_count]
        ]
        kinds = self._row_kinds.values
        rows = np.flatnonzero((row_positions >= 0) & self._is_post_row.values)
        posts = self.engine.state.posts[rows]
        action_masks = (
            kinds[rows] == PostKind.THREAD_START,
            posts["action"] == AMPLIFIER,
            posts["is_challenge"],
        )
        return SpreadColumns(self._row_times.values[rows], row_positions[rows], *action_masks)

    def find_fact_checks(self, thread_ids: Sequence[str]) -> list[FactCheck]:
        """Return the fact-checks that match any of `thread_ids`, the best match first.

        Each thread's best is included, and up to `_MAX_EXTRA_MATCHES` that match the first threads.
        """
        state, thread_indices = self.engine.state, self._lookup_thread_indices(thread_ids)
        scores = score_fact_checks(state, thread_indices[:_MAX_MATCHED_THREADS])
        matches = np.flatnonzero(scores)
        indices = matches[np.argsort(-scores[matches], kind="stable")][:_MAX_EXTRA_MATCHES].tolist()
        indices += state.threads["fact_check"][thread_indices].tolist()
        fact_checks = self.engine.ids.fact_checks.applied
        return [fact_checks[index] for index in dict.fromkeys(indices) if index != NONE]

    def list_threads_before_last_decision(self, claim: ClaimView) -> list[str]:
        """Return the ids of the threads that `claim` had when a person last judged one of them."""
        decision_rows = (self._decision_rows.get(thread.id, NONE) for thread in claim.threads)
        thread_indices = self._lookup_thread_indices([thread.id for thread in claim.threads])
        opening_rows = self.engine.state.threads["opening_row"][thread_indices]
        return self._get_thread_ids(thread_indices[opening_rows < max(decision_rows)])

    def get_threads_by_opening_post(self) -> dict[str, str]:
        """Return a map from the id of each opening post to the id of its thread."""
        threads = self.engine.used_threads
        thread_indices = np.flatnonzero(threads["has_claim_features"])
        post_ids = (
            self.post_ids[row] or "" for row in threads["opening_row"][thread_indices].tolist()
        )
        return dict(zip(post_ids, self._get_thread_ids(thread_indices), strict=True))

    def find_similar_threads(self, thread_id: str) -> tuple[list[str], np.ndarray]:
        """Return the ids of the threads similar to `thread_id`, and each pair's grouping features.

        Call it directly after the thread's opening post is processed.
        """
        other_indices, features = find_similar_pairs(
            self.engine.state, self.engine.ids.threads[thread_id]
        )
        return self._get_thread_ids(other_indices), features

    def _lookup_thread_indices(self, thread_ids: Collection[str]) -> np.ndarray:
        """Return the indices of the known threads in `thread_ids`."""
        return self.engine.ids.threads.lookup_indices(thread_ids)

    def _get_thread_ids(self, thread_indices: np.ndarray) -> list[str]:
        return list(map(self.engine.ids.threads.ids.__getitem__, thread_indices.tolist()))

    def _build_ranking(self) -> ClaimRanking:
        state, position = self.engine.state, self.log_position
        if not self._spread_cache or self._spread_cache[0] != position.row_count:
            spread = measure_thread_spread(state, position.row_count, position.thread_count)
            self._spread_cache = position.row_count, spread
        return ClaimRanking(state, self._spread_cache[1])

    def _build_claim_view(self, summary: Any) -> ClaimView:
        """Return the view of the claim in `summary`, which has the fields of `CLAIM_SUMMARY`."""
        threads, user_ids = self.engine.state.threads, self.engine.ids.users.ids
        thread_indices = [int(threads["last_in_claim"][summary.claim])]
        previous_indices = threads["previous_in_claim"]
        while (previous_index := int(previous_indices[thread_indices[-1]])) != NONE:
            thread_indices.append(previous_index)
        opening_rows = threads["opening_row"][[i for i in summary.representatives if i != NONE]]
        wording_rows = dict.fromkeys([summary.wording_row, *opening_rows.tolist()])
        return ClaimView(
            self.engine.ids.threads.ids[summary.claim],
            self._build_thread_views(np.array(thread_indices[::-1])),
            [self.post_ids[row] or "" for row in wording_rows],
            summary.risk,
            summary.reach,
            summary.post_count,
            summary.last_hour_post_count,
            summary.previous_hour_post_count,
            [user_ids[index] for index in summary.users[1:] if index != NONE],
            [user_ids[index] for index in summary.challengers if index != NONE],
            summary.repost_count,
            summary.challenge_count,
            None if summary.users[0] == NONE else user_ids[summary.users[0]],
            {
                user_ids[index]: repost_count
                for index, repost_count in zip(summary.users, summary.reposts_drawn, strict=True)
                if index != NONE
            },
        )
