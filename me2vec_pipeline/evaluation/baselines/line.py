"""LINE (Tang et al., 2015): first- or second-order proximity by edge sampling."""

from dataclasses import dataclass

import numba
import numpy as np

from me2vec_pipeline.embedding.graphs.cooccurrence import CONTEXT_POWER
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.evaluation.baselines.method import GraphMethod, LinkVectors, as_one_graph
from me2vec_pipeline.evaluation.baselines.training import NEGATIVES
from me2vec_pipeline.numerics.sparse import Sparse, entry_rows, unit_rows

_FIRST_RATE = 0.05
_DRAWS_A_BLOCK = 100_000


@dataclass
class Line(GraphMethod):
    order: int = 2

    def embed(self, edges: Sparse) -> tuple[np.ndarray, np.ndarray]:
        graph, rng = as_one_graph(edges), np.random.default_rng(self.settings.seed)
        shape = (graph.shape[0], self.settings.dimensions)
        vectors = ((rng.random(shape) - 0.5) / shape[1]).astype(np.float32)
        contexts = vectors if self.order == 1 else np.zeros_like(vectors)
        source, weights = entry_rows(graph), graph.data.astype(np.float64)
        noise = graph.sum(axis=1).astype(np.float64) ** CONTEXT_POWER
        # Looking up a long table drawn once is much faster than drawing by weight each time.
        noise_table = rng.choice(len(noise), 2_000_000, p=noise / noise.sum())
        draws = max(graph.nnz * 10, len(vectors) * 200) * (10 if self.thorough else 4)
        blocks = 1 + draws // _DRAWS_A_BLOCK
        for block in range(blocks):
            edge = rng.choice(graph.nnz, draws // blocks, p=weights / weights.sum())
            targets = noise_table[rng.integers(len(noise_table), size=(len(edge), 1 + NEGATIVES))]
            targets[:, 0] = graph.indices[edge]
            rates = _FIRST_RATE * (1 - np.linspace(block, block + 1, len(edge)) / blocks)
            _descend(vectors, contexts, source[edge], targets, rates.astype(np.float32))
        self.contexts_ = contexts[edges.shape[0] :]
        vectors = unit_rows(vectors) * (np.diff(graph.indptr) > 0)[:, None]
        return vectors[: edges.shape[0]], vectors[edges.shape[0] :]

    def links(self, journeys: Journeys, patients: np.ndarray) -> LinkVectors:
        vectors = self.patients_[patients]
        return LinkVectors(vectors, self.doctors_, vectors, self.contexts_[-len(self.doctors_) :])


@numba.njit(cache=True, fastmath=True)
def _descend(
    vectors: np.ndarray,
    contexts: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    rates: np.ndarray,
) -> None:
    """One step for each source: toward its first target, and away from the others."""
    change = np.empty(vectors.shape[1], np.float32)
    for draw in range(len(sources)):
        vector = vectors[sources[draw]]
        change[:] = 0
        for slot in range(targets.shape[1]):
            context, score = contexts[targets[draw, slot]], np.float32(0)
            for i in range(len(change)):
                score += vector[i] * context[i]
            pull = np.float32(
                ((slot == 0) - 1 / (1 + np.exp(min(-float(score), 20.0)))) * rates[draw]
            )
            for i in range(len(change)):
                change[i] += pull * context[i]
            for i in range(len(change)):
                context[i] += pull * vector[i]
        vector += change
