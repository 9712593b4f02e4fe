"""The count rival: what a good analyst builds in an afternoon, without any embedding.

It counts codes, their ICD prefixes, the codes of the last 90 days and specialties, adds the amount
of care and the measured values, and averages a tuned logistic regression and early-stopped LightGBM.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from me2vec_pipeline.cohorts.splits import folds_by_person
from me2vec_pipeline.embedding.journeys import DAY, Journeys, microseconds
from me2vec_pipeline.embedding.measurements import Measurements
from me2vec_pipeline.evaluation.classifiers import LARGE, tuned_logistic
from me2vec_pipeline.numerics.sparse import (
    Sparse,
    column_sizes,
    count_pairs,
    damped,
    idf_of,
    tf_idf,
)
from me2vec_pipeline.prediction.linear import Design

_RECENT = 90 * DAY
_PREFIX_LENGTHS = (2, 3, 4)
_LEAST_SAMPLES = 3
_VALUE_SCALE = 0.15  # of a standard deviation, beside TF-IDF of length 1


@dataclass(frozen=True)
class CountRival:
    """Its features for some windows, made without labels. Any rows can then teach it."""

    linear: Design
    counts: sp.csr_matrix  # the one sparse type that LightGBM reads without a copy
    person: np.ndarray

    @classmethod
    def of(
        cls,
        windows: Journeys,
        prediction_time: np.ndarray | pd.Series,
        age_years: np.ndarray | pd.Series | None = None,
        sex: pd.Series | None = None,
    ) -> Self:
        """Give it age and sex where it stands beside a risk model, and not beside bare vectors."""
        codes = windows.service_counts
        blocks = [codes, *(codes @ _one_hot(prefix) for prefix in _prefixes(windows.services))]
        recent = np.repeat(microseconds(prediction_time), windows.sizes) - windows.time < _RECENT
        if not recent.all():
            blocks.append(windows.keep_events(recent).service_counts)
        blocks.append(windows.doctor_counts @ _one_hot(windows.doctors.specialty))
        counts = sp.hstack(blocks, format="csr")
        counts = counts[:, np.flatnonzero(column_sizes(counts) >= _LEAST_SAMPLES)]

        columns = [np.log1p(windows.sizes), np.log1p(np.diff(codes.indptr))]
        if age_years is not None:
            columns.append(pd.Series(age_years).to_numpy(float, na_value=np.nan))
        if sex is not None:
            columns.append(sex.astype("str").str.lower().isin(["m", "male", "1"]).to_numpy(float))
        dense = pd.DataFrame(np.column_stack(columns)).dropna(axis=1, how="all")
        dense = dense.fillna(dense.mean()).to_numpy(np.float32)

        terms = tf_idf(damped(counts), idf_of(column_sizes(counts), len(windows)))
        scaled = (dense - dense.mean(axis=0)) / np.maximum(2 * dense.std(axis=0), 1e-3)
        measurements = Measurements.fit(windows, _LEAST_SAMPLES)
        values = measurements.transform(windows, measurements.columns_of(windows.services))
        terms = sp.hstack([terms, _VALUE_SCALE * values], format="csr")
        for_trees = sp.csr_matrix(sp.hstack([counts, values, Sparse(dense)], format="csr"))
        return cls(Design(terms, scaled), for_trees, windows.person)

    def log_odds(
        self,
        train: np.ndarray,
        labels: np.ndarray,
        test: np.ndarray,
        seed: int = 0,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """For the `test` rows, when taught by the `train` rows with their labels and weights."""
        import lightgbm

        person, large = self.person[train], len(labels) > LARGE
        known, asked = self.linear[train], self.linear[test]
        linear = tuned_logistic(known, labels, asked, person, seed, weights)
        parameters = {
            "objective": "binary",
            "learning_rate": 0.05,
            "num_leaves": 15 if large else 6,
            "min_data_in_leaf": 20 if large else 10,
            "feature_fraction": 0.3,
            "lambda_l2": 10,
            "max_bin": 31,
            "num_threads": 1,
            "force_col_wise": True,  # otherwise chosen by a timing, which varies
            "seed": seed,
            "verbose": -1,
        }
        data = lightgbm.Dataset(self.counts[train], labels, weight=weights, params=parameters)
        fold = folds_by_person(labels, person, 5, seed)[0]
        taught, held = (data.subset(rows.tolist()) for rows in fold)
        stopping = lightgbm.early_stopping(40, verbose=False)
        trial = lightgbm.train(parameters, taught, 1000, [held], callbacks=[stopping])
        booster = lightgbm.train(parameters, data, max(30, int(1.1 * trial.best_iteration)))
        return (linear + booster.predict(self.counts[test], raw_score=True, num_threads=1)) / 2


def _prefixes(services: pd.DataFrame) -> list[pd.Series]:
    """For each length, every longer ICD code's prefix."""
    ids = services.service_id.astype("str")
    system = ids.str.replace(":.*", "", regex=True)
    code = ids.str.replace(r"^[^:]*:|\.", "", regex=True)
    is_icd = system.str.fullmatch("ICD.*|DX|PX")
    return [
        (system + ":" + code.str[:n]).where(is_icd & (code.str.len() > n)) for n in _PREFIX_LENGTHS
    ]


def _one_hot(values: pd.Series) -> Sparse:
    number, distinct = pd.factorize(values)
    rows = np.flatnonzero(number >= 0)
    return count_pairs(rows, number[rows], (len(values), len(distinct)))
