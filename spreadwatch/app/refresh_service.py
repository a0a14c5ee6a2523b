"""The refresh service: tails incidents in Redis, retrains those that are due, and publishes."""

import logging
import math
import threading
import time
from collections.abc import Collection, Iterator
from datetime import timedelta
from functools import partial

from cachetools import TTLCache

from spreadwatch.core.days import get_earlier_days, get_ended_days, parse_day_start
from spreadwatch.core.errors import NoModelError, SpreadwatchError, StaleStateError, describe_fault
from spreadwatch.model.model import Model
from spreadwatch.queries.restoration import restore_engine
from spreadwatch.stream.processing.model_cache import ModelCache
from spreadwatch.stream.store.connection import REDIS_ERRORS
from spreadwatch.stream.store.interface import IncidentMetadata, Store
from spreadwatch.training.refresh.refresher import Refresher, RefreshOutcome

_IDLE_SECONDS, _FAULT_RETRY_SECONDS = 1800, 300
_POLL_INTERVAL_SECONDS, _ERROR_RETRY_SECONDS = 0.5, 3
log = logging.getLogger(__name__)


class RefreshService:
    """Refreshes each active incident's model once per `refresh_interval` of event time."""

    def __init__(self, store: Store, models: ModelCache, refresh_interval: timedelta) -> None:
        self._store, self._models, self._refresh_interval = store, models, refresh_interval
        self._refreshers: dict[str, tuple[IncidentMetadata, Refresher]] = {}
        self._failed_incidents = TTLCache[str, None](math.inf, _FAULT_RETRY_SECONDS)

    def run_until_stopped(
        self, stop_event: threading.Event, incidents: Collection[str] | None = None
    ) -> None:
        """Keep refreshing `incidents`, or all incidents if None, until `stop_event` is set."""
        while not stop_event.wait(_POLL_INTERVAL_SECONDS):
            try:
                incident_names = (
                    self._store.list_incidents() if incidents is None else list(incidents)
                )
                for incident, outcome in self.refresh_incidents(incident_names):
                    log.info("%s: %s", incident, outcome)
            except (SpreadwatchError, *REDIS_ERRORS) as error:
                log.warning("cannot refresh for now: %s", error)
                self._refreshers.clear()
                stop_event.wait(_ERROR_RETRY_SECONDS)

    def refresh_incidents(
        self, incidents: list[str], force: bool = False
    ) -> Iterator[tuple[str, RefreshOutcome]]:
        """Refresh the `incidents` that are due, or all with `force`, and yield each outcome."""
        self._models.poll_registry()
        previous_refreshers, self._refreshers = self._refreshers, {}
        # An ended day is not refreshed, since the next day inherits its latest model.
        ended_days = set() if force else get_ended_days(incidents)
        partition_by_incident = self._store.get_partitions(
            [incident for incident in incidents if incident not in ended_days]
        )
        for incident, metadata in self._store.get_metadata_by_incident(
            partition_by_incident
        ).items():
            if not force and metadata.updated < time.time() - _IDLE_SECONDS:
                continue
            if incident in self._failed_incidents:
                continue
            try:
                refresher = self._update_refresher(
                    incident, metadata, previous_refreshers.get(incident)
                )
                outcome = (
                    self._refresh_and_publish(incident, metadata, refresher)
                    if force or refresher.is_due
                    else None
                )
                self._refreshers[incident] = metadata, refresher
            except StaleStateError:
                continue
            except (NoModelError, MemoryError, *REDIS_ERRORS):
                raise
            except Exception as error:  # one incident's fault must not stop the others' refreshes
                self._failed_incidents[incident] = None
                outcome = RefreshOutcome(None, f"it failed with {describe_fault(error)}")
            if outcome:
                yield incident, outcome

    def _update_refresher(
        self,
        incident: str,
        metadata: IncidentMetadata,
        previous: tuple[IncidentMetadata, Refresher] | None,
    ) -> Refresher:
        """Return a refresher that is up to date with the log of `incident`.

        Reuse the one in `previous` if its log and base model are still valid. A new refresher's
        inherited model is published, unless the incident already has a refreshed model.
        """
        base_model = self._models.get_base_model(incident)
        if (
            previous
            and metadata.is_continuation_of(previous[0])
            and previous[1].base_model is base_model
        ):
            refresher = previous[1]
        else:
            get_texts, inherited_model = (
                partial(self._store.get_texts, incident),
                self._find_inherited_model(incident, base_model),
            )
            refresher = Refresher(
                incident, base_model, self._refresh_interval, get_texts, inherited=inherited_model
            )
            start_model, registry = refresher.initial_model, self._models.registry
            should_publish_inherited = start_model is not base_model and not metadata.refreshed
            if should_publish_inherited and registry.publish_refreshed(
                incident, metadata, start_model.serialize()
            ):
                metadata.refreshed = start_model.version
        restore_engine(self._store, refresher.sampler)
        return refresher

    def _find_inherited_model(self, incident: str, base_model: Model) -> Model | None:
        """Return the last refreshed model of the latest earlier day that has one, or None."""
        for day in (
            get_earlier_days(incident, self._store.list_incidents())
            if parse_day_start(incident)
            else ()
        ):
            if (metadata := self._store.get_metadata(day)) and metadata.refreshed:
                return self._models.get_latest_model(day, metadata.refreshed, base_model)
        return None

    def _refresh_and_publish(
        self, incident: str, metadata: IncidentMetadata, refresher: Refresher
    ) -> RefreshOutcome:
        """Run one refresh of `incident`, and publish the model if it produces one."""
        current_model = (
            self._models.get_latest_model(incident, metadata.refreshed, refresher.base_model)
            or refresher.base_model
        )
        outcome = refresher.refresh_model(current_model)
        registry = self._models.registry
        if outcome.model and not registry.publish_refreshed(
            incident, metadata, outcome.model.serialize()
        ):
            return RefreshOutcome(None, "another refresh came first, or this model was rolled back")
        return outcome
