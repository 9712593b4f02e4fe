"""The service graph, and each service's place in it."""

from typing import NamedTuple

import numpy as np

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.graphs.cooccurrence import (
    association,
    cooccurrence,
    pmi,
    strongest_edges,
)
from me2vec_pipeline.embedding.services.counts import Windows
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.numerics.factorize import factorize
from me2vec_pipeline.numerics.sparse import Sparse, unit_rows

MAX_WALK_SERVICES = 10_000  # pair counts are dense in services
_NEIGHBOURS, _ASSOCIATIONS = 512, 32  # the strongest edges kept for each service, by either score
Scales = list[tuple[Windows, float]]  # whole journeys or windows of T, with their share


class EmbeddedGraph(NamedTuple):
    vectors: np.ndarray
    associations: list[Sparse] | None  # at each scale, where look-up vectors are to be fitted
    losses: list[float]


def embed_graph(scales: Scales, settings: ModelSettings) -> EmbeddedGraph:
    s = settings.services
    wanted = [(pmi, _NEIGHBOURS)] * (s.solver == "factorize")
    wanted += [(association, _ASSOCIATIONS)] * bool(s.lookup_steps)
    edges = [strongest_edges(w.counts, w.weights, wanted) for w, _ in scales] if wanted else []
    associations = [found[-1] for found in edges] if s.lookup_steps else None
    if s.solver != "factorize":
        vectors, losses = _node2vec(scales, settings)
        return EmbeddedGraph(vectors, associations, losses)
    graph = sum(share * found[0] for found, (_, share) in zip(edges, scales, strict=True))
    # Beside a code's identity and text, only the graph's broad structure is wanted.
    rank = settings.dimensions // 2 if s.blend else settings.dimensions
    return EmbeddedGraph(unit_rows(factorize(graph, rank, settings.seed, 0.75)), associations, [])


def _node2vec(scales: Scales, settings: ModelSettings) -> tuple[np.ndarray, list[float]]:
    from me2vec_pipeline.embedding.graphs import skipgram, walks

    s, seed, size = settings.services, settings.seed, scales[0][0].counts.shape[1]
    if s.solver == "walks" and size > MAX_WALK_SERVICES:
        raise UserError(
            f"services.solver=walks takes at most {MAX_WALK_SERVICES:,} services, and there are "
            f"{size:,}. Use factorize or gensim, or raise min_people."
        )
    graph = sum(share * cooccurrence(w.counts, w.weights) for w, share in scales)
    paths = walks.node2vec_walks(graph, s.walks, s.walk_length, s.p, s.q, seed)
    if s.solver == "gensim":
        return skipgram.fit_sequences(
            paths, size, settings.dimensions, s.context, s.negatives, s.passes, seed
        ), []
    pairs = walks.pair_counts(paths, size, s.context)
    return skipgram.fit_pairs(pairs, settings.dimensions, s.negatives, s.passes, seed)
