"""An incident's state in memory, as arrays that compiled code updates in place."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from spreadwatch.core.arrays import allocate_zeros, ensure_capacity
from spreadwatch.core.jit import Record, jit_inline, make_struct_dtype
from spreadwatch.engine.claim_window import CLAIM_WINDOW
from spreadwatch.engine.counters import COUNTER, reserve_counters
from spreadwatch.log.schema import (
    CLAIM_BIT_COUNT,
    CLAIM_FEATURES,
    EMBEDDING_DIM,
    KEY_TERMS,
    MAX_KEY_TERMS,
    NEGATIONS,
    NONE,
    VerdictKind,
)
from spreadwatch.model.gcn import MAX_NEIGHBOURS
from spreadwatch.model.user_features.table import FEATURE_COUNT, GROUPS

# A thread's `status`: the combined effect of fact-checks and of verdicts on its near-duplicates.
OPEN, EXONERATED, REFUTED = range(3)
BLOCK_SIZE = 16  # fact-checks in one block of a posting list
_POSTING_LIST_COUNT = 2**17  # a power of two, since a term hash is masked to select a list
_MAX_POSTINGS_PER_FACT_CHECK = 3 * MAX_KEY_TERMS // 10 + 1

# An index or a count that may be NONE, and is NONE in a new record. Other fields start at 0.
_OPTIONAL = np.dtype("i4", metadata={"initial_value": NONE})

USER_STATE = make_struct_dtype(
    link_count="i4",  # these two come first, since they are all that is read of a neighbour
    recent_neighbours=f"({MAX_NEIGHBOURS},)i4",  # ring buffer of user indices, one for each link
    unjudged_probability_sum="f8",  # of `rumour_probability`, over their posts in unjudged threads
    scored_at="f8",  # event time, in seconds since 1970
    score="f4",
    post_count="i4",
    judged_post_count="i4",  # posts in judged threads
    rumour_post_count="i4",  # posts in threads judged a rumour
    received_reply_count="i4",
    started_thread_count="i4",
    true_rumour_post_count="i4",  # the part of `rumour_post_count` in threads that proved true
    challenge_count="i4",  # posts with `is_challenge`
    action_counts="(3,)i4",  # by role: their posts with that `action`
    evidence_weights="(3,)i4",  # by role: the total weight of those posts in suspect threads
    spreading_post_count="i4",  # root posts and repeats in suspect threads
    # `users.spread` maintains these six, from their root posts and repeats in suspect threads.
    reposts_drawn="i4",
    caused_post_count="i4",  # the total `caused_count` of those posts
    h_index="i4",  # the largest h such that h of those posts drew at least h reposts each
    claim_count="i4",  # the distinct claims in which those posts are sufficient evidence
    false_thread_count="i4",  # the root posts whose thread proved false
    has_drawn_reposts="?",  # `reposts_drawn` is or was above 0
    last_action_row=_OPTIONAL,  # post index of their latest post
    followers=_OPTIONAL,  # NONE if unknown
    verified=_OPTIONAL,  # 0 or 1; NONE if unknown
    screen_name_row=_OPTIONAL,  # row index of their latest post with a screen name
    last_update_row=_OPTIONAL,  # index of the last row that changed their counts
    # Index of the thread whose posts that row counted, or after a review that of their latest
    # evidence; undefined while `last_update_row` is NONE.
    last_update_thread="i4",
    has_updated_evidence="?",  # one of those posts, other than a new one, is evidence
    alert_status="i1",  # RAISED, CLEARED or RATE_LIMITED; 0 before any of them
    review_decision="i1",  # CONFIRMED or DISMISSED if their latest alert was reviewed; otherwise 0
    is_muted="?",
    is_trusted="?",
    **{name: dtype for group in GROUPS for name, dtype in group.state_fields.items()},
)
# A post index is a row index, or below NONE for an implied post; see `get_post`.
POST_STATE = make_struct_dtype(
    time="f8",  # in seconds since 1970
    user="i4",  # the author; NONE if the row is not a post, or an implied post's is unknown
    thread="i4",  # NONE if the row is neither a post nor a verdict
    previous_post_row="i4",  # row index of the thread's previous post; NONE if none
    parent_user="i4",  # the parent's author; NONE if unknown
    arrival_probability="f4",  # the model's probability, on arrival, that its thread is a rumour
    rumour_probability="f4",  # `arrival_probability`, adjusted for its thread's current `status`
    estimate_row="i4",  # index of the row at which `is_suspect_on_arrival` was estimated
    previous_action_row="i4",  # post index of its author's previous post; NONE if none
    repost_count="i4",  # direct reposts by other users, except challenges
    caused_count="i4",  # `repost_count`; for a root post, all such posts in its thread
    # These three say how `users.spread` has counted it.
    counted_claim="i4",  # the claim under which its author's counts include it; NONE if they do not
    is_counted_as_false="?",
    is_counted_in_totals="?",
    is_repost="?",
    dismissal_row="i4",  # row index of the review that dismissed it; valid only if `is_dismissed`
    own_action="i1",  # the role that the post is evidence of; NONE if none
    action="i1",  # `own_action`, or NONE while its thread is a denial
    evidence_weight="i1",
    is_suspect_on_arrival="?",  # by the model
    is_suspect="?",  # the same, adjusted for its thread's `status`; used only while it is unjudged
    repeats_root="?",  # it is its thread's root post, or repeats that verbatim
    is_own_challenge="?",  # its own text challenges the claim
    is_after_verdict="?",  # its thread had a verdict when it arrived
    is_challenge="?",  # `is_own_challenge`, or `repeats_root` in a thread that is a denial
    is_dismissed="?",  # a review has excluded it from the evidence
)
# The fields that describe a thread's claim are undefined until `has_claim_features` is set.
THREAD_STATE = make_struct_dtype(
    token_bits=f"({CLAIM_BIT_COUNT // 64},)u8",
    embedding=f"({EMBEDDING_DIM},)i1",
    key_terms=KEY_TERMS,
    term_signature="u8",  # a Bloom filter of `key_terms`, with one bit for each term
    time="f8",  # of its opening post, in seconds since 1970
    idf_sum="f4",  # inverse document frequency, summed over its terms on arrival
    mean_semantic_similarity="f4",  # to the threads in the window on arrival, weighted by time
    refresh_logit_offset="(2,)f4",  # added to the logits of its rumour probability and its risk
    base_logit="f4",  # without `refresh_logit_offset`; the mean over the posts before its verdict
    pre_verdict_post_count="i4",  # the posts in that mean
    word_count="i4",
    prior_probability="f4",  # from its opening post's words and author, and `recent_similarity`
    smoothed_prior="f4",  # `prior_probability`, averaged with those of similar claims
    own_repetition_bias="f4",  # the part of `prior_probability` due to unusually high repetition
    repetition_bias="f4",  # the same part of `smoothed_prior`
    predicted_residual="f4",  # residual regression output, saved on eviction from the window
    predicted_true="f4",  # proved-true regression output, saved likewise; lowers the risk if > 0
    recent_similarity="f4",  # lexical similarity to the threads in the window, weighted by time
    window_slot="i4",  # NONE while it is not in the window
    duplicate_of="i4",  # index of the thread that it duplicates; its own index if none
    claim="i4",  # index of the first thread of its claim, which may be its own
    previous_in_claim="i4",  # index of the thread that joined its claim before it; NONE if none
    # `claims.thread_status` maintains these eight. Each is a thread index.
    paraphrase_of=_OPTIONAL,  # the earlier thread that it paraphrases
    contradicted_thread=_OPTIONAL,  # the earlier thread whose negation it contradicts
    first_contradicting_thread=_OPTIONAL,  # list head: the threads that contradict this one
    next_contradicting_thread=_OPTIONAL,  # the next thread in that list
    cleared_by_duplicate=_OPTIONAL,  # a near-duplicate that was judged a non-rumour, or proved true
    refuted_by_duplicate=_OPTIONAL,  # a near-duplicate that proved false
    next_unjudged=_OPTIONAL,  # the next thread in its claim's `first_unjudged` list
    next_decided=_OPTIONAL,  # the next thread in its claim's `first_decided` list
    # These five describe a claim, and are valid only in its first thread.
    last_in_claim="i4",  # index of the thread that joined it last; never null
    # Two list heads. Each is a thread index.
    first_unjudged=_OPTIONAL,  # its unjudged threads, and some that have been judged since
    first_decided=_OPTIONAL,  # its threads that are or were cleared or false, newest first
    false_thread_count="i4",  # threads that proved false
    cleared_thread_count="i4",  # threads that were judged a non-rumour, or proved true
    # `claim_updates.activity` maintains these five, also only in a claim's first thread.
    activity_time="f8",  # the time to which the next two have decayed
    activity="f4",
    reported_activity="f4",  # `activity` at the latest update on its spread; 0 before the first
    verdict_counts=f"({VerdictKind.FALSE_RUMOUR + 1},)i4",  # its threads, by `counted_verdict`
    claim_verdict="i1",  # a `VerdictKind`
    counted_verdict="i1",  # this thread's verdict, as its claim's `verdict_counts` include it
    fact_check=_OPTIONAL,  # index of the fact-check that the thread matches best
    match_score="f4",  # of that match
    fact_check_verdict="i1",  # its verdict kind; UNJUDGED if none, or if the thread may doubt it
    opening_row="i4",  # row index of the post that gave the thread its claim features
    negations=NEGATIONS,
    is_textual_denial="?",  # it denies a claim, going by the texts of posts alone
    is_denial="?",  # `is_textual_denial`, or it contradicts a judged rumour or a fact-check
    reads_as_rumour="?",  # its prior, with the refresh offset, is above 0.5; and it has no negation
    status="i1",  # OPEN, EXONERATED or REFUTED
    # Its posts from this row index on arrived under a verdict that has been retracted.
    first_stale_row=_OPTIONAL,
    is_in_unjudged_list="?",
    is_in_decided_list="?",
    has_claim="?",  # its opening post is more than a greeting, a condolence or a link
    is_in_rumour_rate="?",  # it has been added to the window's `judged_threads`
    post_count="i4",
    last_post_row="i4",  # row index; undefined while `post_count` is 0
    source_post=_OPTIONAL,  # post index of its root post, which may be implied
    author=_OPTIONAL,  # user index of the author of that post
    first_repost_row="i4",  # row index of the repost that implied it; undefined if none did
    is_trusted="?",  # that author is trusted
    verdict_row="i4",  # row index of its latest verdict; undefined before the first
    has_root_post="?",  # its root post has arrived
    is_extracted="?",  # text extraction has reached its opening post
    has_claim_features="?",  # the compiled loop has applied that post's features too
    verdict="i1",  # UNJUDGED, NON_RUMOUR, RUMOUR or TRUE_RUMOUR
    proved_false="?",  # its verdict was FALSE_RUMOUR, which `verdict` holds as RUMOUR
)
FACT_CHECK_STATE = make_struct_dtype(
    claim_features=CLAIM_FEATURES,
    date="f8",  # in seconds since 1970
    replaced_index="i8",  # of the earlier fact-check on its subject; NONE if none
    verdict="i1",
    is_desk_verdict="?",  # it is a person's verdict on a thread of another incident
    is_active="?",  # it is neither withdrawn nor replaced
)
# The inverted index of `claims.fact_checks`: for each term, a linked list of blocks of fact-checks.
POSTING_LIST = make_struct_dtype(
    head_block=_OPTIONAL,  # index of the newest block
    length="i4",  # fact-checks in all of its blocks
)
POSTING_BLOCK = make_struct_dtype(
    term_signatures=f"({BLOCK_SIZE},)u8",
    max_missing_terms=f"({BLOCK_SIZE},)i1",  # the terms that a thread may lack and still match
    next_block="i4",  # index of the next older block; NONE if none
    fact_check_indices=f"({BLOCK_SIZE},)i4",  # NONE if the item is unused
)
# A field that has the name of a field of `results.Totals` is copied to it, and is described there.
TOTALS = make_struct_dtype(
    posts="i8",
    users="i8",
    verdicts="i8",
    fact_checks="i8",
    user_record_count="i8",  # these two count the records that have been initialised
    thread_record_count="i8",
    block_count="i8",  # items of `EngineState.posting_blocks` in use
    claims="i8",
    thread_scan_end="i8",  # no thread at or after this index has claim features
    spreaders="i8",
    replies_received="i8",  # also the number of links
    raised="i8",
    cleared="i8",
    held="i8",
    confirmed="i8",
    reposts="i8",
    rumour_reposts="i8",
    rescore_count="i8",  # users that the current row has queued for rescoring
    last_post_time="f8",
    clock="f8",  # `spreadwatch.engine.clock` maintains these two
    settled_clock="f8",
    is_replay="?",  # the latest post was replayed
)


class EngineState(NamedTuple):
    """The arrays of one incident. Their lengths are capacities, which may exceed the used part."""

    users: np.ndarray
    user_features: np.ndarray  # [users, FEATURE_COUNT]: each user's input features for the GCN
    rescore_queue: np.ndarray  # indices of the users that the current row rescores
    posts: np.ndarray  # one for each row
    implied_posts: np.ndarray  # one for each thread: its root post, while only reposts show that
    counters: np.ndarray  # the hash table of `users.spread`
    links: np.ndarray  # [links, 2]: user indices of the replier and of the target
    threads: np.ndarray
    term_signatures: np.ndarray  # each thread's `term_signature`, contiguous for fast scans
    fact_checks: np.ndarray
    posting_lists: np.ndarray  # these two are the inverted index of the fact-checks
    posting_blocks: np.ndarray
    window: np.ndarray  # one record
    totals: np.ndarray  # one record
    hourly_alert_counts: np.ndarray  # alerts raised in each event-time hour that has had an event

    @classmethod
    def create_empty(cls) -> EngineState:
        """Return the state of an incident with no events."""
        window = allocate_zeros((1,), CLAIM_WINDOW)
        window["claimless_threads"] = NONE
        return cls(
            np.zeros(0, USER_STATE),
            np.zeros((0, FEATURE_COUNT), np.float32),
            np.zeros(0, np.int32),
            np.zeros(0, POST_STATE),
            np.zeros(0, POST_STATE),
            np.zeros(0, COUNTER),
            np.zeros((0, 2), np.int32),
            np.zeros(0, THREAD_STATE),
            np.zeros(0, np.uint64),
            np.zeros(0, FACT_CHECK_STATE),
            np.zeros(0, POSTING_LIST),
            np.zeros(0, POSTING_BLOCK),
            window,
            np.zeros(1, TOTALS),
            np.zeros(1, np.int64),
        )

    def trim_capacity(self, row_count: int) -> EngineState:
        """Return views of the arrays without their spare capacity, after `row_count` rows."""
        totals = self.totals[0]
        user_count, thread_count = totals["user_record_count"], totals["thread_record_count"]
        return self._replace(
            users=self.users[:user_count],
            user_features=self.user_features[:user_count],
            rescore_queue=self.rescore_queue[:0],
            posts=self.posts[:row_count],
            implied_posts=self.implied_posts[:thread_count],
            links=self.links[: totals["replies_received"]],
            threads=self.threads[:thread_count],
            term_signatures=self.term_signatures[:thread_count],
            fact_checks=self.fact_checks[: totals["fact_checks"]],
            posting_blocks=self.posting_blocks[: totals["block_count"]],
        )

    def ensure_capacity(
        self,
        row_count: int,
        user_count: int,
        thread_count: int,
        hour_count: int,
        fact_check_count: int,
    ) -> EngineState:
        """Return a state whose arrays have capacity for at least the given counts.

        An array that is already large enough is shared with this state, not copied. The records of
        new users and threads are initialised.
        """
        if fact_check_count:
            fact_checks = ensure_capacity(self.fact_checks, fact_check_count)
            max_postings = _MAX_POSTINGS_PER_FACT_CHECK * fact_check_count
            posting_blocks = ensure_capacity(
                self.posting_blocks,
                min(max_postings, _POSTING_LIST_COUNT + max_postings // BLOCK_SIZE),
            )
            posting_lists = (
                self.posting_lists
                if len(self.posting_lists)
                else _make_new_record(POSTING_LIST).repeat(_POSTING_LIST_COUNT)
            )
            self = self._replace(
                fact_checks=fact_checks, posting_lists=posting_lists, posting_blocks=posting_blocks
            )
        self = self._replace(
            users=ensure_capacity(self.users, user_count),
            user_features=ensure_capacity(self.user_features, user_count),
            rescore_queue=ensure_capacity(self.rescore_queue, user_count),
            posts=ensure_capacity(self.posts, row_count),
            implied_posts=ensure_capacity(self.implied_posts, thread_count),
            # A repost needs up to two keys, and any other post one.
            counters=reserve_counters(self.counters, 2 * row_count + thread_count),
            links=ensure_capacity(self.links, 2 * row_count),
            threads=ensure_capacity(self.threads, thread_count + 1),  # so that NONE reads as empty
            term_signatures=ensure_capacity(self.term_signatures, thread_count),
            hourly_alert_counts=ensure_capacity(self.hourly_alert_counts, hour_count),
        )
        totals = self.totals[0]
        _fill_records(self.users[totals["user_record_count"] : user_count], _NEW_USER)
        _fill_records(self.threads[totals["thread_record_count"] : thread_count], _NEW_THREAD)
        totals["user_record_count"], totals["thread_record_count"] = user_count, thread_count
        return self


@jit_inline
def get_post(state: EngineState, post_index: int) -> Record:
    """Return the record of the post in row `post_index`, or an implied post if that is negative."""
    if post_index < 0:
        return state.implied_posts[toggle_implied_index(post_index)]
    return state.posts[post_index]


@jit_inline
def get_visible_row(state: EngineState, post_index: int) -> int:
    """Return `post_index` if it is a row, or else a row that shows that implied post.

    That is the repost that gave the thread its text, or the thread's first repost if none has text.
    """
    if post_index >= 0:
        return post_index
    thread = state.threads[toggle_implied_index(post_index)]
    return thread.opening_row if thread.has_claim_features else thread.first_repost_row


@register_jitable
def toggle_implied_index(index: int) -> int:
    """Map a thread's index to the post index of its implied post, which is below NONE, or back."""
    return NONE - 1 - index


def _make_new_record(dtype: np.dtype) -> np.ndarray:
    """Return an array of one record of `dtype`, in which each field has its initial value."""
    record = np.zeros(1, dtype)
    for name in dtype.names or ():
        if metadata := dtype[name].metadata:
            record[name] = metadata["initial_value"]
    return record


def _fill_records(records: np.ndarray, record: np.ndarray) -> None:
    """Copy the one `record` to all `records`, as bytes, since NumPy copies fields slowly."""
    records.view(np.uint8).reshape(-1, record.itemsize)[:] = record.view(np.uint8)


_NEW_USER, _NEW_THREAD = _make_new_record(USER_STATE), _make_new_record(THREAD_STATE)
