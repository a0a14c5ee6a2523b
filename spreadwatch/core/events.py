"""The event, alert and score records of Kafka topics and files, with their limits."""

import re
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal, get_args

import msgspec
from msgspec import Meta, Struct

MAX_RECORD_BYTES = 256 * 1024
MAX_NESTING_DEPTH = 256
MIN_EVENT_TIME = datetime(1990, 1, 1, tzinfo=UTC)
MAX_EVENT_TIME = datetime(2100, 1, 1, tzinfo=UTC)  # exclusive

Id = Annotated[str, Meta(min_length=1, max_length=512)]
Name = Annotated[str, Meta(max_length=512)]
Text = Annotated[str, Meta(max_length=32_768)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Time = Annotated[datetime, Meta(tz=True)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Veracity = Literal["true", "false", "unverified"]
VerdictLabel = Literal["false", "unverified", "rumour", "proved true", "non-rumour", "withdrawn"]
Role = Literal["originator", "amplifier", "participant", "challenger"]
Decision = Literal["confirmed", "dismissed"]
ClaimStatus = Literal["new", "surging", "judged"]
ROLES: tuple[Role, ...] = get_args(Role)
# Anything but spaces and punctuation. `\w` would drop the vowel signs of Indic scripts.
_WORD_PATTERN = re.compile(
    r"[^\s!-/:-@\[-`{-~\u00a1-\u00bf\u2010-\u205e\u3001-\u3011\uff01-\uff0f]+"
)


class Post(Struct, tag="post", omit_defaults=True, gc=False):
    """A post, reply, quote or repost. Unless a repost, it starts a thread if `id` is `thread_id`.

    A profile field that is absent is unknown, not zero.
    """

    incident: Id
    id: Id
    thread_id: Id
    user_id: Id
    created_at: Time
    text: Text
    parent_id: Id | None = None
    parent_user_id: Id | None = None
    repost: bool | None = None
    screen_name: Name | None = None
    followers: Count | None = None
    favourites: Count | None = None
    verified: bool | None = None
    replay: bool = False
    quote: bool = False  # it shows its parent to its author's followers, with a comment
    parent_screen_name: Name | None = None  # identifies its author if `parent_user_id` is absent


class _CommonFields:
    """Declares to type checkers the fields that each subclass of `NonPost` defines itself."""

    __slots__ = ()
    incident: str
    created_at: datetime
    replay: bool


class NonPost(Struct, _CommonFields, omit_defaults=True, gc=False):
    """The base class of every event but a post. `engine.event_kinds.table` lists the subclasses.

    An event about one thread, post or user declares `target_type`, and names the field with its id
    in `target_field`. Readers, feeds and the log route it by those. A field named `note` is treated
    as free text: an erasure redacts it.
    """

    target_type: ClassVar[Literal["thread", "post", "user"] | None] = None
    target_field: ClassVar[str] = ""

    @property
    def target_id(self) -> str:
        """The id of the thread, post or user that the event is about. It needs a `target_type`."""
        return getattr(self, self.target_field)

    @target_id.setter
    def target_id(self, target_id: str) -> None:
        setattr(self, self.target_field, target_id)


class Verdict(NonPost, tag="verdict"):
    """A verdict on a thread. It replaces earlier-dated verdicts, and a `correction` replaces any.

    A `withdrawn` verdict returns the thread to unjudged, and its `rumour` is null.
    """

    target_type = "thread"
    target_field = "thread_id"

    incident: Id
    thread_id: Id
    rumour: bool | None
    created_at: Time
    veracity: Veracity | None = None
    by: Name | None = None
    note: Text | None = None
    replay: bool = False
    withdrawn: bool = False
    correction: bool = False

    def __post_init__(self) -> None:
        if self.withdrawn != (self.rumour is None):
            raise ValueError("rumour must be null in a withdrawn verdict, and only there")


class Delete(NonPost, tag="delete"):
    """A request to delete the stored text of the post `id` and of its reposts. Counts are kept."""

    target_type = "post"
    target_field = "id"

    incident: Id
    id: Id
    created_at: Time
    replay: bool = False


class FactCheck(NonPost, tag="fact_check"):
    """A verdict on a text, with no thread. It changes the risk of the threads that match the text.

    If `post_id` is set, `text` is a copy of that post's text. It is stored like a post's text, and
    can be erased. An empty `text` refers to the text of the last fact-check with that `post_id`.
    """

    incident: Id
    text: Text
    rumour: bool
    created_at: Time
    veracity: Veracity | None = None
    url: Annotated[str, Meta(max_length=2048)] | None = None
    by: Name | None = None
    replay: bool = False
    post_id: Id | None = None
    user_id: Id | None = None  # that post's author
    withdrawn: bool = False  # it retracts an earlier fact-check
    undated: bool = False  # `created_at` is only the time of sending

    def __post_init__(self) -> None:
        if self.veracity == "false" and not self.rumour:
            raise ValueError("a claim that proved false is a rumour")
        if not (self.post_id or self.text):
            raise ValueError("its text is empty")

    @property
    def subject(self) -> str:
        """The identity of the checked claim: `post_id`, or else the normalised words of `text`.

        Normalisation ignores case, punctuation and spacing.
        """
        return self.post_id or " ".join(_WORD_PATTERN.findall(self.text.casefold())) or self.text

    @property
    def is_dated(self) -> bool:
        return self.created_at > MIN_EVENT_TIME and not self.undated

    @property
    def is_rumour_evidence(self) -> bool:
        """Whether this fact-check makes sharing the claim count as spreading a rumour."""
        return self.rumour and self.veracity != "true" and not self.withdrawn

    def format_citation(self) -> str:
        """Return a noun phrase that gives the author, date, outcome and URL of this fact-check."""
        rating = self.veracity or ("a rumour" if self.rumour else "no rumour")
        by, url = f" by {self.by}" if self.by else "", f": {self.url}" if self.url else ""
        date = f" of {self.created_at:%Y-%m-%d}" if self.is_dated else ""
        outcome = "was withdrawn" if self.withdrawn else f"found it {rating}"
        return f"a fact-check{by}{date} that {outcome}{url}"


def get_verdict_label(verdict: Verdict | FactCheck) -> VerdictLabel:
    """Return the `rumour`, `veracity` and `withdrawn` fields of `verdict` as one label."""
    if verdict.withdrawn:
        return "withdrawn"
    if not verdict.rumour:
        return "non-rumour"
    return "proved true" if verdict.veracity == "true" else verdict.veracity or "rumour"


class Review(NonPost, tag="review"):
    """A reviewer's decision on a user's active alert. The last to arrive takes effect."""

    target_type = "user"
    target_field = "user_id"

    incident: Id
    user_id: Id
    decision: Decision
    created_at: Time
    by: Name | None = None
    note: Text | None = None
    replay: bool = False


class Erase(NonPost, tag="erase"):
    """A request to remove a user's texts, handle, profile and alert. Counts are kept."""

    target_type = "user"
    target_field = "user_id"

    incident: Id
    user_id: Id
    created_at: Time
    replay: bool = False


class Trust(NonPost, tag="trust"):
    """A decision that a user's threads are suspect only after a verdict, or its withdrawal.

    The decision with the latest date takes effect. The engine logs a `listed` one when a user
    enters or leaves the policy's trust list. That has an effect only if there is no other.
    """

    target_type = "user"
    target_field = "user_id"

    incident: Id
    user_id: Id
    created_at: Time
    trusted: bool = True
    by: Name | None = None
    note: Text | None = None
    replay: bool = False
    listed: bool = False


Event = Post | NonPost


class Alert(Struct, gc=False):
    """A change in a user's status. For each incident and user, the highest `sequence` wins."""

    id: str
    sequence: int
    incident: str
    user_id: str
    status: Literal["raised", "cleared"]
    score: Probability
    intensity: Probability | None
    model: str
    replay: bool
    thread_id: str
    created_at: Time
    post_id: str | None = None
    screen_name: str | None = None
    verified: bool | None = None
    role: Role | None = None
    priority: Probability | None = None
    reasons: list[str] = []
    claim_id: str | None = None
    review: Decision | None = None  # set if a reviewer's decision caused it
    evidence_id: str | None = None  # the user's post that is the evidence for a raised alert


class Spreader(Struct, gc=False):
    """An account, with the reposts that its posts of one claim drew."""

    user_id: str
    screen_name: str | None
    reposts_drawn: int


class ClaimUpdate(Struct, gc=False):
    """A claim's state when it began to spread, surged, or got another verdict.

    For each incident and claim, the highest `sequence` is the latest.
    """

    id: str
    sequence: int
    incident: str
    claim_id: str
    status: ClaimStatus
    created_at: Time
    replay: bool
    post_id: str  # the post that has the claim's wording
    verdict: VerdictLabel | None
    risk: Probability
    source: Spreader | None  # the author of its first thread; null if unknown
    threads: int
    posts: int
    reposts: int
    reach: Probability
    last_hour: int  # post count, by the incident's clock
    hour_before: int
    challenge_share: Probability  # of its posts
    spreaders: list[Spreader]  # the most reposted first


class Score(Struct, gc=False):
    """The score of a post's author at the time that the post arrived."""

    incident: str
    post_id: str
    user_id: str
    score: float
    challenge: float
    claim_id: str | None


encode_json = msgspec.json.Encoder().encode
