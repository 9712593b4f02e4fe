"""The linear vector: Eq. 8 with a strong ridge, which has a closed form.

With m a patient's weighted mean of their hybrid nodes' [s || d], and mu the mean of m over patients,
the loss of p under h = W [s || d] is to first order

    -p . W (m - mu) + ridge |W' p|^2 / 2.

So p is proportional to W (m - mu) once the rows of W are orthonormal, and the W with the least total
loss holds the principal components of m. One more dimension is the amount of care.
"""

import numpy as np
import scipy.linalg

from me2vec_pipeline.embedding.patients.hybrids import HybridEdges
from me2vec_pipeline.numerics.sparse import unit_rows
from me2vec_pipeline.numerics.threads import one_thread

Weights = dict[str, np.ndarray]
_DOCTOR_WEIGHT = 0.15  # the spread of the doctor part, beside a service part of length 1


@one_thread()
def fit(edges: HybridEdges) -> tuple[Weights, list[float]]:
    placed = edges.journeys.sizes > 0
    service_means, doctor_means = (means[placed] for means in edges.means())
    spread = np.sqrt(doctor_means.var(axis=0).sum())
    doctor_scale = _DOCTOR_WEIGHT / spread if spread > 1e-4 else 0.0
    means = _joined(service_means, doctor_means, doctor_scale)
    centre = means.mean(axis=0)
    means -= centre
    rank = edges.settings.dimensions - bool(edges.settings.patients.amount_weight)
    gains, axes = scipy.linalg.eigh((means.T @ means).astype(np.float64) / len(means))
    gains, axes = gains[::-1], axes[:, ::-1]
    projection = fix_signs(axes[:, :rank] * (gains[:rank] > 1e-9 * gains[0]))
    length = np.linalg.norm(means @ projection.astype(np.float32), axis=1).mean()
    weights = {
        "centre": centre,
        "projection": projection / (length if length > 1e-9 else 1.0),
        "doctor_scale": np.array([doctor_scale]),
        "amount_centre": edges.amount[placed].mean(keepdims=True),
    }
    # The loss that is left as dimensions are added.
    losses = (-np.cumsum(gains[:rank]) / 2).tolist()
    return {name: array.astype(np.float32) for name, array in weights.items()}, losses


@one_thread()
def embed(edges: HybridEdges, weights: Weights) -> np.ndarray:
    service_means, doctor_means = edges.means()
    means = (
        _joined(service_means, doctor_means, float(weights["doctor_scale"][0])) - weights["centre"]
    )
    vectors = means @ weights["projection"]
    vectors[edges.journeys.sizes == 0] = 0
    if not edges.settings.patients.amount_weight:
        return vectors
    amount = edges.settings.patients.amount_weight * (edges.amount - weights["amount_centre"])
    return np.column_stack([vectors, amount])


def fix_signs(axes: np.ndarray) -> np.ndarray:
    """An eigenvector's sign is arbitrary. Fixed, equal data gives equal vectors on any machine."""
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def _joined(service_means: np.ndarray, doctor_means: np.ndarray, doctor_scale: float) -> np.ndarray:
    # Scaled to unit length, or the mean of many services would fade beside that of a few.
    return np.hstack([unit_rows(service_means), np.float32(doctor_scale) * doctor_means])
