"""A bounded sample of a stream of journeys, in which those with rare nodes are kept most often."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

from me2vec_pipeline.numerics.sparse import Sparse, column_sizes

Rows = TypeVar("Rows")
_SLACK = 1.5  # how far the sample may outgrow its bound before it is thinned


class PrioritySample(Generic[Rows]):
    """Priority sampling (Duffield, Lund and Thorup, 2007): weighted sums over it are unbiased.

    A uniform sample would lose the few journeys that place a rare code or doctor. Here a row's
    chance falls with the root of the frequency of its rarest column.
    """

    def __init__(
        self,
        most: int,
        seed: int,
        take: Callable[[Rows, np.ndarray], Rows],
        join: Callable[[Sequence[Rows]], Rows],
    ) -> None:
        self._most, self._take, self._join = most, take, join
        self._rng, self._threshold = np.random.default_rng(seed), np.inf
        self._rows, self._columns = 0, np.zeros(1, np.int64)  # totals of the stream so far
        self._parts: list[Rows] = []
        self._kept = np.empty((0, 3))  # each row's size, commonness and priority

    def add(self, rows: Rows, counts: Sparse, sizes: np.ndarray) -> None:
        """`counts` has a row for each of `rows`, and their `sizes` count toward the bound."""
        commonness, filled = np.ones(len(sizes)), np.diff(counts.indptr) > 0
        self._rows += len(sizes)
        self._columns = self._columns + column_sizes(counts)
        frequency = self._columns[counts.indices] / max(self._rows, 1)
        commonness[filled] = np.sqrt(np.minimum.reduceat(frequency, counts.indptr[:-1][filled]))
        priority = commonness * self._rng.random(len(sizes))
        chosen = np.flatnonzero(priority < self._threshold)
        self._parts.append(rows if len(chosen) == len(sizes) else self._take(rows, chosen))
        self._kept = np.vstack([self._kept, np.column_stack([sizes, commonness, priority])[chosen]])
        if self._kept[:, 0].sum() > _SLACK * self._most:
            self._thin()

    def result(self) -> tuple[Rows, np.ndarray]:
        """The rows, and how many of the stream's rows each stands for."""
        if self._kept[:, 0].sum() > self._most:
            self._thin()
        weights = np.maximum(self._kept[:, 1] / self._threshold, 1)
        return self._join(self._parts), weights.astype(np.float32)

    def _thin(self) -> None:
        sizes, _, priority = self._kept.T
        order = np.argsort(priority)
        first_out = max(1, int(np.searchsorted(np.cumsum(sizes[order]), self._most, side="right")))
        if first_out < len(order):
            self._threshold = priority[order[first_out]]
            chosen = np.sort(order[:first_out])
            self._parts = [self._take(self._join(self._parts), chosen)]
            self._kept = self._kept[chosen]
