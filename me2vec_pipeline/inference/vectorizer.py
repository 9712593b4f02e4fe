"""ME2Vec as a step of a scikit-learn pipeline, whose rows are samples and not events."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone

from me2vec_pipeline.inference.api import ME2Vec, id_column


class PatientVectorizer(TransformerMixin, BaseEstimator):
    """Turns rows of `patient_id`, and optionally `prediction_time` and `window_start`, into vectors.

    `fit` sees only the events of the patients in its rows, so cross-validation leaks nothing. A row
    of whose events nothing is known gets zeros, the centre of the space.
    """

    def __init__(self, events: pd.DataFrame, model: ME2Vec | None = None) -> None:
        self.events, self.model = events, model

    def fit(self, rows: Any, y: object = None) -> Self:
        self.model_ = clone(self.model or ME2Vec())
        self.model_.fit(self._events_of(_as_samples(rows)))
        return self

    def transform(self, rows: Any) -> np.ndarray:
        samples = _as_samples(rows)
        events = self._events_of(samples)
        if events.empty:
            return np.zeros((len(samples), self.model_.model_.settings.dimensions), np.float32)
        return self.model_.transform(events, samples).fillna(0).to_numpy()

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return np.array(
            [f"me2vec{i}" for i in range(self.model_.model_.settings.dimensions)], object
        )

    def _events_of(self, samples: pd.DataFrame) -> pd.DataFrame:
        name = (self.model_.columns or {}).get("patient_id", "patient_id")
        wanted = id_column(samples, name if name in samples else "patient_id")
        return self.events[
            id_column(self.events, name).astype("str").isin(wanted.astype("str")).to_numpy()
        ]


def _as_samples(rows: Any) -> pd.DataFrame:
    samples = (
        rows if isinstance(rows, pd.DataFrame) else pd.DataFrame({"patient_id": np.ravel(rows)})
    )
    return samples if "prediction_time" in samples else samples.assign(prediction_time="2999-01-01")
