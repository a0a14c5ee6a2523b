"""The GCN's forward pass for one user.

Let x be the standardised features [FEATURE_COUNT], h the hidden layer [HIDDEN_UNIT_COUNT], and N(u)
the neighbours on u's latest `MAX_NEIGHBOURS` links (a neighbour counts once for each link):

    h(u)     = relu(x(u) own1 + mean(x(v) for v in N(u)) near1 + bias1)
    score(u) = sigmoid(h(u) own2 + mean(h(v) for v in N(u)) near2 + bias2)

This is two torch-geometric `GraphConv` layers; `spreadwatch.training.fit.network` holds that form.
"""

import numpy as np

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc, make_struct_dtype, sigmoid
from spreadwatch.model.user_features.table import FEATURE_COUNT

HIDDEN_UNIT_COUNT = 32
MAX_NEIGHBOURS = 8  # the GCN reads this many of a user's latest links
# The field names are stored tensor names. `own` weights apply to a node's own input, and `near`
# weights to the mean of its neighbours' inputs. A feature is standardised as
# (feature - centre) * scale, and its `scale` is 0 if the model does not use it.
GCN_WEIGHTS = make_struct_dtype(
    own1=f"({FEATURE_COUNT},{HIDDEN_UNIT_COUNT})f4",
    near1=f"({FEATURE_COUNT},{HIDDEN_UNIT_COUNT})f4",
    bias1=f"({HIDDEN_UNIT_COUNT},)f4",
    own2=f"({HIDDEN_UNIT_COUNT},)f4",
    near2=f"({HIDDEN_UNIT_COUNT},)f4",
    bias2="(1,)f4",
    centre=f"({FEATURE_COUNT},)f4",
    scale=f"({FEATURE_COUNT},)f4",
)

# All inputs of one user's score. Node 0 is the user, and the rest are distinct neighbours.
_MAX_NODES = 1 + MAX_NEIGHBOURS
NEIGHBOURHOOD = make_struct_dtype(
    node_features=f"({_MAX_NODES},{FEATURE_COUNT})f4",  # standardised
    neighbour_mean=f"({_MAX_NODES},{FEATURE_COUNT})f4",  # over each node's own neighbours
    hidden=f"({HIDDEN_UNIT_COUNT},)f4",  # scratch: one node's hidden layer
    logit_terms=f"({HIDDEN_UNIT_COUNT},)f4",  # scratch: each hidden unit's term in the logit
    edge_weight=f"({_MAX_NODES},)f4",  # each neighbour's fraction of the user's latest links
    node_users=f"({_MAX_NODES},)i4",  # each node's user index; undefined from `node_count` on
    node_count="i4",
    row="i4",  # the row that caused the score update
    sample_key="f8",  # in [0, 1); the record is sampled at any sampling rate above this
)


@jit_inline
def get_feature_range(weights: Record) -> tuple[int, int]:
    """Return the smallest range (start, stop) that contains every feature with a non-zero scale.

    A feature outside it has no effect on the score, and reading it would cost a memory access.
    """
    start, stop = 0, FEATURE_COUNT
    while start < stop and not weights.scale[start]:
        start += 1
    while start < stop and not weights.scale[stop - 1]:
        stop -= 1
    return start, stop


@jit_no_alloc
def forward(inputs: Record, weights: Record) -> float:
    """Return the score of node 0 of the `NEIGHBOURHOOD` record `inputs`.

    `weights` is a `GCN_WEIGHTS` record. The scratch fields of `inputs` are overwritten.
    """
    hidden, logit_terms = inputs.hidden, inputs.logit_terms
    start, stop = get_feature_range(weights)
    logit_terms[:] = 0
    for node in range(inputs.node_count):
        for unit in range(HIDDEN_UNIT_COUNT):
            hidden[unit] = weights.bias1[unit]
        for i in range(start, stop):
            if weights.scale[i]:  # 0 for a feature that the model does not use
                node_feature = inputs.node_features[node, i]
                neighbour_mean = inputs.neighbour_mean[node, i]
                for unit in range(HIDDEN_UNIT_COUNT):
                    hidden[unit] += (
                        node_feature * weights.own1[i, unit]
                        + neighbour_mean * weights.near1[i, unit]
                    )
        output_weights = weights.near2 if node else weights.own2
        edge_weight = inputs.edge_weight[node] if node else np.float32(1)
        for unit in range(HIDDEN_UNIT_COUNT):
            logit_terms[unit] += (
                max(hidden[unit], np.float32(0)) * output_weights[unit] * edge_weight
            )
    logit = weights.bias2[0]
    for term in logit_terms:
        logit += term
    return sigmoid(logit)
