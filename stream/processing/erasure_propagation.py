"""Copies an erasure to the same person's other incidents and other user ids."""

from functools import cache, lru_cache, partial

from msgspec.structs import replace

from spreadwatch.core.days import get_feed_name
from spreadwatch.core.events import Erase, Post, encode_json
from spreadwatch.log.erasure.identity import (
    is_globally_unique,
    is_placeholder_user,
    is_same_person,
    make_placeholder_user_id,
    select_handle_digests,
)
from spreadwatch.log.erasure.planning import IncidentLog
from spreadwatch.log.erasure.post_identity import (
    digest_account,
    find_named_accounts,
    group_posts_by_user,
)
from spreadwatch.log.erasure.redaction import ErasedPeople
from spreadwatch.stream.outgoing import ForwardedRecord
from spreadwatch.stream.processing.batches import CommitBatch
from spreadwatch.stream.store.interface import Store

_MAX_CACHED_LOGS = 2


def read_log(store: Store, incident: str) -> IncidentLog:
    """Return the stored log and texts of `incident`, for planning an erasure."""
    return IncidentLog(incident, store.read_entries(incident), partial(store.get_texts, incident))


def propagate_erasures(
    store: Store, people: ErasedPeople, batch: CommitBatch, partition: int
) -> None:
    """Copy each person's first erasure to their other incidents and their other user ids.

    1. A placeholder's erasure goes to the account that it was joined to in that feed.
    2. An account's erasure goes to each incident where its id is the same person.
    3. Each goes to the placeholders of the person's handles, unless they are a namesake's.

    The copies are added to `batch`: as events for incidents in `partition`, and otherwise as
    forwarded records.
    """
    scope = _PropagationScope(store, batch, partition)
    for erase in scope.list_erasures():
        user_id = erase.user_id
        if is_placeholder_user(user_id) and not people.get_placeholder_owners(user_id):
            for name, owner_partition in scope.find_partitions(user_id).items():
                is_same_feed = get_feed_name(name) == get_feed_name(erase.incident)
                if is_same_feed and (account_id := scope.find_joined_user(name, user_id)):
                    scope.add_copy(erase, name, account_id, owner_partition)
    for erase in scope.list_erasures():
        if not is_placeholder_user(erase.user_id):
            _copy_to_other_incidents(people, erase, scope)
    for erase in scope.list_erasures():
        _copy_to_placeholders(people, erase, scope)


def _copy_to_other_incidents(people: ErasedPeople, erase: Erase, scope: _PropagationScope) -> None:
    """Copy `erase` to each incident where its id is the same person, unless that was done."""
    user_id = erase.user_id
    known_digests = people.digests_by_user.get(user_id)
    digests = scope.digest_identity(erase.incident, user_id)
    if known_digests and is_same_person(user_id, known_digests, digests):
        return
    for name, partition in scope.find_partitions(user_id).items():
        if is_globally_unique(user_id) or is_same_person(
            user_id, digests, scope.digest_identity(name, user_id)
        ):
            scope.add_copy(erase, name, user_id, partition)


def _copy_to_placeholders(people: ErasedPeople, erase: Erase, scope: _PropagationScope) -> None:
    """Copy `erase` to each placeholder of its user's handles that is not another account's."""
    user_id = erase.user_id
    for placeholder_id in select_handle_digests(scope.digest_identity(erase.incident, user_id)):
        is_propagated = user_id in people.get_placeholder_owners(placeholder_id)
        for name, partition in scope.find_partitions(placeholder_id).items():
            if name == erase.incident or not is_propagated:
                account_id = scope.find_joined_user(name, placeholder_id)
                if account_id in (None, user_id):
                    scope.add_copy(erase, name, placeholder_id, partition)


class _PropagationScope:
    """The stored logs and the `batch` of `partition`, which together show who is in an incident."""

    def __init__(self, store: Store, batch: CommitBatch, partition: int) -> None:
        self._store, self._batch, self._partition = store, batch, partition
        self._read_log = lru_cache(_MAX_CACHED_LOGS)(partial(read_log, store))
        self.digest_identity = cache(self._digest_identity)
        self._erasures = {(erase.incident, erase.user_id): erase for erase in batch.erasures}
        self._forwarded_keys = set[tuple[str, str]]()

    def list_erasures(self) -> list[Erase]:
        """Return one erasure for each incident and user id in the batch, including the copies."""
        return list(self._erasures.values())

    def add_copy(self, erase: Erase, incident: str, user_id: str, partition: int) -> None:
        """Add a copy of `erase` for `user_id` in `incident` to the batch, unless it has one."""
        batch, key = self._batch, (incident, user_id)
        if key in self._erasures or key in self._forwarded_keys:
            return
        copy = replace(erase, incident=incident, user_id=user_id)
        if partition == self._partition:
            events = batch.events[incident]
            events.insert(events.index(erase) + 1 if erase in events else len(events), copy)
            batch.erasures.append(copy)
            self._erasures[key] = copy
        else:
            record = ForwardedRecord(partition, incident.encode(), encode_json(copy))
            batch.forwarded_records.append(record)
            self._forwarded_keys.add(key)

    def find_partitions(self, user_id: str) -> dict[str, int]:
        """Return the partition of each incident that has the user `user_id`."""
        return self._store.get_partitions(self._store.get_user_incidents(user_id)) | {
            name: self._partition for name in self._batch.events if self._get_posts(name, user_id)
        }

    def find_joined_user(self, incident: str, placeholder_id: str) -> str | None:
        """Return the id of the account that has the handle of `placeholder_id` in `incident`."""
        log = self._read_log(incident)
        account_ids = (
            user_id
            for user_id, handle in find_named_accounts(self._get_posts(incident))
            if make_placeholder_user_id(handle) == placeholder_id
        )
        return log.find_joins().get(placeholder_id) or next(account_ids, None)

    def _digest_identity(self, incident: str, user_id: str) -> set[str]:
        """Return the digests that identify `user_id` in `incident`."""
        log = self._read_log(incident)
        digests = digest_account(incident, user_id, self._get_posts(incident, user_id))
        return digests | log.digest_identity(user_id, log.find_posts({user_id})[user_id])

    def _get_posts(self, incident: str, user_id: str | None = None) -> list[Post]:
        """Return the batch's posts in `incident`, or those by `user_id` or that answer them."""
        posts = [event for event in self._batch.events.get(incident, ()) if type(event) is Post]
        return group_posts_by_user(posts, {user_id})[user_id] if user_id else posts
