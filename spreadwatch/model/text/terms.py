"""A claim's key terms: the stems of its content words, and its numbers."""

import numpy as np

from spreadwatch.core.jit import Record, jit_no_alloc, popcount
from spreadwatch.log.schema import MAX_KEY_TERMS
from spreadwatch.model.text.numbers import parse_number
from spreadwatch.model.text.tokens import (
    SENTENCE_BOUNDARY,
    Tokens,
    build_token_table,
    combine_hashes,
    compute_bucket,
    decode_character,
    hash_tokens,
    is_unspaced_script,
    lookup_token,
)

_STEM_CHARACTERS = 5
_TERM_HASH_BITS = 31
_SIGNATURE_SHIFT_BITS = 25  # leaves the top 6 bits of a term hash, which index a 64-bit signature
# Words of one or two letters are omitted, since `_hash_stem` drops them.
_STOP_WORDS = """
    the and for that this with from has have had are was were been being its his her their our your
    they them she who which what when where there here into onto over about after than then also but
    not all some any more just now will can does did out off near per via amp http
    breaking update latest urgent news report reports reported reportedly say says said according
    los las del una que por con para hay sus han les des une est sur dans pour par aux ont qui
    der die das und ein eine einen ist sind von mit auf den dem des hat het een van uma com dos
    che gli della sono это что как для
"""
_HYPOTHETICAL_MARKERS = "? if whether could would might should imagine drill"
_STOP_WORD, _HYPOTHETICAL = 1, 2
_kind_by_word = dict.fromkeys(_STOP_WORDS.split(), _STOP_WORD) | dict.fromkeys(
    _HYPOTHETICAL_MARKERS.split(), _HYPOTHETICAL
)
_KIND_TABLE = build_token_table(
    hash_tokens(list(_kind_by_word)), np.array(list(_kind_by_word.values()))
)
_SPACE, _D, _E, _G, _I, _N, _S = b" degins"
_MAX_RECOVERED_NUMBER = 100_000


@jit_no_alloc
def extract_key_terms(tokens: Tokens, text_index: int, key_terms: Record) -> None:
    """Fill the zeroed `KEY_TERMS` record `key_terms` from text `text_index`.

    In a script without spaces, each two consecutive characters are a term.
    """
    token_bytes, offset, previous_code = tokens.token_bytes, tokens.byte_offsets[text_index], 0
    first_token, stop = tokens.token_offsets[text_index], tokens.token_offsets[text_index + 1]
    number_end = first_token
    for token_index in range(first_token, stop):
        start_offset = offset
        while token_bytes[offset] != _SPACE:
            offset += 1
        kind = lookup_token(_KIND_TABLE, tokens.hashes[token_index])
        code_point, _ = decode_character(token_bytes, start_offset)
        key_terms.is_hypothetical |= kind == _HYPOTHETICAL
        if token_index >= number_end:
            number_hash, token_count = parse_number(tokens, token_index, stop, start_offset)
            number_end, term_index = token_index + token_count, key_terms.term_count
            _add_term(key_terms, number_hash)
            key_terms.number_mask |= np.uint64(key_terms.term_count > term_index) << np.uint64(
                term_index
            )
        if is_unspaced_script(code_point):
            if previous_code:
                _add_term(
                    key_terms, combine_hashes(np.uint64(previous_code), np.uint64(code_point))
                )
        elif not kind and token_index >= number_end:
            term_index = key_terms.term_count
            is_mid_sentence = (
                token_index > first_token
                and tokens.boundary_kinds[token_index - 1] != SENTENCE_BOUNDARY
            )
            _add_term(key_terms, _hash_stem(token_bytes, start_offset, offset))
            key_terms.proper_noun_mask |= (
                key_terms.term_count > term_index
                and is_mid_sentence
                and tokens.is_capitalised[token_index]
            ) << term_index
        offset, previous_code = offset + 1, code_point if is_unspaced_script(code_point) else 0
        if key_terms.term_count == len(key_terms.term_hashes):
            break


