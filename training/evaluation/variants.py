"""The model variants that the live measure compares, and how each is built for an incident."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Literal, NamedTuple

from spreadwatch.model.model import Model
from spreadwatch.queries.dataset import Incident
from spreadwatch.training.fit.base_model import Trainer
from spreadwatch.training.fit.grouping import ClaimLabels, fit_grouping
from spreadwatch.training.fit.model_cache import load_or_train_model
from spreadwatch.training.fit.word2vec_extra import INSTALL_ADVICE, is_gensim_installed
from spreadwatch.training.refresh.refresher import MODEL_PARTS, ModelPart

ModelKind = Literal["start", "trained", "paper", "counts"]
log = logging.getLogger(__name__)


class Variant(NamedTuple):
    """The kind of model that a replay starts with, and the parts of it that are refreshed."""

    kind: ModelKind
    refreshed_parts: tuple[ModelPart, ...] = ()


VARIANTS = {
    "default": Variant("start", MODEL_PARTS),
    "no-refresh": Variant("start"),
    "offline": Variant("trained"),
    "risk": Variant("start", MODEL_PARTS),  # its scores are replaced by the rumour probabilities
    "paper": Variant("paper"),
    "counts": Variant("counts"),
    "refresh-claims": Variant("start", ("claims",)),
    "refresh-gcn": Variant("start", ("network", "graph")),
    "refresh-gcn-no-graph": Variant("start", ("network",)),
}
_MODEL_BUILDERS: dict[ModelKind, Callable[[Trainer], Model]] = {
    "trained": Trainer.fit_model,
    "paper": Trainer.fit_paper_model,
    "counts": Trainer.build_intensity_model,
}


def select_default_variants() -> list[str]:
    """Return the variants to compare when none is named. `paper` needs gensim."""
    variants = ["default", "no-refresh", "offline", "risk", "paper", "counts"]
    if not is_gensim_installed():
        log.warning("the paper's GCN is left out, since it needs gensim; %s", INSTALL_ADVICE)
        variants.remove("paper")
    return variants


@dataclass
class VariantModels:
    """The model factory for one incident: it trains on others, or on its own earlier threads."""

    incident_name: str
    training_incidents: Sequence[Incident]
    seed: int
    encoder: str | None
    claim_labels: ClaimLabels
    # These two are set only if the training data is the incident's own earlier threads.
    split_time: datetime | None = None  # the end of the training data
    initial_model: Model | None = None  # the model that the replay starts with

    def get_model(self, kind: ModelKind) -> Model:
        """Return the model of `kind`, and train it unless it is cached."""
        if kind == "start":
            return self.initial_model or self._model_with_grouping
        trainer = self._word_vector_trainer if kind == "paper" else self._default_trainer
        # `spreadwatch run` uses the same recipe, so that the two share cached models.
        recipe = [kind, [self.incident_name], self.seed, trainer.encoder]
        return load_or_train_model(
            self.training_incidents, recipe, partial(_MODEL_BUILDERS[kind], trainer)
        )

    def fit_grouping_models(self) -> dict[str, Model]:
        """Fit the full claim grouping, and a baseline on wording and time; return both by name."""
        baseline = fit_grouping(
            self._model_with_grouping,
            self.training_incidents,
            self.claim_labels,
            ("wording", "apart"),
        )
        return {"claims": self._model_with_grouping, "wording and time alone": baseline}

    @cached_property
    def _model_with_grouping(self) -> Model:
        """The trained model, with fitted grouping weights if there are `claim_labels`."""
        model = self.get_model("trained")
        return (
            fit_grouping(model, self.training_incidents, self.claim_labels)
            if self.claim_labels
            else model
        )

    @cached_property
    def _default_trainer(self) -> Trainer:
        return Trainer(
            self.training_incidents, [self.incident_name], self.seed, encoder=self.encoder
        )

    @cached_property
    def _word_vector_trainer(self) -> Trainer:
        return Trainer(
            self.training_incidents, [self.incident_name], self.seed, fits_word_vectors=True
        )
