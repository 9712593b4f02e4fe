"""Joining a service's place in the graph, its identity and its tokens in one vector."""

import numpy as np
import scipy.sparse as sp

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.services.counts import Windows
from me2vec_pipeline.embedding.services.tokens import WORD
from me2vec_pipeline.numerics.factorize import leading_eigenvectors
from me2vec_pipeline.numerics.sparse import (
    Sparse,
    damped,
    multiply,
    normalize_rows,
    sample_rows,
    scale_rows,
    tf_idf,
    unit_rows,
)
from me2vec_pipeline.numerics.threads import one_thread

_MOST_JOURNEYS = 40_000
# Beside 1 for a code's identity and its words. On real outcomes, other weights do no better.
_GRAPH_WEIGHT, _HIERARCHY_WEIGHT = 0.7, 0.5


@one_thread()
def blend(
    journeys: Windows,
    idf: np.ndarray,
    mix: Sparse,
    graph_vectors: np.ndarray,
    text: Sparse,
    kinds: np.ndarray,
    settings: ModelSettings,
) -> tuple[np.ndarray, np.ndarray]:
    """The own services' vectors, and the tokens' vectors that place every other service.

    A service is described by all three parts side by side, and the directions of that description
    along which journeys differ most are kept. `journeys`, `idf` and `text` cover the own services
    first and then the rare ones; `mix` joins ICD codes with their matches.
    """
    own = len(graph_vectors)
    own_part, token_part = graph_vectors, np.zeros((len(kinds), settings.dimensions), np.float32)
    if settings.services.blend:
        graph = mix @ graph_vectors
        centre = np.average(graph, axis=0, weights=1 / idf[:own])
        graph = _GRAPH_WEIGHT * unit_rows(graph - centre) * graph.any(axis=1, keepdims=True)
        identity = normalize_rows(mix)
        identity.resize(len(idf), own)
        scale = np.where(kinds == WORD, 1, _HIERARCHY_WEIGHT).astype(np.float32)
        described = sp.hstack([identity, text * scale], format="csr")
        axes = _leading_axes(_tf_idf(journeys, idf, settings.seed), graph, described, settings)
        graph_axes, identity_axes, token_axes = np.split(axes, np.cumsum([graph.shape[1], own]))
        own_part = graph @ graph_axes + identity[:own] @ identity_axes
        token_part = scale[:, None] * token_axes
    # A code without a place in the graph takes the average one of the codes that share its tokens.
    own_text = text[:own]
    reach = own_text.T @ own_text.sum(axis=1)
    average = (own_text.T @ own_part) / (reach + 1)[:, None]
    return own_part + own_text @ token_part, token_part + average


def _tf_idf(journeys: Windows, idf: np.ndarray, seed: int) -> Sparse:
    rows = sample_rows(len(journeys.weights), _MOST_JOURNEYS, seed)
    return scale_rows(tf_idf(damped(journeys.counts[rows]), idf), np.sqrt(journeys.weights[rows]))


def _leading_axes(
    journeys: Sparse, graph: np.ndarray, described: Sparse, settings: ModelSettings
) -> np.ndarray:
    """The leading right singular vectors of `journeys @ [graph | described]`, never multiplied out."""
    own, rank = graph.shape
    by_service, by_feature = journeys.T.tocsr(), described.T.tocsr()

    def times(block: np.ndarray) -> np.ndarray:
        services = described @ block[rank:]
        services[:own] += graph @ block[:rank]
        shared = multiply(by_service, multiply(journeys, services))
        return np.concatenate([graph.T @ shared[:own], by_feature @ shared])

    size = rank + described.shape[1]
    return leading_eigenvectors(times, size, settings.dimensions, settings.seed)[1]
