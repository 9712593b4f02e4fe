"""The graph attention network of Eq. 1-3, as functions of a plain dictionary of weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import elu, leaky_relu

from me2vec_pipeline.config import DoctorSettings
from me2vec_pipeline.embedding.edge_ops import Edges
from me2vec_pipeline.embedding.services import PlacedServices
from me2vec_pipeline.graphs.optimize import DEVICE, tensor
from me2vec_pipeline.graphs.sparse import Sparse, multiply, normalize_rows, with_data

SLOPE = 0.2
_EDGES_A_BATCH = 500_000
Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Output:
    vectors: torch.Tensor  # (doctors, heads * width)
    logits: torch.Tensor  # (doctors, specialties)
    attention: torch.Tensor  # (edges, heads)


def initial_weights(
    services: int, inputs: int, outputs: int, specialties: int, settings: DoctorSettings, rng: np.random.Generator
) -> Weights:
    def glorot(*shape: int) -> np.ndarray:
        return rng.normal(0, (2 / (shape[0] + shape[-1])) ** 0.5, shape)

    heads, width = settings.heads, outputs // settings.heads
    weights = {"W": glorot(inputs, heads, width), "a": glorot(2, heads, width)}
    if settings.count_prior:
        # The heads start apart, from "which services at all" to "mostly the frequent ones".
        weights["count_power"] = np.linspace(0, 0.75, heads) if heads > 1 else np.array([0.4])
        weights["rarity_power"] = np.ones(heads)
    if settings.tune_services:
        weights["correction"] = np.zeros((services + 1, heads, width))  # the last row: rare codes
    if settings.classifier == "attention":
        weights |= {"W2": glorot(outputs, heads, specialties), "a2": glorot(2, heads, specialties)}
    else:
        weights |= {"classes": glorot(outputs, specialties), "bias": np.zeros(specialties)}
    return {name: tensor(array.astype(np.float32)).requires_grad_() for name, array in weights.items()}


class Network:
    """Attention over the services of some data, with weights that may come from other data."""

    def __init__(self, weights: Weights, services: PlacedServices) -> None:
        self.weights, self.placed = weights, services
        self.vectors = tensor(services.vectors)
        self.log_rarity = tensor(np.log(np.maximum(services.rarity, 1e-6)))
        rows = len(weights["correction"]) if "correction" in weights else 1
        self.own_row = tensor(services.own_row.astype(np.int64) % rows)

    def __call__(self, counts: Sparse, dropout: float = 0.0, rng: np.random.Generator | None = None) -> Output:
        """`counts` is (doctors, services)."""
        w = self.weights
        if rng is not None and dropout:
            counts = with_data(counts, counts.data * (rng.random(counts.nnz) >= dropout)).copy()
            counts.eliminate_zeros()
        edges = Edges(counts)
        start = tensor(multiply(normalize_rows(counts, 1), self.placed.vectors))
        values = torch.einsum("sp,pkw->skw", self.vectors, w["W"])
        if "correction" in w:
            values = values + w["correction"].index_select(0, self.own_row)
        prior = None
        if "count_power" in w:
            prior = torch.outer(tensor(np.log(counts.data)), w["count_power"])
            prior = prior + torch.outer(self.log_rarity[edges.service], w["rarity_power"])
        mixed, attention = _attend(edges, torch.einsum("dp,pkw->dkw", start, w["W"]), values, w["a"], prior)
        vectors = hidden = elu(mixed).flatten(1)  # Eq. 3
        if rng is not None and dropout:
            hidden = hidden * tensor(rng.random(hidden.shape, np.float32) >= dropout) / (1 - dropout)
        if "W2" not in w:
            return Output(vectors, hidden @ w["classes"] + w["bias"], attention)
        ends = (torch.einsum("np,pkc->nkc", h, w["W2"]) for h in (hidden, elu(values).flatten(1)))
        votes, _ = _attend(edges, next(ends), next(ends), w["a2"], None)
        return Output(vectors, elu(votes.mean(dim=1)), attention)

    @torch.no_grad()
    def apply(self, counts: Sparse) -> tuple[np.ndarray, np.ndarray]:
        """Every doctor's vector and specialty logits, in bounded memory."""
        outputs = [self(counts[rows]) for rows in _batches(counts)]
        vectors, logits = (torch.cat([getattr(o, name) for o in outputs]) for name in ("vectors", "logits"))
        return vectors.cpu().numpy(), logits.cpu().numpy()


def _attend(
    edges: Edges, doctors: torch.Tensor, services: torch.Tensor, a: torch.Tensor, prior: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """One layer's weighted sums and weights, from W d and W s as (nodes, heads, width)."""
    # a . [W d || W s] is a doctor's term plus a service's, so no edge needs a vector of its own.
    by_doctor = (doctors * a[0]).sum(-1).index_select(0, edges.doctor)
    by_service = (services * a[1]).sum(-1).index_select(0, edges.service)
    scores = leaky_relu(by_doctor + by_service, SLOPE)  # Eq. 1
    attention = edges.softmax(scores if prior is None else scores + prior)  # Eq. 2
    return edges.aggregate(services, attention), attention


def _batches(counts: Sparse) -> Iterator[slice]:
    cuts = np.searchsorted(counts.indptr, np.arange(_EDGES_A_BATCH, counts.nnz, _EDGES_A_BATCH))
    starts = np.unique([0, *cuts[cuts < counts.shape[0]]])
    return map(slice, starts, [*starts[1:], None])


def to_arrays(weights: Weights) -> dict[str, np.ndarray]:
    return {name: weight.detach().cpu().numpy().copy() for name, weight in weights.items()}


def from_arrays(arrays: dict[str, np.ndarray]) -> Weights:
    return {name: torch.tensor(array, device=DEVICE) for name, array in arrays.items()}
