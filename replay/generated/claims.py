"""The claims of a generated incident, and who starts their threads."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import cycle, product
from random import Random

from spreadwatch.core.events import Veracity
from spreadwatch.replay.generated.texts import AccountType, load_texts

_START = datetime(2020, 1, 1, 9, tzinfo=UTC)
_DURATION = timedelta(hours=10)  # within which the claims first appear
_MIN_CLAIMS, _POSTS_PER_CLAIM, _CLAIMS_PER_TOWN = 6, 300, 3
# Claims cycle through these, so that a small incident has each veracity. None is a notice.
_VERACITIES: tuple[Veracity | None, ...] = (
    *("false", None, "true", None, "false", None),
    *("unverified", None, "false", None, "true", None),
)
# The authors of a claim's threads. The first type also starts its first thread.
_AUTHOR_TYPES: dict[Veracity | None, tuple[AccountType, ...]] = {
    "false": ("driver", "driver", "debunker", *5 * ("resident",)),
    "unverified": ("driver", *4 * ("resident",)),
    "true": ("newsroom", *3 * ("resident",)),
    None: ("agency", "agency", "newsroom", *5 * ("resident",)),
}


@dataclass
class Claim:
    town: str
    wordings: list[str]
    veracity: Veracity | None  # None for a notice, which is not a rumour
    start_time: datetime
    thread_count: int = 0

    @property
    def is_promoted_by_drivers(self) -> bool:
        return _AUTHOR_TYPES[self.veracity][0] == "driver"

    def draw_author_type(self, random: Random) -> AccountType:
        """Draw the type of the account that starts the next thread."""
        author_types = _AUTHOR_TYPES[self.veracity]
        return random.choice(author_types) if self.thread_count else author_types[0]


def draw_claims(post_count: int, random: Random) -> list[Claim]:
    """Draw the claims of an incident of `post_count` posts, each on one topic and one town."""
    texts, claim_count = load_texts(), _MIN_CLAIMS + post_count // _POSTS_PER_CLAIM
    town_names = list(map("".join, product(texts.town_prefixes, texts.town_suffixes)))
    towns = random.sample(town_names, min(len(town_names), 1 + claim_count // _CLAIMS_PER_TOWN))
    rumours, notices = (
        cycle(random.sample(topics, len(topics))) for topics in (texts.rumours, texts.notices)
    )
    claims = []
    for _, veracity in zip(range(claim_count), cycle(_VERACITIES)):
        topic, town = next(rumours if veracity else notices), random.choice(towns)
        count = random.randrange(4, 60)
        wordings = [wording.format(town=town, count=count) for wording in topic.wordings]
        claims.append(Claim(town, wordings, veracity, _START + _DURATION * random.random() ** 1.5))
    return claims
