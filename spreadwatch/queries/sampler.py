"""A read model that samples the GCN's inputs at the time of scoring, for training."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spreadwatch.engine import loop
from spreadwatch.engine.engine import Engine
from spreadwatch.log.decoder import TextLookup
from spreadwatch.log.entries import LogEntry
from spreadwatch.log.schema import LOG_ROW, VerdictKind
from spreadwatch.model.gcn import NEIGHBOURHOOD
from spreadwatch.model.model import Model
from spreadwatch.model.text.vectors import SparseVector, extract_refresh_vectors
from spreadwatch.queries.engine_wrapper import EngineWrapper


class Samples(NamedTuple):
    """Columns with one item for each sampled score update.

    `neighbourhoods` is as it was at that update. The other columns reflect the current state.
    """

    neighbourhoods: np.ndarray
    user_ids: list[str]
    thread_indices: np.ndarray  # of the event that caused the score update
    claim_indices: np.ndarray  # of that thread
    is_labelled: np.ndarray  # the user has a judged post
    is_spreader: np.ndarray  # the user's intensity is 0.5 or more; valid only if `is_labelled`
    last_update_rows: np.ndarray  # the last row that changed the user's counts
    is_pre_verdict_post: np.ndarray  # the event is the user's own post, in a thread judged later
    opening_rows: np.ndarray  # the row of that thread's opening post


class JudgedClaims(NamedTuple):
    """Columns with one item for each judged thread, in the order of their verdicts."""

    vectors: list[SparseVector]
    base_logits: np.ndarray  # the mean logit before its verdict, without the refresh offset
    is_rumour: np.ndarray
    is_proved_true: np.ndarray
    claim_indices: np.ndarray
    opening_rows: np.ndarray
    verdict_rows: np.ndarray


class Sampler(EngineWrapper):
    """A read model that keeps the GCN inputs of a repeatable fraction of the score updates.

    The fraction starts at `sample_rate`, and halves whenever there are more than `max_samples`.
    """

    def __init__(
        self, incident: str, model: Model, sample_rate: float = 1.0, max_samples: int = sys.maxsize
    ) -> None:
        super().__init__(Engine(incident, model))
        # An int would make numba compile the loop a second time.
        self.engine.sample_rate = float(sample_rate)
        self._max_samples = max_samples
        self._sample_chunks: list[np.ndarray] = [np.zeros(0, NEIGHBOURHOOD)]
        self._sample_count = 0
        # By thread index: the id of its opening post, and the bytes of that post's row.
        self._opening_posts: dict[int, tuple[str, bytes]] = {}
        self.first_time: float | None = None  # of the rows, in seconds since 1970
        self.last_time: float | None = None

    def get_samples(self) -> Samples:
        """Return the samples so far, labelled from the current state."""
        neighbourhoods, state = np.concatenate(self._sample_chunks), self.engine.state
        user_indices = neighbourhoods["node_users"][:, 0]
        posts = state.posts.take(neighbourhoods["row"])
        users, threads = state.users.take(user_indices), state.threads.take(posts["thread"])
        is_judged_later = (threads["verdict"] != VerdictKind.UNJUDGED) & (
            neighbourhoods["row"] < threads["verdict_row"]
        )
        return Samples(
            neighbourhoods,
            list(map(self.engine.ids.users.ids.__getitem__, user_indices.tolist())),
            posts["thread"],
            threads["claim"],
            users["judged_post_count"] > 0,
            2 * users["rumour_post_count"] >= users["judged_post_count"],
            users["last_update_row"],
            (posts["user"] == user_indices) & is_judged_later,
            threads["opening_row"],
        )

    def get_judged_claims(self, get_texts: TextLookup, limit: int) -> JudgedClaims:
        """Return training data for up to `limit` threads that were scored and later judged.

        If there are more, half are the newest and half are spaced evenly over the rest. A thread is
        excluded if `get_texts` has no text for its opening post. So is a denial or a thread with no
        claim, unless it was judged a non-rumour, since it says nothing about claims.
        """
        threads = self.engine.used_threads
        is_informative = threads["has_claim"] & ~threads["is_denial"] | (
            threads["verdict"] == VerdictKind.NON_RUMOUR
        )
        thread_indices = np.flatnonzero(self._get_judged_later_mask() & is_informative)
        thread_indices = thread_indices[np.argsort(threads["verdict_row"][thread_indices])]
        if len(thread_indices) > limit:
            older, newest = np.split(thread_indices, [len(thread_indices) - limit // 2])
            thread_indices = np.append(
                older[np.arange(limit // 2) * len(older) // (limit // 2)], newest
            )
        texts = get_texts([self._opening_posts[index][0] for index in thread_indices.tolist()])
        indices_with_text = [
            index for index in thread_indices.tolist() if self._opening_posts[index][0] in texts
        ]
        opening_posts = [self._opening_posts[index] for index in indices_with_text]
        selected_threads = threads.take(indices_with_text)
        rows = np.frombuffer(b"".join(row for _, row in opening_posts), LOG_ROW)
        weights = self.model.tensors["claim"]
        return JudgedClaims(
            list(
                extract_refresh_vectors(
                    [texts[post_id] for post_id, _ in opening_posts], rows, weights
                )
            ),
            selected_threads["base_logit"],
            selected_threads["verdict"] != VerdictKind.NON_RUMOUR,
            selected_threads["verdict"] == VerdictKind.TRUE_RUMOUR,
            selected_threads["claim"],
            selected_threads["opening_row"],
            selected_threads["verdict_row"],
        )

    def get_judged_opening_rows(self) -> np.ndarray:
        """Return the sorted opening rows of the threads that were scored and later judged."""
        return np.sort(self.engine.used_threads["opening_row"][self._get_judged_later_mask()])

    def _get_judged_later_mask(self) -> np.ndarray:
        """Return a mask of the judged threads that had a post scored before their verdict."""
        threads = self.engine.used_threads
        return (threads["verdict"] != VerdictKind.UNJUDGED) & (
            threads["pre_verdict_post_count"] > 0
        )

    def gather_neighbourhoods(self, user_ids: Sequence[str]) -> np.ndarray:
        """Return the current GCN inputs of each user in `user_ids`."""
        user_indices = np.array([self.engine.ids.users[user_id] for user_id in user_ids], np.int64)
        return loop.gather_neighbourhoods(self.engine.state, self.model.gcn_weights, user_indices)

    def _collect_samples(self) -> None:
        """Take the engine's new samples, and halve the sample rate until all fit the maximum."""
        self._sample_chunks += self.engine.samples
        self._sample_count += sum(map(len, self.engine.samples))
        self.engine.samples.clear()
        while self._sample_count > self._max_samples:
            self.engine.sample_rate /= 2
            samples = np.concatenate(self._sample_chunks)
            self._sample_chunks = [
                samples.compress(samples["sample_key"] < self.engine.sample_rate)
            ]
            self._sample_count = len(self._sample_chunks[0])

    def _index_entry(self, entry: LogEntry) -> None:
        self._collect_samples()
        if len(rows := entry.get_rows()):
            self.first_time = self.first_time or float(rows["time"][0])
            self.last_time = float(rows["time"][-1])
        for row, thread_index in entry.get_claim_features()[["row", "thread"]].tolist():
            index = row - entry.start.row_count
            if post_id := entry.events.post_ids[index]:
                self._opening_posts[thread_index] = post_id, rows[index].tobytes()
