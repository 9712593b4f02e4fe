"""How much the rivals that use skip-gram train."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from me2vec_pipeline.embedding.graphs.skipgram import fit_sequences
from me2vec_pipeline.evaluation.baselines.method import Method
from me2vec_pipeline.numerics.sparse import unit_rows

WALKS, NEGATIVES = 10, 10
_QUICK_NEGATIVES = 5


class SkipGram(NamedTuple):
    context: int
    passes: int
    first_rate: float


# On a dense graph, a short training needs large steps to get past the nodes' frequencies.
QUICK_ON_DENSE_GRAPH = SkipGram(context=3, passes=2, first_rate=0.1)
THOROUGH = SkipGram(context=10, passes=3, first_rate=0.025)


def walk_length(method: Method) -> int:
    return 80 if method.thorough else 30


def embed_walks(method: Method, walks: np.ndarray, nodes: int, quick: SkipGram) -> np.ndarray:
    shuffled = np.random.default_rng(method.settings.seed).permutation(walks)
    return embed_sentences(method, shuffled, nodes, THOROUGH if method.thorough else quick)


def embed_sentences(
    method: Method, sentences: Sequence[np.ndarray] | np.ndarray, nodes: int, recipe: SkipGram
) -> np.ndarray:
    s, negatives = method.settings, NEGATIVES if method.thorough else _QUICK_NEGATIVES
    context, passes, rate = recipe
    return unit_rows(
        fit_sequences(
            sentences, nodes, s.dimensions, context, negatives, passes, s.seed, first_rate=rate
        )
    )
