"""Training the encoder on Eq. 8's task, to predict a patient's nodes, with part of them hidden.

An example is a journey, whole or cut short at a random time, with a share of its nodes masked. The
encoder must tell which categories of service and which specialties were masked or came after the
cut. Each is scored alone with a logistic loss, as negative sampling scores Eq. 5, so the predicted
log odds also say how ill a patient is. Those that the encoder can see are left out of the loss.

It runs on the CPU everywhere: the steps are few and small, and a seed then fixes the result.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from scipy.special import logit
from torch.nn import functional

from me2vec_pipeline.embedding.doctors.placement import DoctorStage
from me2vec_pipeline.embedding.journeys import people_per_column
from me2vec_pipeline.embedding.patients.hybrids import HybridEdges, Nodes
from me2vec_pipeline.embedding.patients.proximity_closed import Weights
from me2vec_pipeline.embedding.services.tokens import SYSTEM
from me2vec_pipeline.numerics.optimize import Adam, mean_losses
from me2vec_pipeline.numerics.sparse import (
    Sparse,
    binary,
    commonest,
    count_pairs,
    entry_rows,
    normalize_rows,
    with_data,
)
from me2vec_pipeline.numerics.threads import one_thread
from me2vec_pipeline.progress import progress

MOST_FEATURES, MOST_SYSTEMS, MOST_TARGETS = 4096, 8, 384
MOST_HIDDEN, BOTTLENECK = 512, 64
BATCH, MOST_EPOCHS = 512, 20  # more passes over a few thousand people learn them by heart
MASKED_SHARE = 0.55
EMBEDDING_RATE, DENSE_RATE = 0.02, 0.004
CUT_JOURNEYS, MOST_CUTS = 20_000, 6  # small data is cut several times, at different places
_MASK_DRAWS = 256  # for each example; categories this far apart in their order share a draw
_STEPS_A_LOSS = 10


class Batch(NamedTuple):
    features: Sparse  # of what is visible
    amounts: np.ndarray
    targets: np.ndarray
    counted: np.ndarray  # 1 for the targets that are not visible


@dataclass(frozen=True)
class Examples:
    weights: Sparse  # (examples, nodes)
    events: Sparse  # the same entries' numbers of events
    whole: Sparse  # (journeys, targets): what each journey has before and after any cut
    journey: np.ndarray  # each example's
    features: Sparse  # (nodes, features)
    systems: np.ndarray  # (nodes, code systems)
    targets: Sparse  # (nodes, targets)
    category: np.ndarray  # nodes of one category are masked together

    def batch(self, size: int, rng: np.random.Generator) -> Batch:
        rows = rng.integers(len(self.journey), size=size)
        weights, events = self.weights[rows], self.events[rows].data
        masked = rng.random((size, _MASK_DRAWS), np.float32) < MASKED_SHARE
        visible = ~masked[entry_rows(weights), self.category[weights.indices] % _MASK_DRAWS]
        weights.data *= visible
        weights.eliminate_zeros()
        return Batch(
            normalize_rows(weights) @ self.features,
            Nodes(weights, events[visible]).amounts(self.systems),
            self.whole[self.journey[rows]].toarray(),
            ((weights @ self.targets).toarray() == 0).astype(np.float32),
        )


def doctor_features(doctors: DoctorStage) -> Sparse:
    """(doctor rows, doctor rows): each doctor's specialty, or else the doctor. Nobody has none."""
    specialty = pd.Index(doctors.specialties, dtype="str").get_indexer(doctors.doctors.specialty)
    rows = np.arange(doctors.nobody)
    columns = rows.copy()
    columns[np.flatnonzero(specialty >= 0)] = len(specialty) + specialty[specialty >= 0]
    return count_pairs(rows, columns, (len(doctors.vectors),) * 2)


def _shared(nodes: Sparse, columns: Sparse, edges: HybridEdges, most: int) -> np.ndarray:
    """The columns that most people have, and never one of fewer than `min_people`."""
    people = people_per_column(nodes @ columns, edges.journeys.person)
    return commonest(people, most, edges.settings.min_people)


def cut_short(edges: HybridEdges, rng: np.random.Generator) -> HybridEdges:
    """Each journey up to a random time in the middle half of its span."""
    journeys = edges.journeys
    sizes, ends = journeys.sizes[journeys.sizes > 0], journeys.offsets[1:][journeys.sizes > 0]
    first, last = journeys.time[ends - sizes], journeys.time[ends - 1]
    cut = first + (rng.uniform(0.25, 0.75, len(sizes)) * (last - first)).astype(np.int64)
    return edges.keep_events(journeys.time <= np.repeat(cut, sizes))


