"""Sparse features of one text, for the two linear models: a claim's prior and a reply's stance.

The extraction functions fill a `SPARSE_FEATURES` record. Training copies that record, and the
engine multiplies it by the weights.
"""

import math

import numpy as np

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc, make_struct_dtype, sigmoid
from spreadwatch.log.schema import CLAIM_BIT_COUNT
from spreadwatch.model.text.tokens import (
    Tokens,
    build_token_table,
    combine_hashes,
    compute_bucket,
    decode_character,
    hash_tokens,
    is_unspaced_script,
    lookup_token,
)

MAX_WORDS, MAX_NGRAM_TEXT_BYTES = 96, 512  # only the start of a longer text is used
# A sparse vector: the first `feature_count` items of `indices` and `values` are in use.
SPARSE_FEATURES = make_struct_dtype(feature_count="i8", indices="(1024,)i4", values="(1024,)f4")

# The first indices of each weight vector are for named features, and the rest for hashed ones.
_NAMED_FEATURE_COUNT = 64
BIAS_INDEX, RECENT_SIMILARITY_INDEX, PRIOR_INDEX = 0, 1, _NAMED_FEATURE_COUNT - 1
_CLAIM_HASH_BITS, _STANCE_HASH_BITS = 16, 14
CLAIM_WEIGHT_COUNT = _NAMED_FEATURE_COUNT + 2**_CLAIM_HASH_BITS
STANCE_WEIGHT_COUNT = _NAMED_FEATURE_COUNT + 2**_STANCE_HASH_BITS

# The Euclidean norm of a text's hashed features.
_CLAIM_HASHED_NORM, _STANCE_HASHED_NORM = 1.4, 0.85
_NGRAM_BYTES = 4  # must match the 32-bit mask in `_add_ngrams`
# A claim's numeric features are each `measure / divisor - offset`. These and its flags are then
# multiplied by `_CLAIM_NAMED_SCALE`.
_MAX_COUNTED_WORDS, _WORD_COUNT_DIVISOR, _WORD_COUNT_OFFSET = 40, 8, 2.5
_LOG_COUNT_DIVISOR, _LOG_FOLLOWERS_OFFSET, _LOG_FAVOURITES_OFFSET = 3, 3.5, 2
_CLAIM_NAMED_SCALE = 0.3
_PRIOR_SCALE = 4
# A reply repeats a claim if it has over this fraction of its words, and the claim has more words
# than a short one.
_REPEAT_OVERLAP_THRESHOLD, _MAX_SHORT_CLAIM_WORDS = 0.7, 3
_LOG_LENGTH_DIVISOR = 2
_MAX_COUNTED_MENTIONS, _MENTION_COUNT_DIVISOR = 4, 3
# The feature values for a word category with a question mark, and in a reply to the root post.
_QUESTION_INTERACTION_VALUE, _ROOT_INTERACTION_VALUE = 0.7, 0.5

# Categories are numbered from 1, and 0 is no category.
_WORD_CATEGORIES = (
    "what why how who where when which whats whos hows wheres",
    "is are was were do does did can could would has have any",
    "not no never nothing nobody none isnt arent wasnt werent dont doesnt didnt cant cannot wont"
    " hasnt havent aint nor neither nope without shouldnt wouldnt couldnt",
    "false fake hoax lie lies lying liar liars untrue wrong incorrect bullshit bs nonsense rubbish"
    " crap debunked misleading propaganda inaccurate fabricated denied denies deny photoshop"
    " photoshopped myth misinformation disinformation",
    "doubt doubtful unconfirmed rumor rumors rumour rumours speculation speculate speculating"
    " allegedly alleged supposedly unverified sure really actually suspicious skeptical assume"
    " assuming claim claims believe",
    "source sources proof evidence confirm confirmed confirmation verify verified fact facts link"
    " true truth official prove check",
    "stop delete retract correct correction irresponsible shame reporting report spreading"
    " journalism headline",
    "but however though although yet",
    "pray prayers praying thoughts rip sad god omg horrible terrible awful tragic hope safe thanks"
    " thank condolences heart",
)
_CATEGORY_COUNT = len(_WORD_CATEGORIES)
_INTERROGATIVE_CATEGORY_COUNT = 2  # words of the first two categories start a question
_word_categories = [
    (word, category) for category, words in enumerate(_WORD_CATEGORIES, 1) for word in words.split()
]
_CATEGORY_TABLE = build_token_table(
    hash_tokens([word for word, _ in _word_categories]),
    np.array([category for _, category in _word_categories]),
)
_QUESTION, _EXCLAMATION, _LINK, _MENTION, _COLON = hash_tokens(["?", "!", "http", "@", ":"])
_QUOTING_TOKENS = tuple(hash_tokens(["rt", "mt", "via", "http", *'@:"!#']))


@jit_no_alloc
def _add_feature(features: Record, index: int, value: float) -> None:
    """Append the feature `index` with `value` to `features`."""
    features.indices[features.feature_count] = index
    features.values[features.feature_count] = value
    features.feature_count += 1


