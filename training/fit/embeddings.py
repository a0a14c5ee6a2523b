"""Training of the tensors that go with a pretrained sentence encoder, except claim weights."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from sklearn.linear_model import LogisticRegression

from spreadwatch.model.text.sentence_encoder import EMBEDDING_DIM, PROBE_TEXT, embed_texts

# Model-written templates. A claim inside a denial template is labelled as a denial.
_DENIAL_TEMPLATES = (
    "FALSE: {}",
    "It is not true that {}",
    "Police deny reports that {}",
    "{} This is a hoax.",
    "The rumour that {} is false.",
    "Fake news: {}",
    "{} That never happened, please do not share it.",
    "There is no truth in the claim that {}",
    "Fact check: {} Wrong.",
    "Officials have debunked the story that {}",
    "It is a lie that {}",
)
_AFFIRMATION_TEMPLATES = (
    "BREAKING: {}",
    "It is true that {}",
    "Police confirm reports that {}",
    "{} This is terrible.",
    "The rumour is that {}",
    "{} Please share it.",
    "Officials have announced that {}",
)
_MAX_TEMPLATED_CLAIMS = 400
# The fractions of ordinary root posts that may be misclassified as denials, and as negations.
_FALSE_POSITIVE_RATES = np.array([0.01, 0.08])
_L2_PENALTY = 1 / 30


def fit_embedding_tensors(encoder_source: str, texts: Sequence[str]) -> dict[str, np.ndarray]:
    """Fit a PCA projection and a denial classifier on the embeddings of the root post `texts`.

    Return them as a model's `meaning_*` tensors, with a probe embedding that identifies the
    encoder.
    """
    embeddings = embed_texts(encoder_source, texts)
    centred = embeddings - (centre := embeddings.mean(0))
    axes = np.zeros((len(centre), EMBEDDING_DIM))
    components = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :EMBEDDING_DIM]
    axes[:, : components.shape[1]] = components

    # Take the shortest texts, since a long post leaves little room for the template.
    claims = sorted(set(texts), key=len)[: max(len(texts) // 2, 1)]
    claims = claims[:: 1 + len(claims) // _MAX_TEMPLATED_CLAIMS]
    denials, affirmations = (
        embed_texts(encoder_source, list(map(str.format, cycle(templates), claims))) - centre
        for templates in (_DENIAL_TEMPLATES, _AFFIRMATION_TEMPLATES)
    )
    labels = np.repeat([True, False], [len(denials), len(affirmations) + len(centred)])
    classifier = LogisticRegression(alpha=_L2_PENALTY, class_weight="balanced", max_iter=1000)
    (weights,) = classifier.fit(np.vstack([denials, affirmations, centred]), labels).coef_
    thresholds = np.quantile(centred @ weights, 1 - _FALSE_POSITIVE_RATES)
    thresholds[0] = max(thresholds[0], -classifier.intercept_[0])
    return {
        "meaning_probe": embed_texts(encoder_source, [PROBE_TEXT])[0],
        "meaning_centre": centre,
        "meaning_axes": axes,
        "meaning_denial": weights,
        "meaning_bars": thresholds,
    }
