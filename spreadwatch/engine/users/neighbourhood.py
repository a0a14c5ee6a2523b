"""Gathers the GCN's inputs for one user from the engine's state."""

import math

import numpy as np

from spreadwatch.core.jit import Record, jit_inline
from spreadwatch.engine.state import EngineState
from spreadwatch.model.gcn import MAX_NEIGHBOURS, get_feature_range
from spreadwatch.model.user_features.table import COLUMNS_BY_GROUP

_IMPORTANCE_COLUMN = COLUMNS_BY_GROUP["importance"].start


@jit_inline
def gather_neighbourhood(
    state: EngineState, weights: Record, user_index: int, inputs: Record
) -> None:
    """Fill `inputs` with the current two-hop neighbourhood of user `user_index`, standardised."""
    user = state.users[user_index]
    link_count = min(user.link_count, MAX_NEIGHBOURS)
    inputs.node_users[0], inputs.node_count = user_index, 1
    for link_index in range(link_count):
        node_index = 1
        while (
            node_index < inputs.node_count
            and inputs.node_users[node_index] != user.recent_neighbours[link_index]
        ):
            node_index += 1
        if node_index == inputs.node_count:
            inputs.node_users[node_index] = user.recent_neighbours[link_index]
            inputs.edge_weight[node_index] = 0
            inputs.node_count += 1
        inputs.edge_weight[node_index] += 1 / link_count

    feature_start, feature_stop = get_feature_range(weights)
    features = state.user_features
    importance_scale = np.float32(1 / math.sqrt(max(state.totals[0].replies_received, 1)))
    for node_index in range(inputs.node_count):
        node = state.users[inputs.node_users[node_index]]
        link_count = min(node.link_count, MAX_NEIGHBOURS)
        for i in range(feature_start, feature_stop):
            scale = importance_scale if i == _IMPORTANCE_COLUMN else np.float32(1)
            neighbour_sum = np.float32(0)
            for link_index in range(link_count):
                neighbour_sum += features[node.recent_neighbours[link_index], i]
            mean = (
                neighbour_sum * scale / np.float32(link_count) if link_count else weights.centre[i]
            )
            own_feature = features[inputs.node_users[node_index], i] * scale
            centred_feature = own_feature - weights.centre[i]
            inputs.node_features[node_index, i] = centred_feature * weights.scale[i]
            inputs.neighbour_mean[node_index, i] = (mean - weights.centre[i]) * weights.scale[i]
