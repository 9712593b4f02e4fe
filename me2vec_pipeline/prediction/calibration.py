"""From held-out log odds to probabilities for the population that the samples stand for."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit

from me2vec_pipeline.prediction.linear import log_loss

# How far, beforehand, the sum of the mixing weights may be from 1 and their split from the prior's.
# With a dozen cases the prior decides; with hundreds, the data do.
_SUM_SPREAD, _SPLIT_SPREAD = 0.15, 0.15


def within_class(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1 in each class. Sampling by the outcome only shifts the log odds, so
    a model learns most from the samples as they are, and `shift` then undoes the sampling."""
    return weights / (np.bincount(labels, weights) / np.bincount(labels).clip(1))[labels]


def mixing_weights(
    log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Non-negative weights for the columns of `log_odds`. Their sum is the calibration slope."""
    centred, total = log_odds - log_odds.mean(axis=0), weights.sum()
    same = np.full((len(prior), len(prior)), 1.0)
    precision = same / _SUM_SPREAD**2 + (np.eye(len(prior)) - same / len(prior)) / _SPLIT_SPREAD**2

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        mixed, pull = centred @ point[:-1] + point[-1], precision @ (point[:-1] - prior)
        errors = weights * (expit(mixed) - labels)
        loss = total * log_loss(labels, mixed, weights) + pull @ (point[:-1] - prior) / 2
        return loss, np.append(errors @ centred + pull, errors.sum())

    start = np.append(prior, shift(centred @ prior, np.average(labels, weights=weights), weights))
    bounds = [(0, None)] * len(prior) + [(None, None)]
    return minimize(loss_and_gradient, start, jac=True, bounds=bounds).x[:-1]


def shift(log_odds: np.ndarray, rate: float, weights: np.ndarray) -> float:
    """What to add to the log odds so that the mean risk is `rate`."""
    rate = float(np.clip(rate, 1e-9, 1 - 1e-9))
    reach = np.abs(log_odds).max() + 25
    return brentq(
        lambda by: np.average(expit(log_odds + by), weights=weights) - rate, -reach, reach
    )
