"""Training of the prior of a thread's risk.

The prior reads only the root post's words, its author's profile and its similarity to recent
threads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from spreadwatch.engine.claims.risk import BASE_RUMOUR_RATE
from spreadwatch.model.model import Model, make_blank_tensors
from spreadwatch.model.text.features import CLAIM_WEIGHT_COUNT
from spreadwatch.model.text.vectors import extract_claim_vectors
from spreadwatch.queries.dataset import Incident
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.training.fit.linear import build_feature_matrix, fit_logistic_regression

_INVERSE_L2_PENALTY = 0.4
_MIN_INCIDENTS_PER_FEATURE = 2
_MIN_BASE_RATE, _MAX_BASE_RATE = 0.05, 0.95


class ClaimDataset(NamedTuple):
    """The features, label and text of the root post of each judged thread in one incident."""

    features: csr_array
    labels: np.ndarray
    texts: list[str]

    @classmethod
    def from_incident(cls, incident: Incident) -> ClaimDataset:
        """Replay the posts of `incident`, and collect the root posts of its judged threads."""
        history = IncidentHistory(
            incident.name, Model.from_tensors(make_blank_tensors(), trained_on=[], groups=[])
        )
        history.process(incident.posts)
        judged_threads = filter(None, map(history.get_thread, incident.verdicts))
        recent_similarities = {
            thread.opening_post_id: thread.recent_similarity for thread in judged_threads
        }
        root_posts = [post for post in incident.posts if post.id in recent_similarities]
        vectors = extract_claim_vectors(
            root_posts, [recent_similarities[post.id] for post in root_posts]
        )
        labels = np.array([incident.verdicts[post.thread_id].rumour for post in root_posts], bool)
        return cls(
            build_feature_matrix(vectors, CLAIM_WEIGHT_COUNT),
            labels,
            [post.text for post in root_posts],
        )

    def with_columns(self, columns: np.ndarray) -> ClaimDataset:
        """Return a copy with the dense `columns` appended to `features`."""
        return self._replace(features=hstack([self.features, csr_array(columns)], "csr"))


def fit_claim_weights(datasets: Sequence[ClaimDataset], feature_count: int) -> np.ndarray:
    """Fit `feature_count` claim weights on `datasets`, which has one item for each incident.

    So that the weights generalise to a new incident, a feature is used only if two incidents have
    it, and every incident is reweighted to the same base rate of rumours. Otherwise place names
    would be proxies for an incident's own base rate.
    """
    if not datasets:
        return np.zeros(feature_count, np.float32)
    incident_counts = sum(
        np.bincount(dataset.features.indices, minlength=feature_count) > 0 for dataset in datasets
    )
    return fit_logistic_regression(
        vstack([dataset.features for dataset in datasets], "csr"),
        np.concatenate([dataset.labels for dataset in datasets]),
        np.asarray(incident_counts) >= min(_MIN_INCIDENTS_PER_FEATURE, len(datasets)),
        inverse_penalty=_INVERSE_L2_PENALTY,
        sample_weights=np.concatenate(
            [compute_base_rate_weights(dataset.labels) for dataset in datasets]
        ),
    )


def compute_base_rate_weights(labels: np.ndarray) -> np.ndarray:
    """Return sample weights that shift the base rate of `labels` to that of an unknown incident.

    One incident's base rate does not predict the next one's.
    """
    base_rate = np.clip(labels.sum() / max(len(labels), 1), _MIN_BASE_RATE, _MAX_BASE_RATE)
    return np.where(labels, BASE_RUMOUR_RATE / base_rate, (1 - BASE_RUMOUR_RATE) / (1 - base_rate))
