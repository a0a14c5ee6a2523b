"""The history's indexes, and its queries about posts and threads."""

from collections import defaultdict
from datetime import UTC, datetime

import numpy as np

from spreadwatch.core.arrays import ensure_capacity
from spreadwatch.core.events import ROLES, Alert, Review, Verdict, get_verdict_label
from spreadwatch.core.policy import Policy
from spreadwatch.engine import loop
from spreadwatch.engine.engine import Engine
from spreadwatch.engine.state import REFUTED
from spreadwatch.log.entries import LogEntry
from spreadwatch.log.schema import NONE, VERDICT_ROW_KINDS, PostKind, VerdictKind
from spreadwatch.model.model import Model
from spreadwatch.queries.engine_wrapper import EngineWrapper
from spreadwatch.queries.history.views import ArrivalColumns, PostView, SourceView, ThreadView

_THREAD_FIELDS = (
    "has_claim_features opening_row post_count recent_similarity verdict claim is_denial fact_check"
    " status"
)
_MAX_TIME_AHEAD_SECONDS = 86400  # of a non-post row, relative to the preceding post


class _GrowableColumn:
    """An append-only array. `values` is a view of its used part."""

    def __init__(self, dtype: type) -> None:
        self._array: np.ndarray = np.zeros(0, dtype)
        self.values = self._array

    def extend(self, new_values: np.ndarray) -> None:
        old_length = len(self.values)
        self._array = ensure_capacity(self._array, old_length + len(new_values))
        self.values = self._array[: old_length + len(new_values)]
        self.values[old_length:] = new_values


