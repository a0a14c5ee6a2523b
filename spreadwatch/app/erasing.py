"""`spreadwatch erase`: finds a person and completes their erasure, with or without a worker."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain

from msgspec import Struct

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.app.model_selector import load_model
from spreadwatch.app.sending import flush_outboxes, send_batch
from spreadwatch.core.errors import SpreadwatchError, StaleStateError
from spreadwatch.core.events import Erase
from spreadwatch.core.policy import Policy
from spreadwatch.log.erasure.identity import (
    HANDLE,
    get_handle_forms,
    has_handle_digest,
    is_placeholder_user,
    is_same_person,
    select_handle_digests,
)
from spreadwatch.log.erasure.redaction import ErasedPeople
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.store import NotFoundError
from spreadwatch.replay.timeline import encode_batch
from spreadwatch.stream.processing.erasure_propagation import read_log
from spreadwatch.stream.processing.model_cache import ReaderModelCache
from spreadwatch.stream.processing.partition import CommitSummary, PartitionProcessor
from spreadwatch.stream.store.model_registry import ModelRegistry
from spreadwatch.stream.store.persistence import rewrite_persistence_files
from spreadwatch.stream.store.redis import RedisStore

_ERASURE_PROPAGATION_SECONDS = 1  # every worker learns of an erasure within this time
_WORKER_TIMEOUT_SECONDS = 2  # a partition with no commit for this long is assumed to have no worker
_POLL_INTERVAL_SECONDS = 0.05
_MAX_ATTEMPT_COUNT = 20
log = logging.getLogger(__name__)


class Person(Struct):
    """One person's identity and totals, over the incidents in which `user_id` is theirs."""

    user_id: str
    handles: list[str]
    incidents: list[str]
    post_count: int
    active_alert_count: int
    digests: set[str]
    other_incidents: list[str]  # incidents in which the id may belong to someone else
    accounts: list[tuple[str, str]]  # each incident and user id that is theirs, with placeholders

    @property
    def display_name(self) -> str:
        """`user_id`, or the handle of a placeholder."""
        if not is_placeholder_user(self.user_id):
            return self.user_id
        return f"@{self.handles[0]}" if self.handles else "an account with no id"


class ErasureResult(Struct, omit_defaults=True):
    """The outcome of an erasure. The field names are the keys of `erase --json`."""

    user_id: str
    incidents: list[str]  # incidents that contained or mentioned the person
    cleared: int  # the count of cleared alerts
    published: bool  # whether those have reached Kafka
    other_incidents: list[str] = []


def find_person(store: RedisStore, name: str, selected_incidents: Sequence[str] = ()) -> Person:
    """Find the one person whose id or handle is `name`, within `selected_incidents` if not empty.

    An erased person is still found, so that an interrupted erasure can be run again.
    """
    erased_people = ErasedPeople(store.get_erased_users())
    user_id, named_incidents = _resolve_user_id(store, erased_people, name, selected_incidents)
    handles, digests = dict[str, set[str]](), dict[str, set[str]]()
    for incident in store.get_user_incidents(user_id):
        incident_log = read_log(store, incident)
        if user_id in incident_log.find_joins():  # the placeholder is a namesake's
            continue
        posts = incident_log.find_posts({user_id})[user_id]
        handles[incident] = incident_log.find_handles(user_id, posts)
        digests[incident] = incident_log.digest_identity(user_id, posts)
        if user_id in erased_people.get_incident_user_ids(
            incident
        ):  # their handles are already redacted
            digests[incident] |= erased_people.digests_by_user[user_id]
    groups = _group_incidents(user_id, digests)
    selected_groups = [
        group
        for group in groups
        if not set(group).isdisjoint(selected_incidents or named_incidents)
    ]
    if len(selected_groups) > 1 and not selected_incidents:
        descriptions = (
            " ".join(
                [
                    *sorted({f"@{handle}" for incident in group for handle in handles[incident]}),
                    "in",
                    ", ".join(group),
                ]
            )
            for group in selected_groups
        )
        raise SpreadwatchError(
            f"the id {user_id!r} may belong to several people: {'; '.join(descriptions)}. Nothing"
            " was erased; give --incident for each one that is meant"
        )
    incidents = sorted(chain.from_iterable(selected_groups))
    person_digests = {digest for incident in incidents for digest in digests[incident]}
    accounts = {(incident, user_id) for incident in incidents}
    accounts |= _find_placeholders(store, user_id, person_digests)
    all_incidents = {incident for incident, _ in accounts}
    if unknown_incidents := set(selected_incidents) - all_incidents:
        raise NotFoundError(f"unknown user {name!r} in {min(unknown_incidents)!r}")
    users = [
        user
        for incident, account_id in accounts
        for user in store.get_users(incident, [account_id])
        if user
    ]
    return Person(
        user_id,
        sorted({handle for incident in incidents for handle in handles[incident]}),
        sorted(all_incidents),
        sum(user.posts for user in users),
        sum(user.alerted for user in users),
        person_digests,
        sorted(digests.keys() - incidents),
        sorted(accounts),
    )


