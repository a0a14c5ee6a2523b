"""A straightforward implementation of the paper's scorer, from the same libraries."""

import json
import re
import time
from functools import cache

import numpy as np
import torch
from gensim.parsing.preprocessing import STOPWORDS
from nltk.stem import PorterStemmer

from spreadwatch.training.fit.geometric import GCNConv, k_hop_subgraph

_WORD_VECTOR_DIM = 300
_SCALAR_FEATURE_COUNT = 4
_HIDDEN_UNIT_COUNT = 32
_VOCABULARY_SIZE = 20_000
_BATCH_SIZE = 1000  # records
_NON_WORD_PATTERN = re.compile(r"https?://\S+|[^a-z0-9 ]")


class _BaselineModel(torch.nn.Module):
    """The paper's features and GCN. Random weights cost as much to run as trained ones."""

    def __init__(self) -> None:
        super().__init__()
        torch.set_num_threads(1)
        self.first, self.second = (
            GCNConv(_WORD_VECTOR_DIM + _SCALAR_FEATURE_COUNT, _HIDDEN_UNIT_COUNT),
            GCNConv(_HIDDEN_UNIT_COUNT, 1),
        )
        self.vectors = np.random.default_rng(0).standard_normal(
            (_VOCABULARY_SIZE, _WORD_VECTOR_DIM), np.float32
        )
        self.stem = cache(PorterStemmer().stem)

    def extract_features(self, post: dict) -> np.ndarray:
        """Return the mean word vector of `post`, followed by its scalar features."""
        words = _NON_WORD_PATTERN.sub(" ", post["text"].lower()).split()
        row_indices = [
            hash(self.stem(word)) % len(self.vectors) for word in words if word not in STOPWORDS
        ]
        profile = [post.get(name) or 0 for name in ("followers", "favourites", "verified")]
        return np.concatenate(
            [self.vectors[row_indices or [0]].mean(0), [*profile, 0]], dtype=np.float32
        )

    @torch.inference_mode()
    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x, edge_index).relu(), edge_index).sigmoid()


def measure_baseline_rate(records: list[bytes]) -> float:
    """Score the JSON `records` with the baseline, and return its throughput in posts a second.

    Each batch costs cached stemming, one `k_hop_subgraph` and one forward pass.
    """
    model, x = _BaselineModel(), torch.zeros(len(records), _WORD_VECTOR_DIM + _SCALAR_FEATURE_COUNT)
    user_indices: dict[str, int] = {}
    author_by_thread: dict[str, int] = {}
    edge_index, feature_rows = torch.zeros((2, 0), dtype=torch.long), x.numpy()
    start_time, post_count = time.perf_counter(), 0
    for start_index in range(0, len(records), _BATCH_SIZE):
        updated_users, links = [], []
        for post in map(json.loads, records[start_index : start_index + _BATCH_SIZE]):
            if post["type"] == "post":
                user_index = user_indices.setdefault(post["user_id"], len(user_indices))
                author_index = author_by_thread.setdefault(post["thread_id"], user_index)
                feature_rows[user_index] = model.extract_features(post)
                updated_users.append(user_index)
                links += [(user_index, author_index), (author_index, user_index)]
        if updated_users:
            edge_index = torch.cat([edge_index, torch.tensor(links).T], 1)
            nodes, subgraph_edges, _, _ = k_hop_subgraph(
                updated_users, 2, edge_index, True, len(user_indices)
            )
            model(x[nodes], subgraph_edges)
            post_count += len(updated_users)
    return post_count / (time.perf_counter() - start_time)
