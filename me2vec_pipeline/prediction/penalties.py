"""The linear half of a risk model: an average over penalties, weighted by cross-validation.

With few cases, picking the one best penalty is mostly luck, and the average does better.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit, softmax

from me2vec_pipeline.cohorts.splits import Fold
from me2vec_pipeline.prediction.linear import Design, fit_logistic, log_loss

_HOPELESS = 2.0  # in log likelihood behind the best so far; weaker penalties are then not tried
_NEGLIGIBLE = 0.05  # of the average
_STANDS_OUT = 3.0  # standard errors


def average_over_penalties(
    design: Design,
    labels: np.ndarray,
    weights: np.ndarray,
    folds: list[Fold],
    variances: Sequence[np.ndarray],
    log_prior: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the log odds of each fold's held-out rows, one fold after another.

    `variances` are the coefficients' prior variances, from the strongest penalty to the weakest.
    """
    held = np.concatenate([rows for _, rows in folds])
    paths = [_path(design[rows], labels[rows], weights[rows], variances) for rows, _ in folds]
    parts = [design[rows] for _, rows in folds]
    held_out, support = [], []
    for fits, prior in zip(zip(*paths, strict=True), log_prior, strict=True):
        held_out.append(np.concatenate([p.scores(f) for p, f in zip(parts, fits, strict=True)]))
        support.append(
            prior - weights[held].sum() * log_loss(labels[held], held_out[-1], weights[held])
        )
        if support[-1] < max(support) - _HOPELESS:
            break
    shares = softmax(support)
    used = np.flatnonzero(shares >= _NEGLIGIBLE)
    shares = shares[used] / shares[used].sum()
    fitted = list(
        _path(design, labels, weights, [variances[k] for k in used.tolist()], variances[0])
    )
    return shares @ np.array(fitted), shares @ np.array(held_out)[used]


def _path(
    design: Design,
    labels: np.ndarray,
    weights: np.ndarray,
    variances: Sequence[np.ndarray],
    strongest: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    fit = fit_logistic(design, labels, variances[0] if strongest is None else strongest, weights)
    freed = _freed(design, labels, weights, fit)
    for variance in variances:
        fit = fit_logistic(design, labels, variance + freed, weights, fit)
        yield fit


def _freed(design: Design, labels: np.ndarray, weights: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """More prior variance for the columns that a strong penalty plainly holds back. One telling
    code or value then counts in full, while the many weak ones stay shrunk."""
    risk = expit(design.scores(fit))
    errors = weights * (labels - risk)
    spread = np.maximum(
        design.squared.column_sums(errors**2),
        design.squared.column_sums(weights**2 * risk * (1 - risk)),
    ).clip(1e-9)
    return np.maximum(design.column_sums(errors) ** 2 / spread - _STANDS_OUT**2, 0) / spread
