"""Small operations on sparse matrices that every stage shares."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import reduce
from itertools import pairwise
from operator import add
from typing import TypeAlias, TypeVar

import joblib
import numpy as np
import scipy.sparse as sp

Sparse: TypeAlias = sp.csr_array
Block = TypeVar("Block")
THREADS = joblib.cpu_count()  # within a container's quota
CORES: ContextVar[int] = ContextVar("cores", default=THREADS)  # that this thread's work may use
_WORTH_A_THREAD = 50_000  # entries


def count_pairs(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> Sparse:
    """How often each (row, column) occurs, or the sum of its weights."""
    data = np.ones(len(rows), np.float32) if weights is None else weights
    return sp.coo_array((data, (rows, columns)), shape=shape).tocsr()


def pair_keys(patient: np.ndarray, doctor: np.ndarray) -> np.ndarray:
    """One number for each pair. A doctor may be -1."""
    return np.asarray(patient, np.int64) << 32 | (np.asarray(doctor, np.int64) + 1)


class RunningSum:
    """A sum of many sparse matrices. Adding each to the total would copy the total each time."""

    def __init__(self) -> None:
        self._parts: list[Sparse] = []

    def add(self, matrix: Sparse) -> None:
        while self._parts and self._parts[-1].nnz <= 2 * matrix.nnz:
            matrix = self._parts.pop() + matrix
        self._parts.append(matrix)

    def total(self) -> Sparse:
        return reduce(add, reversed(self._parts))


def with_data(matrix: Sparse, data: np.ndarray) -> Sparse:
    return Sparse(
        (data.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape
    )


def pruned(matrix: Sparse, data: np.ndarray) -> Sparse:
    """A copy with this data, without the entries for which that is 0."""
    matrix = with_data(matrix, data).copy()
    matrix.eliminate_zeros()
    return matrix


def binary(matrix: Sparse) -> Sparse:
    return with_data(matrix, np.ones(matrix.nnz, np.float32))


def entry_rows(matrix: Sparse) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def column_sizes(matrix: Sparse) -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def commonest(sizes: np.ndarray, most: int, least: int) -> np.ndarray:
    """The positions of the `most` largest sizes, largest first, but of none below `least`."""
    chosen = np.argsort(-sizes, kind="stable")[:most]
    return chosen[sizes[chosen] >= least]


def scale_rows(matrix: Sparse, factors: np.ndarray) -> Sparse:
    return with_data(matrix, matrix.data * np.repeat(factors, np.diff(matrix.indptr)))


def normalize_rows(matrix: Sparse, order: int = 2) -> Sparse:
    """Not scikit-learn's `normalize`, whose import would add 0.75 s to every look-up."""
    totals = with_data(matrix, np.abs(matrix.data) ** order).sum(axis=1) ** (1 / order)
    return scale_rows(matrix, 1 / np.maximum(totals, 1e-30))


def damped(counts: Sparse) -> Sparse:
    """Sublinear counts. One below 1, as a billing table can have, counts as 1."""
    return with_data(counts, 1 + np.log(counts.data).clip(0))


def idf_of(frequency: np.ndarray, rows: float) -> np.ndarray:
    """scikit-learn's smoothed IDF. Its transformer needs the whole matrix, and these are totals."""
    return np.log((1 + rows) / (1 + frequency)) + 1


def tf_idf(counts: Sparse, idf: np.ndarray) -> Sparse:
    return normalize_rows(with_data(counts, counts.data * idf[counts.indices]))


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Rows of length 1; rows of zeros stay so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[:, None]


def multiply(matrix: Sparse, dense: np.ndarray) -> np.ndarray:
    """`matrix @ dense` on all cores: SciPy uses one, but releases the GIL."""
    dense = np.ascontiguousarray(dense)
    parts = min(CORES.get(), matrix.nnz // _WORTH_A_THREAD)
    if parts < 2:
        return matrix @ dense
    return np.concatenate(
        map_row_blocks(lambda rows: matrix[rows] @ dense, np.diff(matrix.indptr), parts)
    )


def map_row_blocks(work: Callable[[slice], Block], cost: np.ndarray, parts: int) -> list[Block]:
    """Run `work` in threads on `parts` runs of rows of about equal total `cost`."""
    spent = np.cumsum(cost, dtype=np.float64)
    cuts = np.searchsorted(spent, np.linspace(0, spent.max(initial=0), parts + 1)[1:-1])
    bounds = np.unique([0, *cuts, len(cost)])
    with ThreadPoolExecutor(CORES.get()) as pool:
        return list(pool.map(work, [slice(start, stop) for start, stop in pairwise(bounds)]))


def sample_rows(size: int, most: int, seed: int) -> np.ndarray:
    """Sorted positions of at most `most` of `size` rows."""
    if size <= most:
        return np.arange(size)
    return np.sort(np.random.default_rng(seed).choice(size, most, replace=False))
