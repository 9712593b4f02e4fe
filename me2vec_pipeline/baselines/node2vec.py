"""node2vec (Grover and Leskovec, 2016): biased walks, then skip-gram."""

import numpy as np

from me2vec_pipeline.baselines.method import GraphMethod, Method, as_one_graph
from me2vec_pipeline.graphs.skipgram import fit_sequences
from me2vec_pipeline.graphs.sparse import Sparse, unit_rows

WALKS, NEGATIVES = 10, 10


def walk_length(method: Method) -> int:
    return 80 if method.thorough else 30


def embed_walks(method: Method, walks: np.ndarray, nodes: int) -> np.ndarray:
    """Skip-gram as every walk-based rival runs it."""
    s = method.settings
    context, passes = (10, 3) if method.thorough else (5, 1)
    shuffled = np.random.default_rng(s.seed).permutation(walks)
    return unit_rows(
        fit_sequences(shuffled, nodes, s.dimensions, context, NEGATIVES, passes, s.seed)
    )


class Node2Vec(GraphMethod):
    def embed(self, edges: Sparse) -> tuple[np.ndarray, np.ndarray]:
        from me2vec_pipeline.graphs.walks import node2vec_walks

        graph, s = as_one_graph(edges), self.settings
        walks = node2vec_walks(graph, WALKS, walk_length(self), s.services.p, s.services.q, s.seed)
        vectors = embed_walks(self, walks[walks[:, 1] >= 0], graph.shape[0])
        return vectors[: edges.shape[0]], vectors[edges.shape[0] :]
