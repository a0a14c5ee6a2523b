"""Selection of each incident's base model. By default it was not trained on that incident."""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from spreadwatch.app.feed import Feed
from spreadwatch.core.days import get_feed_name
from spreadwatch.core.progress import ProgressCallback
from spreadwatch.model.model import Model
from spreadwatch.queries.dataset import Incident
from spreadwatch.replay.generated import generate_incident
from spreadwatch.training.fit.model_cache import (
    SHIPPED_MODEL_DIRECTORIES,
    STARTER_DIRECTORY,
    get_insufficient_data_reason,
    load_or_train_model,
    select_disjoint_incidents,
)

_MAX_FOLD_COUNT = 5  # with more incidents than this, they are held out in groups
_SYNTHETIC_SEED_BASE = 10**9  # above any seed that a source name can specify
_SYNTHETIC_POST_COUNT = 8000  # per generated training incident
log = logging.getLogger(__name__)


def load_model(name: str) -> Model:
    """Load a model from the directory `name`, or a shipped model: `starter` or `multilingual`."""
    is_shipped = name in SHIPPED_MODEL_DIRECTORIES and not Path(name).exists()
    return Model.load(SHIPPED_MODEL_DIRECTORIES[name] if is_shipped else Path(name))


class ModelSelector:
    """Selects each incident's base model.

    In order of preference: `explicit_model`; a model trained on the source's other incidents; the
    starter model; a model trained on generated incidents.
    """

    def __init__(
        self, feed: Feed | None, explicit_model: Model | None, progress: ProgressCallback
    ) -> None:
        """Select a model for each incident of a recorded `feed`, training models if necessary."""
        self._explicit_model, self._progress = explicit_model, progress
        self.models: dict[str, Model] = {}  # keyed by the name that the incident is sent under
        self._models_by_feed: dict[str, Model] = {}  # for a file that is split into days
        if feed is None or feed.source is None:
            return
        source, selected_incidents = feed.source, list(feed.sent_names)
        incident_indices = source.spool.index_by_incident
        labelled_names = (
            []
            if explicit_model or len(incident_indices) == 1
            else [
                name for name in sorted(incident_indices) if incident_indices[name].verdict_indices
            ]
        )
        incidents = {name: source.incident(name) for name in labelled_names}
        for fold_names in filter(
            None,
            (
                selected_incidents[fold_index::_MAX_FOLD_COUNT]
                for fold_index in range(_MAX_FOLD_COUNT)
            ),
        ):
            thread_ids_by_incident = {
                name: source.spool.read_thread_ids(name) for name in fold_names
            }
            held_out_thread_ids = set().union(*thread_ids_by_incident.values())
            training_incidents = select_disjoint_incidents(
                [incident for name, incident in incidents.items() if name not in fold_names],
                held_out_thread_ids,
            )
            trained_model = (
                None
                if get_insufficient_data_reason(training_incidents)
                else self._train_cached_model(training_incidents, fold_names)
            )
            for name in fold_names:
                self._assign_model(
                    feed.sent_names[name], thread_ids_by_incident[name], trained_model
                )
        if feed.day_config:
            self._models_by_feed, self.models = self.models, {}

    def select_model(self, incident: str, thread_ids: Iterable[str] = ()) -> Model:
        """Return the base model of `incident`, selecting it on first use.

        For standard input, `thread_ids` are the incident's first threads, to detect label leakage.
        """
        if get_feed_name(incident) in self._models_by_feed:
            self.models[incident] = self._models_by_feed[get_feed_name(incident)]
        elif incident not in self.models:
            self._assign_model(incident, set(thread_ids), None)
        return self.models[incident]

    def _assign_model(
        self, incident: str, thread_ids: set[str], trained_model: Model | None
    ) -> None:
        """Store the preferred model for `incident`, and warn of label leakage on `thread_ids`."""
        model = self._explicit_model or trained_model or self._starter_model
        if model is self._explicit_model and model.was_trained_on_threads(thread_ids):
            log.warning("the model was trained on the labels of %r, which flatters it", incident)
        elif not (self._explicit_model or trained_model) and (
            model.was_trained_on_threads(thread_ids) or incident in model.card.trained_on
        ):
            log.warning(
                "the starter model has seen %r, so a weaker one from generated data scores it;"
                " give the whole dataset and --incident to train on the other incidents",
                incident,
            )
            model = self._synthetic_model
        self.models[incident] = model

    @cached_property
    def _starter_model(self) -> Model:
        return Model.load(STARTER_DIRECTORY)

    @cached_property
    def _synthetic_model(self) -> Model:
        """A model trained only on generated incidents."""
        generated_incidents = [
            generate_incident(
                _SYNTHETIC_POST_COUNT,
                _SYNTHETIC_SEED_BASE + ordinal,
                f"generated-practice-{ordinal}",
            )
            for ordinal in (1, 2, 3)
        ]
        return self._train_cached_model(generated_incidents, [])

    def _train_cached_model(self, incidents: Sequence[Incident], held_out: Sequence[str]) -> Model:
        """Return a model trained on `incidents`, from the disk cache if it is there."""

        def train_model() -> Model:
            from spreadwatch.training.fit.base_model import (
                train_base_model,
            )  # slow to import, and often cached

            return train_base_model(incidents, held_out, progress=self._progress)

        return load_or_train_model(incidents, ["trained", held_out, 0, None], train_model)
