"""How few alerts cover how much of the rumours' spread, and how well the rankings predict it.

A rumour thread here is one that was judged a rumour and did not prove true.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cached_property

from spreadwatch.core.events import Post
from spreadwatch.engine.results import UNRANKED, UserSnapshot
from spreadwatch.log.handles import HandleIndex
from spreadwatch.queries.dataset import Incident
from spreadwatch.training.report import Row, compute_ratio

TOP_COUNTS = 10, 50, 250
MIN_RANKED_REPOSTS = 100  # with fewer rumour reposts, the rankings are not measured


class RumourSpread:
    """The rumour threads of `incident` and their reposts, by its final verdicts."""

    def __init__(self, incident: Incident) -> None:
        self._incident = incident
        self._thread_ids = {
            thread_id
            for thread_id, verdict in incident.verdicts.items()
            if verdict.rumour and verdict.veracity != "true"
        }
        self._posts = [post for post in incident.posts if post.thread_id in self._thread_ids]
        self._reposts = [post for post in self._posts if post.repost]

    @cached_property
    def split_time(self) -> datetime | None:
        """The start of the median rumour thread, or None if there are too few reposts to rank."""
        if len(self._reposts) < MIN_RANKED_REPOSTS:
            return None
        start_times = sorted(map(self._incident.thread_start_times.__getitem__, self._thread_ids))
        return start_times[len(start_times) // 2]

    def build_load_rows(self, alerted_ids_by_model: Mapping[str, Collection[str]]) -> list[Row]:
        """Return the load and coverage of each model's alerted users, and of two baselines."""
        drawn_counts = self._count_drawn_reposts(self._reposts)
        root_reposts = [post for post in self._reposts if post.parent_id in (None, post.thread_id)]
        originator_ids = {post.user_id for post in self._posts if post.id == post.thread_id}
        originator_ids.update(self._count_drawn_reposts(root_reposts))
        baselines = {
            "originators, in hindsight": originator_ids,
            "all who passed it on": originator_ids | {post.user_id for post in self._reposts},
        }
        return [
            {
                "incident": self._incident.name,
                "model": name,
                "rumour_threads": len(self._thread_ids),
                "rumour_reposts": len(self._reposts),
                "alerted": len(user_ids),
                "load": len(user_ids) / len(self._thread_ids),
                "coverage": compute_ratio(
                    sum(map(drawn_counts.__getitem__, user_ids)), len(self._reposts)
                ),
                "originators_alerted": compute_ratio(
                    len(originator_ids.intersection(user_ids)), len(originator_ids)
                ),
            }
            for name, user_ids in {**alerted_ids_by_model, **baselines}.items()
            if self._thread_ids
        ]

    def build_ranking_rows(self, rankings: Mapping[str, Sequence[str]]) -> list[Row]:
        """Return the share of the reposts from `split_time` on that each ranking's top drew."""
        if not self.split_time:
            return []
        later_reposts = [post for post in self._reposts if post.created_at >= self.split_time]
        drawn_counts = self._count_drawn_reposts(later_reposts)
        best_ids = [user_id for user_id, _ in drawn_counts.most_common(max(TOP_COUNTS))]
        return [
            {"incident": self._incident.name, "ranking": name, "later_reposts": len(later_reposts)}
            | {
                f"top_{count}": compute_ratio(
                    sum(map(drawn_counts.__getitem__, user_ids[:count])), len(later_reposts)
                )
                for count in TOP_COUNTS
            }
            for name, user_ids in {**rankings, "best possible": best_ids}.items()
        ]

    def _count_drawn_reposts(self, reposts: Sequence[Post]) -> Counter[str]:
        """Return the number of `reposts` by the author of their parent, where that is known."""
        authors, handles = {post.id: post.user_id for post in self._posts}, HandleIndex()
        parent_authors = (
            authors.get(post.parent_id or post.thread_id) or handles.find_parent_user_id(post)
            for post in reposts
        )
        return Counter(filter(None, parent_authors))


def select_top_users(users: UserSnapshot) -> dict[str, list[str]]:
    """Return the first user ids of the engine's rankings, and of one by rumour posts, by name."""
    sort_keys: dict[str, Mapping[str, float]] = {
        "reposts": users.ranks.get("reposts", {}),
        "h-index": users.ranks.get("h-index", {}),
        "score": users.ranks["score"],
        "rumour posts": {user_id: user.spread for user_id, user in users.states.items()},
    }
    return {
        name: [
            user_id
            for user_id in heapq.nlargest(max(TOP_COUNTS), keys, keys.__getitem__)
            if keys[user_id] != UNRANKED
        ]
        for name, keys in sort_keys.items()
    }
