"""The tokeniser that training and the engine share, and hash tables of tokens.

Training reads tokens as strings, and the engine reads them as hashes.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from spreadwatch.core.jit import enable_jit_cache, jit, jit_inline, jit_no_alloc

_FNV_OFFSET_BASIS = np.uint64(0xCBF29CE484222325)  # 64-bit FNV-1a
_FNV_PRIME = np.uint64(0x100000001B3)
_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_AT_SIGN, _SLASH, _DOT, _HYPHEN, _COLON, _SPACE = b"@/.-: "
_HTTP = tuple(b"http")
_IS_HANDLE_BYTE = np.array([bytes([byte]).isalnum() or byte == ord("_") for byte in range(256)])
_MAX_HOST_BYTES = 64

# The kinds of separator character, by what they end.
NO_BOUNDARY, CLAUSE_BOUNDARY, SENTENCE_BOUNDARY = range(3)
# The other kinds of character. In a script without spaces, each letter is a token.
_LETTER, _UNSPACED, _MARK, _IGNORED = range(3, 7)
_ASCII_MARKS = dict(zip('?!"#:@？؟！：＃', '?!"#:@??!:#', strict=True))  # noqa: RUF001
_IGNORED_CHARACTERS = "'’\u0307\u0640\u200c\u200d\ufe0f"  # noqa: RUF001 (apostrophes and joiners)


class Tokens(NamedTuple):
    """The tokens of several texts. Text i has those at `token_offsets[i]:token_offsets[i + 1]`."""

    hashes: np.ndarray
    boundary_kinds: np.ndarray  # the strongest boundary between each token and the next
    is_capitalised: np.ndarray  # whether each token began with a capital letter
    token_bytes: np.ndarray  # every token's UTF-8, each followed by a space
    token_offsets: np.ndarray  # [texts + 1]: the index of each text's first token
    byte_offsets: np.ndarray  # [texts + 1]: each text's start in `token_bytes`
    separators: np.ndarray  # the code point between each token and the previous, if only one; or 0


@register_jitable
def is_unspaced_script(code_point: Any) -> Any:
    """Return whether `code_point` is in a script without spaces: Thai, Lao, kana or Han."""
    return (code_point >= 0x0E00) & (code_point < 0x0F00) | (code_point >= 0x3040) & (
        code_point < 0xA000
    )


@cache
def _build_character_table() -> np.ndarray:
    """Return a [2**16, 2] table of each code point's character kind and lower-case form."""
    table = np.empty((2**16, 2), np.uint16)
    code_points = np.arange(2**16)
    characters = list(map(chr, range(2**16)))
    category = np.array(list(map(unicodedata.category, characters)), "U1")
    table[:, 0] = np.select(
        [np.isin(category, list("LMN")), np.isin(category, list("PS")) & (code_points > 127)],
        [_LETTER, CLAUSE_BOUNDARY],
    )
    table[:, 1] = [ord(character.lower()[0]) for character in characters]
    table[is_unspaced_script(code_points) & (category != "P"), 0] = _UNSPACED
    for kind, members in (
        (CLAUSE_BOUNDARY, ",;()[]|*"),
        (SENTENCE_BOUNDARY, ".\n。।"),
        (_IGNORED, _IGNORED_CHARACTERS),
    ):
        table[list(map(ord, members)), 0] = kind
    for mark, ascii_mark in _ASCII_MARKS.items():
        table[ord(mark)] = _MARK, ord(ascii_mark)
    return table


