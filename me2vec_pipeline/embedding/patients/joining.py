"""Joining the encoder's hidden layer and the linear vector in one vector of the model's length."""

import numpy as np
import scipy.linalg

from me2vec_pipeline.embedding.patients.proximity_closed import Weights, fix_signs
from me2vec_pipeline.numerics.sparse import Sparse, column_sizes

# The lengths of the parts. The log odds carry outcomes when labels are few; the others keep detail.
LOG_ODDS_WEIGHT, HIDDEN_WEIGHT, LINEAR_WEIGHT, FEATURE_WEIGHT = 1.2, 1.0, 1.0, 1.0
IDF_POWER, RIDGE = 0.75, 0.02  # a feature weighs its share of the journeys to the power -0.75


def join(
    hidden: np.ndarray, linear: np.ndarray, to_log_odds: np.ndarray, features: Sparse, size: int
) -> Weights:
    """The leading principal components of four parts side by side, each scaled to its weight.

    They are the encoder's log odds, its hidden layer, the linear vector, and what those two tell
    about a journey's own 0/1 `features`. Rare features count most there, because the other parts
    spend their dimensions on common ones. Each part is linear in the hidden layer and the linear
    vector, so the result is one matrix for each.
    """
    both, width = np.hstack([hidden, linear]), hidden.shape[1]
    centre = both.mean(axis=0)
    both -= centre
    covariance, itself = (both.T @ both).astype(float) / len(both), np.eye(both.shape[1])
    sides = np.split(covariance.diagonal(), [width])
    ridge = np.concatenate([np.full(len(side), RIDGE * side.mean() + 1e-9) for side in sides])
    share = column_sizes(features) / len(both) + 1e-3
    with_features = (features.T @ both).T / (len(both) * share**IDF_POWER)
    parts = [
        (itself[:, :width] @ to_log_odds, LOG_ODDS_WEIGHT),
        (itself[:, :width], HIDDEN_WEIGHT),
        (itself[:, width:], LINEAR_WEIGHT),
        (np.linalg.solve(covariance + np.diag(ridge), with_features), FEATURE_WEIGHT),
    ]
    # The scaled parts' inner products. A square root of this matrix stands for all their columns.
    metric = np.zeros_like(covariance)
    for part, weight in parts:
        products = part @ part.T
        if (variance := (products * covariance).sum()) > 1e-9:
            metric += products * weight**2 / variance
    root = np.linalg.cholesky(metric + 1e-9 * (metric.trace() / len(metric) + 1) * itself)
    values, axes = scipy.linalg.eigh(root.T @ covariance @ root)
    values, axes = values[::-1][:size], axes[:, ::-1][:, :size]
    projection = fix_signs(root @ (axes * (values > 1e-7 * values[0])))
    projection = (projection / max(values.sum(), 1e-9) ** 0.5).astype(np.float32)
    return {
        "from_hidden": projection[:width],
        "from_linear": projection[width:],
        "origin": centre @ projection,
    }
