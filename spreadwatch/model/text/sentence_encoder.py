"""Encodes root posts with a pretrained sentence encoder, in addition to their word features.

Let e be a post's sentence embedding, of norm 1, and c the mean of those in training:

    prior_logit += (e - c) . meaning_claim
    embedding    = (e - c) meaning_axes, scaled to a fixed norm      for `semantic_similarity`
    denial_score = (e - c) . meaning_denial

The tensor `meaning_bars` holds two thresholds. A `denial_score` above the first is a denial. One
above the second counts as a negation, which is enough to defer an alert until the thread is judged.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.log.schema import EMBEDDING_DIM, EMBEDDING_NORM
from spreadwatch.model.text.encoder import TensorShapes, TextBatch
from spreadwatch.model.text.word_encoder import WordEncoder

PROBE_TEXT = "The bridge has been closed."  # its embedding identifies a pretrained encoder
_MIN_PROBE_SIMILARITY = 0.99  # cosine between that embedding and the one stored in the model
_MAX_TOKENS, _MAX_CHARACTERS = 128, 1000
_MAX_CACHED_EMBEDDINGS = 16_384


class SentenceEncoder(WordEncoder):
    """The `Encoder` named "sentences". It extends `WordEncoder` with a sentence embedding."""

    SHAPES: ClassVar[TensorShapes] = {
        "meaning_probe": (np.float32, (None,)),
        "meaning_centre": (np.float32, (None,)),
        "meaning_claim": (np.float32, (None,)),
        "meaning_denial": (np.float32, (None,)),
        "meaning_bars": (np.float32, (2,)),
        "meaning_axes": (np.float32, (None, EMBEDDING_DIM)),
    }

    def __init__(self, tensors: Mapping[str, np.ndarray], source: str) -> None:
        """Load the pretrained model `source`, or the one that SPREADWATCH_ENCODER names.

        Raises `SpreadwatchError` if it cannot be loaded, or is not the one used in training.
        """
        super().__init__(tensors, source)
        self._tensors, self._source = tensors, os.environ.get("SPREADWATCH_ENCODER") or source
        (actual,), expected = embed_texts(self._source, [PROBE_TEXT]), tensors["meaning_probe"]
        if actual.shape != expected.shape or actual @ expected < _MIN_PROBE_SIMILARITY:
            raise SpreadwatchError(f"{self._source} is not the model's encoder, which is {source}")

    def encode(self, batch: TextBatch, row_indices: np.ndarray, claim_features: np.ndarray) -> None:
        super().encode(batch, row_indices, claim_features)
        tensors, texts = self._tensors, [batch.texts[row_index] for row_index in row_indices]
        # One at a time, since a matrix product rounds differently with the size of its batch.
        for claim, embedding in zip(claim_features, embed_texts(self._source, texts), strict=True):
            centred = embedding - tensors["meaning_centre"]
            projected = centred @ tensors["meaning_axes"]
            claim["embedding"] = np.rint(
                EMBEDDING_NORM * projected / (np.linalg.norm(projected) or 1)
            )
            claim["prior_logit"] += centred @ tensors["meaning_claim"]
            if claim["has_claim"]:
                is_denial, is_negation = (
                    centred @ tensors["meaning_denial"] > tensors["meaning_bars"]
                )
                claim["is_textual_denial"] |= is_denial
                claim["negations"]["count"] = max(claim["negations"]["count"], is_negation)


def embed_texts(source: str, texts: Sequence[str]) -> np.ndarray:
    """Return the embeddings of `texts`, of norm 1, with the shape [texts, dimensions].

    `source` is a model name on Hugging Face, or a directory.
    """
    return np.array([_embed_text(source, text[:_MAX_CHARACTERS]) for text in texts])


# Duplicate texts are common, and training encodes each post several times.
@lru_cache(_MAX_CACHED_EMBEDDINGS)
def _embed_text(source: str, text: str) -> np.ndarray:
    """Return the normalised mean of the token vectors of `text`, with links removed."""
    import torch

    tokeniser, network = _load_pretrained(source)
    text_without_links = " ".join(word for word in text.split() if "://" not in word)
    token_ids = tokeniser(text_without_links, truncation=True, max_length=_MAX_TOKENS)["input_ids"]
    with torch.inference_mode():
        mean = network(torch.tensor([token_ids])).last_hidden_state[0].float().mean(0)
    return (mean / mean.norm()).numpy()


@cache
def _load_pretrained(source: str) -> tuple[Any, Any]:
    """Return the tokeniser and network of `source`, downloading them if necessary."""
    import torch

    # huggingface-hub 1.16 imports this private name, which Python 3.15 removed.
    vars(dataclasses).setdefault("_MISSING_TYPE", type(dataclasses.MISSING))
    try:
        from huggingface_hub.utils import enable_progress_bars
        from transformers import AutoModel, AutoTokenizer, logging
    except ModuleNotFoundError:
        raise SpreadwatchError(
            "this model needs a sentence encoder; run `pip install '.[encoder]'` in Spreadwatch's"
            " folder"
        ) from None
    logging.disable_progress_bar()
    enable_progress_bars()  # for the download alone
    torch.set_num_threads(1)  # one short text is too little work to parallelise
    # bfloat16 is three times as fast where the processor has it, and far slower elsewhere.
    has_native_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    settings = {
        "use_safetensors": True,
        "dtype": torch.bfloat16 if has_native_bfloat16 else torch.float32,
    }
    try:
        return AutoTokenizer.from_pretrained(source), AutoModel.from_pretrained(source, **settings)
    except (OSError, ValueError) as error:
        raise SpreadwatchError(
            f"cannot load the sentence encoder {source}: {str(error).splitlines()[0]}"
            " SPREADWATCH_ENCODER can name a folder that holds it."
        ) from None
