"""Patient-doctor edges that are hidden from a fit, to be predicted."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.numerics.sparse import Sparse, binary


@dataclass(frozen=True)
class HiddenEdges:
    patient: np.ndarray
    doctor: np.ndarray
    negative: np.ndarray  # each edge's negative sample: a doctor whom its patient never saw
    rest: Journeys  # without any event of a hidden edge


def hide_edges(journeys: Journeys, share: float, most: int, seed: int) -> HiddenEdges:
    """Hide `share` of the edges that can be predicted, never splitting a component of the graph."""
    rng = np.random.default_rng(seed)
    edges = binary(journeys.doctor_counts)
    optional = journeys.optional_edges()
    patients, doctors = edges.shape
    # A random spanning forest stays. It prefers the edges that could not be hidden anyway.
    costs = (edges + optional).sorted_indices().astype(np.float64)
    costs.data += rng.random(costs.nnz) / 2
    graph = sp.block_array([[None, costs], [Sparse((doctors, patients)), None]], format="csr")
    forest = Sparse(minimum_spanning_tree(graph))
    kept = binary((forest + forest.T).tocsr()[:patients, patients:])
    free = (optional - optional * kept).sorted_indices().tocoo()
    usable = np.flatnonzero(np.diff(edges.indptr)[free.row] < doctors)
    size = min(round(share * optional.nnz), most, len(usable))
    chosen = np.sort(rng.choice(usable, size, replace=False))
    patient, doctor = free.row[chosen], free.col[chosen]
    return HiddenEdges(
        patient,
        doctor,
        _draw_negatives(edges, patient, rng),
        journeys.without_edges(patient, doctor),
    )


def _draw_negatives(edges: Sparse, patient: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each patient, a random doctor without an edge to them."""
    negative, again = np.empty(len(patient), int), np.arange(len(patient))
    while len(again):
        negative[again] = rng.integers(edges.shape[1], size=len(again))
        again = again[edges[patient[again], negative[again]] > 0]
    return negative
