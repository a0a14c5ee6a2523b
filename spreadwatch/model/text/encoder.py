"""The interface and registry of the encoders of root posts. A model's card names its encoder."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from spreadwatch.model.text.tokens import Tokens

# Each is imported only for a model that names it, so it may have its own dependencies.
ENCODERS = {
    "words": "spreadwatch.model.text.word_encoder:WordEncoder",
    "sentences": "spreadwatch.model.text.sentence_encoder:SentenceEncoder",
}
TensorShapes = dict[str, tuple[type, tuple[int | None, ...]]]  # dtype and shape, by name


class TextBatch(NamedTuple):
    """A batch of log rows, with the text and tokens of each."""

    texts: Sequence[str]
    tokens: Tokens
    rows: np.ndarray


class Encoder(Protocol):
    """Extracts the claim features of root posts and fact-checks."""

    SHAPES: ClassVar[TensorShapes]  # of the tensors that it adds to a model

    def __init__(self, tensors: Mapping[str, np.ndarray], source: str) -> None: ...

    def encode(self, batch: TextBatch, row_indices: np.ndarray, claim_features: np.ndarray) -> None:
        """Fill the `CLAIM_FEATURES` record `claim_features[i]` from `batch` row `row_indices[i]`.

        The records are stored in the log.
        """


def get_encoder_class(name: str) -> type[Encoder]:
    """Import and return the class `ENCODERS[name]`. Raises `ValueError` if there is none."""
    if name not in ENCODERS:
        raise ValueError(f"this release has no encoder {name!r}")
    return resolve_name(ENCODERS[name])
