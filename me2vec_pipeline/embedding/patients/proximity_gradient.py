"""Eq. 4-8 as the paper fits them: Adam on the patients' vectors and the annotation's W and b."""

import math

import numpy as np
import pandas as pd
import torch

from me2vec_pipeline.embedding.graphs.cooccurrence import CONTEXT_POWER
from me2vec_pipeline.embedding.journeys import people_per_column
from me2vec_pipeline.embedding.patients.hybrids import HybridEdges
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.numerics.optimize import Adam, Plateau, reproducible, tensor, to_arrays

Weights = dict[str, np.ndarray]
_CONTEXT_NODES = 512
_PATIENTS_A_SOLVE = 2048


def loss(
    patients: torch.Tensor, means: torch.Tensor, nodes: torch.Tensor, log_weights: torch.Tensor
) -> torch.Tensor:
    """Eq. 8 for each patient, given the weighted mean of their hybrid vectors. `nodes` are the
    hybrid vectors in Eq. 5's denominator, each standing for exp(log_weight) of them."""
    return torch.logsumexp(patients @ nodes.T + log_weights, dim=1) - (patients * means).sum(dim=1)


class _Nodes:
    """Draws of hybrid nodes by frequency, weighted so that their sum estimates that over all."""

    def __init__(self, edges: HybridEdges, keys: np.ndarray, frequency: np.ndarray) -> None:
        self.service, self.doctor = np.divmod(keys, len(edges.doctors.vectors))
        self.edges, self.chance = edges, frequency**CONTEXT_POWER / (frequency**CONTEXT_POWER).sum()
        self.reached = np.cumsum(self.chance)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        if len(self.chance) <= size:
            drawn, log_weights = np.arange(len(self.chance)), np.zeros(len(self.chance))
        else:
            drawn = np.searchsorted(self.reached[:-1], rng.random(size))
            log_weights = -np.log(size * self.chance[drawn])
        sides = (
            self.edges.services.vectors[self.service[drawn]],
            self.edges.doctors.vectors[self.doctor[drawn]],
        )
        return tensor(np.hstack(sides)), tensor(log_weights.astype(np.float32))


@reproducible()
def fit(edges: HybridEdges) -> tuple[Weights, list[float]]:
    settings, journeys = edges.settings, edges.journeys
    s, rng = settings.patients, np.random.default_rng(settings.seed)
    key = journeys.service.astype(np.int64) * len(edges.doctors.vectors) + edges.doctor_row
    node, keys = pd.factorize(key, sort=True)
    graph = journeys.tally(node, len(keys))
    frequency, placed = graph.sum(axis=0).astype(np.float64), journeys.sizes > 0
    # The saved model keeps some nodes, so those must not describe a few people.
    shared = people_per_column(graph, journeys.person) >= settings.min_people
    if not shared.any():
        raise NotEnoughData(
            f"No service and doctor together are shared by {settings.min_people} people."
        )
    nodes, means = _Nodes(edges, keys, frequency), tensor(np.hstack(edges.means())[placed])
    # A batch shares its draws: as many as one patient's edges would get.
    draws = s.negatives * math.ceil(graph.nnz / len(means))

    scale = means.shape[1] ** -0.5
    annotation = tensor(rng.normal(0, scale, (means.shape[1], settings.dimensions)).astype("f4"))
    # Eq. 4's b adds the same to every node's score, so it cancels in Eq. 5 and stays 0.
    optimizer, plateau = Adam([annotation.requires_grad_()]), Plateau(s.learning_rate, 0.25, 5)
    state = means.new_zeros(3, len(means), settings.dimensions)  # vectors and Adam's two moments
    losses = []
    for epoch in range(s.epochs):
        total = 0.0
        for batch in tensor(rng.permutation(len(means))).split(s.batch_size):
            vectors, first, second = (part.index_select(0, batch) for part in state)
            drawn, log_weights = nodes.draw(draws, rng)
            vectors.requires_grad_()
            summed = loss(vectors, means[batch] @ annotation, drawn @ annotation, log_weights).sum()
            to_vectors, to_annotation = torch.autograd.grad(summed, [vectors, annotation])
            optimizer.step([to_annotation], plateau.rate)
            Adam.resume(vectors, first, second, epoch).step([to_vectors], plateau.rate)
            for part, rows in zip(state, (vectors.detach(), first, second), strict=True):
                part.index_copy_(0, batch, rows)
            total += summed.item()
        losses.append(total / len(means))
        plateau.report(losses[-1])

    context, log_weights = _Nodes(edges, keys[shared], frequency[shared]).draw(_CONTEXT_NODES, rng)
    weights = {"annotation": annotation, "nodes": context @ annotation, "log_weights": log_weights}
    return to_arrays(weights), losses


@torch.no_grad()
def embed(edges: HybridEdges, weights: Weights) -> np.ndarray:
    """Given Eq. 4, each patient's problem is convex and their own: the same steps from zero."""
    nodes, log_weights = tensor(weights["nodes"]), tensor(weights["log_weights"])
    solved = []
    for means in tensor(np.hstack(edges.means()) @ weights["annotation"]).split(_PATIENTS_A_SOLVE):
        vectors = torch.zeros_like(means)
        optimizer = Adam([vectors])
        for _ in range(edges.settings.patients.epochs):
            context = torch.addmm(log_weights, vectors, nodes.T).softmax(dim=1)  # Eq. 5
            optimizer.step([context @ nodes - means], edges.settings.patients.learning_rate)
        solved.append(vectors)
    return torch.cat(solved).cpu().numpy() * (edges.journeys.sizes > 0)[:, None]
