"""Training, on RumourEval, of the models that detect replies that deny or question a claim."""

import html
import re
import tarfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import safetensors.numpy
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.model.text.features import STANCE_WEIGHT_COUNT
from spreadwatch.model.text.vectors import extract_stance_vectors
from spreadwatch.training.fit.linear import build_feature_matrix, fit_logistic_regression
from spreadwatch.training.fit.model_cache import STANCE_WEIGHTS_PATH

CHALLENGE_STANCES = ("deny", "query")
_ALL_INCIDENTS = "all"  # the name of the variant that holds no incident out
_INVERSE_L2_PENALTY = 1
_TWEET_PATH_PATTERN = re.compile(
    r"twitter-english/([^/]+)/(\d+)/(?:source-tweet|replies)/(\d+)\.json$"
)


class LabelledReply(NamedTuple):
    """A labelled RumourEval reply. `fit_stance` reads some of its fields by name."""

    incident: str
    id: str
    text: str
    claim: str  # the text of the thread's root post
    direct: bool  # whether its parent is the root post
    label: str  # the stance


def load_stance_weights(held_out: Collection[str] = ()) -> np.ndarray:
    """Load the shipped stance weights that exclude the first RumourEval incident in `held_out`.

    If `held_out` names no RumourEval incident, load the weights trained on all of them.
    """
    variants = safetensors.numpy.load_file(STANCE_WEIGHTS_PATH)
    return variants[next((name for name in held_out if name in variants), _ALL_INCIDENTS)].astype(
        np.float32
    )


def read_rumoureval(archive: Path) -> tuple[list[LabelledReply], dict[str, str]]:
    """Read RumourEval 2019's training `archive`.

    Return its labelled Twitter replies, and all of its stance labels by post id.
    """
    labels: dict[str, str] = {}
    tweets = {}
    try:
        with tarfile.open(archive, "r|*") as tar:
            for member in tar:
                file = tar.extractfile(member) if member.isfile() else None
                if file and (path_match := _TWEET_PATH_PATTERN.search(member.name)):
                    tweets[path_match.groups()] = msgspec.json.decode(file.read())
                elif file and Path(member.name).name in ("train-key.json", "dev-key.json"):
                    labels |= msgspec.json.decode(file.read())["subtaskaenglish"]
    except (tarfile.TarError, OSError, msgspec.DecodeError) as error:
        raise SpreadwatchError(f"cannot read {archive}: {error}") from None
    replies = [
        LabelledReply(
            incident,
            post_id,
            html.unescape(tweet["text"]),
            html.unescape(tweets[incident, thread_id, thread_id]["text"]),
            str(tweet["in_reply_to_status_id"] or thread_id) == thread_id,
            labels[post_id],
        )
        for (incident, thread_id, post_id), tweet in sorted(tweets.items())
        if post_id != thread_id and post_id in labels
    ]
    if not replies:
        raise SpreadwatchError(f"{archive} holds no labelled RumourEval replies")
    return replies, labels


def fit_stance(replies: list[LabelledReply]) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Fit stance weights on all `replies`, and again with each incident held out.

    Return the weights by held-out incident (or "all"), and the AUC on each held-out incident.
    """
    columns = ([getattr(reply, name) for reply in replies] for name in ("text", "claim", "direct"))
    features = build_feature_matrix(extract_stance_vectors(*columns), STANCE_WEIGHT_COUNT)
    incidents = np.array([reply.incident for reply in replies])
    labels = np.array([reply.label for reply in replies])
    variants, aucs = {}, {}
    for name in [_ALL_INCIDENTS, *np.unique(incidents).tolist()]:
        train_indices, test_indices = (
            np.flatnonzero(incidents != name),
            np.flatnonzero(incidents == name),
        )
        column_mask = (
            np.bincount(features[train_indices].indices, minlength=STANCE_WEIGHT_COUNT) > 1
        )
        weights = [
            fit_logistic_regression(
                features[train_indices],
                labels[train_indices] == stance,
                column_mask,
                _INVERSE_L2_PENALTY,
            )
            for stance in CHALLENGE_STANCES
        ]
        variants[name] = np.array(weights, np.float16)
        if len(test_indices):
            scores = expit(features[test_indices] @ variants[name].T.astype(float)).sum(1)
            aucs[name] = float(
                roc_auc_score(np.isin(labels[test_indices], CHALLENGE_STANCES), scores)
            )
    return variants, aucs
