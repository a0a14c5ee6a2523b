"""The shipped models, the on-disk cache of trained models, and the selection of training data."""

import hashlib
from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import encode_json
from spreadwatch.core.paths import ENGINE_PACKAGES, get_cache_directory, hash_sources
from spreadwatch.model.model import Model
from spreadwatch.queries.dataset import Incident

SHIPPED_MODEL_DIRECTORIES = {
    name: Path(__file__).parents[1] / name for name in ("starter", "multilingual")
}
STANCE_WEIGHTS_PATH = Path(__file__).parents[1] / "stance.safetensors"
STARTER_DIRECTORY = SHIPPED_MODEL_DIRECTORIES["starter"]
MIN_VERDICTS_PER_CLASS = 5  # training needs this many of rumour, and as many of non-rumour


def get_insufficient_data_reason(incidents: Sequence[Incident]) -> str | None:
    """Return why `incidents` have too few verdicts to train on, or None if they have enough."""
    labels = [
        bool(verdict.rumour) for incident in incidents for verdict in incident.verdicts.values()
    ]
    rumour_count, non_rumour_count = sum(labels), len(labels) - sum(labels)
    if min(rumour_count, non_rumour_count) >= MIN_VERDICTS_PER_CLASS:
        return None
    return (
        f"training needs {MIN_VERDICTS_PER_CLASS} verdicts of each kind,"
        f" but has {rumour_count} of rumour"
        f" and {non_rumour_count} of non-rumour"
    )


def select_training_incidents(
    incidents: Mapping[str, Incident], selected_names: Sequence[str], excluded_names: Sequence[str]
) -> list[Incident]:
    """Return the labelled incidents in `selected_names`, or all labelled ones if it is empty.

    Omit those in `excluded_names`, and any incident that shares a thread with one of them.
    """
    held_out_thread_ids = {
        thread_id for name in excluded_names for thread_id in incidents[name].thread_start_times
    }
    return select_disjoint_incidents(
        [incidents[name] for name in selected_names or incidents if name not in excluded_names],
        held_out_thread_ids,
    )


def select_disjoint_incidents(
    incidents: Sequence[Incident], thread_ids: Set[str]
) -> list[Incident]:
    """Return the `incidents` that have verdicts and contain none of the held-out `thread_ids`."""
    return [
        incident
        for incident in incidents
        if incident.verdicts and thread_ids.isdisjoint(incident.thread_start_times)
    ]


def load_or_train_model(
    incidents: Sequence[Incident], recipe: object, train_model: Callable[[], Model]
) -> Model:
    """Load the model cached for `incidents`, `recipe` and the current source code.

    On a cache miss, call `train_model` and save the model that it returns.
    """
    digest = hashlib.sha256(encode_json(recipe))
    for incident in incidents:
        labels = sorted(
            (thread_id, verdict.rumour, verdict.veracity or "")
            for thread_id, verdict in incident.verdicts.items()
        )
        digest.update(encode_json([incident.posts, labels]))
    digest.update(
        hash_sources(*ENGINE_PACKAGES, "queries", "training/fit").encode()
        + STANCE_WEIGHTS_PATH.read_bytes()
    )
    model_directory = get_cache_directory("models") / digest.hexdigest()[:24]
    try:
        return Model.load(model_directory)
    except SpreadwatchError:
        model = train_model()
        model.save(model_directory)
        return model
