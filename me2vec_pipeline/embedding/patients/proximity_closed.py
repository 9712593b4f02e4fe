"""Eq. 8 with a ridge, expanded to second order about the average patient: a closed form.

With x a hybrid node's [s || d], m a patient's weighted mean of x, and mu and V the mean and
covariance of x over all patients' edges, the loss of p under h = W x is about

    -p . W (m - mu) + p . W (V + ridge I) W' p / 2.

So p = W (m - mu) once W (V + ridge I) W' = I, and the W with the least total loss holds the
leading generalized eigenvectors of the covariance of m against V + ridge I.
"""

import numpy as np
import scipy.linalg

from me2vec_pipeline.embedding.graphs.sparse import count_pairs, multiply, unit_rows
from me2vec_pipeline.embedding.graphs.threads import one_thread
from me2vec_pipeline.embedding.patients.hybrids import HybridEdges

Weights = dict[str, np.ndarray]


@one_thread()
def fit(edges: HybridEdges) -> tuple[Weights, list[float]]:
    s, placed = edges.settings.patients, edges.journeys.sizes > 0
    service_means, doctor_means = (means[placed] for means in edges.means())
    spread = np.sqrt(doctor_means.var(axis=0).sum())
    doctor_scale = s.doctor_weight / spread if spread > 1e-4 else 0.0
    service_scale = 1 / max(np.linalg.norm(service_means, axis=1).mean(), 1e-12)
    means = _joined(service_means, doctor_means, doctor_scale)
    centre = means.mean(axis=0)
    means -= centre
    between = (means.T @ means).astype(np.float64) / len(means)
    within = _edge_covariance(edges, service_scale, doctor_scale)
    within += s.ridge * max(np.linalg.eigvalsh(within)[-1], 1e-6) * np.eye(len(within))

    rank = edges.settings.dimensions - bool(s.amount_weight)
    gains, axes = scipy.linalg.eigh(between, within)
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


def _edge_covariance(edges: HybridEdges, service_scale: float, doctor_scale: float) -> np.ndarray:
    """V, through the service-doctor incidence of the edges; each patient weighs the same."""
    journeys = edges.journeys
    share = np.repeat(1 / np.maximum(journeys.sizes, 1).astype(np.float32), journeys.sizes)
    shape = (len(edges.services.vectors), len(edges.doctors.vectors))
    incidence = count_pairs(journeys.service, edges.doctor_row, shape, share / share.sum())
    on_service, on_doctor = incidence.sum(axis=1), incidence.sum(axis=0)
    # Rows that no edge touches are left out, so that they cannot even change the rounding.
    used = np.flatnonzero(on_service)
    incidence, on_service = incidence[used], on_service[used]
    services = edges.services.vectors[used] * np.float32(service_scale)
    doctors = edges.doctors.vectors * np.float32(doctor_scale)
    services, doctors = services - on_service @ services, doctors - on_doctor @ doctors
    cross = services.T @ multiply(incidence, doctors)
    blocks = [
        [services.T * on_service @ services, cross],
        [cross.T, doctors.T * on_doctor @ doctors],
    ]
    return np.block(blocks).astype(np.float64)
