"""Training the attention network to tell a doctor's specialty from their services."""

import math

import numpy as np
from scipy.special import log_softmax
from torch.nn.functional import cross_entropy

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors.attention import Network, initial_weights, sizes
from me2vec_pipeline.embedding.doctors.specialty import Classifier, calibrating_temperature
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.numerics.optimize import (
    Adam,
    Plateau,
    cosine_rate,
    from_arrays,
    mean_losses,
    reproducible,
    tensor,
    to_arrays,
)
from me2vec_pipeline.numerics.sparse import Sparse, sample_rows
from me2vec_pipeline.progress import progress

_VALIDATION_SHARE, _MOST_VALIDATION, _LEAST_VALIDATION = 0.1, 3000, 10
_EDGES_A_STEP, _LEAST_BATCH = 40_000, 64  # doctors with many services each get smaller batches
_WEIGHT_DECAY = 0.1
_STOP_RATE = 1e-3  # of the first learning rate


@reproducible()
def fit_classifier(
    counts: Sparse,
    labels: np.ndarray,
    services: PlacedServices,
    outputs: int,
    settings: ModelSettings,
    hold_out: bool = True,
) -> Classifier:
    """From (doctors, services) counts and specialty numbers. With `hold_out`, a random tenth of the
    rows calibrate the probabilities, and choose the epoch under the plateau schedule."""
    s, rng, counts = settings.doctors, np.random.default_rng(settings.seed), services.usable(counts)
    held_out = _hold_out(labels, settings.seed) if hold_out else np.empty(0, int)
    training = np.setdiff1d(np.arange(len(labels)), held_out)
    vocabulary, specialties = int(services.own_row.max()) + 1, int(labels.max()) + 1
    weights = initial_weights(vocabulary, services.vectors.shape[1], outputs, specialties, s, rng)
    typical = np.append(
        np.log(counts.data).sum() / max(counts.nnz, 1), sizes(counts).mean(axis=0)
    ).astype(np.float32)
    network, plateau = Network(weights, typical, services), Plateau(s.learning_rate, 0.2, 3)
    is_cosine = s.schedule == "cosine"
    optimizer = Adam(weights.values(), _WEIGHT_DECAY * is_cosine)
    batches = math.ceil(len(training) / s.batch_size)
    if is_cosine:
        batches = max(batches, min(counts.nnz // _EDGES_A_STEP, len(training) // _LEAST_BATCH))
    steps = min(s.max_steps, s.epochs * batches)
    step_losses, best = [], to_arrays(weights)
    for step in progress(range(steps), "Learning specialties"):
        if step % batches == 0:
            epoch = np.array_split(rng.permutation(training), batches)
        rows = epoch[step % batches]
        logits = network(counts[rows], s.dropout, rng).logits
        loss = cross_entropy(logits, tensor(labels[rows].astype(np.int64)))
        optimizer.descend(
            loss, cosine_rate(s.learning_rate, step, steps) if is_cosine else plateau.rate
        )
        step_losses.append(loss.item())
        if not is_cosine and ((step + 1) % batches == 0 or step + 1 == steps):
            judged = held_out if len(held_out) else training
            judged_loss = _log_loss(network.apply(counts[judged])[1], labels[judged])
            if judged_loss < plateau.best:
                best = to_arrays(weights)
            plateau.report(judged_loss)
            if plateau.rate <= _STOP_RATE * s.learning_rate:
                break
    network = Network(weights if is_cosine else from_arrays(best), typical, services)
    return Classifier(
        to_arrays(network.weights),
        typical.tolist(),
        calibrating_temperature(network.apply(counts[held_out])[1], labels[held_out]),
        mean_losses(step_losses, batches),
    )


def _log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    return float(-log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean())


def _hold_out(labels: np.ndarray, seed: int) -> np.ndarray:
    """Never a specialty's first example, so that each is still trained on."""
    spare = np.setdiff1d(np.arange(len(labels)), np.unique(labels, return_index=True)[1])
    size = min(int(_VALIDATION_SHARE * len(spare)), _MOST_VALIDATION)
    return spare[sample_rows(len(spare), size if size >= _LEAST_VALIDATION else 0, seed)]
