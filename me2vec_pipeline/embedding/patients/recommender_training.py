"""Fitting the recommender's bilinear form."""

import numpy as np
import torch

from me2vec_pipeline.numerics.optimize import (
    Adam,
    cosine_rate,
    reproducible,
    tensor,
    to_arrays,
    trainable,
)
from me2vec_pipeline.numerics.sparse import Sparse, sample_rows

_STEPS, _EPOCHS, _BATCH, _NEGATIVES = 200, 25, 512, 1024
_LEARNING_RATE, _WEIGHT_DECAY = 0.03, 0.1


@reproducible()
def train(
    described: np.ndarray, target: np.ndarray, seen: Sparse, keys: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """A softmax over the held-out doctor and negative samples, whom the patient has not seen."""
    rng, dimensions = np.random.default_rng(seed), keys.shape[1] - 1
    start = {
        # From the start, a doctor is wanted who is like the patient's other doctors.
        "form": 3 * np.eye(2 * dimensions, dimensions, -dimensions),
        "bias": np.zeros(dimensions),
        "popularity": np.ones(1),
    }
    w = trainable(start)
    optimizer = Adam(w.values(), _WEIGHT_DECAY)
    steps = min(_STEPS, 5 + _EPOCHS * len(target) // _BATCH)
    for step in range(steps):
        batch = rng.integers(len(target), size=_BATCH)
        negatives = sample_rows(len(keys), _NEGATIVES, seed + step)
        wanted = tensor(described[batch]) @ w["form"] + w["bias"]
        queries = torch.cat([wanted, w["popularity"].expand(_BATCH, 1)], dim=1)
        right = (queries * tensor(keys[target[batch]])).sum(dim=1, keepdim=True)
        wrong = (queries @ tensor(keys[negatives]).T).masked_fill(
            tensor(seen[batch][:, negatives].toarray() > 0), -1e9
        )
        loss = (torch.cat([right, wrong], dim=1).logsumexp(dim=1) - right[:, 0]).mean()
        optimizer.descend(loss, cosine_rate(_LEARNING_RATE, step, steps))
    return to_arrays(w)
