"""Uses phrase lists to detect whether a text is a denial, has a negation, or makes no claim.

The trained models support only English, and these three tests are too important to be limited to
one language.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise, product

import numpy as np

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc
from spreadwatch.model.text.features import compute_bit_index, has_token_bit
from spreadwatch.model.text.tokens import (
    SENTENCE_BOUNDARY,
    Tokens,
    build_token_table,
    combine_hashes,
    hash_tokens,
    lookup_token,
    tokenise_texts,
)

MIN_CLAIM_WORDS = 3  # a text with fewer words makes no claim
_HASHTAG_WORDS = 0.5  # how much a hashtag counts towards that limit
_MIN_SHARED_SCOPE_WORDS = 2  # for a negation to contradict a claim
# The keys in phrases.toml. If two kinds list the same phrase, the later kind takes precedence.
# `_PREFIX` marks a token sequence that only starts a phrase.
_PHRASE_KINDS = "negation", "courtesy", "retort", "label", "denial", "neutral"
_PREFIX, _NEGATION, _COURTESY, _RETORT, _LABEL, _DENIAL, _NEUTRAL = range(1, 8)
_ACCENTS = re.compile("[\u0300-\u036f]")
_ASCII_LETTER_FORMS = str.maketrans({"ł": "l", "ı": "i", "ß": "ss"})  # noqa: RUF001
_QUESTION, _EXCLAMATION, _COLON, _QUOTE, _LINK, _MENTION, _HASH = hash_tokens(
    [*'?!:"', "http", *"@#"]
)


@cache
def load_phrase_table() -> np.ndarray:
    """Build a token table from the chained hash of each phrase in phrases.toml to its kind.

    Each proper prefix of a phrase maps to `_PREFIX`, unless it is a phrase itself.
    """
    languages = tomllib.loads(
        (files("spreadwatch.model.text") / "phrases.toml").read_text("utf-8")
    ).values()
    kind_by_phrase = {
        phrase: kind
        for kind, kind_name in enumerate(_PHRASE_KINDS, _NEGATION)
        for language in languages
        for phrase in _expand_phrases(language.get(kind_name, ""))
    }
    tokens = tokenise_texts(list(kind_by_phrase))
    kind_by_hash: dict[int, int] = {}
    for (start, end), kind in zip(
        pairwise(tokens.token_offsets), kind_by_phrase.values(), strict=True
    ):
        chained_hash = np.uint64(0)
        for token_hash in tokens.hashes[start:end]:
            with np.errstate(over="ignore"):
                chained_hash = combine_hashes(chained_hash, token_hash)
            kind_by_hash.setdefault(int(chained_hash), _PREFIX)
        kind_by_hash[int(chained_hash)] = kind
    return build_token_table(
        np.array(list(kind_by_hash), np.uint64), np.array(list(kind_by_hash.values()))
    )


def _expand_phrases(entries: str) -> Iterator[str]:
    """Yield each alternative of the comma-separated `entries`, with and without accents."""
    for entry in filter(None, entries.split(",")):
        for words in product(*(word.split("|") for word in entry.split())):
            yield (phrase := " ".join(words))
            unaccented = _ACCENTS.sub("", unicodedata.normalize("NFD", phrase))
            yield unicodedata.normalize("NFC", unaccented).translate(_ASCII_LETTER_FORMS)


@jit_no_alloc
def detect_denial(table: np.ndarray, tokens: Tokens, text_index: int, negations: Record) -> bool:
    """Return whether text `text_index` has a denial phrase, and fill its `negations` record.

    `table` is from `load_phrase_table`.
    """
    token_index = previous_start = tokens.token_offsets[text_index]
    end, is_denial, negations.count = tokens.token_offsets[text_index + 1], False, 0
    while token_index < end:
        kind, phrase_end = _match_longest_phrase(table, tokens, token_index, end)
        if kind == _NEGATION and negations.count < len(negations.scopes):
            _fill_negation_scope(
                negations.scopes[negations.count], tokens, text_index, token_index, phrase_end
            )
            negations.count += 1
        elif kind >= _RETORT:
            ends_clause = phrase_end == end or _has_clause_break_before(tokens, phrase_end)
            starts_clause = (
                token_index == previous_start
                or _has_clause_break_before(tokens, token_index)
                or _is_non_word(tokens.hashes[previous_start])
            )
            is_hashtag = token_index > previous_start and tokens.hashes[previous_start] == _HASH
            is_denial |= kind == _DENIAL or (kind == _LABEL and (ends_clause or is_hashtag))
            is_denial |= kind == _RETORT and starts_clause and ends_clause
        previous_start, token_index = token_index, phrase_end
    return is_denial


@jit_no_alloc
def has_claim(table: np.ndarray, tokens: Tokens, text_index: int) -> bool:
    """Return whether text `text_index` has `MIN_CLAIM_WORDS` words outside courtesy sentences.

    A courtesy sentence has a greeting, a condolence or thanks. A hashtag counts as half a word.
    """
    token_index, end = tokens.token_offsets[text_index], tokens.token_offsets[text_index + 1]
    is_courtesy = is_hashtag = False
    word_count = sentence_word_count = 0.0
    while token_index < end and word_count < MIN_CLAIM_WORDS:
        token_hash = tokens.hashes[token_index]
        kind, phrase_end = _match_longest_phrase(table, tokens, token_index, end)
        is_courtesy |= kind == _COURTESY
        if not _is_non_word(token_hash):
            sentence_word_count += _HASHTAG_WORDS if is_hashtag else phrase_end - token_index
        is_hashtag, token_index = token_hash == _HASH, phrase_end
        if (
            token_index == end
            or tokens.boundary_kinds[token_index - 1] == SENTENCE_BOUNDARY
            or token_hash in (_QUESTION, _EXCLAMATION, _COLON)
        ):
            word_count += sentence_word_count * (not is_courtesy)
            sentence_word_count, is_courtesy = 0.0, False
    return word_count >= MIN_CLAIM_WORDS


@jit_no_alloc
def has_contradiction(negations: Record, claim: Record) -> bool:
    """Return whether the scope of one of `negations` has words that `claim` has without negation.

    So "the dam has not burst" contradicts "the dam has burst", and "do not go out" does not.
    """
    for scope in negations.scopes[: negations.count]:
        shared_count = negated_count = 0
        for scope_word in scope:
            if scope_word and has_token_bit(claim, scope_word - 1):
                shared_count += 1
                negated_count += _is_in_negation_scope(claim.negations, scope_word)
        if shared_count >= _MIN_SHARED_SCOPE_WORDS and 2 * negated_count < shared_count:
            return True
    return False


@jit_no_alloc
def has_same_polarity(claim: Record, other_claim: Record) -> bool:
    """Return whether both claims have a negation, or neither has."""
    return (claim.negations.count > 0) == (other_claim.negations.count > 0)


@jit_no_alloc
def _is_in_negation_scope(negations: Record, scope_word: int) -> bool:
    """Return whether `scope_word`, a bit index plus one, is in the scope of one of `negations`."""
    for scope in negations.scopes[: negations.count]:
        for other_word in scope:
            if other_word == scope_word:
                return True
    return False


@jit_no_alloc
def _fill_negation_scope(
    scope: np.ndarray, tokens: Tokens, text_index: int, start: int, stop: int
) -> None:
    """Fill `scope` with the words on both sides of the negation at the tokens `start:stop`.

    Only words of the same clause are included, each as its bit index plus one.
    """
    scope[:] = 0
    words_per_side = len(scope) // 2
    for step in range(min(words_per_side, start - tokens.token_offsets[text_index])):
        token_index = start - 1 - step
        if tokens.boundary_kinds[token_index] or _is_non_word(tokens.hashes[token_index]):
            break
        scope[step] = compute_bit_index(tokens.hashes[token_index]) + 1
    for step in range(min(words_per_side, tokens.token_offsets[text_index + 1] - stop)):
        token_index = stop + step
        if _has_clause_break_before(tokens, token_index):
            break
        scope[words_per_side + step] = compute_bit_index(tokens.hashes[token_index]) + 1


@jit_inline
def _match_longest_phrase(
    table: np.ndarray, tokens: Tokens, start: int, end: int
) -> tuple[int, int]:
    """Return the kind and end of the longest phrase that begins at token `start`, before `end`.

    Returns (0, `start` + 1) if there is none.
    """
    kind, phrase_end = 0, start + 1
    chained_hash = np.uint64(0)
    for token_index in range(start, end):
        chained_hash = combine_hashes(chained_hash, tokens.hashes[token_index])
        matched_kind = lookup_token(table, chained_hash)
        if matched_kind > _PREFIX:
            kind, phrase_end = matched_kind, token_index + 1
        if not matched_kind or tokens.boundary_kinds[token_index]:
            break
    return kind, phrase_end


@jit_inline
def _has_clause_break_before(tokens: Tokens, token_index: int) -> bool:
    """Return whether a clause ends before token `token_index`."""
    return tokens.boundary_kinds[token_index - 1] > 0 or _is_non_word(tokens.hashes[token_index])


@jit_no_alloc
def _is_non_word(token_hash: np.uint64) -> bool:
    """Return whether `token_hash` is that of a punctuation mark, a link or a mention."""
    return token_hash in (_QUESTION, _EXCLAMATION, _COLON, _QUOTE, _LINK, _MENTION, _HASH)
