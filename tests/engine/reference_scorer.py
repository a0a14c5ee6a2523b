"""Scores users with torch-geometric, on a graph and features that it derives from the events."""

from collections import Counter, defaultdict
from math import log1p, sqrt

import numpy as np
import torch

from spreadwatch.core.events import Post, Verdict
from spreadwatch.engine.engine import Engine
from spreadwatch.model.gcn import MAX_NEIGHBOURS
from spreadwatch.training.fit.network import Graph, Network


class ReferenceScorer:
    """Drives an engine, and reads only the text models' outputs for each post from it."""

    def __init__(self, model):
        self._engine, self._network = Engine("flood", model), Network.from_tensors(model.tensors)
        self._posts, self._verdicts, self._links, self._word_vectors = {}, {}, [], {}

    def score_batch(self, events):
        """Return the actual and the expected scores at the last row of `events`, by user."""
        engine, entry = self._engine, self._engine.process(events)
        for post_id, features in zip(entry.events.post_ids, entry.get_text_features(), strict=True):
            if features["has_known_words"]:
                self._word_vectors[post_id] = features["word_vector"] / 127
        for event in events:
            if isinstance(event, Verdict):
                self._add_verdict(event)
            elif isinstance(event, Post) and event.id not in self._posts:
                self._add_post(event)
        updates = entry.get_score_updates()
        updates = updates[updates["row"] == engine.log_position.row_count - 1]
        actual = {
            engine.ids.users.ids[user]: score for user, score in updates[["user", "score"]].tolist()
        }
        expected = self._compute_scores() if actual else {}
        return actual, {user_id: expected[user_id] for user_id in actual}

    def _add_verdict(self, verdict):
        previous = self._verdicts.get(verdict.thread_id)
        if not previous or verdict.created_at >= previous.created_at:
            self._verdicts[verdict.thread_id] = verdict

    def _add_post(self, post):
        """Add the links that `post` makes, and those of earlier replies that waited for it."""
        earlier_replies = [reply for reply in self._posts.values() if reply.id != reply.thread_id]
        if post.id == post.thread_id:
            for reply in reversed(earlier_replies):
                if reply.thread_id == post.id and self._get_parent_author(reply) != post.user_id:
                    self._add_link(reply.user_id, post.user_id)
        self._posts[post.id] = post
        if post.id != post.thread_id:
            self._add_link(post.user_id, self._get_thread_author(post.thread_id))
            self._add_parent_link(post)
        for reply in earlier_replies:
            if reply.parent_id == post.id and not reply.parent_user_id:
                self._add_parent_link(reply)

    def _get_author(self, post_id):
        return self._posts[post_id].user_id if post_id in self._posts else None

    def _get_thread_author(self, thread_id):
        root = self._posts.get(thread_id)
        return root.user_id if root and root.thread_id == thread_id else None

    def _get_parent_author(self, reply):
        return reply.parent_user_id or self._get_author(reply.parent_id)

    def _add_parent_link(self, reply):
        if (author := self._get_parent_author(reply)) != self._get_thread_author(reply.thread_id):
            self._add_link(reply.user_id, author)

    def _add_link(self, source, target):
        if target not in (None, source):
            self._links.append((source, target))

    def _compute_scores(self):
        posts_by_user, neighbours = defaultdict(list), defaultdict(list)
        for post in self._posts.values():
            posts_by_user[post.user_id].append(post)
        for source, target in self._links:
            neighbours[source].append(target)
            neighbours[target].append(source)
        indices = {user: index for index, user in enumerate(posts_by_user | neighbours)}
        in_degrees = Counter(target for _, target in self._links)
        features = [
            self._compute_features(posts_by_user[user], in_degrees[user] / max(len(self._links), 1))
            for user in indices
        ]
        edges = [
            (indices[neighbour], indices[user], 1 / min(len(linked_users), MAX_NEIGHBOURS))
            for user, linked_users in neighbours.items()
            for neighbour in linked_users[-MAX_NEIGHBOURS:]
        ]
        edge_columns = torch.tensor(edges, dtype=torch.float32).reshape(-1, 3).T
        graph = Graph(
            torch.tensor(features, dtype=torch.float32), edge_columns[:2].long(), edge_columns[2]
        )
        return dict(zip(indices, self._network(graph).sigmoid().tolist(), strict=True))

    def _compute_features(self, posts, received_share):
        """Return the features of the author of `posts`, who received that share of all links."""

        def get_latest(field):
            values = (getattr(post, field) for post in reversed(posts))
            return next((value for value in values if value is not None), None)

        followers, favourites, verified = map(get_latest, ("followers", "favourites", "verified"))
        post_weight = 1 / len(posts) if posts else 0
        verdicts = [self._verdicts[p.thread_id] for p in posts if p.thread_id in self._verdicts]
        unjudged_rows = [
            self._engine.ids.posts[p.id] for p in posts if p.thread_id not in self._verdicts
        ]
        probabilities = self._engine.state.posts["rumour_probability"][unjudged_rows]
        vectors = [self._word_vectors[post.id] for post in posts if post.id in self._word_vectors]
        return [
            0 if followers is None else log1p(followers) - 6,
            0 if favourites is None else log1p(favourites) - 6,
            0 if verified is None else verified - 0.1,
            float(followers is None),
            sqrt(received_share),
            float((probabilities - 0.5).sum()) * post_weight,
            sum(verdict.rumour - 0.5 for verdict in verdicts) * post_weight,
            len(verdicts) * post_weight,
            1 - sqrt(post_weight) if posts else 0,
            sum(post.id == post.thread_id for post in posts) * post_weight,
            *np.mean(vectors or [np.zeros(16)], axis=0).tolist(),
        ]
