"""Training the attention network to tell a doctor's specialty from their services."""

import math
from dataclasses import replace

import numpy as np
from torch.nn.functional import cross_entropy

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors.attention import Network, initial_weights, sizes, to_arrays
from me2vec_pipeline.embedding.doctors.specialty import Classifier, best_temperature, log_loss
from me2vec_pipeline.embedding.graphs.optimize import Adam, Plateau, cosine_rate, tensor
from me2vec_pipeline.embedding.graphs.sparse import Sparse, sample_rows
from me2vec_pipeline.embedding.graphs.threads import one_thread
from me2vec_pipeline.embedding.services.placement import PlacedServices

_VALIDATION_SHARE, _MOST_VALIDATION, _LEAST_VALIDATION = 0.1, 3000, 10
_WEIGHT_DECAY = 0.1
_STOP_RATE = 1e-3  # of the first learning rate


@one_thread()
def fit_classifier(
    counts: Sparse,
    labels: np.ndarray,
    services: PlacedServices,
    outputs: int,
    settings: ModelSettings,
    held_out: np.ndarray | None = None,
) -> Classifier:
    """From (doctors, services) counts and specialty numbers. The `held_out` rows, by default a
    random tenth, choose the epoch under the plateau schedule, and calibrate the probabilities."""
    s, rng, counts = settings.doctors, np.random.default_rng(settings.seed), services.usable(counts)
    if held_out is None:
        held_out = _hold_out(labels, settings.seed)
    training = np.setdiff1d(np.arange(len(labels)), held_out)
    judged = held_out if len(held_out) else training
    vocabulary, specialties = int(services.own_row.max()) + 1, int(labels.max()) + 1
    weights = initial_weights(vocabulary, services.vectors.shape[1], outputs, specialties, s, rng)
    typical = np.append(
        np.log(counts.data).sum() / max(counts.nnz, 1), sizes(counts).mean(axis=0)
    ).astype(np.float32)
    network, plateau = Network(weights, typical, services), Plateau(s.learning_rate, 0.2, 3)
    optimizer = Adam(weights.values(), _WEIGHT_DECAY if s.schedule == "cosine" else 0.0)
    batches = math.ceil(len(training) / s.batch_size)
    steps, step = min(s.max_steps, s.epochs * batches), 0
    losses: list[float] = []
    best = to_arrays(weights)
    while step < steps and plateau.rate > _STOP_RATE * s.learning_rate:
        epoch = []
        for rows in np.array_split(rng.permutation(training), batches)[: steps - step]:
            logits = network(counts[rows], s.dropout, rng).logits
            loss = cross_entropy(logits, tensor(labels[rows].astype(np.int64)))
            rate = (
                plateau.rate
                if s.schedule == "plateau"
                else cosine_rate(s.learning_rate, step, steps)
            )
            optimizer.descend(loss, rate)
            epoch.append(loss.item())
            step += 1
        losses.append(float(np.mean(epoch)))
        if s.schedule == "plateau":
            held_out_loss = log_loss(network.apply(counts[judged])[1], labels[judged])
            if held_out_loss < plateau.best:
                best = to_arrays(weights)
            plateau.report(held_out_loss)
    raw = Classifier(
        best if s.schedule == "plateau" else to_arrays(weights), typical.tolist(), 1.0, losses
    )
    if not len(held_out):
        return raw
    probabilities = raw.apply(counts[held_out], services)[1]
    return replace(
        raw, temperature=best_temperature(np.log(probabilities + 1e-30), labels[held_out])
    )


def _hold_out(labels: np.ndarray, seed: int) -> np.ndarray:
    """Never a specialty's first example, so that each is still trained on."""
    spare = np.setdiff1d(np.arange(len(labels)), np.unique(labels, return_index=True)[1])
    size = min(int(_VALIDATION_SHARE * len(spare)), _MOST_VALIDATION)
    return spare[sample_rows(len(spare), size if size >= _LEAST_VALIDATION else 0, seed)]
