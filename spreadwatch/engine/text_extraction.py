"""Extracts a batch's text features for each row, and claim features for each new thread."""

from collections.abc import Sequence

import numpy as np

from spreadwatch.core.jit import Record, jit, jit_inline, jit_no_alloc, sigmoid
from spreadwatch.log.entries import LogEntry
from spreadwatch.log.schema import (
    CLAIM_FEATURES,
    FACT_CHECK_ROW_KINDS,
    NEGATIONS,
    NONE,
    POST_TEXT_FEATURES,
    WORD_VECTOR_DIM,
    WORD_VECTOR_SCALE,
    PostKind,
)
from spreadwatch.model.model import Model, TextTables
from spreadwatch.model.text.encoder import TextBatch
from spreadwatch.model.text.features import (
    SPARSE_FEATURES,
    compute_dot_product,
    count_added_words,
    extract_stance_features,
    is_quotation,
)
from spreadwatch.model.text.phrases import detect_denial, has_contradiction
from spreadwatch.model.text.terms import recover_number_masks
from spreadwatch.model.text.tokens import Tokens, lookup_token, tokenise_texts

# A reply that repeats a claim, and adds at most this many words, is equivalent to a repost.
MAX_VERBATIM_ADDED_WORDS = 1
_MIN_DENIAL_PROBABILITY = 0.5  # lower bound on the `challenge_probability` of a textual denial