@jit_no_alloc
def _hash_stem(token_bytes: np.ndarray, offset: int, end: int) -> np.uint64:
    """Hash the first `_STEM_CHARACTERS` of the word at `offset:end`, without an English suffix.

    Returns 0 if fewer than three characters remain.
    """
    if end - offset > 3 and token_bytes[end - 1] == _S != token_bytes[end - 2]:
        end -= 1
    if end - offset > 5 and (token_bytes[end - 3], token_bytes[end - 2], token_bytes[end - 1]) == (
        _I,
        _N,
        _G,
    ):
        end -= 3
    elif end - offset > 4 and token_bytes[end - 2] == _E and token_bytes[end - 1] == _D:
        end -= 2
    elif end - offset > 3 and token_bytes[end - 1] == _E:
        end -= 1
    stem_hash, character_count = np.uint64(0), 0
    while offset < end and character_count < _STEM_CHARACTERS:
        code_point, offset = decode_character(token_bytes, offset)
        stem_hash = combine_hashes(stem_hash, np.uint64(code_point))
        character_count = character_count + 1
    return stem_hash if character_count > 2 else np.uint64(0)


@jit_no_alloc
def _add_term(key_terms: Record, token_hash: np.uint64) -> None:
    """Append the term for `token_hash` to `key_terms`, unless the hash is 0 or a duplicate."""
    term_hash = compute_bucket(token_hash, _TERM_HASH_BITS)
    if token_hash and not has_term(key_terms, term_hash):
        key_terms.term_hashes[key_terms.term_count] = term_hash
        key_terms.term_count += 1


@jit_no_alloc
def has_term(key_terms: Record, term_hash: int) -> bool:
    is_present = False
    # The loop includes the unused elements, so that it has a fixed length and vectorises.
    for i in range(len(key_terms.term_hashes)):
        is_present |= key_terms.term_hashes[i] == np.int32(term_hash)
    return is_present


@jit_no_alloc
def compute_term_signature(key_terms: Record) -> np.uint64:
    """Return a 64-bit set with a bit for each of `key_terms`, which rules out most matches fast."""
    signature = np.uint64(0)
    for i in range(key_terms.term_count):
        signature |= np.uint64(1) << np.uint64(key_terms.term_hashes[i] >> _SIGNATURE_SHIFT_BITS)
    return signature


@jit_no_alloc
def has_entity_mismatch(key_terms: Record, other_terms: Record) -> bool:
    """Return whether the numbers or the proper nouns of two claims' key terms differ.

    The numbers differ if each claim has one that the other lacks, as "10 dead" and "12 dead" do.
    The proper nouns differ if both claims have some, and neither has any of the other's.
    """
    if _has_unshared_number(key_terms, other_terms) and _has_unshared_number(
        other_terms, key_terms
    ):
        return True
    return (
        key_terms.proper_noun_mask != 0
        and other_terms.proper_noun_mask != 0
        and not (
            _has_shared_proper_noun(key_terms, other_terms)
            or _has_shared_proper_noun(other_terms, key_terms)
        )
    )


@jit_no_alloc
def _has_shared_proper_noun(key_terms: Record, other_terms: Record) -> bool:
    """Return whether any proper noun in `key_terms` is among `other_terms`."""
    is_shared = False
    for i in range(key_terms.term_count):
        is_shared |= key_terms.proper_noun_mask >> i & 1 == 1 and has_term(
            other_terms, key_terms.term_hashes[i]
        )
    return is_shared


@jit_no_alloc
def count_shared_numbers(key_terms: Record, other_terms: Record) -> int:
    """Return how many of the numbers in `key_terms` are among `other_terms`."""
    shared_count = 0
    for i in range(
        key_terms.term_count if key_terms.number_mask and other_terms.number_mask else 0
    ):
        shared_count += np.int64(key_terms.number_mask) >> i & 1 == 1 and has_term(
            other_terms, key_terms.term_hashes[i]
        )
    return shared_count


@jit_no_alloc
def _has_unshared_number(key_terms: Record, other_terms: Record) -> bool:
    """Return whether `key_terms` has a number that `other_terms` lacks."""
    return count_shared_numbers(key_terms, other_terms) < popcount(key_terms.number_mask)


def recover_number_masks(key_terms: np.ndarray) -> None:
    """Convert `number_mask` in the array `key_terms` from text extraction version 2, in place.

    That version had a bit for each value modulo 61. This is for deleted texts, whose features
    cannot be extracted again.
    """
    number_terms = compute_bucket(
        np.arange(1, _MAX_RECOVERED_NUMBER + 2, dtype=np.uint64), _TERM_HASH_BITS
    )
    is_number = (
        np.isin(key_terms["term_hashes"], number_terms) & (key_terms["number_mask"] != 0)[:, None]
    )
    key_terms["number_mask"] = is_number @ (1 << np.arange(MAX_KEY_TERMS))