@jit
def _tokenise_utf8(
    utf8: np.ndarray, byte_counts: np.ndarray, character_table: np.ndarray
) -> Tokens:
    """Return the tokens of the texts in `utf8`, which have the lengths `byte_counts`.

    One byte separates each text from the next. `character_table` is from `_build_character_table`.
    """
    end_offsets = np.cumsum(byte_counts + 1) - 1
    hashes, boundary_kinds = np.empty(len(utf8), np.uint64), np.zeros(len(utf8), np.uint8)
    token_bytes = np.empty(3 * len(utf8) + 1, np.uint8)
    is_capitalised = np.empty(len(utf8), np.bool_)
    token_offsets = np.zeros(len(end_offsets) + 1, np.int64)
    byte_offsets = np.zeros(len(end_offsets) + 1, np.int64)
    separators = np.empty(len(utf8), np.uint16)
    token_count = byte_count = separator = 0
    token_end = -1
    for text_index, end in enumerate(end_offsets):
        offset = end - byte_counts[text_index]
        while offset < end:
            input_start, output_start = offset, byte_count
            code_point, offset = decode_character(utf8, offset)
            kind = character_table[code_point, 0]
            if kind <= SENTENCE_BOUNDARY or kind == _IGNORED:
                if code_point == _HYPHEN and offset < end and utf8[offset] == _SPACE:
                    kind = CLAUSE_BOUNDARY
                if kind != _IGNORED and token_count > token_offsets[text_index]:
                    boundary_kinds[token_count - 1] = max(boundary_kinds[token_count - 1], kind)
                separator = code_point * (input_start == token_end)
                continue
            byte_count, token_hash = _append_character(
                token_bytes, byte_count, _FNV_OFFSET_BASIS, character_table[code_point, 1]
            )
            if kind == _LETTER:
                offset, byte_count, token_hash = _append_rest_of_word(
                    utf8, offset, end, character_table, token_bytes, byte_count, token_hash
                )
                if _is_link(utf8, input_start, offset, end):
                    byte_count, token_hash = output_start, _FNV_OFFSET_BASIS
                    for byte in _HTTP:
                        byte_count, token_hash = _append_byte(
                            token_bytes, byte_count, token_hash, byte
                        )
                    while offset < end and _SPACE < utf8[offset] < 0xE2:
                        offset += 1
            while (
                code_point == _AT_SIGN and offset < end and _is_handle_character(utf8, offset, end)
            ):
                offset += 1
            hashes[token_count] = token_hash
            is_capitalised[token_count] = (
                kind == _LETTER and character_table[code_point, 1] != code_point
            )
            token_bytes[byte_count], separators[token_count] = _SPACE, separator
            token_end, separator = offset, 0
            token_count += 1
            byte_count += 1
        token_offsets[text_index + 1], byte_offsets[text_index + 1] = token_count, byte_count
    return Tokens(
        hashes[:token_count],
        boundary_kinds[:token_count],
        is_capitalised[:token_count],
        token_bytes[:byte_count],
        token_offsets,
        byte_offsets,
        separators[:token_count],
    )


@jit_inline
def decode_character(utf8: np.ndarray, offset: int) -> tuple[int, int]:
    """Return the code point at `offset` in `utf8`, and the offset of the next character.

    A four-byte character, such as an emoji, is decoded as a comma.
    """
    lead_byte = np.int64(utf8[np.uint64(offset)])
    if lead_byte < 0x80:
        return lead_byte, offset + 1  # type: ignore[return-value]
    if lead_byte < 0xE0:
        return (lead_byte & 0x1F) << 6 | utf8[offset + 1] & 0x3F, offset + 2
    if lead_byte < 0xF0:
        return (lead_byte & 0x0F) << 12 | (utf8[offset + 1] & 0x3F) << 6 | utf8[
            offset + 2
        ] & 0x3F, offset + 3
    return ord(","), offset + 4


@jit_inline
def _append_byte(
    token_bytes: np.ndarray, byte_count: int, token_hash: np.uint64, byte: int
) -> tuple[int, np.uint64]:
    """Write `byte` at `token_bytes[byte_count]`. Return the new `byte_count` and `token_hash`."""
    token_bytes[np.uint64(byte_count)] = byte
    return byte_count + 1, _update_hash(token_hash, byte)


@jit_inline
def _append_character(
    token_bytes: np.ndarray, byte_count: int, token_hash: np.uint64, code_point: int
) -> tuple[int, np.uint64]:
    """Append `code_point` to `token_bytes` as UTF-8, as `_append_byte` does for one byte."""
    if code_point < 0x80:
        return _append_byte(token_bytes, byte_count, token_hash, code_point)
    if code_point < 0x800:
        byte_count, token_hash = _append_byte(
            token_bytes, byte_count, token_hash, 0xC0 | code_point >> 6
        )
    else:
        byte_count, token_hash = _append_byte(
            token_bytes, byte_count, token_hash, 0xE0 | code_point >> 12
        )
        byte_count, token_hash = _append_byte(
            token_bytes, byte_count, token_hash, 0x80 | code_point >> 6 & 0x3F
        )
    return _append_byte(token_bytes, byte_count, token_hash, 0x80 | code_point & 0x3F)


@jit_inline
def _append_rest_of_word(
    utf8: np.ndarray,
    offset: int,
    end: int,
    character_table: np.ndarray,
    token_bytes: np.ndarray,
    byte_count: int,
    token_hash: np.uint64,
) -> tuple[int, int, np.uint64]:
    """Append the letters of `utf8` from `offset` to the word's end to `token_bytes`, in lower case.

    Returns the new `offset`, `byte_count` and `token_hash`.
    """
    while offset < end:
        code_point, next_offset = decode_character(utf8, offset)
        if character_table[code_point, 0] == _LETTER:
            byte_count, token_hash = _append_character(
                token_bytes, byte_count, token_hash, character_table[code_point, 1]
            )
        elif character_table[code_point, 0] != _IGNORED:
            break
        offset = next_offset
    return offset, byte_count, token_hash


