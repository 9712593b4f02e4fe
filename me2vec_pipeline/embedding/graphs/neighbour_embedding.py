"""Unit vectors whose cosines rank each node's neighbours as a weighted graph does.

This is stochastic neighbour embedding on the sphere: the softmax of cosine / temperature over all
pairs is fitted to the edges' shares of the total weight. A truncated SVD keeps a graph's broad
structure but not the order of a node's first few neighbours, which is what people look up.
"""

import numpy as np
import scipy.sparse as sp

from me2vec_pipeline.numerics.sparse import Sparse, entry_rows, multiply, unit_rows, with_data
from me2vec_pipeline.numerics.threads import one_thread
from me2vec_pipeline.progress import progress

TEMPERATURE = np.float32(0.05)
_BLOCK = 512  # nodes that serve as each other's negative samples in one step
_FIRST_STEP, _MOMENTUM = 0.4, 0.6
_EDGES_A_CHUNK = 1024  # their vectors stay in the processor's cache


@one_thread()
def embed_neighbours(graph: Sparse, start: np.ndarray, steps: int, seed: int) -> np.ndarray:
    """Move the rows of `start` to fit the symmetric `graph`. A step is linear in nodes and edges."""
    vectors, rng = unit_rows(start), np.random.default_rng(seed)
    if not graph.nnz:
        return vectors
    shares = sp.triu(graph / graph.sum(), 1, format="csr").astype(np.float32)
    motion = np.zeros_like(vectors)
    for step in progress(range(steps), "Placing services beside their neighbours"):
        blocks = np.array_split(rng.permutation(len(vectors)), -(-len(vectors) // _BLOCK))
        slope = gradient(shares, vectors, blocks)
        # Every node moves equally far, so a rare one settles as fast as a common one.
        motion = _MOMENTUM * motion + (1 - _MOMENTUM) * unit_rows(slope * np.float32(1e6))
        vectors = unit_rows(vectors - np.float32(_FIRST_STEP * (1 - step / steps)) * motion)
    return vectors


def gradient(shares: Sparse, vectors: np.ndarray, blocks: list[np.ndarray]) -> np.ndarray:
    """The cross-entropy's slope along the sphere, up to a factor. `shares` is an upper triangle.

    Pairs that are edges are exact. The others are estimated from the pairs within `blocks`.
    """
    slope, block_of = np.empty_like(vectors), np.empty(len(vectors), np.int32)
    total = 0.0
    for number, nodes in enumerate(blocks):
        block_of[nodes], members = number, vectors[nodes]
        odds = np.exp(members @ (members.T / TEMPERATURE))
        np.fill_diagonal(odds, 0)
        odds *= len(blocks)
        slope[nodes] = odds @ members
        total += odds.sum(dtype=np.float64)
    row, column = entry_rows(shares), shares.indices
    # An edge inside a block has just been counted as many times as there are blocks.
    times = np.where(block_of[row] == block_of[column], 1 - len(blocks), 1).astype(np.float32)
    odds = times * np.exp(_dots(vectors, row, column) / TEMPERATURE)
    normalizer = np.float32(total + 2 * odds.sum(dtype=np.float64))
    pull = with_data(shares, odds / normalizer - shares.data)
    slope = slope / normalizer + multiply(pull + pull.T, vectors)
    return slope - np.einsum("ij,ij->i", slope, vectors)[:, None] * vectors


def _dots(vectors: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    chunks = (slice(at, at + _EDGES_A_CHUNK) for at in range(0, len(row), _EDGES_A_CHUNK))
    return np.concatenate([np.vecdot(vectors[row[c]], vectors[column[c]]) for c in chunks])
