"""The GCN in torch-geometric, and its training. `spreadwatch.model.gcn` states the formula."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from spreadwatch.model.gcn import HIDDEN_UNIT_COUNT
from spreadwatch.model.model import Tensors, pad_feature_tensors
from spreadwatch.model.user_features.table import COLUMNS_BY_GROUP, FEATURE_COUNT, GROUP_BY_COLUMN
from spreadwatch.training.fit.geometric import GraphConv

_BATCH_SIZE = 2048
_WEIGHT_DECAY = 0.002
_MIN_STANDARD_DEVIATION = 0.02  # bounds the scale of a feature that is nearly constant
# The torch parameter that holds each of a model's GCN tensors.
_PARAMETER_PATHS = {
    "own1": "first.lin_root.weight",
    "near1": "first.lin_rel.weight",
    "bias1": "first.lin_rel.bias",
    "own2": "second.lin_root.weight",
    "near2": "second.lin_rel.weight",
    "bias2": "second.lin_rel.bias",
}


class Examples(NamedTuple):
    """Point-in-time GCN inputs, each with its user's label and a sample weight."""

    inputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def with_unit_weights(cls, inputs: np.ndarray, labels: np.ndarray) -> Examples:
        """Return examples that all have a sample weight of 1."""
        return cls(inputs, labels, np.ones(len(labels)))

    def select_subset(self, mask: np.ndarray) -> Examples:
        """Return the examples for which `mask` is true."""
        return Examples(*(column.compress(mask) for column in self))


class Graph(NamedTuple):
    """A batch of neighbourhoods in torch-geometric's format."""

    x: Tensor  # [nodes, FEATURES], before standardising
    edge_index: Tensor  # [2, edges], from a neighbour to a user
    edge_weight: Tensor  # a user's weights sum to 1


def build_graph(inputs: np.ndarray) -> Graph:
    """Convert the neighbourhoods in `inputs` to a graph of disjoint trees.

    The first `len(inputs)` nodes are the users. Each neighbour has one child node, which holds the
    mean of that neighbour's own neighbours, since the first layer reads only that mean.
    """
    user_count = len(inputs)
    user_indices, node_indices = np.nonzero(
        np.arange(1, inputs["edge_weight"].shape[1]) < inputs["node_count"][:, None]
    )
    node_indices += 1
    neighbour_indices = user_count + np.arange(len(user_indices))
    x = np.concatenate(
        [
            inputs["node_features"][:, 0],
            inputs["node_features"][user_indices, node_indices],
            inputs["neighbour_mean"][user_indices, node_indices],
        ]
    )
    edge_index = np.hstack(
        [
            [neighbour_indices, user_indices],
            [neighbour_indices + len(user_indices), neighbour_indices],
        ]
    )
    edge_weight = np.concatenate(
        [inputs["edge_weight"][user_indices, node_indices], np.ones(len(user_indices), np.float32)]
    )
    return Graph(*map(torch.from_numpy, (x, edge_index, edge_weight)))