def examples_of(edges: HybridEdges, rng: np.random.Generator) -> tuple[Examples, Weights]:
    """The examples, and which embedding each feature and doctor has: -1 for none."""
    placed = np.flatnonzero(edges.journeys.sizes)
    cuts = min(-(-CUT_JOURNEYS // len(placed)), MOST_CUTS)
    views = [Nodes.of(edges), *(Nodes.of(cut_short(edges, rng)) for _ in range(cuts))]
    views += views[:1] * (cuts - 1)
    nodes, of_doctors = binary(views[0].weights), doctor_features(edges.doctors)
    features = sp.block_diag([edges.services.features, of_doctors], "csr")
    categories = sp.block_diag([normalize_rows(edges.services.category, 1), of_doctors], "csr")
    used = _shared(nodes, features, edges, MOST_FEATURES)
    is_system = np.isin(used, np.flatnonzero(edges.services.feature_kinds == SYSTEM))
    systems = np.flatnonzero(is_system)[:MOST_SYSTEMS]
    targets = categories[:, _shared(nodes, categories, edges, MOST_TARGETS)]
    whole = nodes @ targets
    has_category = np.diff(categories.indptr) > 0
    examples = Examples(
        sp.vstack([view.weights[placed] for view in views], "csr"),
        sp.vstack([with_data(view.weights, view.events)[placed] for view in views], "csr"),
        with_data(whole, np.minimum(whole.data, 1)),
        np.tile(placed, len(views)),
        features[:, used],
        features[:, used[systems]].toarray(),
        targets,
        np.where(has_category, categories.argmax(axis=1), np.arange(len(has_category))),
    )
    embedding_of = np.full(features.shape[1], -1, np.int32)
    embedding_of[used] = np.arange(len(used))
    of_feature, of_doctor = np.split(embedding_of, [edges.services.features.shape[1]])
    return examples, {
        "embedding_of_feature": of_feature,
        "embedding_of_doctor": np.append(of_doctor[of_doctors.indices], np.int32(-1)),
        "systems": systems,
    }


def times(matrix: Sparse, dense: torch.Tensor) -> torch.Tensor:
    columns, starts, values = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    return functional.embedding_bag(
        columns, dense, starts, mode="sum", per_sample_weights=values, include_last_offset=True
    )


@one_thread()
def train(edges: HybridEdges) -> tuple[Weights, np.ndarray, list[float]]:
    """The hidden layer's weights; a matrix that takes it to a rotation of the log odds; the losses."""
    settings, rng = edges.settings, np.random.default_rng(edges.settings.seed)
    examples, columns = examples_of(edges, rng)
    journeys = int(np.count_nonzero(edges.journeys.sizes))
    width = min(4 * settings.dimensions, MOST_HIDDEN)
    size = min(BATCH, journeys)
    steps = min(settings.patients.encoder_steps, MOST_EPOCHS * journeys // size)

    # One batch sets the inputs' scales, and starts each target at its frequency.
    features, amounts, targets, counted = examples.batch(4 * BATCH, rng)
    length = max(float(sp.linalg.norm(features, axis=1).mean()), 1e-6)
    centre, spread = amounts.mean(axis=0), amounts.std(axis=0) + np.float32(0.1)
    start = [
        rng.normal(0, 0.1, (features.shape[1], width)),
        rng.normal(0, 0.15, (len(centre), width)),
        np.zeros(width),
        logit(((targets * counted).sum(axis=0) + 0.5) / (counted.sum(axis=0) + 1)),
        rng.normal(0, width**-0.5, (width, BOTTLENECK)),
        rng.normal(0, 0.3 * BOTTLENECK**-0.5, (BOTTLENECK, targets.shape[1])),
    ]
    embeddings, *others = (torch.from_numpy(array.astype(np.float32)) for array in start)
    to_hidden, bias, intercepts, narrow, widen = (weight.requires_grad_() for weight in others)
    fast, slow = Adam([embeddings, to_hidden, bias, intercepts]), Adam([narrow, widen])

    losses = []
    for step in progress(range(steps), "Training the patient encoder"):
        features, amounts, targets, counted = examples.batch(size, rng)
        features.data /= length
        # The embeddings' gradient is the transposed product, which spares autograd's sorting.
        summed = times(features, embeddings).requires_grad_()
        scaled = torch.from_numpy((amounts - centre) / spread)
        hidden = torch.addmm(summed + bias, scaled, to_hidden).relu()
        loss = functional.binary_cross_entropy_with_logits(
            torch.addmm(intercepts, hidden @ narrow, widen),
            torch.from_numpy(targets),
            torch.from_numpy(counted),
            reduction="sum",
        )
        to_summed, *gradients = torch.autograd.grad(loss / size, [summed, *others])
        rate = min((step + 1) / (0.05 * steps), 1, (steps - step) / (0.6 * steps))
        fast.step([times(features.T.tocsr(), to_summed), *gradients[:3]], rate * EMBEDDING_RATE)
        slow.step(gradients[3:], rate * DENSE_RATE)
        losses.append(loss.item() / size)

    of_amounts, offset, _, first, second = (weight.detach().numpy() for weight in others)
    weights = columns | {
        "embeddings": embeddings.numpy() / np.float32(length),
        "amounts": of_amounts / spread[:, None],
        "bias": offset - (centre / spread) @ of_amounts,
    }
    return weights, first @ np.linalg.qr(second.T)[1].T, mean_losses(losses, _STEPS_A_LOSS)
