"""The co-occurrence graph of the columns of a windows-by-nodes matrix, and its strongest edges."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from me2vec_pipeline.numerics.sparse import (
    THREADS,
    Sparse,
    binary,
    entry_rows,
    map_row_blocks,
    pruned,
    scale_rows,
    with_data,
)

CONTEXT_POWER = 0.75  # word2vec draws negatives by frequency to this power
_PAIRS_A_BLOCK = 4_000_000


class Pairs(NamedTuple):
    """Some edges of the graph."""

    observed: np.ndarray
    row: np.ndarray
    column: np.ndarray
    degree: np.ndarray  # of every node
    smoothing: np.ndarray  # added to observed and expected counts: a rare pair is mostly chance

    def log_lift(self, context_power: float) -> np.ndarray:
        context = self.degree**context_power
        context /= max(context.sum(), 1e-30)
        expected = self.degree[self.row] * context[self.column]
        return np.log(
            (self.observed + self.smoothing) / np.maximum(expected + self.smoothing, 1e-30)
        )


def cooccurrence(windows: Sparse, weights: np.ndarray | None = None) -> Sparse:
    """The paper's A_svc: in how many windows each pair of distinct nodes occurs."""
    graph = _by_node(windows, weights) @ binary(windows)
    graph.setdiag(0)
    graph.eliminate_zeros()
    graph.sort_indices()
    return graph


def pmi(pairs: Pairs) -> np.ndarray:
    """Pointwise mutual information: the matrix that skip-gram factorizes, one step apart."""
    return pairs.log_lift(CONTEXT_POWER)


def association(pairs: Pairs) -> np.ndarray:
    """Symmetric PMI times the root of the count. PMI alone puts rare coincidences first."""
    return np.sqrt(pairs.observed) * pairs.log_lift(1)


def strongest_edges(
    windows: Sparse,
    weights: np.ndarray | None,
    wanted: Sequence[tuple[Callable[[Pairs], np.ndarray], int]],
    smoothing: float = 3.0,
) -> list[Sparse]:
    """For each (score, neighbours): a graph of that many of each node's highest positive scores.

    A window counts `weights` times. The whole graph is never held: it can be nearly dense.
    """
    present, by_node = binary(windows), _by_node(windows, weights)
    others = np.diff(present.indptr).astype(np.float32) - 1
    degree = by_node @ others
    # In a sample, one chance meeting counts as many, so the smoothing grows with the weights.
    prior = smoothing * by_node.sum(axis=1) / np.maximum(np.diff(by_node.indptr), 1, dtype="f4")

    def block(rows: slice) -> list[Sparse]:
        graph = by_node[rows] @ present
        node = entry_rows(graph) + rows.start
        pairs = Pairs(
            graph.data, node, graph.indices, degree, np.minimum(prior[node], prior[graph.indices])
        )
        return [
            top_of_rows(with_data(graph, score(pairs) * (node != graph.indices)), neighbours)
            for score, neighbours in wanted
        ]

    cost = binary(by_node) @ others + 1
    parts = max(2 * THREADS, int(np.minimum(cost, len(cost)).sum() // _PAIRS_A_BLOCK))
    blocks = map_row_blocks(block, np.minimum(cost, 10 * len(cost)), parts)
    return [sp.vstack(graphs, format="csr") for graphs in zip(*blocks, strict=True)]


def top_of_rows(matrix: Sparse, most: int) -> Sparse:
    """Each row's `most` highest positive entries."""
    matrix = pruned(matrix, matrix.data.clip(0))
    for row in np.flatnonzero(np.diff(matrix.indptr) > most):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(values, -most)[:-most]] = 0
    matrix.eliminate_zeros()
    return matrix.copy()  # frees the pruned entries


def _by_node(windows: Sparse, weights: np.ndarray | None) -> Sparse:
    return (binary(windows) if weights is None else scale_rows(binary(windows), weights)).T.tocsr()
