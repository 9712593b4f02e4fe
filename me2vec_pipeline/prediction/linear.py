"""L2 logistic regression on sparse and dense columns side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from me2vec_pipeline.numerics.sparse import Sparse, with_data


@dataclass(frozen=True)
class Design:
    """The columns of one matrix, sparse ones first. scikit-learn would need the dense ones in
    sparse form too, and takes several times as long that way."""

    sparse: Sparse
    dense: np.ndarray

    @classmethod
    def of(cls, matrix: Sparse | np.ndarray) -> Self:
        rows = matrix.shape[0]
        if isinstance(matrix, np.ndarray):
            return cls(Sparse((rows, 0), dtype=np.float32), matrix.astype(np.float32, copy=False))
        return cls(Sparse(matrix, dtype=np.float32), np.zeros((rows, 0), np.float32))

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: np.ndarray) -> "Design":
        return Design(self.sparse[rows], self.dense[rows])

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        on_sparse, on_dense = np.split(coefficients.astype(np.float32), [self.sparse.shape[1]])
        return self.sparse @ on_sparse + self.dense @ on_dense

    def column_sums(self, weights: np.ndarray) -> np.ndarray:
        weights = weights.astype(np.float32)
        return np.concatenate([self.sparse.T @ weights, weights @ self.dense], dtype=float)

    @cached_property
    def squared(self) -> "Design":
        return Design(with_data(self.sparse, self.sparse.data**2), self.dense**2)

    def scores(self, fitted: np.ndarray) -> np.ndarray:
        """Log odds, from coefficients that end with the intercept."""
        return self.times(fitted[:-1]) + fitted[-1]


def log_loss(labels: np.ndarray, log_odds: np.ndarray, weights: np.ndarray | None = None) -> float:
    # np.logaddexp takes four times as long.
    losses = np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - labels * log_odds
    return float(losses.mean() if weights is None else weights @ losses / weights.sum())


def fit_logistic(
    design: Design,
    labels: np.ndarray,
    c: float | np.ndarray,
    weights: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """The coefficients, then the intercept. `c` is scikit-learn's C, the prior variance of a
    coefficient, and may differ by column."""
    weights = np.ones(len(labels)) if weights is None else weights
    total = weights.sum()
    rate = (weights @ labels + 0.5) / (total + 1)
    # Centred columns, scaled by the curvature at the base rate, need a third of the iterations.
    mean = design.column_sums(weights) / total
    variance = np.maximum(design.squared.column_sums(weights) / total - mean**2, 0)
    curvature = total * rate * (1 - rate)
    step = np.append(curvature * variance + 1 / c, curvature) ** -0.5

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients, centre = (point * step)[:-1], point[-1] * step[-1]
        log_odds = design.times(coefficients) + (centre - mean @ coefficients)
        errors = weights * (expit(log_odds) - labels)
        gradient = design.column_sums(errors) - mean * errors.sum() + coefficients / c
        loss = total * log_loss(labels, log_odds, weights) + coefficients @ (coefficients / c) / 2
        return loss, np.append(gradient, errors.sum()) * step

    if start is None:
        start = np.append(np.zeros(len(mean)), np.log(rate / (1 - rate)))
    first = np.append(start[:-1], start[-1] + mean @ start[:-1]) / step
    options = {"maxiter": 100, "ftol": 2e-6, "gtol": 1e-3, "maxcor": 6}
    found = (
        minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", options=options).x * step
    )
    return np.append(found[:-1], found[-1] - mean @ found[:-1])
