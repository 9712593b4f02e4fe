"""A linear model and boosted trees, tuned by cross-validation grouped by person, and calibrated."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from me2vec_pipeline.embedding.graphs.sparse import column_sizes, normalize_rows, with_data
from me2vec_pipeline.prediction.boosting import grow_trees
from me2vec_pipeline.prediction.calibration import mixing_weights, shift, within_class
from me2vec_pipeline.prediction.features import Inputs
from me2vec_pipeline.prediction.linear import Design, folds_by_person, tune_logistic
from me2vec_pipeline.prediction.scaling import rounded
from me2vec_pipeline.prediction.trees import Trees

_FOLDS = 4
_HELD_OUT_CASES = 500  # enough to tune and calibrate on; further folds are not fitted
_PENALTIES = (0.1, 0.3, 1, 3, 10, 30)
_COMPONENTS = 24  # of the vectors, for the trees
_PRIOR_MIX = np.array([0.7, 0.3])


@dataclass(frozen=True)
class Blend:
    idf: np.ndarray
    centre: np.ndarray
    axes: np.ndarray
    """The vectors' principal axes, scaled so that the mean length along them is 1."""
    coefficients: np.ndarray
    trees: Trees

    @classmethod
    def fit(
        cls,
        inputs: Inputs,
        labels: np.ndarray,
        weights: np.ndarray,
        person: np.ndarray,
        min_people: int,
        seed: int,
    ) -> Self:
        idf = np.log((1 + len(labels)) / (1 + column_sizes(inputs.counts))) + 1
        centre = inputs.vectors.mean(axis=0)
        centred = inputs.vectors - centre
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        axes = axes / (np.linalg.norm(centred, axis=1).mean() or 1.0)
        empty = np.empty(0)
        scaler = cls(
            idf.astype(np.float32), centre, np.ascontiguousarray(axes, np.float32), empty, None
        )
        for_linear, for_trees = scaler._designs(inputs)

        balanced, cases = within_class(labels, weights), min(labels.sum(), (1 - labels).sum())
        folds = folds_by_person(labels, person, _FOLDS, seed)
        folds = folds[: int(np.ceil(_FOLDS * _HELD_OUT_CASES / cases))]
        held = np.concatenate([rows for _, rows in folds])
        fitted, linear_held = tune_logistic(for_linear, labels, folds, _PENALTIES, balanced)
        trees, trees_held = grow_trees(for_trees, labels, balanced, person, folds, min_people, seed)

        both = np.column_stack([linear_held, trees_held])
        mix = mixing_weights(both, labels[held], balanced[held], _PRIOR_MIX)
        fitted *= mix[0]
        rate = np.average(labels[held], weights=weights[held])
        fitted[-1] += shift(both @ mix, rate, weights[held])
        return replace(
            scaler, coefficients=fitted, trees=replace(trees, value=mix[1] * trees.value)
        )

    def log_odds(self, inputs: Inputs) -> np.ndarray:
        for_linear, for_trees = self._designs(inputs)
        return for_linear.scores(self.coefficients) + self.trees.scores(for_trees)

    def _designs(self, inputs: Inputs) -> tuple[Design, Design]:
        counts, along = inputs.counts, (inputs.vectors - self.centre) @ self.axes
        tf_idf = normalize_rows(
            with_data(counts, (1 + np.log(counts.data)) * self.idf[counts.indices])
        )
        linear = Design(
            sp.hstack([tf_idf, 0.2 * inputs.signed_values()], format="csr"),
            np.hstack([along, 0.4 * inputs.attributes]),
        )
        trees = Design(
            sp.hstack([counts, inputs.values], format="csr"),
            np.hstack([rounded(4 * along[:, :_COMPONENTS]), inputs.attributes]),
        )
        return linear, trees
