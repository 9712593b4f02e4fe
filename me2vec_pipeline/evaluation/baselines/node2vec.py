"""node2vec (Grover and Leskovec, 2016): biased walks, then skip-gram."""

import numpy as np

from me2vec_pipeline.evaluation.baselines.method import GraphMethod, as_one_graph
from me2vec_pipeline.evaluation.baselines.training import WALKS, SkipGram, embed_walks, walk_length
from me2vec_pipeline.numerics.sparse import Sparse

_QUICK = SkipGram(context=3, passes=2, first_rate=0.05)


class Node2Vec(GraphMethod):
    def embed(self, edges: Sparse) -> tuple[np.ndarray, np.ndarray]:
        from me2vec_pipeline.embedding.graphs.walks import node2vec_walks

        graph, s = as_one_graph(edges), self.settings
        walks = node2vec_walks(graph, WALKS, walk_length(self), s.services.p, s.services.q, s.seed)
        vectors = embed_walks(self, walks[walks[:, 1] >= 0], graph.shape[0], _QUICK)
        return vectors[: edges.shape[0]], vectors[edges.shape[0] :]
