"""A cache of loaded models. An unusable model is logged once, and skipped until it loads."""

import logging
import time
from collections.abc import Callable
from functools import lru_cache

from spreadwatch.core.errors import NoModelError, SpreadwatchError
from spreadwatch.engine.schedule import FixedModelSchedule
from spreadwatch.model.model import Model
from spreadwatch.stream.store.model_registry import ModelRegistry

_RETRY_SECONDS = 2
_ENCODER_RETRY_SECONDS = 60  # since an attempt may be a download
_BASE_CACHE_SIZE, _REFRESHED_CACHE_SIZE = 16, 64  # models
log = logging.getLogger(__name__)


class ModelCache:
    """The models that a worker scores with. `fallback` is used if Redis has no usable one."""

    _LOADS_ENCODER = True

    def __init__(self, registry: ModelRegistry, fallback: Model | None = None) -> None:
        self.registry, self._fallback = registry, fallback
        self.publication_times: dict[str, float] = {}  # by loaded version
        self.faults: dict[str, str] = {}  # the cause, for each version that failed to load
        self._retry_times: dict[str, float] = {}
        self._load_base_cached, self._load_refreshed_cached = (
            lru_cache(_BASE_CACHE_SIZE)(self._load_model),
            lru_cache(_REFRESHED_CACHE_SIZE)(self._load_model),
        )
        self.poll_registry()

    def poll_registry(self) -> None:
        """Reload the published and pinned versions, and drop the faults of withdrawn ones."""
        self._published_versions, self._pinned_versions = (
            self.registry.get_published_versions(),
            self.registry.get_pinned_versions(),
        )
        for version in self.faults.keys() - {
            *self._published_versions,
            *self._pinned_versions.values(),
        }:
            if self._retry_times[version] < time.monotonic() - _ENCODER_RETRY_SECONDS:
                del self.faults[version]  # not requested since it was withdrawn

    def get_base_model(self, incident: str | None = None) -> Model:
        """Return the model pinned to `incident`, or else the newest published base model.

        Unusable models are skipped. If none remains, return the fallback or raise `NoModelError`.
        """
        pinned_versions = (
            [self._pinned_versions[incident]] if incident in self._pinned_versions else []
        )
        for version in reversed(self._published_versions + pinned_versions):
            if model := self._try_load(self._load_base_cached, version):
                return model
        if self._fallback:
            return self._fallback
        cause = "".join(f" ({cause})" for cause in list(self.faults.values())[-1:])
        raise NoModelError(f"Redis has no usable base model{cause}; give the worker --model DIR")

    def get_schedule(
        self, incident: str, base_model: Model, current_model: Model, refreshed_version: str
    ) -> FixedModelSchedule:
        """Return a schedule of the incident's latest model, or `current_model` if that fails."""
        if current_model.version == refreshed_version:
            return FixedModelSchedule(current_model)
        return FixedModelSchedule(
            self.get_latest_model(incident, refreshed_version, base_model) or current_model
        )

    def get_latest_model(
        self, incident: str, refreshed_version: str, base_model: Model
    ) -> Model | None:
        """Return the model `refreshed_version` if it derives from `base_model`.

        Return `base_model` if it does not or the version is empty, and None if it fails to load.
        """
        return (
            self._try_load(self._load_refreshed_cached, refreshed_version, incident, base_model)
            if refreshed_version
            else base_model
        )

    def _try_load(
        self, load: Callable[..., Model], version: str, *arguments: object
    ) -> Model | None:
        """Return `load(version, *arguments)`, or None if that fails or its retry is not yet due."""
        if time.monotonic() < self._retry_times.get(version, 0):
            return None
        try:
            model = load(version, *arguments)
        except (ValueError, SpreadwatchError) as error:
            if version not in self.faults:
                log.error("model %s is not used: %s", version, error)
            delay_seconds = (
                _RETRY_SECONDS if isinstance(error, ValueError) else _ENCODER_RETRY_SECONDS
            )
            self.faults[version], self._retry_times[version] = (
                str(error),
                time.monotonic() + delay_seconds,
            )
            return None
        self.faults.pop(version, None)
        return model

    def _load_model(
        self, version: str, incident: str | None = None, base_model: Model | None = None
    ) -> Model:
        """Load the base model `version`, or that refreshed model of `incident`.

        Return `base_model` instead if the refreshed model derives from a different base model.
        """
        entry = self.registry.get_entry(version, incident)
        if base_model and entry.model.card.base != base_model.version:
            return base_model
        self.publication_times[version] = entry.publication_time
        model = Model.deserialize(entry.model, base_model)
        if self._LOADS_ENCODER and not base_model:
            model.load_encoder()
        return model


class ReaderModelCache(ModelCache):
    """The models of a process that reads logs and scores nothing, and so needs no encoder."""

    _LOADS_ENCODER = False

    def get_base_model(self, incident: str | None = None) -> Model:
        """Return the base model that last scored `incident`, which may not be the published one."""
        version = incident and self.registry.get_scoring_base(incident)
        return (
            self._try_load(self._load_base_cached, version) if version else None
        ) or super().get_base_model(incident)
