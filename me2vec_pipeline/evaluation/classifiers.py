"""The one untuned classifier that every kind of vector is judged with."""

import warnings
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from me2vec_pipeline.embedding.graphs.sparse import Sparse
from me2vec_pipeline.embedding.graphs.threads import one_thread

Features: TypeAlias = np.ndarray | Sparse


def predict(train: Features, labels: np.ndarray, test: Features, c: float = 1.0) -> np.ndarray:
    """(test, classes) probabilities from L2 logistic regression. Dense vectors are first centred
    and scaled to a mean length of 1, by the training rows."""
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


def predict_with_trees(
    train: np.ndarray, labels: np.ndarray, test: np.ndarray, seed: int
) -> np.ndarray:
    """The risk of label 1, from shallow boosted trees that suit small data as well as large."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_depth=4,
        max_features=0.3,
        l2_regularization=1.0,
        early_stopping=False,
        random_state=seed,
    )
    with one_thread():
        return model.fit(train, labels).predict_proba(test)[:, 1]


def flag(risk: np.ndarray, prevalence: float) -> np.ndarray:
    """1 for the riskiest, as large a share as training had. At 0.5, a rare outcome is never called."""
    return (risk > np.quantile(risk, 1 - prevalence)).astype(int)
