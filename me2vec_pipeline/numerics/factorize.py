"""Leading eigenvectors by subspace iteration, for matrices that are only ever multiplied.

scikit-learn's randomized SVD needs the matrix itself. SciPy's `eigsh` multiplies one vector at a
time: 3.2 s against 0.6 s for the services of 70,000 hospital stays, for under 1% more variance.
"""

from collections.abc import Callable

import numpy as np

from me2vec_pipeline.numerics.sparse import Sparse, multiply
from me2vec_pipeline.numerics.threads import one_thread

_SPARE_DIRECTIONS = 8
_ITERATIONS = 3


def leading_eigenvectors(
    times: Callable[[np.ndarray], np.ndarray], size: int, rank: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues (rank,) and vectors (size, rank) of a positive semi-definite matrix.

    `times` multiplies it with a block of columns. Missing directions are zero.
    """
    shape = (size, min(size, rank + _SPARE_DIRECTIONS))
    basis = np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)
    for _ in range(_ITERATIONS):
        basis = _orthonormal(times(basis))
    values, rotation = np.linalg.eigh((basis.T @ times(basis)).astype(np.float64))
    values, vectors = values[::-1][:rank], basis @ rotation[:, ::-1][:, :rank].astype(np.float32)
    missing = rank - len(values)
    return np.pad(np.maximum(values, 0), (0, missing)), np.pad(vectors, ((0, 0), (0, missing)))


@one_thread()
def factorize(matrix: Sparse, rank: int, seed: int, power: float = 0.5) -> np.ndarray:
    """Row vectors U S^power of the truncated SVD, (rows, rank)."""
    transposed = matrix.T.tocsr()
    values, vectors = leading_eigenvectors(
        lambda block: multiply(matrix, multiply(transposed, block)), matrix.shape[0], rank, seed
    )
    return (vectors * values ** (power / 2)).astype(np.float32)


def _orthonormal(block: np.ndarray) -> np.ndarray:
    """A basis of the block's columns. Through their Gram matrix, it is much faster than QR."""
    precise = block.astype(np.float64)
    values, rotation = np.linalg.eigh(precise.T @ precise)
    real = values > 1e-13 * values.max(initial=0)
    return (precise @ (rotation[:, real] / np.sqrt(values[real]))).astype(np.float32)
