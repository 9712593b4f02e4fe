"""Methods that embed services only. A patient is the TF-IDF-weighted mean of their services."""

from typing import ClassVar, Self

import numpy as np

from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.evaluation.baselines.code_counts import CodeCounts
from me2vec_pipeline.evaluation.baselines.method import Method
from me2vec_pipeline.numerics.sparse import unit_rows


class ServiceMethod(Method):
    inductive: ClassVar[bool] = True

    def fit(self, journeys: Journeys) -> Self:
        self.services_ = self.service_vectors(journeys)
        self.counts_ = CodeCounts().fit(journeys.service_counts)
        self.patients_ = self.transform(journeys)
        return self

    def transform(self, journeys: Journeys) -> np.ndarray:
        return unit_rows(
            self.counts_.tf_idf(journeys.service_counts) @ self.services_[self.counts_.seen_]
        )
