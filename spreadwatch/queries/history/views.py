"""The result types of the history's queries."""

from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np

from spreadwatch.core.events import Decision, FactCheck, Review, Role, VerdictLabel


class PostView(NamedTuple):
    """A post's metadata and its classification."""

    id: str
    user_id: str
    screen_name: str | None
    time: datetime
    thread_id: str
    parent_id: str | None
    is_repost: bool
    is_challenge: bool
    action: Role | None  # the role that it would be evidence of, in a suspect thread
    repost_count: int  # direct reposts by other users


class SourceView(NamedTuple):
    """The root post of a thread, which may be known only from reposts."""

    user_id: str | None
    repost_count: int


class ThreadView(NamedTuple):
    """The current state of a thread."""

    id: str
    opening_post_id: str | None  # its root post, or a repost of that which arrived first
    post_count: int
    risk: float
    recent_similarity: float  # lexical similarity to recent threads, weighted by time
    verdict: VerdictLabel | None
    claim_id: str | None
    is_denial: bool
    fact_check: FactCheck | None  # its best match
    is_refuted: bool  # it matches a fact-check or a near-duplicate that was found false


class ClaimView(NamedTuple):
    """The current state of a claim."""

    id: str
    threads: list[ThreadView]  # in order of arrival
    representative_post_ids: list[str]  # opening posts, the most representative first
    risk: float
    reach: float
    post_count: int
    last_hour_post_count: int  # by the incident's clock
    previous_hour_post_count: int
    spreader_ids: list[str]  # the most reposted first
    challenger_ids: list[str]
    repost_count: int
    challenge_count: int
    source_id: str | None  # the author of its first thread that is no denial, if known
    reposts_drawn: dict[str, int]  # in this claim, by the id of the source and of each spreader


class SpreadColumns(NamedTuple):
    """Columns with one item for each post of a claim."""

    times: np.ndarray
    thread_indices: np.ndarray  # indices into `ClaimView.threads`
    is_root_post: np.ndarray
    is_amplification: np.ndarray
    is_challenge: np.ndarray


class ReplyColumns(NamedTuple):
    """Columns with one item for each link of the reply graph, in the order of their posts.

    The field names are also the column names of the public `links` frame.
    """

    source: np.ndarray  # the post's author
    target: np.ndarray
    created_at: np.ndarray  # in seconds since 1970
    thread_id: np.ndarray
    post_id: np.ndarray
    kind: np.ndarray  # reply, quote or repost
    to_parent: np.ndarray  # false if the target is only the thread's author


class ScoreView(NamedTuple):
    """One score in a user's history."""

    time: datetime
    score: float
    cause: Literal["post", "verdict"]  # a fact-check or a review counts as a verdict


class ReviewStatus(NamedTuple):
    """The current review decision on a user, and the evidence against them."""

    decision: Decision | None  # on their latest alert
    reviews: list[Review]  # oldest first
    can_confirm: bool  # a confirmation would leave them with an active alert
    challenge_count: int
    evidence: list[PostView]  # newest first


class ArrivalColumns(NamedTuple):
    """Columns with one item for each post, which describe the state when it arrived."""

    rumour_probabilities: np.ndarray  # of its thread, but adjusted for the current status
    is_after_verdict: np.ndarray  # its thread had a verdict
    verdict_counts: np.ndarray  # verdicts in the incident before it
