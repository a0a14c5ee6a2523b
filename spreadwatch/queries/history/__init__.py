"""A history that indexes a whole incident, and answers queries about it."""

from spreadwatch.queries.history.claims import ClaimHistory
from spreadwatch.queries.history.users import UserHistory


class IncidentHistory(ClaimHistory, UserHistory):
    """The complete history of an incident.

    The `posts` module maintains the indexes, and `claims` and `users` add queries over them.
    """
