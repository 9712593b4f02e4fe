"""The default patient vector: a masked encoder's hidden layer, joined with the linear vector.

The encoder reads a journey as weighted nodes, which are its services and its doctors. Each node has
features: a service its code, parent codes, groups and words, and a doctor their specialty. One
hidden layer sums the features' embeddings. `encoder_training.py` teaches it to infer hidden nodes.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse as sp

from me2vec_pipeline.embedding.doctors.placement import DoctorStage
from me2vec_pipeline.embedding.graphs.sparse import (
    Sparse,
    binary,
    column_sizes,
    count_pairs,
    entry_rows,
    multiply,
    normalize_rows,
    with_data,
)
from me2vec_pipeline.embedding.graphs.threads import one_thread
from me2vec_pipeline.embedding.patients import proximity_closed
from me2vec_pipeline.embedding.patients.hybrids import HybridEdges
from me2vec_pipeline.embedding.patients.proximity_closed import Weights, fix_signs

# The lengths of the three parts that are joined. The predicted log odds carry outcomes when labels
# are few, and the hidden layer and the linear vector keep detail.
LOG_ODDS_WEIGHT, HIDDEN_WEIGHT, LINEAR_WEIGHT = 1.2, 1.0, 1.0
_JOURNEYS_JOINED = 20_000


@dataclass(frozen=True)
class Nodes:
    """(journeys, services + doctor rows), in one sparsity pattern."""

    weights: Sparse
    events: np.ndarray  # for each entry; 0 for a doctor, so that no event counts twice

    @classmethod
    def of(cls, edges: HybridEdges) -> "Nodes":
        counts, unfaded = edges.by_service
        services = with_data(counts, np.log1p(counts.data) * unfaded)
        doctors = with_data(edges.by_doctor, np.log1p(edges.by_doctor.data))
        weights = sp.hstack([services, doctors], "csr")
        events = np.zeros(weights.nnz, np.float32)
        events[weights.indices < counts.shape[1]] = counts.data
        return cls(weights, events)

    def amounts(self, systems: np.ndarray) -> np.ndarray:
        """The logs of each journey's events, of its distinct services, and of those in each code
        system. `systems` is (nodes, code systems)."""
        rows, size = entry_rows(self.weights), self.weights.shape[0]
        totals = [np.bincount(rows, part, size) for part in (self.events, self.events > 0)]
        totals.append(binary(self.weights) @ systems)
        return np.log1p(np.column_stack(totals), dtype=np.float32)


def doctor_features(doctors: DoctorStage) -> Sparse:
    """(doctor rows, doctor rows): each doctor's specialty, or else the doctor. Nobody has none."""
    specialty = pd.Index(doctors.specialties, dtype="str").get_indexer(doctors.doctors.specialty)
    rows = np.arange(doctors.nobody)
    columns = rows.copy()
    columns[np.flatnonzero(specialty >= 0)] = len(specialty) + specialty[specialty >= 0]
    return count_pairs(rows, columns, (len(doctors.vectors),) * 2)


def node_features(edges: HybridEdges) -> Sparse:
    return sp.block_diag([edges.services.features, doctor_features(edges.doctors)], "csr")


def hidden_layer(edges: HybridEdges, weights: Weights) -> np.ndarray:
    nodes, features = Nodes.of(edges), node_features(edges)
    used = np.flatnonzero(column_sizes(nodes.weights))
    embeddings = features[used][:, weights["features"]] @ weights["embeddings"]
    summed = multiply(normalize_rows(nodes.weights)[:, used], embeddings)
    summed += nodes.amounts(features[:, weights["systems"]].toarray()) @ weights["amounts"]
    summed += weights["bias"]
    return np.maximum(summed, 0, out=summed)


@one_thread()
def embed(edges: HybridEdges, weights: Weights) -> np.ndarray:
    vectors = hidden_layer(edges, weights) @ weights["from_hidden"]
    vectors += proximity_closed.embed(edges, weights) @ weights["from_linear"] - weights["origin"]
    vectors[edges.journeys.sizes == 0] = 0
    return vectors


def fit(edges: HybridEdges) -> tuple[Weights, list[float]]:
    from me2vec_pipeline.embedding.patients.encoder_training import train

    weights, to_log_odds, losses = train(edges)
    weights |= proximity_closed.fit(edges)[0]
    journeys = edges.journeys
    step = -(-len(journeys) // _JOURNEYS_JOINED)
    some = edges if step == 1 else edges.keep_events(journeys.journey % step == 0)
    placed = some.journeys.sizes > 0
    with one_thread():
        parts = hidden_layer(some, weights)[placed], proximity_closed.embed(some, weights)[placed]
        return weights | join(*parts, to_log_odds, edges.settings.dimensions), losses


def join(hidden: np.ndarray, linear: np.ndarray, to_log_odds: np.ndarray, size: int) -> Weights:
    """The leading principal components of the log odds, the hidden layer and the linear vector side
    by side, each scaled to its weight. The log odds are linear in the hidden layer."""
    both, width = np.hstack([hidden, linear]), hidden.shape[1]
    centre = both.mean(axis=0)
    both -= centre
    covariance, itself = (both.T @ both).astype(float) / len(both), np.eye(both.shape[1])
    parts = [
        (itself[:, :width] @ to_log_odds, LOG_ODDS_WEIGHT),
        (itself[:, :width], HIDDEN_WEIGHT),
        (itself[:, width:], LINEAR_WEIGHT),
    ]
    variances = [(part * (covariance @ part)).sum() for part, _ in parts]
    scaled = np.hstack(
        [
            part * (weight / variance**0.5 if variance > 1e-9 else 0.0)
            for (part, weight), variance in zip(parts, variances, strict=True)
        ]
    )
    values, axes = scipy.linalg.eigh(scaled.T @ covariance @ scaled)
    values, axes = values[::-1][:size], axes[:, ::-1][:, :size]
    projection = fix_signs(scaled @ (axes * (values > 1e-7 * values[0])))
    projection = (projection / max(values.sum(), 1e-9) ** 0.5).astype(np.float32)
    return {
        "from_hidden": projection[:width],
        "from_linear": projection[width:],
        "origin": centre @ projection,
    }
