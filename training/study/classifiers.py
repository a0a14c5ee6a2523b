"""The paper's classifiers. Each trains from scratch on a fold, and predicts its test users."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, dropout

from spreadwatch.training.fit.geometric import GCNConv
from spreadwatch.training.fit.network import seed_torch
from spreadwatch.training.study.users import UserDataset

MAX_EXACT_SVM_USERS = 15_500  # the kernel matrix of this many users takes 1.9 GB
_NYSTROEM_COMPONENT_COUNT = 1000
_VALIDATION_DIVISOR = 10  # 1/10 of the training users is the validation set for early stopping
_DROPOUT_RATE = 0.5
_LEARNING_RATE = 0.01
_HIDDEN_UNIT_COUNT = 32
_LSTM_MAX_WORDS, _LSTM_BATCH_SIZE = 40, 256
Predictions = tuple[np.ndarray, np.ndarray]  # each test user's score, and boolean prediction


class Fold(NamedTuple):
    """One cross-validation fold. It omits the test labels, so that no classifier can read them."""

    users: UserDataset
    features: np.ndarray  # every user's features, standardised on the training users
    edges: np.ndarray
    train_indices: np.ndarray
    train_labels: np.ndarray  # of the training users
    test_indices: np.ndarray
    seed: int

    def split_for_validation(self) -> tuple[tuple[np.ndarray, Tensor], tuple[np.ndarray, Tensor]]:
        """Split the training users 9:1 into (indices, labels) for fitting and for validation."""
        order = np.random.default_rng(self.seed).permutation(len(self.train_indices))
        validation, fitting = np.split(order, [max(len(order) // _VALIDATION_DIVISOR, 1)])
        labels = torch.from_numpy(self.train_labels).float()
        return (self.train_indices[fitting], labels[fitting]), (
            self.train_indices[validation],
            labels[validation],
        )


def classify_all_as_spreaders(fold: Fold) -> Predictions:
    """Predict that every test user of `fold` is a spreader, as a baseline."""
    return np.ones(len(fold.test_indices)), np.ones(len(fold.test_indices), bool)


def classify_with_forest(fold: Fold) -> Predictions:
    """Fit a random forest on `fold`, and return its predictions for the test users."""
    model = RandomForestClassifier(n_jobs=-1, random_state=fold.seed)
    model.fit(fold.features[fold.train_indices], fold.train_labels).set_params(
        n_jobs=1
    )  # one job sums the trees in a fixed order
    scores = model.predict_proba(fold.features[fold.test_indices])[:, 1]
    return scores, scores > 0.5


def classify_with_svm(fold: Fold) -> Predictions:
    """Fit scikit-learn's default RBF SVM on `fold`, and return its predictions for the test users.

    The kernel is precomputed, which is much faster. With more than `MAX_EXACT_SVM_USERS` training
    users, it is approximated by the Nystroem method.
    """
    train_features, test_features = (
        fold.features[fold.train_indices].astype(float),
        fold.features[fold.test_indices].astype(float),
    )
    gamma = 1 / (train_features.shape[1] * (train_features.var() or 1))
    if len(train_features) <= MAX_EXACT_SVM_USERS:
        model = SVC(kernel="precomputed").fit(
            rbf_kernel(train_features, gamma=gamma), fold.train_labels
        )
        scores = model.decision_function(rbf_kernel(test_features, train_features, gamma=gamma))
    else:
        kernel = Nystroem(
            gamma=gamma, n_components=_NYSTROEM_COMPONENT_COUNT, random_state=fold.seed
        )
        model = make_pipeline(kernel, LinearSVC(dual=False)).fit(train_features, fold.train_labels)
        scores = model.decision_function(test_features)
    return scores, scores > 0


class _GCN(nn.Module):
    """The paper's two-layer GCN, over the whole reply graph."""

    def __init__(self, fold: Fold) -> None:
        super().__init__()
        self.first = GCNConv(fold.features.shape[1], _HIDDEN_UNIT_COUNT, cached=True)
        self.second = GCNConv(_HIDDEN_UNIT_COUNT, 1, cached=True)
        edges = torch.from_numpy(np.concatenate([fold.edges, fold.edges[:, [1, 0, 2]]]))
        self.x, self.graph = torch.from_numpy(fold.features), (edges[:, :2].T, edges[:, 2].float())

    def forward(self, user_indices: np.ndarray) -> Tensor:
        hidden = dropout(self.first(self.x, *self.graph).relu(), _DROPOUT_RATE, self.training)
        return self.second(hidden, *self.graph)[user_indices, 0]


