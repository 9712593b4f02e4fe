"""The service vectors that people look codes up in.

The vectors that patients are built from spend their dimensions on common codes, and put all rare
ones close together. These start from them, and are moved until each code's nearest neighbours are
the codes that it goes with most, and its relatives.
"""

from functools import reduce
from operator import add

import numpy as np
import scipy.sparse as sp

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.graphs.cooccurrence import top_of_rows
from me2vec_pipeline.embedding.graphs.neighbour_embedding import embed_neighbours
from me2vec_pipeline.numerics.sparse import (
    Sparse,
    column_sizes,
    entry_rows,
    map_row_blocks,
    normalize_rows,
    unit_rows,
    with_data,
)

_RELATIVES = 8
_BROADEST_TOKEN = 300  # codes; one that more share says little, and pairing them all is dear
_PAIRS_A_BLOCK = 4_000_000
_PULL_OF_RELATIVES = 2.0  # a code's siblings then pull about as hard as its strongest association


def fit_lookup_vectors(
    associations: list[Sparse],
    text: Sparse,
    mix: Sparse,
    start: np.ndarray,
    settings: ModelSettings,
) -> np.ndarray:
    """`associations` has a graph for each time scale, and `text` each service's weighed tokens."""
    together = reduce(add, (graph.maximum(graph.T) for graph in associations)).power(2)
    strongest = np.sqrt(np.maximum(together.max(axis=1).toarray(), 1))
    # Sibling codes stand in for one another, so they seldom occur together.
    kin = _relatives(text).power(2)
    kin = with_data(kin, kin.data * strongest[entry_rows(kin)] * strongest[kin.indices])
    graph = together + _PULL_OF_RELATIVES * kin.maximum(kin.T)
    vectors = embed_neighbours(graph, start, settings.services.lookup_steps, settings.seed)
    return unit_rows(mix @ vectors)


def _relatives(text: Sparse) -> Sparse:
    """The cosines between each service's tokens and those of its closest relatives."""
    narrow = normalize_rows(text)[:, np.flatnonzero(column_sizes(text) <= _BROADEST_TOKEN)]
    by_token = narrow.T.tocsr()

    def block(rows: slice) -> Sparse:
        cosines = narrow[rows] @ by_token
        cosines.data[entry_rows(cosines) + rows.start == cosines.indices] = 0
        return top_of_rows(cosines, _RELATIVES)

    pairs = (narrow > 0) @ column_sizes(narrow) + 1
    return sp.vstack(map_row_blocks(block, pairs, 1 + pairs.sum() // _PAIRS_A_BLOCK), format="csr")