@jit_inline
def _set_uniform_values(features: Record, start: int, norm: float) -> None:
    """Give the features from `start` on equal values, whose Euclidean norm is `norm`."""
    features.values[start : features.feature_count] = norm / math.sqrt(
        max(features.feature_count - start, 1)
    )


@jit_inline
def _count_used_tokens(tokens: Tokens, text_index: int) -> int:
    """Return the token count of text `text_index`, capped at `MAX_WORDS`."""
    return min(tokens.token_offsets[text_index + 1] - tokens.token_offsets[text_index], MAX_WORDS)


@jit_no_alloc
def compute_bit_index(token_hash: np.uint64) -> int:
    """Return the index of `token_hash` in a claim's `token_bits`."""
    return compute_bucket(token_hash, _CLAIM_HASH_BITS) % CLAIM_BIT_COUNT


@jit_no_alloc
def has_token_bit(claim: Record, bit_index: int) -> bool:
    """Return whether bit `bit_index` is set in `claim.token_bits`."""
    return claim.token_bits[bit_index >> 6] >> np.uint64(bit_index & 63) & np.uint64(1) != 0


@jit_no_alloc
def _add_claim_token(features: Record, token_bits: np.ndarray, token_hash: np.uint64) -> None:
    """Append the hashed feature of `token_hash` to `features`, and set its bit in `token_bits`."""
    _add_feature(features, _NAMED_FEATURE_COUNT + compute_bucket(token_hash, _CLAIM_HASH_BITS), 1.0)
    token_bits[compute_bit_index(token_hash) >> 6] |= np.uint64(1) << np.uint64(
        compute_bit_index(token_hash) & 63
    )


@jit_no_alloc
def _add_ngrams(features: Record, token_bits: np.ndarray, tokens: Tokens, text_index: int) -> bool:
    """Add the n-grams of text `text_index` to `features` and `token_bits`.

    An n-gram is four consecutive bytes, or two characters in a script without spaces. Returns
    whether the text has an ASCII digit.
    """
    offset = tokens.byte_offsets[text_index]
    end = min(tokens.byte_offsets[text_index + 1], offset + MAX_NGRAM_TEXT_BYTES)
    ngram, ngram_length, previous_code, has_digit = 32, 1, 0, False  # 32 is a space
    while offset < end:
        byte = int(tokens.token_bytes[offset])
        code_point, next_offset = (
            decode_character(tokens.token_bytes, offset) if byte >= 0xE0 else (0, offset)
        )
        if is_unspaced_script(code_point):
            _add_claim_token(
                features,
                token_bits,
                combine_hashes(np.uint64(previous_code + 1), np.uint64(code_point)),
            )
            ngram, ngram_length, previous_code = 32, 1, code_point
            offset = next_offset + 1  # skip the space that ends the token
            continue
        has_digit |= 48 <= byte <= 57
        ngram = (ngram << 8 | byte) & 0xFFFFFFFF
        ngram_length, previous_code, offset = ngram_length + 1, 0, offset + 1
        if ngram_length >= _NGRAM_BYTES:
            _add_claim_token(features, token_bits, np.uint64(ngram))
    return has_digit


@jit_no_alloc
def extract_claim_features(
    features: Record, tokens: Tokens, text_index: int, row: Record, token_bits: np.ndarray
) -> int:
    """Fill `features` from the words and n-grams of text `text_index`, and the profile in `row`.

    Sets the bit of each word and n-gram in `token_bits`, and returns the word count.
    """
    features.feature_count = 0
    token_hashes = tokens.hashes[tokens.token_offsets[text_index] :][
        : _count_used_tokens(tokens, text_index)
    ]
    has_link = has_colon = False
    for token_hash in token_hashes:
        _add_claim_token(features, token_bits, token_hash)
        has_link |= token_hash == _LINK
        has_colon |= token_hash == _COLON
    has_digit = _add_ngrams(features, token_bits, tokens, text_index)
    _set_uniform_values(features, 0, _CLAIM_HASHED_NORM)
    named_values = (
        min(len(token_hashes), _MAX_COUNTED_WORDS) / _WORD_COUNT_DIVISOR - _WORD_COUNT_OFFSET,
        1.0 * has_link,
        1.0 * has_colon,
        1.0 * has_digit,
        1.0 * (row.followers < 0),
        math.log1p(row.followers) / _LOG_COUNT_DIVISOR - _LOG_FOLLOWERS_OFFSET
        if row.followers >= 0
        else 0.0,
        math.log1p(row.favourites) / _LOG_COUNT_DIVISOR - _LOG_FAVOURITES_OFFSET
        if row.favourites >= 0
        else 0.0,
        row.verified - 0.5 if row.verified >= 0 else 0.0,
    )
    _add_feature(features, BIAS_INDEX, 1.0)
    for named_index, value in enumerate(named_values):
        _add_feature(
            features, RECENT_SIMILARITY_INDEX + 1 + named_index, _CLAIM_NAMED_SCALE * value
        )
    return len(token_hashes)


