"""A model, which is stored as a directory with `model.json` and `weights.safetensors`."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.paths import atomic_write
from spreadwatch.log.schema import WORD_VECTOR_DIM
from spreadwatch.model.card import MODEL_FORMAT, ModelCard, SerializedModel
from spreadwatch.model.claim_weights import (
    DEFAULT_GROUPING_WEIGHTS,
    PAIR_FEATURE_NAMES,
    ClaimWeights,
)
from spreadwatch.model.gcn import GCN_WEIGHTS
from spreadwatch.model.text.encoder import Encoder, TensorShapes, get_encoder_class
from spreadwatch.model.text.features import (
    CLAIM_WEIGHT_COUNT,
    RECENT_SIMILARITY_INDEX,
    STANCE_WEIGHT_COUNT,
)
from spreadwatch.model.text.phrases import load_phrase_table
from spreadwatch.model.text.tokens import build_token_table
from spreadwatch.model.user_features.table import FEATURE_COUNT

# The features of a log from an earlier version are extracted again from its texts.
TEXT_EXTRACTION_VERSION = 3
_VERSION_HEX_DIGITS = 12
CARD_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
Tensors = Mapping[str, np.ndarray]

# Compiled code checks no bounds, so every shape is checked here. None is any length.
_GCN_SHAPES: TensorShapes = {
    name: (np.float32, GCN_WEIGHTS[name].shape) for name in GCN_WEIGHTS.names or ()
}
_FEATURE_TENSORS = "own1", "near1", "centre", "scale"  # their first axis is the user feature
_REQUIRED_SHAPES: TensorShapes = _GCN_SHAPES | {
    "words": (np.uint64, (None,)),  # the hash of each known word
    "stems": (np.int32, (None,)),  # the row in `vectors` of each word's stem
    "vectors": (np.float32, (None, WORD_VECTOR_DIM)),
    "claim": (np.float32, (CLAIM_WEIGHT_COUNT,)),
    "stance": (np.float32, (2, STANCE_WEIGHT_COUNT)),
    "threads": (np.uint64, (None,)),  # the hash of each thread id whose label it was trained on
}
# The claim weights that refreshes fit: for a thread's rumour probability, and for its risk.
_REFRESH_SHAPES: TensorShapes = {"learnt": (np.float16, (2, CLAIM_WEIGHT_COUNT))}
_OPTIONAL_SHAPES: TensorShapes = _REFRESH_SHAPES | {
    "grouping": (np.float32, (len(PAIR_FEATURE_NAMES),))
}


class TextTables(NamedTuple):
    """The arrays from which compiled code extracts a post's text features."""

    vocabulary: np.ndarray  # token table from a word to its stem's row in `word_vectors`, plus one
    word_vectors: np.ndarray  # [stems, WORD_VECTOR_DIM]
    stance_weights: np.ndarray  # [2, STANCE_WEIGHT_COUNT]: for denial, and for questioning
    phrases: np.ndarray  # from `load_phrase_table`


