"""The classifiers that vectors are judged with."""

import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from me2vec_pipeline.evaluation.baselines.count_rival import tuned_logistic
from me2vec_pipeline.numerics.sparse import Sparse, sample_rows
from me2vec_pipeline.numerics.threads import one_thread

Features: TypeAlias = np.ndarray | Sparse
# From the training rows, their 0/1 labels and the test rows, to the test rows' log odds.
Learner: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_MANY_CLASSES_GRID, _ROWS_TUNED_ON = (3.0, 10.0, 30.0), 1500


def logistic_learner(features: Features, person: np.ndarray, seed: int) -> Learner:
    """L2 logistic regression, whose penalty is tuned on folds of the training people."""
    return lambda train, labels, test: tuned_logistic(
        features[train], labels, features[test], person[train], seed
    )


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
    """(test, classes) probabilities from L2 logistic regression with scikit-learn's `C`. Dense
    vectors are first centred and scaled to a mean length of 1, by the training rows."""
    if not sp.issparse(train):
        centre = train.mean(axis=0)
        train, test = train - centre, test - centre
        scale = np.linalg.norm(train, axis=1).mean() or 1.0
        train, test = train / scale, test / scale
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
