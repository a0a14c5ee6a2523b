"""The refresh of the GCN, on one incident's point-in-time user features."""

from spreadwatch.model.model import Model
from spreadwatch.queries.sampler import Samples
from spreadwatch.training.fit.network import Examples, Network, seed_torch
from spreadwatch.training.refresh.gate import PromotionGate, WeightUpdate, has_both_classes

_STEP_COUNT, _LEARNING_RATE = 40, 0.03
_MIN_AUC_GAIN = 0.01
_NEIGHBOUR_WEIGHT_DECAY = 0.002  # within one incident, neighbours need no extra penalty


def refresh_network(
    samples: Samples,
    initial_model: Model,
    current_model: Model,
    cutoff_row: int,
    use_graph: bool = True,
) -> WeightUpdate | None:
    """Refit the GCN of `initial_model`; return the update, or None unless it beats `current_model`.

    Fit on the `samples` whose labels date from before `cutoff_row`, and validate on the threads
    that opened from that row on. If `use_graph` is false, the neighbour weights stay at zero.
    """
    # A user whose counts include a validation verdict would leak that verdict into the fit.
    train_mask = samples.is_labelled & (samples.last_update_rows < cutoff_row)
    validation_mask = samples.is_pre_verdict_post & (samples.opening_rows >= cutoff_row)
    inputs, labels = samples.neighbourhoods, samples.is_spreader
    if not has_both_classes(labels[train_mask], labels[validation_mask]):
        return None
    seed_torch(0)
    network, validation_inputs = (
        Network.from_tensors(initial_model.tensors),
        inputs.compress(validation_mask),
    )
    if not use_graph:
        network.disable_neighbour_weights()
    initial_tensors = network.to_tensors()
    network.fit(
        Examples.with_unit_weights(inputs, labels).select_subset(train_mask),
        _STEP_COUNT,
        _LEARNING_RATE,
        _NEIGHBOUR_WEIGHT_DECAY,
    )
    gate = PromotionGate(
        lambda tensors: Network.from_tensors(tensors).predict_logits(validation_inputs),
        labels[validation_mask],
        samples.claim_indices[validation_mask],
        _MIN_AUC_GAIN,
    )
    return gate.select_update(initial_tensors, network.to_tensors(), current_model.tensors)
