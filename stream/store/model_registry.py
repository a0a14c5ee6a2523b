"""The models in Redis, and which of them scores each incident."""

import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from operator import itemgetter

import msgspec

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.model.card import ModelCard, SerializedModel
from spreadwatch.stream.store.interface import IncidentMetadata
from spreadwatch.stream.store.redis import RedisStore

# This many of an incident's refreshed models keep their weights, for rollback. Earlier ones keep
# only their cards.
MAX_REFRESHES_WITH_WEIGHTS = 8


class RegistryEntry(msgspec.Struct, array_like=True):
    """A model as it is stored in Redis."""

    publication_time: float  # wall-clock time
    model: SerializedModel
    previous_version: str = ""  # the refreshed version that it replaced; a rollback restores it


class ModelSummary(msgspec.Struct):
    """One row of the model listing. The field names are those of its JSON output."""

    version: str
    published: datetime
    incident: str | None  # the incident that it was refreshed on; None for a base model
    use: str  # where it is in use, such as "base of flood"
    trained_on: list[str]
    figures: dict[str, float]  # its evaluation metrics
    measured: str  # those metrics as text


class ModelRegistry:
    """The base and refreshed models in Redis.

    An incident's base model is the one pinned to it, or else the last one published.
    """

    def __init__(self, store: RedisStore) -> None:
        self._store, self._redis, self._get_shared_key = (
            store,
            store.redis,
            store.keys.get_shared_key,
        )

    def publish_base(self, model: SerializedModel) -> None:
        """Store `model`, and make it the base model of every incident without a pin.

        The model is written before its version, so a crash between the two steps has no effect.
        """
        self._store_base_model(model)
        if self.get_published_versions()[-1:] != [model.card.version]:
            self._redis.rpush(self._get_shared_key("published"), model.card.version)

    def pin_base(self, incident: str, model: SerializedModel) -> None:
        """Store `model`, and make it the base model of `incident`."""
        self._store_base_model(model)
        self._redis.hset(self._get_shared_key("pins"), incident, model.card.version)

    def roll_back_base(self) -> str:
        """Withdraw the last published base model, and return the version that is now current."""
        if len(set(history := self.get_published_versions())) < 2:
            raise SpreadwatchError("there is no earlier base model to roll back to")
        # A count of 0 also removes any earlier publication of the same version.
        self._redis.lrem(self._get_shared_key("published"), 0, history[-1])
        return self.get_published_versions()[-1]

    def get_published_versions(self) -> list[str]:
        """Return the versions of the published base models, oldest first."""
        return [
            version.decode()
            for version in self._redis.lrange(self._get_shared_key("published"), 0, -1)
        ]

    def get_pinned_versions(self) -> dict[str, str]:
        """Return the version of each pinned base model, by incident."""
        pins = self._redis.hgetall(self._get_shared_key("pins"))
        return {incident.decode(): version.decode() for incident, version in pins.items()}

    def get_scoring_base(self, incident: str) -> str | None:
        """Return the version of the base model that last scored `incident`, if Redis has it."""
        version = (
            self._redis.hget(self._store.get_key_prefix(incident) + "state", "model") or b""
        ).decode()
        if self._redis.hexists(self._get_shared_key("models"), version):
            return version
        with suppress(ValueError):
            return self.get_entry(version, incident).model.card.base
        return None

    def publish_refreshed(
        self, incident: str, metadata: IncidentMetadata, model: SerializedModel
    ) -> bool:
        """Make `model` the refreshed model of `incident`, and return whether that succeeded.

        It fails if the incident was deleted or refreshed since `metadata` was read, or if `model`
        was rolled back earlier.
        """
        entry, stripped_oldest = (
            _encode_entry(model, metadata.refreshed),
            self._strip_oldest_weights(incident, metadata),
        )
        return self._swap_refreshed_model(
            incident, metadata, model.card.version, entry, *stripped_oldest
        )

    def _strip_oldest_weights(
        self, incident: str, metadata: IncidentMetadata
    ) -> tuple[str | bytes, ...]:
        """Return the version that is due to lose its weights, and its encoded entry without them.

        Return an empty tuple if there is no such version. Nothing is written.
        """
        version = metadata.refreshed
        try:
            for _ in range(MAX_REFRESHES_WITH_WEIGHTS - 1):
                version = self.get_entry(version, incident).previous_version
            entry = self.get_entry(version, incident)
        except ValueError:
            return ()
        entry.model.weights = b""
        return version, msgspec.msgpack.encode(entry)

    def roll_back_refreshed(self, incident: str, metadata: IncidentMetadata) -> str:
        """Revert `incident` to its previous refreshed model, and return that version.

        Return "" if it reverts to its base model.
        """
        if not metadata.refreshed:
            raise SpreadwatchError(f"{incident!r} has no refreshed model to roll back")
        target_version = ""
        with suppress(ValueError):  # if either entry is corrupt or missing, use the base model
            previous_version = self.get_entry(metadata.refreshed, incident).previous_version
            target_version = (
                previous_version if self.get_entry(previous_version, incident).model.weights else ""
            )
        if not self._swap_refreshed_model(incident, metadata, target_version, b""):
            raise SpreadwatchError(f"{incident!r} was refreshed just now; look again")
        return target_version

    def _swap_refreshed_model(
        self, incident: str, metadata: IncidentMetadata, version: str, *entry_arguments: str | bytes
    ) -> bool:
        """Run `refresh.lua` to make `version` the refreshed model, and return whether it did.

        `entry_arguments` are the encoded entry of `version`, or empty bytes for a rollback, and
        then the result of `_strip_oldest_weights`, if any.
        """
        key_prefix = self._store.get_key_prefix(incident)
        arguments = [metadata.generation, metadata.refreshed, version, *entry_arguments]
        return bool(
            self._store.scripts["refresh"]([key_prefix + "state", key_prefix + "models"], arguments)
        )

    def get_entry(self, version: str, incident: str | None = None) -> RegistryEntry:
        """Return the entry of the base model `version`, or of a refreshed model of `incident`.

        Raise `ValueError` if it is missing or corrupt.
        """
        return msgspec.msgpack.decode(
            self._redis.hget(self._get_models_key(incident), version) or b"", type=RegistryEntry
        )

    def get_cards(self, incident: str | None = None) -> list[tuple[float, ModelCard]]:
        """Return the publication time and card of each base model, oldest first.

        With `incident`, return those of its refreshed models. Corrupt entries are skipped.
        """
        dated_cards = []
        for version in self._redis.hkeys(self._get_models_key(incident)):
            with suppress(ValueError):
                entry = self.get_entry(version, incident)
                dated_cards.append((entry.publication_time, entry.model.card))
        return sorted(dated_cards, key=itemgetter(0))

    def list_models(self, incidents: list[str]) -> list[ModelSummary]:
        """Return a summary of each base model, and of each refreshed model of `incidents`."""
        uses_by_version = defaultdict(
            list, {version: ["base"] for version in self.get_published_versions()[-1:]}
        )
        for incident, version in self.get_pinned_versions().items():
            uses_by_version[version].append(f"base of {incident}")
        for incident in incidents:
            if metadata := self._store.get_metadata(incident):
                uses_by_version[metadata.refreshed].append(f"refresh of {incident}")
        return [
            ModelSummary(
                card.version,
                datetime.fromtimestamp(publication_time, UTC),
                owner,
                ", ".join(uses_by_version[card.version]),
                card.trained_on,
                card.figures,
                card.format_metrics(),
            )
            for owner in (None, *incidents)
            for publication_time, card in self.get_cards(owner)
        ]

    def _get_models_key(self, incident: str | None) -> str:
        return (
            self._get_shared_key("models")
            if incident is None
            else self._store.get_key_prefix(incident) + "models"
        )

    def _store_base_model(self, model: SerializedModel) -> None:
        self._redis.hset(self._get_shared_key("models"), model.card.version, _encode_entry(model))


def _encode_entry(model: SerializedModel, previous_version: str = "") -> bytes:
    """Encode a registry entry for `model`, with the current time as its publication time."""
    return msgspec.msgpack.encode(RegistryEntry(time.time(), model, previous_version))
