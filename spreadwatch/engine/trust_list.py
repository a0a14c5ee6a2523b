"""Turns the policy's trust list into events, so that the log alone determines who is trusted."""

from collections.abc import Iterable, Iterator, Set
from datetime import UTC, datetime

from spreadwatch.core.events import MIN_EVENT_TIME, Event, Post, Trust
from spreadwatch.log.encoder import EventEncoder
from spreadwatch.log.erasure.identity import normalise_handle


def insert_trust_events(
    events: Iterable[Event], trusted_names: Set[str], ids: EventEncoder
) -> Iterator[Event]:
    """Yield `events`, with a `Trust` before each post that first shows a listed account.

    `ids` must encode each event before the next is requested.
    """
    for event in events:
        if type(event) is Post and event.id not in ids.posts:
            accounts = [(event.user_id, event.screen_name)]
            if event.repost and (source_id := ids.handles.find_parent_user_id(event)):
                accounts.append((source_id, event.parent_screen_name))
            for user_id, handle in accounts:
                is_listed = not trusted_names.isdisjoint(
                    (user_id.lower(), normalise_handle(handle or ""))
                )
                if is_listed and user_id not in ids.trust.listed_user_ids:
                    yield Trust(
                        event.incident, user_id, event.created_at, replay=event.replay, listed=True
                    )
        yield event


def list_trust_changes(
    incident: str, trusted_names: Set[str], ids: EventEncoder, clock: float
) -> list[Trust]:
    """Return the events, dated `clock`, that make the listed users of `ids` match `trusted_names`.

    An erased user has no handle to match, and is left as they are.
    """
    if not (trusted_names or ids.trust.listed_user_ids):
        return []
    expected_ids = {user_id for user_id in ids.users.ids if user_id.lower() in trusted_names}
    expected_ids.update(filter(None, map(ids.handles.user_ids.get, trusted_names)))
    time = max(datetime.fromtimestamp(clock, UTC), MIN_EVENT_TIME)
    return [
        Trust(incident, user_id, time, user_id in expected_ids, listed=True)
        for user_id in sorted(expected_ids ^ ids.trust.listed_user_ids)
        if user_id not in ids.erased_users
    ]
