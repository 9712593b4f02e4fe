"""The plain baseline: sublinear TF-IDF of the codes, and the log of the event count."""

from typing import Self

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer

from me2vec_pipeline.numerics.sparse import Sparse, column_sizes, with_data


class CodeCounts:
    def fit(self, counts: Sparse) -> Self:
        self.seen_ = np.flatnonzero(column_sizes(counts))
        self.tf_idf_ = TfidfTransformer(sublinear_tf=True).fit(counts[:, self.seen_])
        amount = np.log1p(counts.sum(axis=1))
        self.amount_mean_, self.amount_scale_ = amount.mean(), amount.std() or 1.0
        return self

    def tf_idf(self, counts: Sparse) -> Sparse:
        seen = counts[:, self.seen_]
        return Sparse(self.tf_idf_.transform(with_data(seen, seen.data.clip(1))))

    def amount(self, counts: Sparse) -> np.ndarray:
        return ((np.log1p(counts.sum(axis=1)) - self.amount_mean_) / self.amount_scale_)[:, None]

    def transform(self, counts: Sparse) -> Sparse:
        return sp.hstack([self.tf_idf(counts), Sparse(self.amount(counts))], format="csr")
