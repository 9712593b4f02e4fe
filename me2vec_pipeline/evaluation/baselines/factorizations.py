"""The rivals that factorize a graph's matrix."""

import warnings

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from me2vec_pipeline.evaluation.baselines.method import GraphMethod
from me2vec_pipeline.numerics.sparse import Sparse, normalize_rows, unit_rows


class Factorization(GraphMethod):
    def rank(self, edges: Sparse) -> int:
        """At full rank a factorization only copies its matrix, and predicts nothing."""
        used = min(int(np.count_nonzero(np.diff(edges.indptr))), len(np.unique(edges.indices)))
        return max(1, min(self.settings.dimensions, used // 4))

    def padded(self, vectors: np.ndarray) -> np.ndarray:
        missing = self.settings.dimensions - vectors.shape[1]
        return np.pad(vectors, ((0, 0), (0, missing))).astype(np.float32)


class NonNegative(Factorization):
    """Non-negative matrix factorization of the edge weights."""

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


class Spectral(Factorization):
    """The leading eigenvectors of the normalized adjacency matrix."""

    def embed(self, edges: Sparse) -> tuple[np.ndarray, np.ndarray]:
        # Adding the mean degree keeps tiny components from taking all the leading directions.
        rows, columns = (
            sp.diags_array((d + d.mean()) ** -0.5) for d in (edges.sum(axis=1), edges.sum(axis=0))
        )
        left, values, right = randomized_svd(
            rows @ edges @ columns, self.rank(edges), random_state=self.settings.seed
        )
        return self.padded(unit_rows(left * values)), self.padded(unit_rows(right.T * values))
