"""The default patient vector: a masked encoder's hidden layer, joined with the linear vector.

The encoder reads a journey as weighted nodes, which are its services and its doctors. Each node has
features: a service its code, parent codes, groups and words, and a doctor their specialty. One
hidden layer sums the features' embeddings. `encoder_training.py` teaches it to infer hidden nodes.
"""

import numpy as np

from me2vec_pipeline.embedding.patients import proximity_closed
from me2vec_pipeline.embedding.patients.hybrids import HybridEdges, Nodes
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
)
from me2vec_pipeline.numerics.threads import one_thread

_JOURNEYS_JOINED = 20_000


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
