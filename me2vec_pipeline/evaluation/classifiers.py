"""The classifiers that vectors are judged with."""

import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from me2vec_pipeline.cohorts.splits import folds_by_person
from me2vec_pipeline.numerics.sparse import Sparse, sample_rows
from me2vec_pipeline.numerics.threads import one_thread
from me2vec_pipeline.prediction.linear import Design, fit_logistic, log_loss

Features: TypeAlias = np.ndarray | Sparse
# From the training rows, their 0/1 labels and the test rows, to the test rows' log odds.
Learner: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_GRID = (0.1, 0.3, 1, 3, 10, 30)
_MANY_CLASSES_GRID, _ROWS_TUNED_ON = (3.0, 10.0, 30.0), 1500
LARGE = 8_000  # labels, above which one held-out third is enough to tune on


def tuned_logistic(
    train: Design,
    labels: np.ndarray,
    test: Design,
    person: np.ndarray,
    seed: int,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """The log odds of the test rows, with the last C of a rising grid that lowered the held-out
    loss. `person` groups the training rows while that is tuned."""
    weights = np.ones(len(labels)) if weights is None else weights
    folds = folds_by_person(labels, person, 3, seed)[: 1 if len(labels) > LARGE else None]
    parts = [(train[taught], train[held]) for taught, held in folds]
    held = np.concatenate([held for _, held in folds])
    best, best_loss = _GRID[0], np.inf
    fits: Sequence[np.ndarray | None] = [None] * len(folds)
    for c in _GRID:
        tried = [
            fit_logistic(part, labels[taught], c, weights[taught], start)
            for (part, _), (taught, _), start in zip(parts, folds, fits, strict=True)
        ]
        scores = [part.scores(fit) for (_, part), fit in zip(parts, tried, strict=True)]
        loss = log_loss(labels[held], np.concatenate(scores), weights[held])
        if loss > best_loss:
            break
        best, best_loss, fits = c, loss, tried
    return test.scores(fit_logistic(train, labels, best, weights, fits[0]))


def _scaled(train: Features, test: Features) -> tuple[Features, Features]:
    """Dense vectors are centred and scaled to a mean length of 1, by the training rows."""
    if sp.issparse(train):
        return train, test
    centre = train.mean(axis=0)
    length = np.linalg.norm(train - centre, axis=1).mean() or 1.0
    return (train - centre) / length, (test - centre) / length


def logistic_learner(features: Features, person: np.ndarray, seed: int) -> Learner:
    """L2 logistic regression, whose penalty is tuned on folds of the training people."""

    def learn(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
        known, asked = map(Design.of, _scaled(features[train], features[test]))
        return tuned_logistic(known, labels, asked, person[train], seed)

    return learn


def tree_learner(features: np.ndarray, seed: int) -> Learner:
    """Shallow boosted trees, which suit small data as well as large."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    def learn(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
        model = HistGradientBoostingClassifier(
            learning_rate=0.06,
            max_depth=4,
            max_features=0.3,
            l2_regularization=1.0,
            early_stopping=False,
            random_state=seed,
        )
        return model.fit(features[train], labels).decision_function(features[test])

    return learn


def predict(train: Features, labels: np.ndarray, test: Features, c: float = 1.0) -> np.ndarray:
    """(test, classes) probabilities from L2 logistic regression with scikit-learn's `C`."""
    train, test = _scaled(train, test)
    # Not undone afterwards: a filter's scope cannot be limited to one of several threads.
    warnings.filterwarnings("ignore", "lbfgs failed to converge", ConvergenceWarning)
    warnings.filterwarnings("ignore", "The number of unique classes")
    with one_thread():
        model = LogisticRegression(C=c, max_iter=300).fit(train, labels)
    probabilities = np.zeros((test.shape[0], labels.max() + 1))
    probabilities[:, model.classes_] = model.predict_proba(test)
    return probabilities


def most_accurate_c(features: Features, labels: np.ndarray, held_out: np.ndarray) -> float:
    """For `predict`: the smallest C of the grid that makes it most accurate on `held_out` rows."""
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    train = train[sample_rows(len(train), _ROWS_TUNED_ON, 0)]
    if not len(test) or len(np.unique(labels[train])) < 2:
        return _MANY_CLASSES_GRID[0]

    def right(c: float) -> int:
        named = predict(features[train], labels[train], features[test], c).argmax(axis=1)
        return int((named == labels[test]).sum())

    return max(_MANY_CLASSES_GRID, key=right)


def flag(risk: np.ndarray, weights: np.ndarray, prevalence: float) -> np.ndarray:
    """1 for the riskiest, as large a share as training had. At 0.5, a rare outcome is never called."""
    threshold = np.quantile(risk, 1 - prevalence, weights=weights, method="inverted_cdf")
    return (risk > threshold).astype(int)