class PostHistory(EngineWrapper):
    """A history that keeps every row, score update, alert and verdict of an incident."""

    def __init__(self, incident: str, model: Model, policy: Policy | None = None) -> None:
        super().__init__(Engine(incident, model, policy))
        self.alerts: list[Alert] = []
        self.latest_alerts: dict[str, Alert] = {}  # by user id
        self._raising_alerts: dict[str, Alert] = {}  # by user id: the start of the latest alert
        # These six have one item for each row.
        self.post_ids: list[str | None] = self.engine.ids.posts.ids
        self._parent_ids: list[str | None] = []
        self._row_times, self._row_kinds = _GrowableColumn(float), _GrowableColumn(np.int8)
        self._is_post_row, self._is_quote_row = _GrowableColumn(bool), _GrowableColumn(bool)
        # These four have one item for each score update.
        self._scored_rows, self._scored_users = _GrowableColumn(np.int32), _GrowableColumn(np.int32)
        self._scores = _GrowableColumn(np.float32)
        self._alert_transitions = _GrowableColumn(np.int8)
        self._verdicts: defaultdict[str, list[Verdict]] = defaultdict(list)
        self._label_rows: dict[str, int] = {}  # by thread id: the verdict that set its label
        self._decision_rows: dict[str, int] = {}  # by thread id: a person's latest verdict
        self._reviews: defaultdict[str, list[Review]] = defaultdict(list)
        # User indices by lower-case screen name, for the first `_indexed_row_count` rows.
        self._users_by_handle: dict[str, int] = {}
        self._indexed_row_count, self._last_post_time = 0, 0.0

    def get_post(self, post_id: str) -> PostView | None:
        row = self.engine.ids.posts.get(post_id)
        return None if row is None else self._build_post_view(row)

    def is_quote(self, post_id: str) -> bool:
        row = self.engine.ids.posts.get(post_id)
        return row is not None and bool(self._is_quote_row.values[row])

    def get_post_times(self) -> np.ndarray:
        """Return the time of each post in seconds since 1970, in order of arrival."""
        return self._row_times.values[self._is_post_row.values]

    def get_arrivals(self) -> ArrivalColumns:
        """Return each post's rumour probability, and the verdicts that preceded its arrival."""
        is_post = self._is_post_row.values
        is_verdict = np.isin(self._row_kinds.values, VERDICT_ROW_KINDS)
        posts = self.engine.state.posts[: self.log_position.row_count][is_post]
        return ArrivalColumns(
            posts["arrival_probability"], posts["is_after_verdict"], np.cumsum(is_verdict)[is_post]
        )

    def get_thread(self, thread_id: str) -> ThreadView | None:
        """Return a view of thread `thread_id`, or None if it is unknown or has no posts."""
        thread_index = self.engine.ids.threads.get(thread_id)
        if thread_index is None or not self.engine.state.threads["post_count"][thread_index]:
            return None
        return self._build_thread_views(np.array([thread_index]))[0]

    def get_first_post(self, thread: ThreadView) -> PostView:
        """Return the root post of `thread`, or else its opening post, which it must have."""
        post = self.get_post(thread.id)
        if not post or post.thread_id != thread.id:
            post = self.get_post(thread.opening_post_id or "")
        assert post
        return post

    def get_source(self, thread_id: str) -> SourceView:
        """Return the author and the repost count of the root post of the known `thread_id`."""
        state, thread_index = self.engine.state, self.engine.ids.threads[thread_id]
        post_index, author = state.threads[["source_post", "author"]][thread_index].item()
        post = state.posts[post_index] if post_index > NONE else state.implied_posts[thread_index]
        return SourceView(
            None if author == NONE else self.engine.ids.users.ids[author],
            0 if post_index == NONE else int(post["repost_count"]),
        )

    def get_verdicts(self, thread_id: str) -> list[Verdict]:
        """Return the verdicts on `thread_id` that took effect, oldest first."""
        return self._verdicts.get(thread_id, [])

    def get_label_time(self, thread_id: str) -> float:
        """Return when the judged `thread_id` got its label, on the scale of `get_post_times`."""
        return float(self._row_times.values[self._label_rows[thread_id]])

    def get_conversation(self, thread_id: str) -> list[tuple[str, str | None]]:
        """Return (post id, parent id) for each post of `thread_id`, in order of arrival."""
        is_in_thread = self.engine.state.posts["thread"][
            : self.log_position.row_count
        ] == self.engine.ids.threads.get(thread_id)
        rows = np.flatnonzero(is_in_thread & self._is_post_row.values).tolist()
        return [(self.post_ids[row] or "", self._parent_ids[row]) for row in rows]

    def _get_row_time(self, row: int) -> datetime:
        return datetime.fromtimestamp(self._row_times.values[row], UTC)

    def _build_post_view(self, row: int) -> PostView:
        post, kind = self.engine.state.posts[row], self._row_kinds.values[row]
        return PostView(
            self.post_ids[row] or "",
            self.engine.ids.users.ids[post["user"]],
            self.engine.ids.screen_names[row],
            self._get_row_time(row),
            self.engine.ids.threads.ids[post["thread"]],
            None if kind == PostKind.THREAD_START else self._parent_ids[row],
            bool(kind == PostKind.REPOST),
            bool(post["is_challenge"]),
            None if post["action"] == NONE else ROLES[post["action"]],
            int(post["repost_count"]),
        )

    def _build_thread_views(self, thread_indices: np.ndarray) -> list[ThreadView]:
        ids, risks = self.engine.ids, loop.compute_risks(self.engine.state, thread_indices).tolist()
        columns = (
            self.engine.state.threads[field][thread_indices].tolist()
            for field in _THREAD_FIELDS.split()
        )
        return [
            ThreadView(
                ids.threads.ids[thread_index],
                self.post_ids[opening_row] if has_claim_features else None,
                post_count,
                risk,
                recent_similarity,
                get_verdict_label(self._verdicts[ids.threads.ids[thread_index]][-1])
                if verdict != VerdictKind.UNJUDGED
                else None,
                ids.threads.ids[claim_index] if has_claim_features else None,
                is_denial,
                None if fact_check_index == NONE else ids.fact_checks.applied[fact_check_index],
                status == REFUTED,
            )
            for (
                thread_index,
                risk,
                has_claim_features,
                opening_row,
                post_count,
                recent_similarity,
                verdict,
                claim_index,
                is_denial,
                fact_check_index,
                status,
            ) in zip(thread_indices.tolist(), risks, *columns, strict=True)
        ]

    def _index_entry(self, entry: LogEntry) -> None:
        events, rows, score_updates = entry.events, entry.get_rows(), entry.get_score_updates()
        score_updates = score_updates[score_updates["row"] != NONE]
        self._parent_ids += events.parent_ids
        self._row_times.extend(self._clamp_row_times(rows))
        self._row_kinds.extend(rows["kind"])
        self._is_post_row.extend(rows["user"] != NONE)
        self._is_quote_row.extend(rows["quote"])
        self._scored_rows.extend(score_updates["row"])
        self._scored_users.extend(score_updates["user"])
        self._scores.extend(score_updates["score"])
        self._alert_transitions.extend(score_updates["alert_transition"])
        self.alerts += entry.alerts
        for alert in entry.alerts:
            previous = self.latest_alerts.get(alert.user_id)
            if alert.status == "raised" and not (previous and previous.status == "raised"):
                self._raising_alerts[alert.user_id] = alert
            self.latest_alerts[alert.user_id] = alert
        for row_index, event in entry.get_non_posts_by_row().items():
            if type(event) is Verdict:
                if event.correction:
                    self._decision_rows[event.thread_id] = row_index
                verdicts = self._verdicts[event.thread_id]
                if not verdicts or get_verdict_label(verdicts[-1]) != get_verdict_label(event):
                    self._label_rows[event.thread_id] = row_index
                verdicts.append(event)
            elif type(event) is Review:
                self._reviews[event.user_id].append(event)

    def _clamp_row_times(self, rows: np.ndarray) -> np.ndarray:
        """Return the times of `rows` for the timeline, and update `_last_post_time`.

        A row that is dated more than a day after the preceding post, such as a new verdict on an
        old incident, takes the time of that post.
        """
        times = np.concatenate([[self._last_post_time], rows["time"]])
        is_post = np.concatenate([[True], rows["user"] != NONE])
        last_post_times = times[np.maximum.accumulate(np.arange(len(times)) * is_post)]
        self._last_post_time = last_post_times[-1]
        return np.where(
            (times > last_post_times + _MAX_TIME_AHEAD_SECONDS) & (last_post_times > 0),
            last_post_times,
            times,
        )[1:]
