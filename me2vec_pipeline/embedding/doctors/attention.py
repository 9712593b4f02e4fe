"""The graph attention network of Eq. 1-3, as functions of a plain dictionary of weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import elu, embedding_bag, leaky_relu

from me2vec_pipeline.config import DoctorSettings
from me2vec_pipeline.embedding.doctors.edge_ops import Edges
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.numerics.optimize import reproducible, tensor, trainable
from me2vec_pipeline.numerics.sparse import Sparse, normalize_rows, pruned, with_data

SLOPE = 0.2
_VOTE_SCALE = 3.0  # lets the direct votes learn as fast as the layers do
_EDGES_A_BATCH = 500_000
Weights = dict[str, torch.Tensor]


class Output(NamedTuple):
    vectors: torch.Tensor  # (doctors, heads * width)
    logits: torch.Tensor  # (doctors, specialties)
    attention: torch.Tensor  # (edges, heads)


def initial_weights(
    services: int,
    inputs: int,
    outputs: int,
    specialties: int,
    settings: DoctorSettings,
    rng: np.random.Generator,
) -> Weights:
    def glorot(*shape: int) -> np.ndarray:
        return rng.normal(0, (2 / (shape[0] + shape[-1])) ** 0.5, shape)

    heads, width = settings.heads, outputs // settings.heads
    weights = {"W": glorot(inputs, heads, width), "a": glorot(2, heads, width)}
    if settings.count_prior:
        # The heads start apart, from "which services at all" to "mostly the frequent ones".
        weights["count_power"] = np.linspace(0, 0.75, heads)
        weights["idf_power"] = np.ones(heads)
        weights["breadth_power"] = np.linspace(0.2, 0.6, heads)
        weights["size"] = np.zeros((3, heads, width))
    if settings.count_values:
        weights["W_count"] = 0.3 * glorot(inputs, heads, width)
    if settings.classifier == "attention":
        weights |= {"W2": glorot(outputs, heads, specialties), "a2": glorot(2, heads, specialties)}
    else:
        weights |= {
            "hidden": glorot(outputs, outputs),
            "classes": glorot(outputs, specialties),
            "votes": np.zeros((services + 1, specialties)),  # the last row: rare codes
            "bias": np.zeros(specialties),
        }
    return trainable(weights)


class Network:
    """Attention over the services of some data, with weights that may come from other data.

    `typical` holds the training doctors' mean log count, then their mean `sizes`.
    """

    def __init__(self, weights: Weights, typical: np.ndarray, services: PlacedServices) -> None:
        self.weights, self.typical, self.placed = weights, typical, services
        self.own_row = services.own_row.astype(np.int64)

    def __call__(
        self, counts: Sparse, dropout: float = 0.0, rng: np.random.Generator | None = None
    ) -> Output:
        """`counts` is (doctors, services). Dropout needs `rng`."""
        w = self.weights
        if rng is not None and dropout:
            counts = pruned(counts, counts.data * (rng.random(counts.nnz) >= dropout))
        # Only the services of this batch are transformed, however large the vocabulary.
        present = np.zeros(counts.shape[1], bool)
        present[counts.indices] = True
        used = np.flatnonzero(present)
        counts = Sparse(
            (counts.data, (np.cumsum(present) - 1)[counts.indices], counts.indptr),
            (counts.shape[0], len(used)),
        )
        edges = Edges(counts)
        services = self.placed.vectors[used]
        idf = self.placed.idf[used][counts.indices]
        log_counts, inputs = np.log(counts.data), tensor(services)

        start = tensor(normalize_rows(counts, 1) @ services)
        values = _transform(inputs, w["W"])
        prior = None
        if "count_power" in w:
            prior = torch.outer(tensor(log_counts), w["count_power"]) + torch.outer(
                tensor(np.log(idf)), w["idf_power"]
            )
        mixed, attention = _attend(edges, _transform(start, w["W"]), values, w["a"], prior)
        if "W_count" in w:
            unusual = tensor(log_counts - self.typical[0])[:, None]
            # Summed first, as a batch has far fewer doctors to transform than services.
            summed = edges.aggregate(inputs, attention * unusual)
            mixed = mixed + torch.einsum("dhi,ihw->dhw", summed, w["W_count"])
        if "size" in w:
            # A softmax forgets how much a doctor did, and how many different things.
            size = sizes(counts)
            breadth = torch.outer(tensor(size[:, 0]), w["breadth_power"]).exp()
            mixed = mixed * breadth[..., None] + _transform(
                tensor(size - self.typical[1:]), w["size"]
            )
        vectors = hidden = elu(mixed).flatten(1)  # Eq. 3

        if rng is not None and dropout:
            hidden = (
                hidden * tensor(rng.random(hidden.shape, np.float32) >= dropout) / (1 - dropout)
            )
        if "W2" in w:
            second = _transform(hidden, w["W2"]), _transform(elu(values).flatten(1), w["W2"])
            logits = elu(_attend(edges, *second, w["a2"], None)[0].mean(dim=1))
            return Output(vectors, logits, attention)
        share = normalize_rows(with_data(counts, (1 + log_counts.clip(0)) * idf)).data
        votes = embedding_bag(
            edges.service,
            w["votes"].index_select(0, tensor(self.own_row[used] % len(w["votes"]))),
            edges.offsets,
            mode="sum",
            per_sample_weights=tensor(_VOTE_SCALE * share),
        )
        logits = (hidden + (hidden @ w["hidden"]).relu()) @ w["classes"] + w["bias"] + votes
        return Output(vectors, logits, attention)

    @torch.no_grad()
    @reproducible()
    def apply(self, counts: Sparse) -> tuple[np.ndarray, np.ndarray]:
        """Every doctor's vector and specialty logits, in bounded memory."""
        found = (self(self.placed.usable(counts[rows]))[:2] for rows in _batches(counts))
        vectors, logits = zip(*found, strict=True)
        return torch.cat(vectors).cpu().numpy(), torch.cat(logits).cpu().numpy()


