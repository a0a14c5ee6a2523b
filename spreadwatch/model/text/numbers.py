"""Parses the numbers in a claim by value, so that "1,000", "1000" and "1 thousand" are equal."""

import numpy as np

from spreadwatch.core.jit import jit_no_alloc
from spreadwatch.log.schema import NONE
from spreadwatch.model.text.tokens import (
    Tokens,
    build_token_table,
    combine_hashes,
    decode_character,
    hash_tokens,
    lookup_token,
)

# "one" is mostly a pronoun, so it counts only after a multiple of ten or before a scale word.
_WORDS_BELOW_TWENTY = """
    one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen
"""
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORD_VALUES = {word: value for value, word in enumerate(_WORDS_BELOW_TWENTY.split(), 1)}
_WORD_VALUES |= {word: 10 * value for value, word in enumerate(_TENS_WORDS.split(), 2)}
_SCALE_EXPONENTS = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9}
_VALUE_TABLE, _EXPONENT_TABLE = (
    build_token_table(hash_tokens(list(words)), np.array(list(words.values())))
    for words in (_WORD_VALUES, _SCALE_EXPONENTS)
)
_ZERO_CODES = 0x30, 0x660, 0x6F0, 0x966, 0xFF10  # ASCII, Arabic, Persian, Devanagari, full-width
_SPACE, _COMMA, _DOT, _K = b" ,.k"
_SPACE_CODES = _SPACE, 0xA0, 0x2009, 0x202F  # which separate thousands in French, among others
_MODULUS = 10**15  # keeps every step within 64 bits


@jit_no_alloc
def parse_number(tokens: Tokens, token_index: int, stop: int, offset: int) -> tuple[np.uint64, int]:
    """Parse the number that starts at `token_index`, whose bytes are at `offset` in `token_bytes`.

    Returns a hash of its value and the count of tokens that it spans before `stop`, or (0, 0) if
    there is no number.
    """
    value, exponent, end = _parse_numeral(tokens, token_index, stop, offset)
    if end == token_index:
        value, end = lookup_token(_VALUE_TABLE, tokens.hashes[token_index]), token_index + 1
        unit = lookup_token(_VALUE_TABLE, tokens.hashes[end]) if value >= 20 and end < stop else 0
        if 0 < unit < 10 and not tokens.boundary_kinds[token_index]:
            value, end = value + unit, end + 1
        if not value or (value == 1 and not _get_scale_exponent(tokens, end, stop)):
            return np.uint64(0), 0
    scale_exponent = _get_scale_exponent(tokens, end, stop)
    exponent, end = exponent + scale_exponent, end + (scale_exponent > 0)
    while exponent > 0:
        value, exponent = 10 * value % _MODULUS, exponent - 1
    while exponent < 0 and value % 10 == 0:
        value, exponent = value // 10, exponent + 1
    return combine_hashes(np.uint64(-exponent), np.uint64(value + 1)), end - token_index


@jit_no_alloc
def _parse_numeral(
    tokens: Tokens, token_index: int, stop: int, offset: int
) -> tuple[int, int, int]:
    """Return (digits, power of ten, end token index) of the numeral at `token_index`.

    The end is `token_index` if there is no numeral. A comma, dot or space before exactly three
    digits separates thousands. Before any other number of digits, a comma or dot is a decimal mark.
    """
    digits, digit_count, exponent, offset = _parse_digits(tokens.token_bytes, offset, 0)
    end, has_groups = token_index + (digit_count > 0), digit_count <= 3 and digits > 0
    while token_index < end < stop and not exponent:
        separator = tokens.separators[end]
        extended_digits, digit_count, suffix_exponent, next_offset = _parse_digits(
            tokens.token_bytes, offset, digits
        )
        is_mark = separator in (_COMMA, _DOT)
        is_thousands = digit_count == 3 and (is_mark or separator in _SPACE_CODES)
        is_lakhs = digit_count == 2 and end + 1 < stop and separator == _COMMA
        is_lakhs = is_lakhs and tokens.separators[end + 1] == _COMMA  # as in 1,00,000
        if has_groups and (is_thousands or is_lakhs):
            exponent = suffix_exponent
        elif is_mark and digit_count:
            return extended_digits, suffix_exponent - digit_count, end + 1
        else:
            break
        digits, offset, end = extended_digits, next_offset, end + 1
    return digits, exponent, end


@jit_no_alloc
def _parse_digits(token_bytes: np.ndarray, offset: int, digits: int) -> tuple[int, int, int, int]:
    """Append the digits of the token at `offset` to the integer `digits`.

    Returns the new `digits`, the digit count, the exponent of a final "k", and the next token's
    offset. The digit count is 0 if the token contains anything else.
    """
    digit_count = 0
    while token_bytes[offset] != _SPACE:
        code_point, offset = decode_character(token_bytes, offset)
        digit = NONE
        for zero in _ZERO_CODES:
            digit = code_point - zero if zero <= code_point < zero + 10 else digit
        if digit == NONE:
            has_suffix = digit_count > 0 and code_point == _K and token_bytes[offset] == _SPACE
            return digits, digit_count * has_suffix, 3 * has_suffix, offset + 1
        digits, digit_count = (10 * digits + digit) % _MODULUS, digit_count + 1
    return digits, digit_count, 0, offset + 1


@jit_no_alloc
def _get_scale_exponent(tokens: Tokens, token_index: int, stop: int) -> int:
    """Return the power of ten of a scale word such as "million" at `token_index`, or 0.

    It is also 0 if punctuation separates the word from the previous token.
    """
    is_adjacent = token_index < stop and not tokens.boundary_kinds[token_index - 1]
    return lookup_token(_EXPONENT_TABLE, tokens.hashes[token_index]) if is_adjacent else 0
