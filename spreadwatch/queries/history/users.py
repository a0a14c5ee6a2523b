"""The history's queries about users, their alerts and their links."""

import heapq
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Literal

import numpy as np

from spreadwatch.core.events import ROLES, Decision, Role
from spreadwatch.engine.users.ranking import compute_rankings
from spreadwatch.log.schema import NONE, AlertTransition, PostKind
from spreadwatch.queries.history.posts import PostHistory
from spreadwatch.queries.history.scans import find_evidence_rows, has_evidence_if_confirmed
from spreadwatch.queries.history.views import ReplyColumns, ReviewStatus, ScoreView

AlertState = Literal["to review", "standing", "confirmed", "dismissed", "cleared", "any"]
_DECISIONS: dict[int, Decision] = {
    AlertTransition.CONFIRMED: "confirmed",
    AlertTransition.DISMISSED: "dismissed",
}


class UserHistory(PostHistory):
    """A history with queries about users, alerts and the reply graph."""

    def list_user_ids(self) -> list[str]:
        return self.engine.ids.users.ids.copy()

    def list_user_post_ids(self, user_id: str) -> list[str]:
        """Return the ids of the posts of `user_id`, newest first."""
        authors = self.engine.state.posts["user"][: self.log_position.row_count]
        rows = np.flatnonzero(authors == self._get_user_index(user_id))[::-1]
        return [self.post_ids[row] or "" for row in rows.tolist()]

    def find_users(self, query: str, limit: int) -> list[str]:
        """Return the ids of up to `limit` users whose screen name or id contains `query`.

        An exact id comes first, then screen name matches from the shortest, then other id matches.
        Screen names are compared in lower case.
        """
        users = self.engine.ids.users
        lower_query = query.lower()
        users_by_handle = self._users_by_handle
        # Screen names are indexed lazily.
        if screen_names := self.engine.ids.screen_names[self._indexed_row_count :]:
            authors = self.engine.state.posts["user"][
                self._indexed_row_count : self.log_position.row_count
            ].tolist()
            users_by_handle |= {
                name.lower(): user_index
                for name, user_index in zip(screen_names, authors, strict=True)
                if name
            }
            self._indexed_row_count = self.log_position.row_count
            users_by_handle |= self._index_source_handles()
        matching_handles = heapq.nsmallest(
            limit, [name for name in users_by_handle if lower_query in name], len
        )
        handle_matches = (users.ids[users_by_handle[name]] for name in matching_handles)
        id_matches = islice((user_id for user_id in users.ids if query in user_id), limit)
        return list(dict.fromkeys(chain([query] * (query in users), handle_matches, id_matches)))[
            :limit
        ]

    def list_alerted_users(self, state: AlertState, role: Role | None = None) -> list[str]:
        """Return the ids of the users whose alert is in `state`, by descending current priority.

        If `role` is given, only users who currently have that role are returned.
        """
        user_indices = np.flatnonzero(self._get_alert_state_mask(state))
        roles, *_, priorities = compute_rankings(self.engine.state.users.take(user_indices))
        order = np.lexsort((roles, -priorities))
        if role:
            order = order[roles[order] == ROLES.index(role)]
        user_ids = map(self.engine.ids.users.ids.__getitem__, user_indices[order].tolist())
        return list(filter(self.latest_alerts.__contains__, user_ids))

    def count_alerted_users(self, state: AlertState) -> int:
        return int(self._get_alert_state_mask(state).sum())

    def get_review_status(self, user_id: str, limit: int) -> ReviewStatus:
        """Return a user's reviews, challenge count and up to `limit` evidence posts.

        The post that raised their latest alert is always among those, unless that alert now rests
        on other posts. With a `limit` of 1, the result therefore does not change with each post.
        """
        state, user_index = self.engine.state, self.engine.ids.users[user_id]
        user, rows = state.users[user_index], find_evidence_rows(state, user_index)
        is_alerted = user["alert_status"] == AlertTransition.RAISED
        raising_alert = self._raising_alerts.get(user_id)
        raising_post_id = raising_alert.evidence_id if raising_alert else None
        raising_row = self.engine.ids.posts.get(raising_post_id or "")
        if raising_row is not None and (raising_row in rows or not is_alerted):
            rows = [raising_row, *(row for row in rows if row != raising_row)]
        decision = _DECISIONS.get(int(user["review_decision"]))
        return ReviewStatus(
            decision,
            self._reviews.get(user_id, []),
            bool(is_alerted)
            or (decision == "dismissed" and has_evidence_if_confirmed(state, user_index)),
            int(user["challenge_count"]),
            list(map(self._build_post_view, sorted(rows[:limit], reverse=True))),
        )

    def get_score_history(self, user_id: str, limit: int) -> list[ScoreView]:
        """Return up to `limit` evenly spaced scores of a user in order, including the latest."""
        update_indices = np.flatnonzero(self._scored_users.values == self._get_user_index(user_id))
        update_indices = update_indices[:: -(1 + len(update_indices) // limit)][::-1]
        rows = self._scored_rows.values[update_indices]
        scores = self._scores.values[update_indices].tolist()
        return [
            ScoreView(self._get_row_time(row), score, "post" if self.post_ids[row] else "verdict")
            for row, score in zip(rows.tolist(), scores, strict=True)
        ]

    def get_alert_times(self) -> np.ndarray:
        """Return the time at which each alert was raised, on the scale of `get_post_times`."""
        return self._row_times.values[
            self._scored_rows.values[self._alert_transitions.values == AlertTransition.RAISED]
        ]

    def iter_links(self, user_ids: Collection[str] | None = None) -> Iterator[tuple[str, str, int]]:
        """Return an iterator of (user id, user id, reply count) over the linked pairs of users.

        It is a snapshot taken at this call. If `user_ids` is given, both users of a pair must be in
        it.
        """
        links, users = self.engine.links, self.engine.ids.users
        if user_ids is not None:
            is_selected = np.zeros(len(users), bool)
            is_selected[users.lookup_indices(user_ids)] = True
            links = links[is_selected[links[:, 0]]]
            links = links[is_selected[links[:, 1]]]
        return zip(*self.engine.aggregate_links(links), strict=True)

    def get_replies(self) -> ReplyColumns:
        """Return every directed link of the reply graph, without merging repeated pairs."""
        state, ids, kinds = self.engine.state, self.engine.ids, self._row_kinds.values
        rows = np.flatnonzero((kinds == PostKind.REPLY) | (kinds == PostKind.REPOST))
        posts = state.posts[rows]
        has_root_post = state.threads["has_root_post"][posts["thread"]]
        thread_authors = np.where(has_root_post, state.threads["author"][posts["thread"]], NONE)
        parent_users = posts["parent_user"]
        targets = np.column_stack(
            [np.where(parent_users == thread_authors, NONE, parent_users), thread_authors]
        )
        post_indices, columns = np.nonzero((targets != NONE) & (targets != posts["user"][:, None]))
        rows = rows[post_indices]
        targets = targets[post_indices, columns]
        user_ids = np.array(ids.users.ids, object)
        has_parent_id = np.array([self._parent_ids[row] is not None for row in rows.tolist()], bool)
        return ReplyColumns(
            user_ids[posts["user"][post_indices]],
            user_ids[targets],
            self._row_times.values[rows],
            np.array(ids.threads.ids, object)[posts["thread"][post_indices]],
            np.array(self.post_ids, object)[rows],
            np.select(
                [kinds[rows] == PostKind.REPOST, self._is_quote_row.values[rows]],
                ["repost", "quote"],
                "reply",
            ),
            (targets == parent_users[post_indices])
            | ((parent_users[post_indices] == NONE) & ~has_parent_id),
        )

    def _index_source_handles(self) -> dict[str, int]:
        """Return user indices by the lower-case handles that others' posts gave for them."""
        ids = self.engine.ids
        return {
            name.lower(): ids.users[user_id]
            for _, name in ids.handles.parent_names.values()
            if (user_id := ids.handles.user_ids.get(name.lower()))
            and not self.engine.has_erased_user(user_id)
        }

    def _get_alert_state_mask(self, state: AlertState) -> np.ndarray:
        """Return a mask of the users whose alert is in `state`."""
        status, decision = (
            self.engine.state.users[field][: self.log_position.user_count]
            for field in ("alert_status", "review_decision")
        )
        match state:
            case "to review":
                return (status == AlertTransition.RAISED) & (decision == 0)
            case "standing":
                return status == AlertTransition.RAISED
            case "confirmed" | "dismissed":
                return decision == (
                    AlertTransition.CONFIRMED if state == "confirmed" else AlertTransition.DISMISSED
                )
            case "cleared":
                return (status == AlertTransition.CLEARED) & (decision != AlertTransition.DISMISSED)
        return (status == AlertTransition.RAISED) | (status == AlertTransition.CLEARED)

    def _get_user_index(self, user_id: str) -> int:
        """Return the index of `user_id`, or an index that no user has if it is unknown."""
        user_index = self.engine.ids.users.get(user_id)
        return self.log_position.user_count if user_index is None else user_index
