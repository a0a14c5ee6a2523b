"""The structured dtypes and codes of a log's arrays. They are part of the stored format."""

from enum import IntEnum

import numpy as np

NONE = -1  # no row, user or thread; an unknown field
WORD_VECTOR_DIM = 16  # dimensions of a projected word vector
WORD_VECTOR_SCALE = 127  # word vectors have norm 1, and their mean is stored as int8 at this scale
CLAIM_BIT_COUNT = 2048  # bits in a claim's `token_bits`
MAX_KEY_TERMS = 24  # key terms that are stored for a claim
EMBEDDING_DIM = 128  # dimensions of a claim's sentence embedding
EMBEDDING_NORM = 127  # Euclidean norm of that embedding, so that its components fit in int8


class PostKind(IntEnum):
    """The row kinds of posts. The codes of all row kinds, in every enum, are distinct."""

    THREAD_START = 0
    REPLY = 1
    REPOST = 2


class VerdictKind(IntEnum):
    """The row kinds of verdicts, which are also the verdicts that threads and fact-checks hold."""

    UNJUDGED = 0  # a thread's state before any verdict; no row has it
    NON_RUMOUR = 3
    RUMOUR = 4
    TRUE_RUMOUR = 5
    FALSE_RUMOUR = 6
    WITHDRAWAL = 7


class ReviewKind(IntEnum):
    """The row kinds of reviews."""

    CONFIRMATION = 8
    DISMISSAL = 9


class ErasureKind(IntEnum):
    """The row kind of erasures."""

    ERASURE = 10


class TrustKind(IntEnum):
    """The row kinds of trust decisions, which give the user's resulting state."""

    TRUSTED = 11
    UNTRUSTED = 12


class FactCheckKind(IntEnum):
    """The row kinds of fact-checks. Each has the name of the `VerdictKind` that it states."""

    NON_RUMOUR = 14
    RUMOUR = 15
    TRUE_RUMOUR = 16
    FALSE_RUMOUR = 17
    WITHDRAWAL = 18


class AlertTransition(IntEnum):
    """The effect of a score update on its user's alert."""

    UNCHANGED = 0
    RAISED = 1
    CLEARED = 2
    RATE_LIMITED = 3
    REVOKED = 4  # by a change of policy, with no triggering event
    CONFIRMED = 5  # these three are by a review
    DISMISSED = 6
    RESTORED = 7  # it undoes a dismissal


VERDICT_ROW_KINDS = tuple(kind.value for kind in VerdictKind if kind != VerdictKind.UNJUDGED)
FACT_CHECK_ROW_KINDS = tuple(kind.value for kind in FactCheckKind)

# A row is a post, or another event that took effect. Rows, users and threads are indexed in order
# of arrival. In every dtype, a field named `row`, `user`, `thread` or `claim` holds such an index.
LOG_ROW = np.dtype(
    [
        ("time", "<f8"),  # in seconds since 1970
        ("user", "<i4"),  # the author; NONE if the row is not a post
        ("thread", "<i4"),  # NONE if the row neither is a post nor targets a thread
        # In a row that is not a post, these two are the post or the user that it targets.
        ("parent_row", "<i4"),  # NONE if `parent_user` is set, or the parent had not arrived
        ("parent_user", "<i4"),  # the parent's author if the event names one; otherwise NONE
        ("followers", "<i4"),  # NONE if unknown
        ("favourites", "<i4"),  # NONE if unknown
        ("verified", "i1"),  # 0 or 1; NONE if unknown
        ("kind", "i1"),
        ("replies_to_root", "?"),  # its parent is the thread's root post, or it names no parent
        ("replay", "?"),
        ("utc_offset_minutes", "<i2"),
        ("repost", "i1"),  # the event's own flag: 0 or 1; NONE if absent
        ("quote", "?"),
    ],
    align=True,
)

# The features of a row's text. With these, a restore needs no text, so text can be erased.
POST_TEXT_FEATURES = np.dtype(
    [
        ("word_vector", "i1", WORD_VECTOR_DIM),  # the quantised mean vector of its known words
        ("challenge_probability", "<f4"),  # that it denies or questions the thread's claim
        ("repeats_claim", "?"),  # it contains the thread's claim
        ("has_known_words", "?"),  # at least one word is in the model's vocabulary
        ("is_verbatim", "?"),  # it reposts the claim, or repeats it with almost no added words
        ("is_textual_denial", "?"),  # it has a denial phrase, or repeats the claim negated
    ],
    align=True,
)
# A text's first `count` negations. Each row of `scopes` holds the words around one of them, each
# as its bit index in `token_bits` plus one; 0 is no word.
NEGATIONS = np.dtype([("count", "<i2"), ("scopes", "<i2", (4, 6))])
KEY_TERMS = np.dtype(
    [
        # The hashes of a claim's distinct terms; 0 from `term_count` on.
        ("term_hashes", "<i4", MAX_KEY_TERMS),
        ("number_mask", "<u8"),  # bit i is set if term i is a number
        ("proper_noun_mask", "<i4"),  # bit i is set if term i is capitalised inside a sentence
        ("term_count", "<i2"),
        ("is_hypothetical", "?"),  # it is a question, or has a word such as "if" or "could"
    ]
)
# The features of a thread's root post, or of a fact-check's text.
CLAIM_FEATURES = np.dtype(
    [
        ("token_bits", "<u8", CLAIM_BIT_COUNT // 64),  # bit set of its hashed words and n-grams
        ("key_terms", KEY_TERMS),
        ("row", "<i4"),
        ("thread", "<i4"),  # NONE for a fact-check
        ("word_count", "<i4"),
        ("prior_logit", "<f4"),  # the log odds of a rumour, from this post alone
        # What refreshed weights add to the logits of its rumour probability and of its risk.
        ("refresh_logit_offset", "<f4", 2),
        ("embedding", "i1", EMBEDDING_DIM),  # zeros, unless the model has a sentence encoder
        ("negations", NEGATIONS),
        ("is_textual_denial", "?"),  # by a denial phrase, or by the sentence encoder
        ("has_claim", "?"),  # it is more than a greeting, a condolence or a link
    ]
)
SCORE_UPDATE = np.dtype(
    [
        ("row", "<i4"),  # the triggering row; NONE if `alert_transition` is REVOKED
        ("user", "<i4"),
        ("score", "<f4"),
        ("alert_transition", "<i4"),  # an `AlertTransition`
        ("claim", "<i4"),  # index of the claim's first thread; NONE if the thread has no claim yet
    ]
)