def sizes(counts: Sparse) -> np.ndarray:
    """(doctors, 3) logs of the number of services, and (halved) of their total and largest count."""
    largest = np.zeros(counts.shape[0], np.float32)
    filled = np.diff(counts.indptr) > 0
    largest[filled] = np.maximum.reduceat(counts.data, counts.indptr[:-1][filled])
    breadth = np.log(np.maximum(np.diff(counts.indptr), 1))
    return np.column_stack(
        [breadth, np.log1p(counts.sum(axis=1)) / 2, np.log1p(largest) / 2]
    ).astype(np.float32)


def _transform(inputs: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """(n, inputs) times (inputs, heads, width)."""
    return (inputs @ weight.flatten(1)).unflatten(1, weight.shape[1:])


def _attend(
    edges: Edges,
    doctors: torch.Tensor,
    services: torch.Tensor,
    a: torch.Tensor,
    prior: torch.Tensor | None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """One layer's weighted sums and weights, from W d and W s as (nodes, heads, width)."""
    # a . [W d || W s] is a doctor's term plus a service's, so no edge needs a vector of its own.
    by_doctor, by_service = (
        (nodes.flatten(1) @ torch.block_diag(*half).T).index_select(0, end)
        for nodes, half, end in ((doctors, a[0], edges.doctor), (services, a[1], edges.service))
    )
    scores = leaky_relu(by_doctor + by_service, SLOPE)  # Eq. 1
    attention = edges.softmax(scores if prior is None else scores + prior)  # Eq. 2
    return edges.aggregate(services, attention), attention


def _batches(counts: Sparse) -> Iterator[slice]:
    cuts = np.searchsorted(counts.indptr, np.arange(_EDGES_A_BATCH, counts.nnz, _EDGES_A_BATCH))
    starts = np.unique([0, *cuts[cuts < counts.shape[0]]])
    return map(slice, starts, [*starts[1:], None])
