"""Training of the weights that group threads into claims, from threads labelled by people."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.model.claim_weights import PAIR_FEATURE_NAMES
from spreadwatch.model.model import Model
from spreadwatch.queries.dataset import Incident
from spreadwatch.queries.history import IncidentHistory

ClaimLabels = Mapping[str, str]  # the name of each thread's claim, by thread id
_INCIDENT_WEIGHT = 10_000  # the sum of the sample weights of one incident's pairs


def read_claim_labels(path: Path) -> dict[str, str]:
    """Read the CSV file at `path`, with columns `thread` and `claim`, into claims by thread id.

    Rows with a blank claim are skipped.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [(row["thread"], row["claim"]) for row in csv.DictReader(file, restval="")]
    except KeyError, ValueError, csv.Error:
        raise SpreadwatchError(
            f"{path} is not a CSV file in UTF-8 with the columns thread and claim"
        ) from None
    return {thread_id.strip(): claim.strip() for thread_id, claim in rows if claim.strip()}


def fit_grouping(
    model: Model,
    incidents: Sequence[Incident],
    claim_labels: ClaimLabels,
    feature_names: Sequence[str] = PAIR_FEATURE_NAMES,
) -> Model:
    """Return a copy of `model` with grouping weights fitted on the `claim_labels` of `incidents`.

    Each incident has the same total weight. Only the pair features in `feature_names` are used.
    """
    incident_pairs = [
        pairs
        for incident in incidents
        if (pairs := list(_iter_labelled_pairs(model, incident, claim_labels)))
    ]
    labels = [label for pairs in incident_pairs for _, label in pairs]
    if len(set(labels)) < 2:
        raise SpreadwatchError("too few of the training incidents' threads are filed under claims")
    features = np.array([row[1:] for pairs in incident_pairs for row, _ in pairs])
    features *= np.isin(PAIR_FEATURE_NAMES[1:], feature_names)
    sample_weights = [_INCIDENT_WEIGHT / len(pairs) for pairs in incident_pairs for _ in pairs]
    classifier = LogisticRegression(max_iter=1000).fit(features, labels, sample_weights)
    grouping_weights = np.append(classifier.intercept_, classifier.coef_).round(2)
    card = model.card
    card_fields = {name: getattr(card, name) for name in card.__struct_fields__[2:]}
    return Model.from_tensors(dict(model.tensors) | {"grouping": grouping_weights}, **card_fields)


def _iter_labelled_pairs(
    model: Model, incident: Incident, claim_labels: ClaimLabels
) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield the features of each pair of similar labelled threads, and whether claims match."""
    if claim_labels.keys().isdisjoint(incident.thread_start_times):
        return
    history = IncidentHistory(incident.name, model)
    for post in (post for post in incident.posts if post.id == post.thread_id):
        history.process([post])
        if post.id in claim_labels:
            for other_thread_id, features in zip(
                *history.find_similar_threads(post.id), strict=True
            ):
                if other_thread_id in claim_labels:
                    yield features, claim_labels[other_thread_id] == claim_labels[post.id]