@jit_no_alloc
def add_prior_feature(features: Record, prior_logit: float) -> None:
    """Append the centred probability for `prior_logit` to `features`.

    This feature lets the weights that a refresh fits discount a misleading prior.
    """
    _add_feature(features, PRIOR_INDEX, _PRIOR_SCALE * (sigmoid(prior_logit) - 0.5))


@jit_no_alloc
def extract_stance_features(
    features: Record, tokens: Tokens, text_index: int, replies_to_root: bool, claim: Record
) -> bool:
    """Fill `features` from the words, word categories and bigrams of the reply `text_index`.

    Returns whether the reply repeats `claim`.
    """
    features.feature_count = 0
    token_hashes = tokens.hashes[tokens.token_offsets[text_index] :][
        : _count_used_tokens(tokens, text_index)
    ]
    category_mask = mention_count = shared_word_count = 0
    first_category = -1
    has_question = has_exclamation = has_link = False
    previous_symbol = np.uint64(0)
    for token_hash in token_hashes:
        category = lookup_token(_CATEGORY_TABLE, token_hash)
        category_mask |= 1 << category
        symbol = np.uint64(category) if category else token_hash  # bigrams use categories
        _add_feature(
            features, _NAMED_FEATURE_COUNT + compute_bucket(token_hash, _STANCE_HASH_BITS), 1.0
        )
        _add_feature(
            features,
            _NAMED_FEATURE_COUNT
            + compute_bucket(
                combine_hashes(previous_symbol + np.uint64(1), symbol), _STANCE_HASH_BITS
            ),
            1.0,
        )
        previous_symbol = symbol
        if token_hash == _MENTION:
            mention_count += 1
            continue
        first_category = category if first_category < 0 else first_category
        has_question |= token_hash == _QUESTION
        has_exclamation |= token_hash == _EXCLAMATION
        has_link |= token_hash == _LINK
        shared_word_count += has_token_bit(claim, compute_bit_index(token_hash))
    _set_uniform_values(features, 0, _STANCE_HASHED_NORM)
    overlap = min(shared_word_count / max(claim.word_count, 1), 1.0)
    repeats_claim = (
        overlap > _REPEAT_OVERLAP_THRESHOLD and claim.word_count > _MAX_SHORT_CLAIM_WORDS
    )
    named_values = (
        1.0,
        1.0 * has_question,
        1.0 * replies_to_root,
        1.0 * (has_question and replies_to_root),
        overlap,
        1.0 * repeats_claim,
        1.0 * has_exclamation,
        1.0 * has_link,
        math.log1p(len(token_hashes) - mention_count) / _LOG_LENGTH_DIVISOR,
        min(mention_count, _MAX_COUNTED_MENTIONS) / _MENTION_COUNT_DIVISOR,
        1.0 * (0 < first_category <= _INTERROGATIVE_CATEGORY_COUNT),
        1.0 * (previous_symbol == _QUESTION),
    )
    for feature_index, value in enumerate(named_values):
        _add_feature(features, feature_index, value)
    for category in range(1, _CATEGORY_COUNT + 1):
        if category_mask >> category & 1:
            feature_index = len(named_values) + 3 * category
            _add_feature(features, feature_index, 1.0)
            _add_feature(features, feature_index + 1, _QUESTION_INTERACTION_VALUE * has_question)
            _add_feature(features, feature_index + 2, _ROOT_INTERACTION_VALUE * replies_to_root)
    return repeats_claim


@jit_no_alloc
def count_added_words(tokens: Tokens, text_index: int, claim: Record) -> int:
    """Return how many tokens of text `text_index` are not in `claim` or `_QUOTING_TOKENS`.

    An added question mark counts as `MAX_WORDS` tokens.
    """
    added_count = 0
    for token_hash in tokens.hashes[tokens.token_offsets[text_index] :][
        : _count_used_tokens(tokens, text_index)
    ]:
        if (
            not has_token_bit(claim, compute_bit_index(token_hash))
            and token_hash not in _QUOTING_TOKENS
        ):
            added_count += MAX_WORDS if token_hash == _QUESTION else 1
    return added_count


@jit_no_alloc
def is_quotation(tokens: Tokens, text_index: int) -> bool:
    """Return whether text `text_index` has "@name:" with no "RT" before it.

    With "RT" before it, the text would be a manual repost.
    """
    for token_index in range(
        tokens.token_offsets[text_index] + 1, tokens.token_offsets[text_index + 1]
    ):
        if tokens.hashes[token_index - 1] == _QUOTING_TOKENS[0]:
            break
        if tokens.hashes[token_index - 1] == _MENTION and tokens.hashes[token_index] == _COLON:
            return True
    return False


@jit_no_alloc
def compute_dot_product(features: Record, weights: np.ndarray) -> float:
    """Return the dot product of the sparse `features` and the dense `weights`."""
    total = np.float32(0)
    for i in range(features.feature_count):
        total += weights[features.indices[i]] * features.values[i]
    return total  # type: ignore[return-value]
