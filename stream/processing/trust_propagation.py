"""Propagation of people's trust decisions between the days of a feed."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from spreadwatch.core.events import Trust
from spreadwatch.queries.verdict_projection import TrustProjection


def copy_trust_decisions(projection_by_day: Mapping[str, TrustProjection]) -> Iterator[Trust]:
    """Yield the copies that the days of one feed lack, and record them in their projections.

    Every day from the first that has a decision on a user gets the feed's latest on that user. A
    placeholder user and the real id that it was joined to count as one user.
    """
    if not any(projection.has_changed for projection in projection_by_day.values()):
        return
    feed, user_ids = TrustProjection(), set[str]()
    for projection in projection_by_day.values():
        for decision in projection.decisions.values():
            feed.add_decision(decision)
        feed.joined_ids |= projection.joined_ids
    for placeholder_id, real_id in feed.joined_ids.items():
        if placeholder_id in feed.decisions:
            feed.add_decision(replace(feed.decisions[placeholder_id], user_id=real_id))
            feed.add_decision(replace(feed.decisions[real_id], user_id=placeholder_id))
    for day, projection in sorted(projection_by_day.items()):
        user_ids |= projection.decisions.keys()
        user_ids |= {feed.joined_ids.get(user_id, user_id) for user_id in user_ids}
        for user_id in sorted(user_ids):
            if projection.add_decision(feed.decisions[user_id]):
                yield feed.copy_decision(user_id, day)
        projection.has_changed = False
