"""The entries of an incident's log: the complete events, and separately a model's outputs.

Everything is stored in columns, so that entries merge by concatenation and restore in bulk. Post
texts are stored outside the log, where they can be erased.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Alert, ClaimUpdate, FactCheck, NonPost
from spreadwatch.log.schema import CLAIM_FEATURES, LOG_ROW, NONE, POST_TEXT_FEATURES, SCORE_UPDATE

_PROBABILITY_DECIMALS = 6


class LogPosition(NamedTuple):
    """A position in a log between two batches, as the counts of everything before it."""

    batch_count: int = 0
    row_count: int = 0
    user_count: int = 0
    thread_count: int = 0
    non_post_count: int = 0
    duplicate_count: int = 0
    score_update_count: int = 0
    alert_count: int = 0
    claim_update_count: int = 0


LOG_START = LogPosition()


class EventColumns[NonPostT: NonPost = NonPost](Struct, array_like=True, gc=False):
    """The model-independent half of a log entry.

    A row's user and thread are indices into the concatenated `new_user_ids` and `new_thread_ids` of
    all entries so far. A decoder passes the union of all event types as `NonPostT`.
    """

    start: LogPosition
    batch_count: int = 1
    duplicate_count: int = 0  # duplicate events are counted and not stored
    rows: bytes = b""  # an array of `LOG_ROW`
    post_ids: list[str | None] = []  # these three have one item for each row
    parent_ids: list[str | None] = []
    screen_names: list[str | None] = []
    new_user_ids: list[str] = []
    new_thread_ids: list[str] = []
    non_posts: list[tuple[int, NonPostT]] = []  # each with the number of rows before it
    # (parent row, child row) for each reply that arrived before its parent.
    late_parent_links: list[tuple[int, int]] = []
    # (row, parent user id) for each root post that replies to a user.
    external_parents: list[tuple[int, str]] = []
    parent_screen_names: list[tuple[int, str]] = []  # (row, name) for each post that has one
    # (row, placeholder user, identified user) for each post that gives a placeholder's real id.
    user_joins: list[tuple[int, int, int]] = []

    def get_non_posts_by_row(self) -> dict[int, NonPost]:
        """Return the non-post events that took effect, by row index.

        Of the events in `non_posts` with the same row index, only the last can have the row.
        """
        post_ids, first_row = self.post_ids, self.start.row_count
        last_events = dict(self.non_posts).items()
        return {
            row: event
            for row, event in last_events
            if row - first_row < len(post_ids) and post_ids[row - first_row] is None
        }


class ModelOutputs(Struct, array_like=True, gc=False):
    """The model-dependent half of a log entry."""

    model_version: str  # of the model that produced the score updates and alerts
    extractor_version: str  # the `Model.extractor_version` of the text and claim features
    text_features: bytes = b""  # an array of `POST_TEXT_FEATURES`, with one for each row
    claim_features: bytes = b""  # an array of `CLAIM_FEATURES`
    score_updates: bytes = b""  # an array of `SCORE_UPDATE`
    alerts: list[Alert] = []
    claim_updates: list[ClaimUpdate] = []


class PostScores(NamedTuple):
    """Columns with one element for each post, including its author's score on its arrival."""

    post_ids: list[str]
    user_indices: np.ndarray  # into the log's `new_user_ids`
    scores: np.ndarray
    challenge_probabilities: np.ndarray
    claim_indices: np.ndarray  # into the log's `new_thread_ids`, or NONE