class _LSTM(nn.Module):
    """An LSTM over the Word2Vec vectors of each user's first words."""

    def __init__(self, fold: Fold) -> None:
        super().__init__()
        vectors = fold.users.word_vectors
        self.vectors = torch.from_numpy(np.vstack([vectors, np.zeros((1, vectors.shape[1]), "f4")]))
        self.word_indices = [
            torch.tensor(words[:_LSTM_MAX_WORDS] or [len(vectors)])
            for words in fold.users.word_indices
        ]
        self.lstm, self.output_layer = (
            nn.LSTM(vectors.shape[1], _HIDDEN_UNIT_COUNT),
            nn.Linear(_HIDDEN_UNIT_COUNT, 1),
        )

    def forward(self, user_indices: np.ndarray) -> Tensor:
        packed = nn.utils.rnn.pack_sequence(
            [self.word_indices[user_index] for user_index in user_indices], False
        )
        _, (hidden, _) = self.lstm(packed._replace(data=self.vectors[packed.data]))
        return self.output_layer(hidden[0])[:, 0]


def classify_with_gcn(fold: Fold) -> Predictions:
    """Fit the paper's GCN on `fold`, and return its predictions for the test users."""
    return _fit_and_predict(
        _GCN,
        fold,
        max_epochs=300,
        early_stopping_epochs=10,
        batch_size=len(fold.train_indices),
        weight_decay=2.5e-4,
    )


def classify_with_lstm(fold: Fold) -> Predictions:
    """Fit the LSTM on `fold`, and return its predictions for the test users."""
    return _fit_and_predict(
        _LSTM,
        fold,
        max_epochs=10,
        early_stopping_epochs=2,
        batch_size=_LSTM_BATCH_SIZE,
        weight_decay=0,
    )


def _fit_and_predict(
    build_model: Callable[[Fold], nn.Module],
    fold: Fold,
    max_epochs: int,
    early_stopping_epochs: int,
    batch_size: int,
    weight_decay: float,
) -> Predictions:
    """Train `build_model(fold)` with Adam, and predict the test users with its best epoch.

    Training stops once the validation loss has not improved for `early_stopping_epochs` epochs.
    """
    seed_torch(fold.seed)
    model = build_model(fold)
    optimiser = torch.optim.Adam(model.parameters(), lr=_LEARNING_RATE, weight_decay=weight_decay)
    (user_indices, labels), (validation_indices, validation_labels) = fold.split_for_validation()
    best = np.inf, 0, model.state_dict()  # validation loss, epoch, weights
    for epoch in range(max_epochs):
        model.train()
        for batch in torch.randperm(len(user_indices)).split(batch_size):
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(
                model(user_indices[batch.numpy()]), labels[batch]
            ).backward()
            optimiser.step()
        with torch.no_grad():
            loss = binary_cross_entropy_with_logits(
                model.eval()(validation_indices), validation_labels
            ).item()
        if loss < best[0]:
            best = loss, epoch, deepcopy(model.state_dict())
        elif epoch - best[1] >= early_stopping_epochs:
            break
    model.load_state_dict(best[2])
    with torch.no_grad():
        scores = model(fold.test_indices).numpy()
    return scores, scores > 0


CLASSIFIERS = {
    "gcn": classify_with_gcn,
    "svm": classify_with_svm,
    "forest": classify_with_forest,
    "lstm": classify_with_lstm,
    "everyone": classify_all_as_spreaders,
}
