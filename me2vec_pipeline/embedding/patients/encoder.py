"""The default patient vector: a masked encoder's hidden layer, joined with the linear vector.

The encoder reads a journey as weighted nodes, which are its services and its doctors. Each node has
features: a service its code, parent codes, groups and words, and a doctor their specialty. One
hidden layer sums the features' embeddings. `encoder_training.py` teaches it to infer hidden nodes.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from me2vec_pipeline.embedding.patients import proximity_closed
from me2vec_pipeline.embedding.patients.hybrids import HybridEdges
from me2vec_pipeline.embedding.patients.joining import join
from me2vec_pipeline.embedding.patients.proximity_closed import Weights
from me2vec_pipeline.numerics.sparse import (
    Sparse,
    binary,
    column_sizes,
    count_pairs,
    entry_rows,
    multiply,
    normalize_rows,
    with_data,
)
from me2vec_pipeline.numerics.threads import one_thread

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


def known_features(edges: HybridEdges, nodes: np.ndarray, weights: Weights) -> Sparse:
    """(nodes, embeddings), for nodes in rising order. Its cost does not grow with the model."""
    first_doctor = len(edges.services.vectors)
    services, doctors = np.split(nodes, [np.searchsorted(nodes, first_doctor)])
    features = edges.services.features[services]
    rows = np.append(entry_rows(features), np.arange(len(services), len(nodes)))
    columns = np.append(
        weights["embedding_of_feature"][features.indices],
        weights["embedding_of_doctor"][doctors - first_doctor],
    )
    values, known = np.append(features.data, np.ones(len(doctors), np.float32)), columns >= 0
    shape = len(nodes), len(weights["embeddings"])
    return count_pairs(rows[known], columns[known], shape, values[known])


def hidden_layer(edges: HybridEdges, weights: Weights) -> np.ndarray:
    nodes = Nodes.of(edges)
    used = np.flatnonzero(column_sizes(nodes.weights))
    nodes = Nodes(nodes.weights[:, used], nodes.events)
    features = known_features(edges, used, weights)
    summed = multiply(normalize_rows(nodes.weights), features @ weights["embeddings"])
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
    placed = np.flatnonzero(some.journeys.sizes)
    nodes = Nodes.of(some).weights[placed]
    features = binary(nodes @ known_features(some, np.arange(nodes.shape[1]), weights))
    with one_thread():
        parts = hidden_layer(some, weights)[placed], proximity_closed.embed(some, weights)[placed]
        return weights | join(*parts, to_log_odds, features, edges.settings.dimensions), losses