class Network(torch.nn.Module):
    """The trainable GCN: feature standardisation, then two `GraphConv` layers."""

    def __init__(self) -> None:
        super().__init__()
        self.centre, self.scale = torch.zeros(FEATURE_COUNT), torch.ones(FEATURE_COUNT)
        self.first, self.second = (
            GraphConv(FEATURE_COUNT, HIDDEN_UNIT_COUNT),
            GraphConv(HIDDEN_UNIT_COUNT, 1),
        )

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Network:
        """Build a network with a copy of the GCN weights and standardisation in `tensors`."""
        network, tensors = cls(), pad_feature_tensors(tensors)
        network.centre, network.scale = (
            torch.tensor(tensors[name]) for name in ("centre", "scale")
        )
        for name, path in _PARAMETER_PATHS.items():
            parameter = network.get_parameter(path)
            parameter.data.copy_(torch.tensor(tensors[name].T).view_as(parameter))
        return network

    def to_tensors(self) -> dict[str, np.ndarray]:
        """Return a copy of the weights and standardisation, named and shaped as in a model."""
        tensors = {
            name: self.get_parameter(path).detach() for name, path in _PARAMETER_PATHS.items()
        }
        tensors |= {"centre": self.centre, "scale": self.scale}
        return {
            name: np.atleast_1d(tensor.numpy().T.squeeze()).copy()
            for name, tensor in tensors.items()
        }

    def forward(self, graph: Graph) -> Tensor:
        """Return the logit of each node in `graph`."""
        x = (graph.x - self.centre) * self.scale
        hidden = self.first(x, graph.edge_index, graph.edge_weight).relu()
        return self.second(hidden, graph.edge_index, graph.edge_weight).squeeze(1)

    def fit_standardisation(self, inputs: np.ndarray, groups: Collection[str]) -> None:
        """Set `centre` and `scale` from the users in `inputs`, with scale 0 outside `groups`."""
        x = torch.from_numpy(inputs["node_features"][:, 0].copy())
        self.centre, self.scale = x.mean(0), torch.zeros(FEATURE_COUNT)
        self.centre[torch.tensor([not group.is_centred for group in GROUP_BY_COLUMN])] = 0
        for group in groups:
            columns = list(COLUMNS_BY_GROUP[group])
            self.scale[columns] = 1 / x[:, columns].std(0, correction=0).clamp(
                min=_MIN_STANDARD_DEVIATION
            )

    def predict_logits(self, inputs: np.ndarray) -> np.ndarray:
        """Return the logit of the user of each neighbourhood in `inputs`."""
        with torch.no_grad():
            return self(build_graph(inputs))[: len(inputs)].numpy()

    def compute_metrics(self, inputs: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        """Return the ROC AUC and the mean log loss on `inputs` and `labels`."""
        logits = self.predict_logits(inputs)
        loss = np.logaddexp(0, np.where(labels, -logits, logits)).mean()
        return float(roc_auc_score(labels, logits)), float(loss)

    def disable_neighbour_weights(self) -> None:
        """Set the neighbour weights of both layers to zero, and freeze them."""
        for layer in self.first, self.second:
            layer.lin_rel.weight.requires_grad_(False).zero_()

    def fit(
        self,
        examples: Examples,
        step_count: int,
        learning_rate: float,
        neighbour_weight_decay: float,
    ) -> None:
        """Run `step_count` Adam steps over fixed, shuffled batches of `examples`.

        `learning_rate` decays linearly to zero. `neighbour_weight_decay` applies to the neighbour
        weights, unless they are tied to the root weights.
        """
        inputs, labels, weights = examples
        order = torch.randperm(len(inputs)).numpy()
        labels_and_weights = torch.tensor(np.array([labels, weights], np.float32))
        batch_indices = np.array_split(order, -(-len(order) // _BATCH_SIZE))[:step_count]
        batches = [
            (build_graph(inputs.take(indices)), labels_and_weights[:, indices])
            for indices in batch_indices
        ]
        neighbour_parameters = {self.first.lin_rel.weight, self.second.lin_rel.weight} - {
            self.first.lin_root.weight,
            self.second.lin_root.weight,
        }
        parameter_groups = [
            {
                "params": [parameter],
                "weight_decay": neighbour_weight_decay
                if parameter in neighbour_parameters
                else _WEIGHT_DECAY,
            }
            for parameter in self.parameters()
        ]
        optimiser = torch.optim.Adam(parameter_groups)
        for step in range(step_count):
            graph, (batch_labels, batch_weights) = batches[step % len(batches)]
            for group in optimiser.param_groups:
                group["lr"] = learning_rate * (1 - step / step_count)
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(
                self(graph)[: len(batch_labels)], batch_labels, batch_weights
            ).backward()
            optimiser.step()


def seed_torch(seed: int) -> None:
    """Seed torch with `seed`, and limit it to one thread.

    One thread gives the same weights on every run, and is as fast as several at this model size.
    """
    torch.set_num_threads(1)
    torch.manual_seed(seed)