class Model:
    """A trained model: its card, and its tensors by name."""

    def __init__(self, card: ModelCard, tensors: Tensors) -> None:
        self.card, self.tensors = card, tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors, **card_fields: object) -> Model:
        """Create a model from `tensors` and `card_fields`, and compute its version.

        Tensors are converted to their stored dtypes, and those with unknown names are dropped.
        """
        card = msgspec.convert({"format": MODEL_FORMAT, "version": "", **card_fields}, ModelCard)
        shapes = _get_tensor_shapes(card, tensors).items()
        tensors = {name: np.ascontiguousarray(tensors[name], dtype) for name, (dtype, _) in shapes}
        card.version = _compute_version(card, tensors)
        return cls(card, tensors)

    @property
    def version(self) -> str:
        return self.card.version

    @property
    def base_version(self) -> str:
        """The version of this model's base model, or its own version if it is not a refresh."""
        return self.card.base or self.version

    @property
    def extractor_version(self) -> str:
        """An id that is equal for models that extract the same features from a text."""
        return f"{self.base_version}/{TEXT_EXTRACTION_VERSION}"

    @cached_property
    def encoder(self) -> Encoder:
        """The encoder of root posts. It loads on first use, since a restore needs none."""
        return get_encoder_class(self.card.encoder)(self.tensors, self.card.encoder_source)

    def load_encoder(self) -> None:
        """Load the encoder now. Raises `SpreadwatchError` if this process cannot load it."""
        _ = self.encoder

    @cached_property
    def text_tables(self) -> TextTables:
        tensors = self.tensors
        vocabulary = build_token_table(tensors["words"], tensors["stems"] + 1)
        return TextTables(vocabulary, tensors["vectors"], tensors["stance"], load_phrase_table())

    @cached_property
    def claim_weights(self) -> ClaimWeights:
        grouping = self.tensors.get(
            "grouping", DEFAULT_GROUPING_WEIGHTS[int(bool(self.card.encoder_source))]
        )
        return ClaimWeights(self.tensors["claim"][RECENT_SIMILARITY_INDEX], grouping.copy())

    @cached_property
    def gcn_weights(self) -> np.ndarray:
        """The GCN's tensors, as an array of one `GCN_WEIGHTS` record."""
        weights, tensors = np.zeros(1, GCN_WEIGHTS), pad_feature_tensors(self.tensors)
        for name in _GCN_SHAPES:
            weights[name] = tensors[name]
        return weights

    def was_trained_on_threads(self, thread_ids: Iterable[str]) -> bool:
        """Return whether it was trained on the label of any of `thread_ids`, in any incident."""
        return not self._training_thread_hashes.isdisjoint(hash_thread_ids(thread_ids))

    @cached_property
    def _training_thread_hashes(self) -> frozenset[int]:
        return frozenset(self.tensors["threads"].tolist())

    def serialize(self) -> SerializedModel:
        """Serialise the model. A refreshed model omits the tensors that it shares with its base."""
        stored_names = _GCN_SHAPES | _REFRESH_SHAPES if self.card.base else self.tensors
        names = self.tensors.keys() & stored_names
        return SerializedModel(
            self.card, safetensors.numpy.save({name: self.tensors[name] for name in names})
        )

    @classmethod
    def deserialize(cls, serialized: SerializedModel, base: Model | None = None) -> Model:
        """Deserialise and validate `serialized`, taking the tensors that it omits from `base`.

        Raises `ValueError` with the cause if it is corrupt, or has an unsupported format.
        """
        if serialized.card.format != MODEL_FORMAT:
            raise ValueError(
                f"it has format {serialized.card.format}, and this release reads {MODEL_FORMAT}"
            )
        try:
            tensors = dict(base.tensors if base else {}) | safetensors.numpy.load(
                serialized.weights
            )
        except (SafetensorError, KeyError) as error:
            raise ValueError(f"{WEIGHTS_FILE} is damaged ({error})") from None
        _validate_tensors(serialized.card, pad_feature_tensors(tensors))
        if _compute_version(serialized.card, tensors) != serialized.card.version:
            raise ValueError("its content does not match its version, so it is damaged")
        return cls(serialized.card, tensors)

    def save(self, folder: str | Path) -> None:
        """Write the model's two files to the directory `folder`, which is created if necessary."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(folder / CARD_FILE) as card_path:
            card_path.write_bytes(msgspec.json.format(msgspec.json.encode(self.card)) + b"\n")
            with atomic_write(folder / WEIGHTS_FILE) as weights_path:
                weights_path.write_bytes(self.serialize().weights)

    @classmethod
    def load(cls, directory: Path) -> Model:
        """Read the model in `directory`. Raises `SpreadwatchError` if it is missing or corrupt."""
        try:
            card = msgspec.json.decode(
                (directory / CARD_FILE).read_text("utf-8-sig"), type=ModelCard
            )
            return cls.deserialize(SerializedModel(card, (directory / WEIGHTS_FILE).read_bytes()))
        except (OSError, ValueError) as error:
            raise SpreadwatchError(f"cannot load the model in {directory}: {error}") from None


def make_blank_tensors() -> dict[str, np.ndarray]:
    """Return the tensors of an untrained model: all zeros or empty, except that `scale` is 1."""
    tensors: dict[str, np.ndarray] = {
        name: np.zeros([size or 0 for size in shape], dtype)
        for name, (dtype, shape) in _REQUIRED_SHAPES.items()
    }
    return tensors | {"scale": np.ones_like(tensors["scale"])}


def pad_feature_tensors(tensors: Tensors) -> Tensors:
    """Return `tensors`, with zeros for the user features that were added after their training."""
    return {
        name: np.pad(tensor, [(0, FEATURE_COUNT - len(tensor))] + [(0, 0)] * (tensor.ndim - 1))
        if name in _FEATURE_TENSORS and tensor.ndim and len(tensor) < FEATURE_COUNT
        else tensor
        for name, tensor in tensors.items()
    }


def hash_thread_ids(thread_ids: Iterable[str]) -> Iterable[int]:
    """Return a 64-bit hash of each of `thread_ids`, as stored in the tensor `threads`."""
    return (
        int.from_bytes(hashlib.sha256(thread_id.encode()).digest()[:8]) for thread_id in thread_ids
    )


def _get_tensor_shapes(card: ModelCard, tensors: Tensors) -> TensorShapes:
    """Return the dtype and shape of each required tensor, and each optional one in `tensors`."""
    optional = {name: shape for name, shape in _OPTIONAL_SHAPES.items() if name in tensors}
    return _REQUIRED_SHAPES | get_encoder_class(card.encoder).SHAPES | optional


def _compute_version(card: ModelCard, tensors: Tensors) -> str:
    """Return a truncated SHA-256 digest of `tensors` and of `card` without its `version`."""
    digest = hashlib.sha256(msgspec.json.encode(msgspec.structs.replace(card, version="")))
    for name in _get_tensor_shapes(card, tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()[:_VERSION_HEX_DIGITS]


def _validate_tensors(card: ModelCard, tensors: Tensors) -> None:
    """Raise `ValueError` if a tensor is missing, malformed or not finite, or a stem is invalid."""
    for name, (dtype, shape) in _get_tensor_shapes(card, tensors).items():
        tensor = tensors.get(name)
        if (
            tensor is None
            or (tensor.dtype, tensor.ndim) != (dtype, len(shape))
            or any(
                expected not in (None, actual)
                for expected, actual in zip(shape, tensor.shape, strict=True)
            )
            or not np.isfinite(tensor).all()
        ):
            raise ValueError(f"its tensor {name} is missing or damaged")
    stems = tensors["stems"]
    if len(stems) != len(tensors["words"]) or np.any(stems.view("u4") >= len(tensors["vectors"])):
        raise ValueError("its vocabulary is damaged")
