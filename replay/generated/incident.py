"""The threads of a generated incident: root posts, repost trees, replies and verdicts."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random

from spreadwatch.core.events import Post, Verdict
from spreadwatch.queries.dataset import Incident
from spreadwatch.replay.generated.accounts import Account, Population
from spreadwatch.replay.generated.claims import Claim, draw_claims
from spreadwatch.replay.generated.texts import AccountType, ReplyType, load_texts

_MEAN_THREAD_DELAY = timedelta(minutes=75)  # from a claim's first thread to each later one
# A response is this many times as likely to follow a post of such an account as a resident's.
_AUDIENCE_WEIGHTS: dict[AccountType, int] = {
    "driver": 6,
    "newsroom": 3,
    "agency": 3,
    "debunker": 2,
    "resident": 1,
}
_REPOST_SHARE = 0.45  # of responses
_DRIVER_SHARE = 0.12  # of the reposts of a claim that drivers promote
_NESTED_REPLY_SHARE = 0.35  # of replies
_DENIAL_SHARE = 0.1  # of the replies to a false rumour
_RUMOUR_QUESTION_SHARE, _NON_RUMOUR_QUESTION_SHARE = 0.2, 0.04  # of replies
_DEBUNKER_SHARE = 0.4  # of denials
# The mu and sigma of two log-normal distributions.
_RESPONSE_COUNT_LOG_NORMAL = 1.5, 0.9  # responses to a thread, per unit of audience weight
_RESPONSE_DELAY_LOG_NORMAL = 2.9, 1.2  # minutes


def generate_incident(post_count: int = 6000, seed: int = 0, name: str | None = None) -> Incident:
    """Generate an incident of exactly `post_count` posts. The output is deterministic."""
    return _IncidentGenerator(name or f"generated-{seed}", post_count, seed).generate_incident()


class _IncidentGenerator:
    def __init__(self, name: str, post_count: int, seed: int) -> None:
        self._name, self._post_count, self._seed = name, post_count, seed
        self._random, self._texts, self._created_count = Random(seed), load_texts(), 0
        self._claims = draw_claims(post_count, self._random)
        towns = sorted({claim.town for claim in self._claims})
        self._population = Population(post_count, towns, self._random)

    def generate_incident(self) -> Incident:
        events: list[Post | Verdict] = []
        # Every claim gets a thread before any gets a second.
        unused_claims = iter(self._claims)
        while self._created_count < self._post_count:
            claim = next(unused_claims, None) or self._random.choice(self._claims)
            events += self._generate_thread(claim)
        return Incident.from_events(self._name, events)

    def _generate_thread(self, claim: Claim) -> Iterator[Post | Verdict]:
        """Yield the root post, the verdict and the responses of a new thread on `claim`."""
        random = self._random
        author = self._draw_account(claim.draw_author_type(random), claim)
        text = random.choice(self._texts.frames[author.type]).format(random.choice(claim.wordings))
        delay = _MEAN_THREAD_DELAY * random.expovariate(1) * bool(claim.thread_count)
        claim.thread_count += 1
        root = self._create_post(author, claim.start_time + delay, text[0].upper() + text[1:])
        veracity = None if author.type == "debunker" else claim.veracity
        yield root
        yield Verdict(self._name, root.id, bool(veracity), root.created_at, veracity)
        yield from self._generate_responses(root, author, claim, is_rumour=bool(veracity))

    def _generate_responses(
        self, root: Post, author: Account, claim: Claim, is_rumour: bool
    ) -> Iterator[Post]:
        """Yield the reposts of `root` and the replies to it. A driver's repost adds responses."""
        random, weight = self._random, _AUDIENCE_WEIGHTS[author.type]
        remaining_count = int(weight * random.lognormvariate(*_RESPONSE_COUNT_LOG_NORMAL))
        repost_parents, reposters = [root] * 4 * weight, {author.user_id}
        conversation = [(root, author)]
        while remaining_count and self._created_count < self._post_count:
            remaining_count -= 1
            if random.random() >= _REPOST_SHARE:
                conversation.append(self._create_reply(conversation, claim, is_rumour))
                yield conversation[-1][0]
                continue
            is_driver = (
                is_rumour and claim.is_promoted_by_drivers and random.random() < _DRIVER_SHARE
            )
            account = self._draw_account("driver" if is_driver else "resident", claim)
            if account.user_id not in reposters:
                reposters.add(account.user_id)
                parent = random.choice(repost_parents)
                repost = self._create_post(account, self._draw_time(parent), root.text, parent)
                repost.repost, weight = True, _AUDIENCE_WEIGHTS[account.type]
                repost_parents += [repost] * weight**2
                remaining_count += 2 * (weight - 1)
                yield repost

    def _create_reply(
        self, conversation: list[tuple[Post, Account]], claim: Claim, is_rumour: bool
    ) -> tuple[Post, Account]:
        """Create a reply to a post of `conversation`, whose first item is the thread's root."""
        random = self._random
        denial_share = _DENIAL_SHARE if is_rumour and claim.veracity == "false" else 0
        question_share = _RUMOUR_QUESTION_SHARE if is_rumour else _NON_RUMOUR_QUESTION_SHARE
        reply_types: tuple[ReplyType, ...] = "denial", "question", "comment"
        shares = denial_share, question_share, 1 - denial_share - question_share
        (reply_type,) = random.choices(reply_types, shares)
        is_debunker = reply_type == "denial" and random.random() < _DEBUNKER_SHARE
        account = self._draw_account("debunker" if is_debunker else "resident", claim)
        parent = conversation[0][0]
        if reply_type == "comment" and random.random() < _NESTED_REPLY_SHARE:
            parent, earlier_account = random.choice(conversation)[0], random.choice(conversation)[1]
            if (
                earlier_account.type == "resident"
                and str(earlier_account.user_id) != parent.user_id
            ):
                account = earlier_account
        text = random.choice(self._texts.replies[reply_type]).format(town=claim.town)
        text = f"@{parent.screen_name} {text}"
        return self._create_post(account, self._draw_time(parent), text, parent), account

    def _draw_account(self, account_type: AccountType, claim: Claim) -> Account:
        return self._population.draw_account(account_type, is_rumour=bool(claim.veracity))

    def _draw_time(self, parent: Post) -> datetime:
        """Draw the time of a response to `parent`. The median delay is 18 minutes."""
        return parent.created_at + timedelta(
            minutes=self._random.lognormvariate(*_RESPONSE_DELAY_LOG_NORMAL)
        )

    def _create_post(
        self, account: Account, time: datetime, text: str, parent: Post | None = None
    ) -> Post:
        self._created_count += 1
        post_id = f"{self._seed + 1}{self._created_count:012}"
        return Post(
            self._name,
            post_id,
            parent.thread_id if parent else post_id,
            str(account.user_id),
            time.replace(microsecond=0),
            text,
            parent_id=parent.id if parent else None,
            parent_user_id=parent.user_id if parent else None,
            screen_name=account.screen_name,
            followers=account.followers,
            favourites=account.user_id * 104_729 % 5000,
            verified=account.is_verified,
        )
