"""Training one hidden layer to predict many yes-or-no targets.

Each target is scored alone with a logistic loss, as negative sampling scores Eq. 5, so the
predicted log odds also say how ill a patient is.

It runs on the CPU everywhere: the steps are few and small, and a seed then fixes the result.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from scipy.special import logit
from torch.nn import functional

from me2vec_pipeline.numerics.optimize import Adam, mean_losses
from me2vec_pipeline.numerics.sparse import Sparse
from me2vec_pipeline.numerics.threads import one_thread
from me2vec_pipeline.prefetch import prefetched
from me2vec_pipeline.progress import progress

BATCH = 512
EMBEDDING_RATE, DENSE_RATE = 0.02, 0.004
_STEPS_A_LOSS = 10


class Batch(NamedTuple):
    features: Sparse
    amounts: np.ndarray
    targets: np.ndarray
    counted: np.ndarray  # 1 for the targets that the loss counts


class Plan(NamedTuple):
    title: str
    width: int
    bottleneck: int
    steps: int
    batch_size: int


class Network(NamedTuple):
    """Its hidden layer is relu(features @ embeddings + amounts @ of_amounts + bias)."""

    embeddings: np.ndarray
    of_amounts: np.ndarray
    bias: np.ndarray
    to_log_odds: np.ndarray  # from the hidden layer, to a rotation of them
    losses: list[float]


def _product(matrix: Sparse, dense: torch.Tensor) -> torch.Tensor:
    columns, starts, values = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    return functional.embedding_bag(
        columns, dense, starts, mode="sum", per_sample_weights=values, include_last_offset=True
    )


@one_thread()
def train(
    draw: Callable[[int, np.random.Generator], Batch], plan: Plan, rng: np.random.Generator
) -> Network:
    title, width, bottleneck, steps, size = plan
    # One batch sets the inputs' scales, and starts each target at its frequency.
    features, amounts, targets, counted = draw(4 * BATCH, rng)
    length = max(float(sp.linalg.norm(features, axis=1).mean()), 1e-6)
    centre, spread = amounts.mean(axis=0), amounts.std(axis=0) + np.float32(0.1)
    start = [
        rng.normal(0, 0.1, (features.shape[1], width)),
        rng.normal(0, 0.15, (len(centre), width)),
        np.zeros(width),
        logit(((targets * counted).sum(axis=0) + 0.5) / (counted.sum(axis=0) + 1)),
        rng.normal(0, width**-0.5, (width, bottleneck)),
        rng.normal(0, 0.3 * bottleneck**-0.5, (bottleneck, targets.shape[1])),
    ]
    embeddings, *others = (torch.from_numpy(array.astype(np.float32)) for array in start)
    to_hidden, bias, intercepts, narrow, widen = (weight.requires_grad_() for weight in others)
    fast, slow = Adam([embeddings, to_hidden, bias, intercepts]), Adam([narrow, widen])

    losses = []
    batches = prefetched(draw(size, rng) for _ in range(steps))
    for step, (features, amounts, targets, counted) in enumerate(progress(batches, title, steps)):
        features.data /= length
        # The embeddings' gradient is the transposed product, which spares autograd's sorting.
        summed = _product(features, embeddings).requires_grad_()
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
        fast.step([_product(features.T.tocsr(), to_summed), *gradients[:3]], rate * EMBEDDING_RATE)
        slow.step(gradients[3:], rate * DENSE_RATE)
        losses.append(loss.item() / size)

    of_amounts, offset, _, first, second = (weight.detach().numpy() for weight in others)
    return Network(
        embeddings.numpy() / np.float32(length),
        of_amounts / spread[:, None],
        offset - (centre / spread) @ of_amounts,
        first @ np.linalg.qr(second.T)[1].T,
        mean_losses(losses, _STEPS_A_LOSS),
    )
