"""The plain rival: sublinear TF-IDF of the codes, and the log of the event count."""

from typing import Self

import numpy as np
import scipy.sparse as sp

from me2vec_pipeline.embedding.graphs.sparse import Sparse, column_sizes, normalize_rows, with_data


class CodeCounts:
    def fit(self, counts: Sparse) -> Self:
        sizes = column_sizes(counts)
        self.seen_ = np.flatnonzero(sizes)
        self.rarity_ = np.log((1 + counts.shape[0]) / (1 + sizes[self.seen_])) + 1
        amount = np.log1p(counts.sum(axis=1))
        self.amount_mean_, self.amount_scale_ = amount.mean(), amount.std() or 1.0
        return self

    def tf_idf(self, counts: Sparse) -> Sparse:
        counts = counts[:, self.seen_]
        return normalize_rows(
            with_data(counts, (1 + np.log(counts.data.clip(1))) * self.rarity_[counts.indices])
        )

    def amount(self, counts: Sparse) -> np.ndarray:
        return ((np.log1p(counts.sum(axis=1)) - self.amount_mean_) / self.amount_scale_)[:, None]

    def transform(self, counts: Sparse) -> Sparse:
        return sp.hstack([self.tf_idf(counts), Sparse(self.amount(counts))], format="csr")
