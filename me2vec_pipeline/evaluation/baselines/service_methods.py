"""Methods that embed services only. A patient is the TF-IDF-weighted mean of their services."""

import numpy as np

from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.evaluation.baselines.plain import TfIdf
from me2vec_pipeline.numerics.sparse import unit_rows


class ServiceMethod(TfIdf):
    def learn(self, journeys: Journeys) -> None:
        self.services_ = self.service_vectors(journeys)

    def transform(self, journeys: Journeys) -> np.ndarray:
        return unit_rows(
            self.counts_.tf_idf(journeys.service_counts) @ self.services_[self.counts_.seen_]
        )
