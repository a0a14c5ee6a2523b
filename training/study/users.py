"""A finished incident in the paper's representation: users, features, labels and a graph."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spreadwatch.model.model import Model, make_blank_tensors
from spreadwatch.queries.dataset import Incident
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.queries.history.views import ReplyColumns
from spreadwatch.training.fit.labels import (
    MIN_SPREADER_INTENSITY,
    compute_intensities,
    label_posts_by_paper_rule,
    label_posts_by_thread,
)
from spreadwatch.training.fit.stance import load_stance_weights
from spreadwatch.training.fit.words import WORD2VEC_DIM, fit_word2vec, stem_texts

SCALAR_FEATURES = ("followers", "favourites", "verified", "user_imp")
FEATURE_GROUPS = {"user": slice(0, 3), "ego-network": slice(3, 4), "text": slice(4, None)}


@dataclass
class UserDataset:
    """An incident's users, with one entry for each user who has a post in a judged thread."""

    ids: list[str]
    roles: list[str | None]
    post_counts: np.ndarray
    # [users, 4 + WORD2VEC_DIM]: SCALAR_FEATURES, then the mean word vector; NaN where unknown.
    features: np.ndarray
    word_indices: list[list[int]]  # each user's words, as row indices of `word_vectors`
    word_vectors: np.ndarray
    intensity: dict[str, np.ndarray]  # by label rule
    thread_indices: list[list[int]]  # the thread of each of the user's posts, in order
    edges: np.ndarray  # [edges, 3]: a thread's author and a replier, in index order; reply count
    replies: ReplyColumns  # the engine's links, which also go to a post's parent

    def build_feature_frame(self) -> pd.DataFrame:
        """Return `features` as a frame with named columns, rounded to 8 decimals."""
        text_columns = (
            f"text_{index}" for index in range(self.features.shape[1] - len(SCALAR_FEATURES))
        )
        return pd.DataFrame(
            self.features.astype(float).round(8), columns=[*SCALAR_FEATURES, *text_columns]
        )

    def compute_labels(self, label_rule: str) -> np.ndarray:
        """Return whether each user is a spreader under `label_rule`, "thread" or "paper"."""
        return self.intensity[label_rule] >= MIN_SPREADER_INTENSITY

    @property
    def degree(self) -> np.ndarray:
        """Each user's number of distinct neighbours in `edges`."""
        return np.bincount(self.edges[:, :2].ravel(), minlength=len(self.ids))


def build_user_dataset(incident: Incident, seed: int) -> UserDataset:
    """Build the features, labels and reply graph of the labelled users of `incident`.

    As in the paper, Word2Vec is trained on all of the incident's text, and on no labels.
    """
    posts, stems = incident.posts, stem_texts([post.text for post in incident.posts])
    labels_by_rule = {
        "thread": label_posts_by_thread(incident),
        "paper": label_posts_by_paper_rule(incident, stems),
    }
    intensities_by_rule = {
        rule: compute_intensities(incident, labels) for rule, labels in labels_by_rule.items()
    }
    user_indices = {user_id: index for index, user_id in enumerate(intensities_by_rule["thread"])}
    vectors = fit_word2vec(stems, seed)
    row_by_stem = vectors.key_to_index

    tensors = make_blank_tensors() | {"stance": load_stance_weights([incident.name])}
    history = IncidentHistory(incident.name, Model.from_tensors(tensors, trained_on=[], groups=[]))
    batch_result = history.process_batch(posts)
    user_states = [batch_result.users.states[user_id] for user_id in user_indices]
    features = np.full((len(user_indices), len(SCALAR_FEATURES) + WORD2VEC_DIM), np.nan, np.float32)
    features[:, 3] = [
        state.replies_received / max(batch_result.totals.replies_received, 1)
        for state in user_states
    ]

    author_by_thread = {
        post.id: user_indices.get(post.user_id) for post in posts if post.id == post.thread_id
    }
    word_rows: defaultdict[int, list[int]] = defaultdict(list)
    thread_indices = {
        thread_id: index for index, thread_id in enumerate(incident.thread_start_times)
    }
    user_threads: list[list[int]] = [[] for _ in user_indices]
    edge_weights: Counter[tuple[int, int]] = Counter()
    for post, post_stems in zip(posts, stems, strict=True):
        if (user_index := user_indices.get(post.user_id)) is None:
            continue
        for column, profile_value in enumerate((post.followers, post.favourites, post.verified)):
            if profile_value is not None:
                features[user_index, column] = profile_value
        word_rows[user_index] += (row_by_stem[stem] for stem in post_stems if stem in row_by_stem)
        user_threads[user_index].append(thread_indices[post.thread_id])
        if (author_index := author_by_thread.get(post.thread_id)) not in (None, user_index):
            assert author_index is not None
            edge_weights[min(author_index, user_index), max(author_index, user_index)] += 1
    for user_index, rows in word_rows.items():
        features[user_index, FEATURE_GROUPS["text"]] = (
            vectors.vectors[rows].mean(0) if rows else np.nan
        )

    return UserDataset(
        list(user_indices),
        [state.role for state in user_states],
        np.array([state.posts for state in user_states]),
        features,
        [word_rows[user_index] for user_index in range(len(user_indices))],
        vectors.vectors,
        {
            rule: np.array([intensity_by_user[user_id] for user_id in user_indices])
            for rule, intensity_by_user in intensities_by_rule.items()
        },
        user_threads,
        np.array([(*endpoints, weight) for endpoints, weight in edge_weights.items()], int).reshape(
            -1, 3
        ),
        history.get_replies(),
    )
