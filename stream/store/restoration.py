"""Restoration of an engine by the worker that owns its incident, which may migrate its state."""

import logging
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING

from msgspec.structs import replace

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import encode_json
from spreadwatch.engine.results import UserSnapshot
from spreadwatch.log.merging import merge_entries_by_model
from spreadwatch.queries.restoration import restore_engine
from spreadwatch.stream.store.encoding import encode_entry, encode_msgpack, encode_users
from spreadwatch.stream.store.interface import STORE_FORMAT_VERSION, IncidentMetadata, Store
from spreadwatch.stream.store.redis import RedisStore

if TYPE_CHECKING:  # slow to import
    from spreadwatch.engine.engine import Engine

MAX_USERS_PER_STEP = 10_000  # since Redis serves no other client during a step
log = logging.getLogger(__name__)


def restore_as_owner(store: Store, engine: Engine) -> None:
    """Restore `engine` from the log in `store`, and migrate a state in an earlier format.

    Text features that are extracted again are written back, so that this happens once.
    """
    metadata, migration = store.get_metadata(engine.incident), None
    if isinstance(store, RedisStore) and metadata and metadata.format < STORE_FORMAT_VERSION:
        log.info("migrating %r from format %s", engine.incident, metadata.format)
        migration = _Migration(store, engine, metadata)
        if metadata.format == 1:
            migration.convert_log()
    restore_engine(store, engine, partial(store.replace_entry, engine.incident))
    if migration:
        migration.rewrite_counts()


class _Migration:
    """The migration of one incident, in atomic steps that each leave it readable.

    Only the last step of each method changes the format, so the next worker repeats an
    interrupted one.
    """

    def __init__(self, store: RedisStore, engine: Engine, metadata: IncidentMetadata) -> None:
        self._store, self._engine, self._metadata = store, engine, metadata
        partition = store.get_partitions([engine.incident]).get(engine.incident, 0)
        self._key_prefix = store.keys.get_incident_prefix(partition, engine.incident)
        self._policy_key = store.keys.get_partition_prefix(partition) + "policy"

    def convert_log(self) -> None:
        """Restore the new engine from a format 1 log, and replace that log with a current one.

        The new log is written under a draft key, and the last step swaps the two.
        """
        store, engine = self._store, self._engine
        for entry in merge_entries_by_model(store.read_entries(engine.incident)):
            texts = store.get_texts(engine.incident, entry.post_ids)
            self._run_step({"entry": encode_entry(engine.restore_entry(entry, texts))})
        self._run_step({"erased": engine.get_deleted_post_ids()})

    def rewrite_counts(self) -> None:
        """Store the users, rankings and totals of the restored engine, and the current format."""
        users = self._engine.get_users()
        for user_ids in batched(users.states, MAX_USERS_PER_STEP, strict=False):
            states = {user_id: users.states[user_id] for user_id in user_ids}
            ranks = {
                ranking: {user_id: keys[user_id] for user_id in user_ids if user_id in keys}
                for ranking, keys in users.ranks.items()
            }
            self._run_step(encode_users(UserSnapshot(states, ranks)))
        stored_totals = self._metadata.totals  # a restored engine has the base model
        totals = replace(
            self._engine.get_totals(),
            model=stored_totals.model,
            saw_labels=stored_totals.saw_labels,
        )
        self._run_step({"totals": encode_json(totals).decode(), "format": STORE_FORMAT_VERSION})

    def _run_step(self, step: dict[str, object]) -> None:
        """Run `step` in `migrate.lua`. Raise `StaleStateError` if the incident has changed."""
        key_prefix, engine = self._key_prefix, self._engine
        payload = encode_msgpack(step | {"batches": engine.log_position.batch_count})
        arguments = [key_prefix, self._metadata.generation, payload, self._policy_key]
        keys = [key_prefix + "state", key_prefix + "log"]
        if not self._store.scripts["migrate"](keys, arguments):
            raise StaleStateError(
                f"{engine.incident!r} was deleted, migrated or written to during its migration"
            )
