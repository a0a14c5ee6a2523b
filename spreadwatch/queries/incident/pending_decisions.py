"""The verdicts and reviews that have been made, and that no worker has applied yet."""

from collections.abc import Iterable

from spreadwatch.core.events import NonPost, Review, Verdict


class PendingDecisions:
    """One incident's pending verdicts and reviews in `events`, by subject and oldest first."""

    def __init__(self, events: Iterable[NonPost] = ()) -> None:
        self.verdicts: dict[str, list[Verdict]] = {}  # by thread id
        self.reviews: dict[str, list[Review]] = {}  # by user id
        for event in events:
            if isinstance(event, Verdict):
                self.verdicts.setdefault(event.thread_id, []).append(event)
            elif isinstance(event, Review):
                self.reviews.setdefault(event.user_id, []).append(event)
