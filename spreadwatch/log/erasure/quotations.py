"""Finds a person's sentences in other texts, from digests alone.

Case, punctuation, links and mentions are ignored. The sentences of one text do not overlap, so
knowing one of them does not help to guess the next from its digest.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from spreadwatch.log.erasure.identity import SENTENCE, compute_digest

_UNSPACED_RANGES = "\u0e00-\u0eff\u3040-\u9fff"  # scripts in which each character counts as a word
_TOKEN = re.compile(
    rf"(?P<stop>https?://\S+|[.!?\n\u3002\uff01\uff1f])|@[\w.@-]*\w"
    rf"|(?P<word>[{_UNSPACED_RANGES}]|[^\W{_UNSPACED_RANGES}]+)"
)
_MIN_SENTENCE_WORDS, _MIN_SENTENCE_BYTES = 5, 20  # anyone might write a shorter sentence
_MIN_DIGEST_WORDS = 3  # the lower limit for a short text, which has no other sentence to join
_CHUNK_WORDS = 8  # a long sentence is split into chunks of this many words, or up to twice as many


def digest_sentences(text: str) -> set[str]:
    """Return a digest of each sentence of `text`.

    A short sentence is joined to its neighbour, and a long one is split into chunks.
    """
    words, sentence_starts = list[str](), [0]
    for token in _TOKEN.finditer(text):
        if token["word"]:
            words.append(token["word"].casefold())
        elif token["stop"] and _is_distinctive(words[sentence_starts[-1] :], _MIN_SENTENCE_WORDS):
            sentence_starts.append(len(words))
    sentences = [words[start:stop] for start, stop in pairwise([*sentence_starts, len(words)])]
    if (
        sentences[-1]
        and len(sentence_starts) > 1
        and not _is_distinctive(sentences[-1], _MIN_SENTENCE_WORDS)
    ):
        sentences[-1] = words[sentence_starts[-2] :]
    digests = set()
    for sentence in (
        sentence for sentence in sentences if _is_distinctive(sentence, _MIN_DIGEST_WORDS)
    ):
        chunk_count = max(len(sentence) // _CHUNK_WORDS, 1)
        chunk_bounds = (index * len(sentence) // chunk_count for index in range(chunk_count + 1))
        digests |= {_digest_words(sentence[start:stop]) for start, stop in pairwise(chunk_bounds)}
    return digests


class SentenceIndex:
    """Searches texts for the sentences that have `digests`, in time linear in each text."""

    def __init__(self, digests: Iterable[str]) -> None:
        self._digests = {digest for digest in digests if digest.startswith(SENTENCE)}
        self._word_counts = defaultdict[int, set[int]](set)  # by checksum of the first two words
        for digest in self._digests:
            _, checksum, word_count, _ = digest.split(":")
            self._word_counts[int(checksum)].add(int(word_count))

    def find_sentences(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Yield the digest, start and end of each occurrence in `text`, ordered by start."""
        tokens = [token for token in _TOKEN.finditer(text) if token["word"]]
        words = [token[0].casefold() for token in tokens]
        for start in range(len(words) - 2):
            for word_count in self._word_counts.get(
                _compute_prefix_checksum(words[start : start + 2]), ()
            ):
                stop = start + word_count
                digest = _digest_words(words[start:stop])
                if stop <= len(words) and digest in self._digests:
                    yield digest, tokens[start].start(), tokens[stop - 1].end()

    def replace_sentences(self, text: str, replacement: str) -> str:
        """Return `text` with `replacement` substituted for each run of indexed sentences."""
        parts, position = list[str](), 0
        for _, start, end in self.find_sentences(text):
            if not parts or any(map(str.isalnum, text[position:start])):
                parts += text[position:start], replacement
            position = max(position, end)
        return "".join([*parts, text[position:]])


def _is_distinctive(words: Sequence[str], min_word_count: int) -> bool:
    """Return whether `words` reaches `min_word_count` words and `_MIN_SENTENCE_BYTES` bytes."""
    return len(words) >= min_word_count and len(" ".join(words).encode()) >= _MIN_SENTENCE_BYTES


def _compute_prefix_checksum(words: Sequence[str]) -> int:
    """Return a checksum of the first two `words`. It has only 16 bits, so that it leaks little."""
    return zlib.crc32(" ".join(words[:2]).encode()) & 0xFFFF


def _digest_words(words: Sequence[str]) -> str:
    """Return the digest "sentence:CHECKSUM:WORD_COUNT:HASH" of `words`."""
    return compute_digest(
        f"{SENTENCE}:{_compute_prefix_checksum(words)}:{len(words)}", " ".join(words)
    )
