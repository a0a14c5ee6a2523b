"""The Redis store. Its atomic steps are the Lua scripts in `scripts`."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib.resources import files
from typing import Any

import msgspec
from redis import ResponseError

from spreadwatch.core.errors import DataIntegrityError, SpreadwatchError, StaleStateError
from spreadwatch.core.events import encode_json
from spreadwatch.engine.results import Ranking, User
from spreadwatch.log.entries import LOG_START, LogEntry, LogPosition
from spreadwatch.stream.migrations import format1, format2
from spreadwatch.stream.store.connection import RedisClient
from spreadwatch.stream.store.encoding import (
    RANKING_KEYS,
    decode_entry,
    decode_event_columns,
    encode_entry,
    encode_msgpack,
    encode_write,
    frame_as_string,
)
from spreadwatch.stream.store.interface import (
    MAX_ENTRIES_PER_READ,
    STORE_FORMAT_VERSION,
    Commit,
    IncidentMetadata,
    OutputCheckpoint,
    Store,
)
from spreadwatch.stream.store.keys import KeyBuilder

_decode_user = msgspec.json.Decoder(User).decode


class RedisStore(Store):
    """A `Store` in a Redis server or cluster, with all keys under `prefix`."""

    def __init__(self, client: RedisClient, prefix: str) -> None:
        self.redis, self.keys = client, KeyBuilder(prefix)
        script_directory = files("spreadwatch.stream.store") / "scripts"
        sources = {path.name: path.read_text() for path in script_directory.iterdir()}
        shared_source = sources.pop("shared.lua")
        self.scripts = {
            name.removesuffix(".lua"): client.register_script(
                source.replace("--shared", shared_source)
            )
            for name, source in sources.items()
        }
        stored_format = int(
            client.hget(self.keys.get_shared_key("meta"), "format") or STORE_FORMAT_VERSION
        )
        if stored_format > STORE_FORMAT_VERSION:
            raise SpreadwatchError(
                f"Redis holds format {stored_format}, and this release reads {STORE_FORMAT_VERSION}"
            )

    def get_key_prefix(self, incident: str) -> str:
        """Return the prefix of the keys of `incident`.

        An unknown incident gets partition 0, since it has no keys under any partition.
        """
        return self.keys.get_incident_prefix(
            self.get_partitions([incident]).get(incident, 0), incident
        )

    def prepare_commit(self, commit: Commit) -> Callable[[], list[str]]:
        partition, key_prefix = commit.partition, self.keys.get_partition_prefix(commit.partition)
        writes = [
            encode_write(self.keys.get_incident_prefix(partition, write.result.incident), write)
            for write in commit.writes
        ]
        keys = [
            key_prefix + "offset",
            key_prefix + "outbox",
            self.keys.get_commit_marker_key(partition),
            key_prefix + "stamp",
            key_prefix + "unscrubbed",
        ]
        payload = encode_msgpack(
            [
                commit.record_fingerprint,
                frame_as_string(commit.outgoing),
                writes,
                commit.incidents_to_redact,
            ]
        )
        return partial(self._execute_commit, keys, commit.start, commit.stop, payload)

    def _execute_commit(self, keys: list[str], start: int, stop: int, payload: bytes) -> list[str]:
        """Run `commit.lua`, and return the refreshed model version of each write's incident."""
        arguments = [start, stop, _make_outbox_entry_id(stop), int(time.time()), payload]
        refreshed_versions = self.scripts["commit"](keys, arguments)
        if refreshed_versions is None or refreshed_versions is False:
            raise StaleStateError(
                f"cannot commit offsets {start} to {stop}: the stored offset or a log has changed,"
                " or an earlier commit is incomplete"
            )
        return [(version or b"").decode() for version in refreshed_versions]

    def has_incomplete_commit(self, partition: int) -> bool:
        """Return whether an error in Redis interrupted a commit on `partition`.

        If so, further commits are rejected until `clear_commit_marker` is called.
        """
        return bool(self.redis.exists(self.keys.get_commit_marker_key(partition)))

    def clear_commit_marker(self, partition: int) -> None:
        """Delete the marker of an interrupted commit, so that `partition` accepts commits again."""
        self.redis.delete(self.keys.get_commit_marker_key(partition))

    def delete_state(
        self, incident: str, expected_sequence: int, clear_count: int, outgoing: bytes
    ) -> bool:
        for partition in self.get_partitions([incident]).values():
            partition_prefix = self.keys.get_partition_prefix(partition)
            keys = [
                partition_prefix + "sequence",
                partition_prefix + "outbox",
                self.keys.get_commit_marker_key(partition),
            ]
            entry_id, incident_prefix = (
                _make_outbox_entry_id(self.get_offset(partition)),
                self.get_key_prefix(incident),
            )
            if not self.scripts["forget"](
                keys, [incident_prefix, expected_sequence, clear_count, entry_id, outgoing]
            ):
                return False
        for index_name in "incidents", "pins", "bookmarks":
            self.redis.hdel(self.keys.get_shared_key(index_name), incident)
        return True

    def get_position(self, partition: int) -> tuple[int, str]:
        key_prefix = self.keys.get_partition_prefix(partition)
        offset, fingerprint = self.redis.mget(key_prefix + "offset", key_prefix + "stamp")
        return int(offset or 0), (fingerprint or b"").decode()

    def register_partition_count(self, partition_count: int) -> None:
        """Store `partition_count` of the events topic, and the current format version.

        Raise `DataIntegrityError` if the stored incidents were assigned under a different count.
        """
        meta_key = self.keys.get_shared_key("meta")
        stored_count, stored_format = (
            int(field or 0) for field in self.redis.hmget(meta_key, "partitions", "format")
        )
        if stored_count not in (0, partition_count) and self.get_partitions():
            raise DataIntegrityError(
                f"the events topic has {partition_count} partitions, but its incidents were placed"
                f" when it had {stored_count}; make it again with {stored_count}, forget them, or"
                " use a new --prefix"
            )
        if stored_count != partition_count or stored_format < STORE_FORMAT_VERSION:
            self.redis.hset(
                meta_key, mapping={"format": STORE_FORMAT_VERSION, "partitions": partition_count}
            )

    def assign_partitions(self, incidents: Sequence[str], partition: int) -> dict[str, int]:
        pipeline = self.redis.pipeline(transaction=False)
        for name in incidents:
            pipeline.hsetnx(self.keys.get_shared_key("incidents"), name, partition)
        pipeline.execute()
        return dict.fromkeys(incidents, partition) | self.get_partitions(incidents)

    def get_partitions(self, incidents: Sequence[str] | None = None) -> dict[str, int]:
        key = self.keys.get_shared_key("incidents")
        if incidents is None:
            return {
                name.decode(): int(partition) for name, partition in self.redis.hgetall(key).items()
            }
        pairs = zip(incidents, self.redis.hmget(key, incidents), strict=True) if incidents else ()
        return {name: int(partition) for name, partition in pairs if partition is not None}

    def find_deleted_incidents(self, partition: int, incidents: Sequence[str]) -> set[str]:
        """Return those of `incidents` that have been deleted, and re-index any that have not.

        The incident index is not part of the atomic commit, so a concurrent deletion or a failover
        can remove an incident that still has state from the index.
        """
        unindexed = super().find_deleted_incidents(partition, incidents)
        for name in list(unindexed):
            if self.redis.exists(self.keys.get_incident_prefix(partition, name) + "state"):
                self.assign_partitions([name], partition)
                unindexed.remove(name)
        return unindexed

    def get_next_first_sequence(self, partition: int) -> int:
        return int(self.redis.get(self.keys.get_partition_prefix(partition) + "sequence") or 0)

    def get_outbox(self, partition: int) -> dict[bytes, bytes]:
        return dict(
            sorted(self.redis.hgetall(self.keys.get_partition_prefix(partition) + "outbox").items())
        )

    def ack_outbox(self, partition: int, entry_ids: Sequence[bytes]) -> None:
        self.redis.hdel(self.keys.get_partition_prefix(partition) + "outbox", *entry_ids)

    def get_policy_digest(self, partition: int) -> str:
        return (
            self.redis.get(self.keys.get_partition_prefix(partition) + "policy") or b""
        ).decode()

    def set_policy_digest(self, partition: int, digest: str) -> None:
        self.redis.set(self.keys.get_partition_prefix(partition) + "policy", digest)

    def get_faults(self) -> dict[str, str]:
        faults = self.redis.hgetall(self.keys.get_shared_key("faults"))
        return {name.decode(): cause.decode() for name, cause in faults.items()}

    def set_fault(self, name: str, cause: str | None) -> None:
        if cause is None:
            self.redis.hdel(self.keys.get_shared_key("faults"), name)
        else:
            self.redis.hset(self.keys.get_shared_key("faults"), name, cause)

    def _read_log(self, incident: str, after_batch: int) -> list[LogEntry]:
        key_prefix, pipeline = self.get_key_prefix(incident), self.redis.pipeline(transaction=True)
        for suffix in "log", "derived":
            pipeline.zrangebyscore(
                key_prefix + suffix, f"({after_batch}", "+inf", 0, MAX_ENTRIES_PER_READ
            )
        events, model_outputs = pipeline.execute()
        if len(events) != len(model_outputs):
            raise SpreadwatchError(f"Redis has lost part of the log of {incident!r}; forget it")
        return list(map(decode_entry, events, model_outputs, strict=True))

    def read_entries(self, incident: str, position: LogPosition = LOG_START) -> Iterator[LogEntry]:
        if format1.is_outdated(self.redis, key_prefix := self.get_key_prefix(incident)):
            try:
                for entry in format1.read_entries(self.redis, key_prefix, incident, position):
                    yield entry
                    position = entry.stop
                return
            except ResponseError:  # a worker may just have migrated it
                if format1.is_outdated(self.redis, key_prefix):
                    raise
        yield from super().read_entries(incident, position)

    def replace_entry(self, incident: str, old_entry: LogEntry, new_entry: LogEntry) -> bool:
        key_prefix, batch_count = self.get_key_prefix(incident), old_entry.stop.batch_count
        keys = [key_prefix + "log", key_prefix + "derived"]
        # The script compares the stored bytes, since an earlier format encodes events differently.
        for member in self.redis.zrangebyscore(keys[0], batch_count, batch_count):
            if decode_event_columns(member) == old_entry.events:
                arguments = [member, encode_msgpack(encode_entry(new_entry))]
                return bool(self.scripts["rewrite"](keys, arguments))
        return False

    def replace_texts(
        self, incident: str, texts: Mapping[str, str], deleted_ids: Sequence[str]
    ) -> None:
        self.scripts["redact"](
            [self.get_key_prefix(incident) + "texts"], [encode_msgpack([texts, deleted_ids])]
        )

    def get_erased_users(self) -> dict[str, list[str]]:
        digests_by_user = defaultdict[str, list[str]](list)
        for member in self.redis.smembers(self.keys.get_shared_key("erased")):
            user_id, _, digest = member.decode().rpartition(" ")
            digests_by_user[user_id].append(digest)
        return digests_by_user

    def get_erasure_revision(self) -> int:
        return self.redis.scard(self.keys.get_shared_key("erased"))

    def add_erased_user(self, user_id: str, digests: Iterable[str]) -> None:
        self.redis.sadd(
            self.keys.get_shared_key("erased"), *(f"{user_id} {digest}" for digest in digests)
        )

    def get_pending_redactions(self, partition: int) -> dict[str, str]:
        tokens = self.redis.hgetall(self.keys.get_partition_prefix(partition) + "unscrubbed")
        return {name.decode(): token.decode() for name, token in tokens.items()}

    def mark_pending_redaction(self, partition: int, incident: str) -> None:
        self.redis.hset(
            self.keys.get_partition_prefix(partition) + "unscrubbed", incident, uuid.uuid4().hex
        )

    def complete_redaction(self, partition: int, incident: str, token: str) -> None:
        keys = (
            self.keys.get_partition_prefix(partition) + "unscrubbed",
            self.keys.get_incident_prefix(partition, incident) + "state",
        )
        self.scripts["scrubbed"](keys, [incident, token])

    def get_metadata(self, incident: str) -> IncidentMetadata | None:
        state = self.redis.hgetall(self.get_key_prefix(incident) + "state")
        return _decode_metadata(state) if state else None

    def get_metadata_by_incident(
        self, partition_by_incident: Mapping[str, int]
    ) -> dict[str, IncidentMetadata]:
        pipeline = self.redis.pipeline(transaction=False)
        for name, partition in partition_by_incident.items():
            pipeline.hgetall(self.keys.get_incident_prefix(partition, name) + "state")
        states = zip(partition_by_incident, pipeline.execute(), strict=True)
        return {name: _decode_metadata(state) for name, state in states if state}

    def get_users(self, incident: str, user_ids: Sequence[str]) -> list[User | None]:
        encoded_states = (
            self.redis.hmget(self.get_key_prefix(incident) + "users", user_ids) if user_ids else []
        )
        return [state and _decode_user(state) for state in encoded_states]

    def get_user_incidents(self, user_id: str) -> list[str]:
        assignments, pipeline = (
            sorted(self.get_partitions().items()),
            self.redis.pipeline(transaction=False),
        )
        for incident, partition in assignments:
            pipeline.hexists(self.keys.get_incident_prefix(partition, incident) + "users", user_id)
        return [
            name
            for (name, _), has_user in zip(assignments, pipeline.execute(), strict=True)
            if has_user
        ]

    def get_ego_network(self, incident: str, user_id: str) -> dict[str, int]:
        links = self.redis.hgetall(f"{self.get_key_prefix(incident)}ego:{user_id}")
        return dict(zip(map(bytes.decode, links), map(int, links.values()), strict=True))

    def get_ranking(self, incident: str, ranking: Ranking, limit: int | None = None) -> list[str]:
        key = self.get_key_prefix(incident) + RANKING_KEYS[ranking]
        return [user_id.decode() for user_id in self.redis.zrevrange(key, 0, (limit or 0) - 1)]

    def get_texts(self, incident: str, post_ids: Sequence[str]) -> dict[str, str]:
        texts = (
            self.redis.hmget(self.get_key_prefix(incident) + "texts", post_ids) if post_ids else []
        )
        pairs = zip(post_ids, texts, strict=True)
        return {post_id: text.decode() for post_id, text in pairs if text is not None}

    def get_output_checkpoint(self, incident: str) -> OutputCheckpoint | None:
        encoded = self.redis.hget(self.keys.get_shared_key("bookmarks"), incident)
        return encoded and msgspec.json.decode(encoded, type=OutputCheckpoint)

    def set_output_checkpoint(self, incident: str, checkpoint: OutputCheckpoint) -> None:
        self.redis.hset(self.keys.get_shared_key("bookmarks"), incident, encode_json(checkpoint))

    def get_model_swaps(self, incident: str) -> list[dict[str, object]]:
        """Return each model version that has scored `incident`, with its first offset, in order."""
        swaps = self.redis.lrange(self.get_key_prefix(incident) + "takeovers", 0, -1)
        return [msgspec.json.decode(swap) for swap in swaps]


def _decode_metadata(state: Mapping[bytes, bytes]) -> IncidentMetadata:
    """Decode an incident's `state` hash, in any format version."""
    fields: dict[str, Any] = {name.decode(): value.decode() for name, value in state.items()}
    fields["totals"] = msgspec.json.decode(fields["totals"])
    fields = format2.convert_state_fields(format1.convert_state_fields(fields))
    return msgspec.convert(fields, IncidentMetadata, strict=False)


def _make_outbox_entry_id(offset: int) -> str:
    """Return a unique id that sorts in sending order: by `offset`, then by time."""
    return f"{offset:020}-{time.time_ns():020}-{uuid.uuid4().hex[:12]}"
