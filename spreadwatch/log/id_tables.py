"""Resolves the user and thread indices in a log's rows to their ids."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spreadwatch.log.entries import LogEntry
from spreadwatch.log.schema import NONE


class ScoreColumns(NamedTuple):
    """Columns with one item for each post. The field names are those of the `scores` frame."""

    post_id: list[str]
    user_id: list[str]
    thread_id: list[str]
    claim_id: list[str | None]
    created_at: np.ndarray  # in seconds since 1970
    score: np.ndarray  # of its author, when the post arrived
    challenge: np.ndarray  # the probability that it denies or questions its thread's claim


class IdTables:
    """The id of each user index and thread index, in the entries added since a log's start."""

    def __init__(self, entries: Iterable[LogEntry] = ()) -> None:
        self.user_ids: list[str] = []
        self.thread_ids: list[str] = []
        for entry in entries:
            self.add_entry(entry)

    def add_entry(self, entry: LogEntry) -> None:
        """Append the ids that are new in `entry`, which must be the log's next entry."""
        self.user_ids += entry.events.new_user_ids
        self.thread_ids += entry.events.new_thread_ids

    def resolve_thread_ids(self, entry: LogEntry) -> list[str]:
        """Return the thread id of each post in `entry`, which must have been added."""
        return list(map(self.thread_ids.__getitem__, entry.get_post_thread_indices()))

    def resolve_scores(self, entry: LogEntry) -> ScoreColumns:
        """Return the ids, time and scores of each post in `entry`, which must have been added."""
        post_scores, thread_ids = entry.get_post_scores(), self.thread_ids
        claim_indices = post_scores.claim_indices.tolist()
        return ScoreColumns(
            post_scores.post_ids,
            list(map(self.user_ids.__getitem__, post_scores.user_indices.tolist())),
            self.resolve_thread_ids(entry),
            [None if index == NONE else thread_ids[index] for index in claim_indices],
            entry.get_post_times(),
            post_scores.scores,
            post_scores.challenge_probabilities,
        )