@jit_inline
def _is_link(utf8: np.ndarray, word_start: int, offset: int, end: int) -> bool:
    """Return whether the word at `word_start:offset` begins `scheme:/`, `www.` or `host.name/`."""
    if offset + 1 >= end:
        return False
    if utf8[offset] == _COLON:
        return utf8[offset + 1] == _SLASH
    if utf8[offset] != _DOT or not _is_handle_character(utf8, offset, end):
        return False
    if offset - word_start == 3 and utf8[word_start] == utf8[word_start + 1] == utf8[
        word_start + 2
    ] == ord("w"):
        return True
    scan_end = min(offset + _MAX_HOST_BYTES, end - 1)
    while offset < scan_end and _is_handle_character(utf8, offset, end):
        offset += 1
    return utf8[offset] == _SLASH and utf8[offset - 1] > ord("9")


@jit_no_alloc
def _is_handle_character(utf8: np.ndarray, offset: int, end: int) -> bool:
    """Return whether the byte at `offset` continues a handle or host name, before `end`."""
    if utf8[offset] == _DOT or utf8[offset] == _HYPHEN:  # inside a handle such as name.example.org
        offset += 1
    return offset < end and _IS_HANDLE_BYTE[utf8[offset]]


@register_jitable
def _update_hash(token_hash: np.uint64, byte: int) -> np.uint64:
    """Return `token_hash` after one FNV-1a step with `byte`."""
    return (token_hash ^ np.uint64(byte)) * _FNV_PRIME


@register_jitable
def combine_hashes(first_hash: np.uint64, second_hash: np.uint64) -> np.uint64:
    """Return the hash of two consecutive tokens. It depends on their order."""
    return (first_hash * _FNV_PRIME) ^ second_hash


@register_jitable
def compute_bucket(token_hash: Any, bit_count: int) -> Any:
    """Return the index of `token_hash` in a table of 2**`bit_count` entries."""
    return np.int64((token_hash * _FIBONACCI_MULTIPLIER) >> np.uint64(64 - bit_count))


@jit_inline
def lookup_token(table: np.ndarray, token_hash: np.uint64) -> int:
    """Return the value of `token_hash` in a `table` from `build_token_table`, or 0 if absent."""
    mask = np.uint64(len(table) - 1)
    slot = np.uint64(compute_bucket(token_hash, 32)) & mask
    # `&` compiles to one branch, which is rarely taken.
    while (table[slot, 1] != 0) & (table[slot, 0] != token_hash):
        slot = (slot + np.uint64(1)) & mask
    return np.int64(table[slot, 1])  # type: ignore[return-value]


def build_token_table(token_hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Build an open-addressing hash table from `token_hashes` to `values`, which must be above 0.

    A small table has a low load factor, so that a miss is fast.
    """
    mask = 2 ** max(2 * len(token_hashes) + 1, min(8 * len(token_hashes), 2**15)).bit_length() - 1
    table, token_by_slot = np.zeros((mask + 1, 2), np.uint64), dict[int, int]()
    for token_index, slot in enumerate((compute_bucket(token_hashes, 32) & mask).tolist()):
        while token_by_slot.setdefault(slot, token_index) != token_index:
            slot = (slot + 1) & mask
    table[list(token_by_slot), 0], table[list(token_by_slot), 1] = token_hashes, values
    return table


def tokenise_texts(texts: Sequence[str]) -> Tokens:
    """Split `texts` into lower-case words and the marks ?!"#:@.

    A link becomes `http`, a mention becomes `@`, and apostrophes are dropped.
    """
    enable_jit_cache()
    encoded_texts = list(map(str.encode, texts))
    return _tokenise_utf8(
        np.frombuffer(b" ".join(encoded_texts), np.uint8),
        np.fromiter(map(len, encoded_texts), np.int64, len(texts)),
        _build_character_table(),
    )


def split_words(texts: Sequence[str]) -> list[list[str]]:
    """Return the tokens of each of `texts` as strings."""
    tokens = tokenise_texts(texts)
    token_bytes = tokens.token_bytes.tobytes()
    spans = pairwise(tokens.byte_offsets.tolist())
    return [token_bytes[start:end].decode().split() for start, end in spans]


def hash_tokens(words: Sequence[str]) -> np.ndarray:
    """Return the hash of each of `words`, which must be spelt as `split_words` returns them.

    This runs no compiled code.
    """
    with np.errstate(over="ignore"):
        return np.array(
            [reduce(_update_hash, word.encode(), _FNV_OFFSET_BASIS) for word in words], np.uint64
        )
