"""Spectral embedding: the leading eigenvectors of the normalized adjacency matrix."""

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd

from me2vec_pipeline.evaluation.baselines.method import GraphMethod
from me2vec_pipeline.numerics.sparse import Sparse, unit_rows


class Spectral(GraphMethod):
    def embed(self, edges: Sparse) -> tuple[np.ndarray, np.ndarray]:
        # Adding the mean degree keeps tiny components from taking all the leading directions.
        rows, columns = (
            sp.diags_array((d + d.mean()) ** -0.5) for d in (edges.sum(axis=1), edges.sum(axis=0))
        )
        left, values, right = randomized_svd(
            rows @ edges @ columns, self.rank(edges), random_state=self.settings.seed
        )
        return self.padded(unit_rows(left * values)), self.padded(unit_rows(right.T * values))