def _find_placeholders(
    store: RedisStore, user_id: str, digests: Iterable[str]
) -> set[tuple[str, str]]:
    """Return (incident, placeholder id) wherever a post names `user_id` only by handle.

    `digests` has their handles. A placeholder that was joined to another account is omitted.
    """
    return {
        (incident, placeholder_id)
        for placeholder_id in select_handle_digests(digests)
        for incident in store.get_user_incidents(placeholder_id)
        if read_log(store, incident).find_joins().get(placeholder_id, user_id) == user_id
    }


def _resolve_user_id(
    store: RedisStore, erased_people: ErasedPeople, name: str, incidents: Sequence[str]
) -> tuple[str, list[str]]:
    """Return the user id for `name`, an id or a handle, and the incidents in which it matches.

    An account with an id takes precedence over a placeholder.
    """
    handle, id_incidents = get_handle_forms(name)[0], store.get_user_incidents(name)
    if id_incidents and not is_placeholder_user(name):
        return name, id_incidents
    user_id_by_incident: dict[str, str | None] = {
        incident: read_log(store, incident).find_joins().get(name, name)
        for incident in id_incidents
        if incident in incidents or not incidents
    } or {
        incident: IncidentQueries(store, incident).users.find_id_by_handle(handle)
        for incident in incidents or store.list_incidents()
    }
    user_ids = set(filter(None, user_id_by_incident.values())) or {
        *erased_people.get_owners(HANDLE, handle),
        *erased_people.digests_by_user.keys() & {name},
    }
    user_ids = {user_id for user_id in user_ids if not is_placeholder_user(user_id)} or user_ids
    if not user_ids:
        raise NotFoundError(f"unknown user {name!r} in {', '.join(incidents) or 'any incident'}")
    if len(user_ids) > 1:
        raise SpreadwatchError(
            f"{name!r} is the handle of several users; give one of {', '.join(sorted(user_ids))}"
        )
    (user_id,) = user_ids
    return user_id, [
        incident
        for incident in user_id_by_incident
        if user_id_by_incident[incident] == user_id
        or user_id in erased_people.get_incident_user_ids(incident)
    ]


def _group_incidents(user_id: str, digests: Mapping[str, set[str]]) -> list[list[str]]:
    """Group the incidents in which `user_id` is the same person. `digests` is keyed by incident.

    Incidents with handles are grouped first, so that one without cannot merge two people.
    """
    groups: list[tuple[list[str], set[str]]] = []
    for incident in sorted(digests, key=lambda incident: not has_handle_digest(digests[incident])):
        incident_digests = digests[incident]
        matching_groups = [
            group for group in groups if is_same_person(user_id, group[1], incident_digests)
        ]
        if len(matching_groups) > 1 and not has_handle_digest(incident_digests):
            matching_groups = [group for group in matching_groups if group[1] & incident_digests]
        groups = [group for group in groups if group not in matching_groups]
        names = [incident, *(name for group in matching_groups for name in group[0])]
        groups.append((names, incident_digests.union(*(group[1] for group in matching_groups))))
    return [sorted(names) for names, _ in groups]


