import shutil

import numpy as np
import pytest

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.engine.engine import Engine
from spreadwatch.model.model import Model
from spreadwatch.model.user_features.table import COLUMNS_BY_GROUP, FEATURE_COUNT, GROUPS
from spreadwatch.replay.generated import generate_incident


def test_a_saved_model_loads_unchanged(model, model_dir):
    loaded_model = Model.load(model_dir)
    assert sorted(path.name for path in model_dir.iterdir()) == [
        "model.json",
        "weights.safetensors",
    ]
    assert loaded_model.card == model.card
    assert loaded_model.gcn_weights == model.gcn_weights
    assert loaded_model.card.trained_on == ["generated-101", "generated-102", "generated-103"]


def test_a_model_recognises_its_training_threads_under_any_incident_name(model):
    assert model.was_trained_on_threads(
        generate_incident(3000, 101, name="renamed").thread_start_times
    )
    assert not model.was_trained_on_threads(generate_incident(3000, 1).thread_start_times)


@pytest.mark.parametrize(
    ("file_name", "corrupt_content", "expected_error"),
    [
        ("weights.safetensors", lambda content: content[:1000], "damaged"),
        ("weights.safetensors", lambda content: content[:-9] + b"\1" + content[-8:], "damaged"),
        ("model.json", lambda content: content[:20], "truncated"),
        ("model.json", lambda content: content.replace(b'"format": 1', b'"format": 2'), "format 2"),
    ],
)
def test_a_corrupt_model_is_rejected(
    model_dir, tmp_path, file_name, corrupt_content, expected_error
):
    directory = shutil.copytree(model_dir, tmp_path / "model")
    (directory / file_name).write_bytes(corrupt_content((directory / file_name).read_bytes()))
    with pytest.raises(SpreadwatchError, match=expected_error):
        Model.load(directory)


@pytest.mark.parametrize("tensor_name", ["claim", "vectors"])
def test_tensors_that_compiled_code_would_overrun_are_rejected(model, tensor_name):
    tensors = dict(model.tensors) | {tensor_name: np.array(model.tensors[tensor_name][:2])}
    with pytest.raises(ValueError, match="damaged"):
        Model.deserialize(Model.from_tensors(tensors, trained_on=[], groups=[]).serialize())


def test_a_model_is_saved_to_a_directory_that_is_given_as_a_string(model, tmp_path):
    model.save(str(tmp_path / "model"))
    assert Model.load(tmp_path / "model").version == model.version


def test_a_model_from_before_the_last_feature_group_scores_as_if_it_ignored_that_group(model):
    column_count = COLUMNS_BY_GROUP[GROUPS[-1].name].start
    truncated_tensors = {
        name: model.tensors[name][:column_count] for name in ("own1", "near1", "centre", "scale")
    }
    scale = np.where(np.arange(FEATURE_COUNT) < column_count, model.tensors["scale"], 0)
    old_model, expected_model = (
        Model.from_tensors(dict(model.tensors) | tensors, trained_on=[], groups=[])
        for tensors in (truncated_tensors, {"scale": scale})
    )
    events = generate_incident(300, 1, "flood").events()
    actual, expected = (
        Engine("flood", candidate).process(events).model_outputs.score_updates
        for candidate in (Model.deserialize(old_model.serialize()), expected_model)
    )
    assert actual == expected
