"""The paper's text preprocessing and its Word2Vec vectors."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from nltk.stem import PorterStemmer
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from spreadwatch.model.text.tokens import hash_tokens, split_words
from spreadwatch.model.user_features.text import WORD_VECTOR_DIM
from spreadwatch.training.fit.word2vec_extra import import_gensim

WORD2VEC_DIM = 300
_MAX_TEXTS = 200_000
_TARGET_TRAINING_WORD_COUNT = 6_000_000  # summed over all epochs
_MIN_EPOCHS, _MAX_EPOCHS = 5, 30
_MIN_VOCABULARY_FREQUENCY = 5  # occurrences that a stem needs to enter a model's vocabulary
_NOISE_WORD_PATTERN = re.compile(r"([^\W\d])\1\1")  # a letter three times in a row: "aaand"
_stemmer = PorterStemmer()


@cache
def stem_word(word: str) -> str | None:
    """Return the Porter stem of `word`, or None for punctuation, links, stop words and noise."""
    stop_words = import_gensim().parsing.preprocessing.STOPWORDS
    if (
        not word.isalnum()
        or word == "http"
        or word in stop_words
        or _NOISE_WORD_PATTERN.search(word)
    ):
        return None
    return _stemmer.stem(word)


def stem_texts(texts: Sequence[str]) -> list[list[str]]:
    """Tokenise each of `texts`, and return its stems."""
    return [_stem_words(words) for words in split_words(texts)]


def fit_word2vec(sentences: Sequence[list[str]], seed: int, min_count: int = 3) -> Any:
    """Train skip-gram Word2Vec on `sentences` of stems, and return gensim's `KeyedVectors`.

    It runs on one thread, since several would not be deterministic.
    """
    model = import_gensim().models.Word2Vec(
        vector_size=WORD2VEC_DIM, min_count=min_count, sg=1, workers=1, seed=seed
    )
    model.build_vocab(sentences)
    if len(model.wv):
        # One incident is a small corpus, which gensim's default of five epochs underfits.
        epoch_count = min(
            max(_TARGET_TRAINING_WORD_COUNT // model.corpus_total_words, _MIN_EPOCHS), _MAX_EPOCHS
        )
        model.train(sentences, total_examples=len(sentences), epochs=epoch_count)
    return model.wv


def fit_vocabulary(texts: Sequence[str], seed: int) -> dict[str, np.ndarray]:
    """Fit Word2Vec on `texts`, and return a model's word tensors, with `TEXT` dimensions.

    Words are stemmed here, once, so that scoring needs only a look-up. A word that is not in
    `texts` is unknown to the model.
    """
    texts = list(dict.fromkeys(texts))  # a repost adds no new usage
    sentences = split_words(texts[:: 1 + len(texts) // _MAX_TEXTS])
    vectors = fit_word2vec(
        [_stem_words(words) for words in sentences], seed, min_count=_MIN_VOCABULARY_FREQUENCY
    )
    projected = np.zeros((len(vectors), WORD_VECTOR_DIM))
    if len(vectors) > WORD_VECTOR_DIM:
        projected = normalize(
            PCA(WORD_VECTOR_DIM, random_state=seed).fit_transform(vectors.vectors)
        )
    row_by_word = {
        word: vectors.key_to_index.get(stem_word(word)) for word in sorted(set().union(*sentences))
    }
    known_rows = {
        word: row_index for word, row_index in row_by_word.items() if row_index is not None
    }
    return {
        "words": hash_tokens(list(known_rows)),
        "stems": np.array(list(known_rows.values())),
        "vectors": projected,
    }


def _stem_words(words: list[str]) -> list[str]:
    """Return the stems of `words`, omitting the words that have none."""
    return [word_stem for word in words if (word_stem := stem_word(word))]
