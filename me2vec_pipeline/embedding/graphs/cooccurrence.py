"""The co-occurrence graph of the columns of a windows-by-nodes matrix, and its PMI."""

import numpy as np
import scipy.sparse as sp

from me2vec_pipeline.embedding.graphs.sparse import (
    THREADS,
    Sparse,
    binary,
    entry_rows,
    map_row_blocks,
)

CONTEXT_POWER = 0.75  # word2vec draws negatives by frequency to this power
_PAIRS_A_BLOCK = 8_000_000


def cooccurrence(windows: Sparse) -> Sparse:
    """The paper's A_svc: in how many windows each pair of distinct nodes occurs."""
    present = binary(windows)
    graph = (present.T @ present).tocsr()
    graph.setdiag(0)
    graph.eliminate_zeros()
    graph.sort_indices()
    return graph


def positive_pmi(windows: Sparse, smoothing: float, neighbours: int) -> Sparse:
    """The matrix that skip-gram over `cooccurrence(windows)` factorizes, one step apart.

    Entry (i, j) is log((observed + smoothing) / (expected + smoothing)) where that is positive and
    among the row's `neighbours` largest. The whole graph is never held: it can be nearly dense.
    """
    present = binary(windows)
    by_node = present.T.tocsr()
    degree = by_node @ (np.diff(present.indptr) - 1.0)
    context = degree**CONTEXT_POWER
    context = (context / max(context.sum(), 1e-30)).astype(np.float32)

    def block(rows: slice) -> Sparse:
        graph = by_node[rows] @ present
        node = entry_rows(graph) + rows.start
        expected = degree.astype(np.float32)[node] * context[graph.indices]
        pmi = np.log((graph.data + smoothing) / np.maximum(expected + smoothing, 1e-30))
        graph.data = np.where((pmi > 0) & (node != graph.indices), pmi, 0).astype(np.float32)
        graph.eliminate_zeros()
        for row in np.flatnonzero(np.diff(graph.indptr) > neighbours):
            weights = graph.data[graph.indptr[row] : graph.indptr[row + 1]]
            weights[np.argpartition(weights, -neighbours)[:-neighbours]] = 0
        graph.eliminate_zeros()
        return graph.copy()  # frees the pruned entries

    most_pairs = np.minimum(degree + 1, windows.shape[1]).sum()
    parts = max(4 * THREADS, int(most_pairs // _PAIRS_A_BLOCK))
    cost = np.minimum(degree + 1, 50 * windows.shape[1])
    return sp.vstack(map_row_blocks(block, cost, parts), format="csr")
