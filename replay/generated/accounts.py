"""The accounts of a generated incident: a few with large audiences, and many residents."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from spreadwatch.replay.generated.texts import AccountType, load_texts

# By account type: the minimum account count, and the incident's posts per additional account.
_ACCOUNT_COUNTS: dict[AccountType, tuple[int, int]] = {
    "driver": (4, 5000),
    "newsroom": (3, 10_000),
    "agency": (3, 10_000),
    "debunker": (2, 20_000),
}
_MIN_RESIDENT_COUNT = 20
_RESIDENTS_PER_POST = 0.7
_RESIDENT_CONSISTENCY = 0.8  # the probability that a resident posts on their usual claim type
_TOP_ACCOUNT_FOLLOWER_RANGE = 100_000, 200_000  # of a prominent account of rank 0


class Account(NamedTuple):
    user_id: int
    type: AccountType
    screen_name: str
    followers: int

    @property
    def is_verified(self) -> bool:
        return self.type in ("newsroom", "agency", "debunker")


class Population:
    """The accounts of an incident of `post_count` posts. Residents are created on demand."""

    def __init__(self, post_count: int, towns: Sequence[str], random: Random) -> None:
        self._towns, self._random = [town.lower() for town in towns], random
        self._resident_count = _MIN_RESIDENT_COUNT + post_count * _RESIDENTS_PER_POST
        self._prominent_accounts: dict[AccountType, list[Account]] = {}
        self._first_resident_id = 1
        for account_type, (minimum, posts_per_account) in _ACCOUNT_COUNTS.items():
            count = minimum + post_count // posts_per_account
            self._prominent_accounts[account_type] = [
                self._create_prominent_account(account_type, rank) for rank in range(count)
            ]
            self._first_resident_id += count

    def draw_account(self, account_type: AccountType, is_rumour: bool) -> Account:
        """Draw an account of `account_type` for a claim. Those of low rank are drawn most often."""
        quantile = self._random.random() ** 2
        if account_type != "resident":
            accounts = self._prominent_accounts[account_type]
            return accounts[int(quantile * len(accounts))]
        # Residents of odd rank usually post on rumours, and those of even rank on notices.
        is_odd = is_rumour == (self._random.random() < _RESIDENT_CONSISTENCY)
        rank = 2 * int((0.03 + quantile) * self._resident_count / 2) + is_odd
        user_id = self._first_resident_id + rank
        screen_name = f"{self._towns[rank % len(self._towns)]}_{user_id}"
        return Account(user_id, "resident", screen_name, 20 + user_id * 7919 % 600)

    def _create_prominent_account(self, account_type: AccountType, rank: int) -> Account:
        """Create the non-resident account of `rank`. The follower count falls as `rank` rises."""
        user_id, handles = self._first_resident_id + rank, load_texts().handles[account_type]
        town = self._towns[user_id % len(self._towns)]
        screen_name = handles[rank % len(handles)].format(town=town)
        if rank >= len(handles):
            screen_name += str(rank)  # keeps it unique
        followers = int(self._random.uniform(*_TOP_ACCOUNT_FOLLOWER_RANGE) / (1 + rank) ** 0.5)
        return Account(user_id, account_type, screen_name, followers)
