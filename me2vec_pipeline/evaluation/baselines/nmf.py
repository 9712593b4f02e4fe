"""Non-negative matrix factorization of the edge weights."""

import warnings

import numpy as np
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning

from me2vec_pipeline.evaluation.baselines.method import GraphMethod
from me2vec_pipeline.numerics.sparse import Sparse, normalize_rows, unit_rows


class NonNegative(GraphMethod):
    def embed(self, edges: Sparse) -> tuple[np.ndarray, np.ndarray]:
        model = NMF(
            self.rank(edges),
            init="nndsvda",
            max_iter=400 if self.thorough else 60,
            random_state=self.settings.seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            rows = model.fit_transform(normalize_rows(edges))
        # The factors' scales are arbitrary: each is moved into the rows, where it means something.
        scale = np.maximum(np.linalg.norm(model.components_, axis=1), 1e-12)
        return self.padded(unit_rows(rows * scale)), self.padded(model.components_.T / scale)
