"""Training of a base model on point-in-time user features, with delayed verdicts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.progress import ProgressCallback, ignore_progress
from spreadwatch.model.model import Model, Tensors, hash_thread_ids, make_blank_tensors
from spreadwatch.model.text.features import CLAIM_WEIGHT_COUNT
from spreadwatch.model.text.sentence_encoder import embed_texts
from spreadwatch.model.user_features.table import COLUMNS_BY_GROUP
from spreadwatch.queries.dataset import VERDICT_DELAY, Incident
from spreadwatch.queries.sampler import Sampler
from spreadwatch.training.fit.claims import (
    ClaimDataset,
    compute_base_rate_weights,
    fit_claim_weights,
)
from spreadwatch.training.fit.embeddings import fit_embedding_tensors
from spreadwatch.training.fit.labels import label_spreaders
from spreadwatch.training.fit.model_cache import get_insufficient_data_reason
from spreadwatch.training.fit.network import Examples, Network, seed_torch
from spreadwatch.training.fit.stance import load_stance_weights
from spreadwatch.training.fit.words import fit_vocabulary

DEFAULT_GROUPS = ("risk", "intensity")  # the ablation does not justify the other groups
PAPER_GROUPS = ("profile", "importance", "text")
_EMBEDDING_SCALE = 0.5  # multiplies an embedding before it joins the claim features
_TARGET_EXAMPLE_COUNT = 60_000
_STEP_COUNT, _LEARNING_RATE = 300, 0.01
_NEIGHBOUR_WEIGHT_DECAY = 0.05  # high, since neighbourhoods generalise poorly across incidents
_VALIDATION_STRIDE = 5  # one thread in this many is in the validation set
# A second replay of each incident has no profiles, later verdicts and a lower sampling rate.
_DEGRADED_DELAY_FACTOR, _DEGRADED_RATE_DIVISOR = 4, 4


def train_base_model(
    incidents: Sequence[Incident],
    held_out: Collection[str] = (),
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    groups: Collection[str] = DEFAULT_GROUPS,
    encoder: str | None = None,
) -> Model:
    """Train a base model on `incidents`, with a GCN that reads the feature `groups`.

    `held_out` names the incidents to be scored, so that none of their stance labels is used.
    `encoder` names a pretrained sentence encoder on Hugging Face, or a directory that holds one.
    """
    return Trainer(incidents, held_out, seed, progress, "text" in groups, encoder).fit_model(groups)


def parse_feature_groups(names: str | None) -> Collection[str]:
    """Parse comma-separated `names`, such as `paper,risk`, into feature groups.

    Return `DEFAULT_GROUPS` if `names` is empty or None.
    """
    groups_by_name = {"all": tuple(COLUMNS_BY_GROUP), "paper": PAPER_GROUPS} | {
        name: (name,) for name in COLUMNS_BY_GROUP
    }
    try:
        return (
            [group for name in names.split(",") for group in groups_by_name[name]]
            if names
            else DEFAULT_GROUPS
        )
    except KeyError as error:
        raise SpreadwatchError(
            f"no feature group {error}; there are: {', '.join(groups_by_name)}"
        ) from None


@dataclass
class Trainer:
    """A trainer that caches its slow stages, so models that differ only in the GCN share them."""

    incidents: Sequence[Incident]
    held_out: Collection[str] = ()
    seed: int = 0
    progress: ProgressCallback = ignore_progress
    fits_word_vectors: bool = False  # word vectors are read only by the "text" feature group
    encoder: str | None = None

    def __post_init__(self) -> None:
        """Drop the `incidents` with no verdicts, and raise an error if the rest are too few."""
        self.incidents = [incident for incident in self.incidents if incident.verdicts]
        if reason := get_insufficient_data_reason(self.incidents):
            raise SpreadwatchError(reason)

    def fit_model(self, groups: Collection[str] = DEFAULT_GROUPS, use_graph: bool = True) -> Model:
        """Fit the GCN on four threads in five, validate it on the fifth, and return the model.

        If `use_graph` is false, the neighbour weights stay at zero.
        """
        assert self.fits_word_vectors or "text" not in groups, f"groups {groups} need word vectors"
        examples, thread_indices = self.examples
        self._report_progress(2)
        seed_torch(self.seed)
        training_set, validation_set = (
            examples.select_subset(
                (thread_indices % _VALIDATION_STRIDE == _VALIDATION_STRIDE - 1) == is_validation
            )
            for is_validation in (0, 1)
        )
        network = Network()
        if not use_graph:
            network.disable_neighbour_weights()
        network.fit_standardisation(training_set.inputs, groups)
        network.fit(training_set, _STEP_COUNT, _LEARNING_RATE, _NEIGHBOUR_WEIGHT_DECAY)
        metrics = {}
        if len(np.unique(validation_set.labels)) > 1:
            auc, loss = network.compute_metrics(validation_set.inputs, validation_set.labels)
            metrics = {"auc": round(auc, 4), "log_loss": round(loss, 4)}
        self._report_progress(3)
        return self.assemble_model(network.to_tensors(), groups, figures=metrics)

    def fit_paper_model(self) -> Model:
        """Fit the paper's GCN: its feature groups, on final graphs, with no skip connection."""
        model = self.assemble_model({}, PAPER_GROUPS)
        inputs, labels = [], []
        for incident in self.incidents:
            sampler = Sampler(incident.name, model, sample_rate=0)
            sampler.process(incident.posts)
            user_labels = list(label_spreaders(incident).items())
            user_labels = user_labels[
                :: 1 + len(user_labels) * len(self.incidents) // (2 * _TARGET_EXAMPLE_COUNT)
            ]
            inputs.append(sampler.gather_neighbourhoods([user_id for user_id, _ in user_labels]))
            labels += [label for _, label in user_labels]
        seed_torch(self.seed)
        network, all_inputs = Network(), np.concatenate(inputs)
        for layer in network.first, network.second:
            layer.lin_root.weight = layer.lin_rel.weight
        network.fit_standardisation(all_inputs, PAPER_GROUPS)
        network.fit(
            Examples.with_unit_weights(all_inputs, np.array(labels)),
            _STEP_COUNT,
            _LEARNING_RATE,
            _NEIGHBOUR_WEIGHT_DECAY,
        )
        return self.assemble_model(network.to_tensors(), PAPER_GROUPS)

    def build_intensity_model(self) -> Model:
        """Build an untrained baseline whose score follows the known intensity, or else is 0.5."""
        gcn_tensors = {name: self.base_tensors[name].copy() for name in ("own1", "own2")}
        intensity_column = COLUMNS_BY_GROUP["intensity"].start
        gcn_tensors["own1"][intensity_column, :2], gcn_tensors["own2"][:2] = (1, -1), (8, -8)
        return self.assemble_model(gcn_tensors, ["intensity"])

    def assemble_model(
        self, tensors: Tensors, groups: Collection[str], **card_fields: object
    ) -> Model:
        """Build a model from `base_tensors`, overridden by `tensors`, with `card_fields`."""
        incident_names = [incident.name for incident in self.incidents]
        if self.encoder:
            card_fields |= {"encoder": "sentences", "encoder_source": self.encoder}
        return Model.from_tensors(
            self.base_tensors | dict(tensors),
            trained_on=incident_names,
            groups=list(groups),
            **card_fields,
        )

    @cached_property
    def base_tensors(self) -> dict[str, np.ndarray]:
        """All of a model's tensors, with those of the GCN still blank."""
        self._report_progress(0)
        texts = [post.text for incident in self.incidents for post in incident.posts]
        thread_hashes = hash_thread_ids(
            thread_id for incident in self.incidents for thread_id in incident.verdicts
        )
        return make_blank_tensors() | {
            **(fit_vocabulary(texts, self.seed) if self.fits_word_vectors else {}),
            **self._embedding_tensors,
            **self._fit_claim_tensors(self._claim_datasets),
            "stance": load_stance_weights(self.held_out),
            "threads": np.unique(np.fromiter(thread_hashes, np.uint64)),
        }

    @cached_property
    def examples(self) -> tuple[Examples, np.ndarray]:
        """The GCN's training examples, and the thread index of each.

        Each incident is replayed with claim weights fitted on the other incidents only, as a new
        incident would be. A fifth of the examples have no profiles and later verdicts, to simulate
        other platforms and slower desks.
        """
        batches = []
        sample_rate = min(
            _TARGET_EXAMPLE_COUNT / 2 / sum(len(incident.posts) for incident in self.incidents), 1
        )
        for incident_index, incident in enumerate(self.incidents):
            prior_tensors = self._fit_claim_tensors(
                self._claim_datasets[:incident_index] + self._claim_datasets[incident_index + 1 :]
            )
            model = self.assemble_model(prior_tensors, [])
            self._report_progress(1)
            batches.append(_sample_examples(incident, model, VERDICT_DELAY, sample_rate))
            batches.append(
                _sample_examples(
                    strip_profiles(incident),
                    model,
                    _DEGRADED_DELAY_FACTOR * VERDICT_DELAY,
                    sample_rate / _DEGRADED_RATE_DIVISOR,
                )
            )
        *columns, thread_indices = map(np.concatenate, zip(*batches, strict=True))
        return Examples(*columns), thread_indices

    @cached_property
    def _claim_datasets(self) -> list[ClaimDataset]:
        """Each incident's claim dataset, with embedding columns if there is an `encoder`."""
        if not self.encoder:
            return self._lexical_claim_datasets
        centre = self._embedding_tensors["meaning_centre"]
        incident_embeddings = (
            embed_texts(self.encoder, dataset.texts).reshape(-1, len(centre))
            for dataset in self._lexical_claim_datasets
        )
        pairs = zip(self._lexical_claim_datasets, incident_embeddings, strict=True)
        return [
            dataset.with_columns(_EMBEDDING_SCALE * (embeddings - centre))
            for dataset, embeddings in pairs
        ]

    @cached_property
    def _lexical_claim_datasets(self) -> list[ClaimDataset]:
        """One dataset for each incident, built by replaying its posts, with no embeddings."""
        return [ClaimDataset.from_incident(incident) for incident in self.incidents]

    @cached_property
    def _embedding_tensors(self) -> dict[str, np.ndarray]:
        """The tensors fitted on top of the sentence encoder; empty if there is no `encoder`."""
        texts = [text for dataset in self._lexical_claim_datasets for text in dataset.texts]
        return fit_embedding_tensors(self.encoder, texts) if self.encoder else {}

    def _fit_claim_tensors(self, datasets: Sequence[ClaimDataset]) -> dict[str, np.ndarray]:
        """Fit the claim prior on `datasets`, and return its lexical and embedding tensors."""
        weights = fit_claim_weights(datasets, self._claim_datasets[0].features.shape[1])
        lexical_weights, embedding_weights = np.split(weights, [CLAIM_WEIGHT_COUNT])
        return {"claim": lexical_weights, "meaning_claim": _EMBEDDING_SCALE * embedding_weights}

    def _report_progress(self, completed_stage_count: int) -> None:
        self.progress("Training", completed_stage_count, 3)


def strip_profiles(incident: Incident) -> Incident:
    """Return a copy of `incident` whose posts have no followers, favourites or verified flag."""
    posts = [
        replace(post, followers=None, favourites=None, verified=None) for post in incident.posts
    ]
    return Incident(incident.name, posts, incident.verdicts)


def _sample_examples(
    incident: Incident, model: Model, verdict_delay: timedelta, sample_rate: float
) -> tuple[np.ndarray, ...]:
    """Replay `incident` with `model`, and sample `sample_rate` of the score updates.

    Return the inputs, labels, weights and thread indices of the samples whose user has a label.
    """
    sampler = Sampler(incident.name, model, sample_rate)
    sampler.process(incident.events(verdict_delay))
    samples, label_by_user = sampler.get_samples(), label_spreaders(incident)
    labels = np.array([label_by_user.get(user_id, np.nan) for user_id in samples.user_ids], float)
    has_label = ~np.isnan(labels)
    inputs, labels = samples.neighbourhoods.compress(has_label), labels[has_label]
    # The square root reweights only half way, since the risk has already adapted to the incident's
    # own base rate.
    return (
        inputs,
        labels,
        np.sqrt(compute_base_rate_weights(labels)),
        samples.thread_indices[has_label],
    )