def erase_person(
    store: RedisStore, person: Person, connection_settings: ConnectionSettings
) -> ErasureResult:
    """Erase `person` from their own incidents, then from those that only mention or quote them."""
    if person.digests:
        store.add_erased_user(person.user_id, person.digests)
    time.sleep(_ERASURE_PROPAGATION_SECONDS)
    partition_by_incident, now = store.get_partitions(), datetime.now(UTC)
    events = [Erase(incident, user_id, now) for incident, user_id in person.accounts]
    erasures_by_partition = defaultdict(list)
    for event in events:
        erasures_by_partition[partition_by_incident[event.incident]].append(event)
    end_offsets = _send_erasures(events, partition_by_incident, connection_settings)
    for partition, erasures in erasures_by_partition.items():
        if not _wait_for_worker(store, partition, end_offsets.get(partition)):
            _apply_erasures(store, partition, erasures)
    digests_by_user = store.get_erased_users()
    user_ids = {person.user_id, *(user_id for _, user_id in person.accounts)}
    erased_people = ErasedPeople({user_id: digests_by_user[user_id] for user_id in user_ids})
    other_incidents = (
        store.get_metadata_by_incident(partition_by_incident).keys() - person.incidents
    )
    mentioning_incidents = [
        incident
        for incident in sorted(other_incidents)
        if _needs_redaction(store, incident, erased_people)
    ]
    for incident in mentioning_incidents:
        store.mark_pending_redaction(partition_by_incident[incident], incident)
    for partition in {partition_by_incident[incident] for incident in mentioning_incidents}:
        if not _wait_for_worker(store, partition, 0):
            _apply_erasures(store, partition, [])
    rewrite_persistence_files(store)
    incidents = sorted([*person.incidents, *mentioning_incidents])
    is_published = flush_outboxes(store, erasures_by_partition, connection_settings)
    return ErasureResult(
        person.user_id, incidents, person.active_alert_count, is_published, person.other_incidents
    )


def _needs_redaction(store: RedisStore, incident: str, erased_people: ErasedPeople) -> bool:
    """Return whether `incident` has data of `erased_people`, or was rewritten during the check."""
    try:
        return any(read_log(store, incident).plan_redactions(erased_people))
    except StaleStateError:
        return True


def _send_erasures(
    events: Sequence[Erase],
    partition_by_incident: dict[str, int],
    connection_settings: ConnectionSettings,
) -> dict[int, int]:
    """Send `events` to Kafka and return each partition's end offset, or {} if they were not sent.

    On the topic, the erasures survive a loss of writes in Redis.
    """

    async def send_and_get_end_offsets() -> dict[int, int]:
        await send_batch(
            broker := connection_settings.create_broker(),
            partition_by_incident,
            encode_batch(*events),
        )
        return {
            partition: offset_range.stop
            for partition, offset_range in (
                await broker.get_offset_ranges(broker.events_topic)
            ).items()
        }

    try:
        return (
            asyncio.run(send_and_get_end_offsets())
            if events and connection_settings.has_matching_broker
            else {}
        )
    except SpreadwatchError as error:
        log.warning("the erasure goes straight to Redis: %s", error)
        return {}


def _wait_for_worker(store: RedisStore, partition: int, end_offset: int | None) -> bool:
    """Wait until a worker has reached `end_offset` and finished the redactions in `partition`.

    Return False if `end_offset` is None, or the offset stalls for `_WORKER_TIMEOUT_SECONDS`.
    """
    last_offset, last_progress_time = -1, 0.0
    while end_offset is not None:
        if (
            current_offset := store.get_offset(partition)
        ) >= end_offset and not store.get_pending_redactions(partition):
            return True
        if current_offset != last_offset:
            last_offset, last_progress_time = current_offset, time.monotonic()
        elif time.monotonic() > last_progress_time + _WORKER_TIMEOUT_SECONDS:
            break
        time.sleep(_POLL_INTERVAL_SECONDS)
    return False


class _NullTransport:
    """A `Transport` with no Kafka connection. It only records whether a write conflicted."""

    has_conflict = False

    def rewind_partition(self, partition: int, cause: Exception) -> None:
        if not isinstance(cause, StaleStateError):
            raise cause
        self.has_conflict = True

    def on_commit(self, partition: int, done: CommitSummary) -> None:
        """Do nothing: `erase_person` publishes the outbox afterwards."""

    def check_partition_count(self) -> None:
        """Do nothing: no topic is read."""


def _apply_erasures(store: RedisStore, partition: int, erasures: Sequence[Erase]) -> None:
    """Apply `erasures` and pending redactions to `partition` directly, retrying on conflict.

    If a worker is running after all, it detects that the log has advanced and reloads it.
    """
    models = ReaderModelCache(ModelRegistry(store), load_model("starter"))
    for _ in range(_MAX_ATTEMPT_COUNT):
        PartitionProcessor(
            partition, store, models, Policy(), transport := _NullTransport()
        ).apply_erasures(erasures)
        if not transport.has_conflict:
            return
    raise SpreadwatchError(
        "a worker is writing to these incidents; give --kafka, and run this again"
    )
