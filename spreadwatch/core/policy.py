"""The settings that decide who is alerted, and when models are refreshed."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

DEFAULT_REFRESH_INTERVAL = timedelta(hours=1)  # in event time
ALERT_ROLES = ("originator", "amplifier", "participant")
CLEAR_RATIO = 2 / 3  # hysteresis: an alert clears below this fraction of the threshold


@dataclass(frozen=True)
class Policy:
    """The settings that decide which users are alerted."""

    threshold: float = 0.8
    hourly_cap: int | None = None  # raised alerts for each incident and event-time hour
    muted: frozenset[str] = frozenset()  # user ids and screen names, in lower case
    roles: frozenset[str] = frozenset({"originator", "amplifier"})  # who can be alerted
    trusted: frozenset[str] = frozenset()  # as `muted`; their threads need a verdict to be suspect
    # An amplifier is alerted once they reach either of these.
    min_reposts: int = 10  # drawn by their posts of suspect claims
    min_claims: int = 5  # distinct suspect claims that they passed on

    @cached_property
    def digest(self) -> str:
        """A hash of the settings that decide which users can be alerted, whatever their score."""
        import hashlib  # deferred: `--help` imports this module and does not need it

        name_lists = list(map(sorted, (self.muted, self.roles, self.trusted)))
        settings = name_lists, self.min_reposts, self.min_claims
        return hashlib.sha256(ascii(settings).encode()).hexdigest()