class LogEntry(NamedTuple):
    """One batch, or several consecutive batches that one model scored."""

    events: EventColumns
    model_outputs: ModelOutputs

    @property
    def start(self) -> LogPosition:
        return self.events.start

    @property
    def stop(self) -> LogPosition:
        """The log position after this entry."""
        events, model_outputs = self
        start = events.start
        return LogPosition(
            start.batch_count + events.batch_count,
            start.row_count + len(events.post_ids),
            start.user_count + len(events.new_user_ids),
            start.thread_count + len(events.new_thread_ids),
            start.non_post_count + len(events.non_posts),
            start.duplicate_count + events.duplicate_count,
            start.score_update_count + len(model_outputs.score_updates) // SCORE_UPDATE.itemsize,
            start.alert_count + len(model_outputs.alerts),
            start.claim_update_count + len(model_outputs.claim_updates),
        )

    @property
    def alerts(self) -> list[Alert]:
        return self.model_outputs.alerts

    @property
    def claim_updates(self) -> list[ClaimUpdate]:
        return self.model_outputs.claim_updates

    @property
    def post_ids(self) -> list[str]:
        return list(filter(None, self.events.post_ids))

    @property
    def text_ids(self) -> list[str]:
        """The ids of this entry's posts, and of the posts whose text its fact-checks copy."""
        fact_checks = (event for _, event in self.events.non_posts if type(event) is FactCheck)
        return self.post_ids + [
            fact_check.post_id for fact_check in fact_checks if fact_check.post_id
        ]

    def get_rows(self) -> np.ndarray:
        return np.frombuffer(self.events.rows, LOG_ROW)

    def get_text_features(self) -> np.ndarray:
        return np.frombuffer(self.model_outputs.text_features, POST_TEXT_FEATURES)

    def get_claim_features(self) -> np.ndarray:
        return np.frombuffer(self.model_outputs.claim_features, CLAIM_FEATURES)

    def get_score_updates(self) -> np.ndarray:
        return np.frombuffer(self.model_outputs.score_updates, SCORE_UPDATE)

    def get_non_posts_by_row(self) -> dict[int, NonPost]:
        """Return the non-post events that took effect, by row index."""
        return self.events.get_non_posts_by_row()

    def get_claim_post_ids(self) -> list[str]:
        """Return the ids of the posts from which threads took their claim features."""
        row_offsets = (self.get_claim_features()["row"] - self.start.row_count).tolist()
        return list(filter(None, map(self.events.post_ids.__getitem__, row_offsets)))

    def get_quote_post_ids(self) -> list[str]:
        return list(
            filter(None, compress(self.events.post_ids, self.get_rows()["quote"].tobytes()))
        )

    def get_post_thread_indices(self) -> list[int]:
        """Return each post's thread, as an index into the log's `new_thread_ids`."""
        rows = self.get_rows()
        return rows["thread"][rows["user"] != NONE].tolist()

    def get_post_times(self) -> np.ndarray:
        """Return each post's time, in seconds since 1970."""
        rows = self.get_rows()
        return rows["time"][rows["user"] != NONE]

    def get_post_scores(self) -> PostScores:
        """Return each post's challenge probability and claim, and its author's score on arrival."""
        rows, updates = self.get_rows(), self.get_score_updates()
        updates = updates[updates["row"] != NONE]
        author_updates = updates[
            rows["user"][updates["row"] - self.start.row_count] == updates["user"]
        ]
        challenge_probabilities = self.get_text_features()["challenge_probability"][
            rows["user"] != NONE
        ]
        return PostScores(
            self.post_ids,
            author_updates["user"],
            _round_probabilities(author_updates["score"]),
            _round_probabilities(challenge_probabilities),
            author_updates["claim"],
        )

    def slice_from(self, position: LogPosition) -> LogEntry:
        """Return the part of this entry from `position` on.

        Raises `StaleStateError` if `position` is not in this entry, and so is from another log.
        """
        if position == self.start:
            return self
        bounds = zip(self.start, position, self.stop, strict=True)
        is_within = all(low <= count <= high for low, count, high in bounds)
        if not is_within or position.batch_count == self.start.batch_count:
            raise StaleStateError(
                f"{position} is not in the log entry from {self.start} to {self.stop}"
            )
        events, model_outputs = self
        skipped = LogPosition(
            *(count - start_count for count, start_count in zip(position, self.start, strict=True))
        )
        claim_features = self.get_claim_features()
        return LogEntry(
            EventColumns(
                position,
                events.batch_count - skipped.batch_count,
                events.duplicate_count - skipped.duplicate_count,
                self.get_rows()[skipped.row_count :].tobytes(),
                events.post_ids[skipped.row_count :],
                events.parent_ids[skipped.row_count :],
                events.screen_names[skipped.row_count :],
                events.new_user_ids[skipped.user_count :],
                events.new_thread_ids[skipped.thread_count :],
                events.non_posts[skipped.non_post_count :],
                [link for link in events.late_parent_links if link[0] >= position.row_count],
                [link for link in events.external_parents if link[0] >= position.row_count],
                [name for name in events.parent_screen_names if name[0] >= position.row_count],
                [join for join in events.user_joins if join[0] >= position.row_count],
            ),
            replace(
                model_outputs,
                text_features=self.get_text_features()[skipped.row_count :].tobytes(),
                claim_features=claim_features[
                    claim_features["row"] >= position.row_count
                ].tobytes(),
                score_updates=self.get_score_updates()[skipped.score_update_count :].tobytes(),
                alerts=model_outputs.alerts[skipped.alert_count :],
                claim_updates=model_outputs.claim_updates[skipped.claim_update_count :],
            ),
        )


def _round_probabilities(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.astype(float).round(_PROBABILITY_DECIMALS)