def extract_text_features(
    model: Model, entry: LogEntry, texts: Sequence[str | None], threads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the text features and the claim features of `entry`, given one of `texts` per row.

    A text of None has been deleted, and the features that `entry` holds for that row are kept. The
    lexical features of each new thread are also written to `threads`.
    """
    rows = entry.get_rows()
    start_row = entry.start.row_count
    deleted_indices: list[int] = []
    logged_features = entry.get_claim_features()
    if None in texts:
        deleted_indices = [index for index, text in enumerate(texts) if text is None]
    if len(logged_features):
        logged_features = logged_features[
            np.isin(logged_features["row"] - start_row, deleted_indices)
        ]
    # Extractor version 2 encoded `number_mask` differently.
    if len(logged_features) and entry.model_outputs.extractor_version.endswith("/2"):
        recover_number_masks(logged_features["key_terms"])
    row_texts: Sequence[str] = [text or "" for text in texts] if deleted_indices else texts  # type: ignore[assignment]
    tokens = tokenise_texts(row_texts)
    claim_indices = _find_claim_rows(
        rows, tokens.token_offsets, logged_features["row"] - start_row, threads
    )
    claim_features = np.zeros(len(claim_indices), CLAIM_FEATURES)
    if len(claim_indices):
        claim_features["row"] = start_row + claim_indices
        claim_features["thread"] = rows["thread"][claim_indices]
        model.encoder.encode(TextBatch(row_texts, tokens, rows), claim_indices, claim_features)
    if len(logged_features):
        _, target_indices, source_indices = np.intersect1d(
            claim_features["row"], logged_features["row"], return_indices=True
        )
        claim_features[target_indices] = logged_features[source_indices]
    text_features = _extract_post_features(
        model.text_tables, tokens, rows, start_row, claim_features, threads
    )
    if deleted_indices:
        text_features[deleted_indices] = entry.get_text_features()[deleted_indices]
    return text_features, claim_features


@jit
def _find_claim_rows(
    rows: np.ndarray, token_offsets: np.ndarray, logged_indices: np.ndarray, threads: np.ndarray
) -> np.ndarray:
    """Return the indices of the `rows` that need claim features, and mark their threads extracted.

    These are the fact-checks and each thread's opening post: its root post, or a repost of that
    which has text and arrives first. The rows at `logged_indices` had text before it was deleted.
    """
    has_text = token_offsets[:-1] < token_offsets[1:]
    for index in logged_indices:
        has_text[index] = True
    has_claim_features = np.zeros(len(rows), np.bool_)
    for i in range(len(rows)):
        row = rows[i]
        has_claim_features[i] = row.kind in FACT_CHECK_ROW_KINDS
        if row.kind == PostKind.THREAD_START or (
            row.kind == PostKind.REPOST and row.replies_to_root and has_text[i]
        ):
            has_claim_features[i] = not threads[row.thread].is_extracted
            threads[row.thread].is_extracted = True
    return np.nonzero(has_claim_features)[0]


@jit
def _extract_post_features(
    tables: TextTables,
    tokens: Tokens,
    rows: np.ndarray,
    start_row: int,
    claim_features: np.ndarray,
    threads: np.ndarray,
) -> np.ndarray:
    """Return the text features of each of `rows`, which are zero for a row that is not a post.

    At each opening post, the thread's lexical features are copied from `claim_features` to
    `threads`.
    """
    text_features = np.zeros(len(rows), POST_TEXT_FEATURES)
    sparse_features, negations = np.zeros(1, SPARSE_FEATURES), np.zeros(1, NEGATIONS)
    vector_sum = np.zeros(WORD_VECTOR_DIM, np.float32)
    claim_cursor = 0
    for i in range(len(rows)):
        row, post_features = rows[i], text_features[i]
        if row.user == NONE:
            claim_cursor += row.kind in FACT_CHECK_ROW_KINDS
            continue
        thread = threads[row.thread]
        _compute_mean_word_vector(tables, tokens, i, vector_sum, post_features)
        post_features.repeats_claim = post_features.is_verbatim = (
            row.kind == PostKind.REPOST and row.replies_to_root
        )
        if claim_cursor < len(claim_features) and claim_features[claim_cursor].row == start_row + i:
            copy_lexical_features(thread, claim_features[claim_cursor])
            claim_cursor += 1
        elif row.kind != PostKind.THREAD_START:
            _extract_response_features(
                tables, tokens, i, thread, row, sparse_features[0], negations[0], post_features
            )
    return text_features


@jit_inline
def _extract_response_features(
    tables: TextTables,
    tokens: Tokens,
    text_index: int,
    thread: Record,
    row: Record,
    sparse_features: Record,
    negations: Record,
    post_features: Record,
) -> None:
    """Set in `post_features` whether a reply or repost repeats or challenges the thread's claim.

    `sparse_features` and `negations` are scratch records.
    """
    is_repost = post_features.repeats_claim
    if not is_repost or count_added_words(tokens, text_index, thread) > MAX_VERBATIM_ADDED_WORDS:
        post_features.repeats_claim |= extract_stance_features(
            sparse_features, tokens, text_index, row.replies_to_root, thread
        )
        denial_logit = compute_dot_product(sparse_features, tables.stance_weights[0])
        question_logit = compute_dot_product(sparse_features, tables.stance_weights[1])
        post_features.challenge_probability = min(
            sigmoid(denial_logit) + sigmoid(question_logit), 1.0
        )
    post_features.is_textual_denial = detect_denial(tables.phrases, tokens, text_index, negations)
    post_features.is_textual_denial |= post_features.repeats_claim and has_contradiction(
        negations, thread
    )
    if post_features.is_textual_denial:
        post_features.challenge_probability = max(
            post_features.challenge_probability, _MIN_DENIAL_PROBABILITY
        )
    if post_features.repeats_claim and not is_repost:
        # A long reply can contain a short claim's words by chance, and a dropped negation reverses
        # the claim.
        added_word_count = count_added_words(tokens, text_index, thread)
        post_features.repeats_claim = (
            added_word_count <= thread.word_count and negations.count >= thread.negations.count
        )
        post_features.is_verbatim = (
            post_features.repeats_claim
            and added_word_count <= MAX_VERBATIM_ADDED_WORDS
            and not is_quotation(tokens, text_index)
        )
    post_features.repeats_claim |= row.quote and row.replies_to_root


@jit_no_alloc
def copy_lexical_features(thread: Record, claim_features: Record) -> None:
    """Copy into `thread` the `claim_features` that replies are compared with; mark it extracted."""
    for i in range(len(claim_features.token_bits)):
        thread.token_bits[i] = claim_features.token_bits[i]
    thread.word_count = claim_features.word_count
    thread.negations = claim_features.negations
    thread.is_extracted = True


@jit_inline
def _compute_mean_word_vector(
    tables: TextTables,
    tokens: Tokens,
    text_index: int,
    vector_sum: np.ndarray,
    post_features: Record,
) -> None:
    """Store in `post_features` the quantised mean vector of the known words of text `text_index`.

    `vector_sum` is a scratch array.
    """
    vector_sum[:] = 0
    known_word_count = 0
    for token_index in range(
        tokens.token_offsets[text_index], tokens.token_offsets[text_index + 1]
    ):
        stem_id = lookup_token(tables.vocabulary, tokens.hashes[token_index])
        if stem_id:
            known_word_count += 1
            for i in range(WORD_VECTOR_DIM):
                vector_sum[i] += tables.word_vectors[stem_id - 1, i]
    post_features.has_known_words = known_word_count > 0
    scale = np.float32(WORD_VECTOR_SCALE / max(known_word_count, 1))
    for i in range(WORD_VECTOR_DIM):
        post_features.word_vector[i] = np.rint(vector_sum[i] * scale)
