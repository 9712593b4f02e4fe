"""The paper's recurrent model, with its input layer started from given service vectors."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.evaluation.metrics import ranking
from me2vec_pipeline.numerics.optimize import DEVICE, Adam, reproducible, tensor
from me2vec_pipeline.numerics.sparse import unit_rows

_BATCH, _DROPOUT, _CLIP = 64, 0.5, 0.25


@dataclass(frozen=True)
class Recipe:
    hidden: int
    length: int  # the latest events that are kept
    epochs: int
    learning_rate: float
    least_steps: int = 0  # small data gets more epochs


PAPER = Recipe(hidden=256, length=400, epochs=20, learning_rate=1e-4)
QUICK = Recipe(hidden=64, length=100, epochs=5, learning_rate=2e-3, least_steps=125)


class Recurrent(nn.Module):
    def __init__(self, services: np.ndarray, hidden: int) -> None:
        super().__init__()
        # Every start gets the scale of torch's random one, so that only its directions differ.
        start = unit_rows(services) * services.shape[1] ** 0.5
        self.services = nn.Embedding.from_pretrained(
            torch.tensor(start, dtype=torch.float32), freeze=False
        )
        self.lstm = nn.LSTM(services.shape[1], hidden, 2, batch_first=True, dropout=_DROPOUT)
        self.head = nn.Sequential(
            nn.Linear(hidden, hidden // 2),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(hidden // 2, 1),
        )

    def forward(self, sequences: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
        """Padding follows the events and is left out of the maximum, so it changes nothing."""
        self.lstm.flatten_parameters()  # copying the best model scatters them, which slows cuDNN
        states, _ = self.lstm(self.services(sequences))
        return self.head(states.masked_fill(~real[..., None], -1.0).amax(dim=1))[:, 0]


def _batches(
    journeys: Journeys, rows: np.ndarray, length: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, torch.Tensor, torch.Tensor]]:
    """Buckets of journeys of about one length, so that there is next to no padding."""
    sizes = np.minimum(journeys.sizes, length)
    ordered = rows[np.argsort(sizes[rows] * rng.uniform(0.9, 1.1, len(rows)))]
    batches = []
    for bucket in np.array_split(ordered, -(-len(rows) // _BATCH)):
        steps = np.arange(sizes[bucket].max())
        real = steps < sizes[bucket, None]
        events = np.where(real, (journeys.offsets[bucket + 1] - sizes[bucket])[:, None] + steps, 0)
        batches.append((bucket, tensor(journeys.service[events].astype(np.int64)), tensor(real)))
    return [batches[number] for number in rng.permutation(len(batches))]


@reproducible()  # with several threads, the order of sums and so the scores depend on the cores
def train_and_score(
    services: np.ndarray,
    journeys: Journeys,
    labels: np.ndarray,
    splits: tuple[np.ndarray, np.ndarray, np.ndarray],
    recipe: Recipe,
    seed: int,
) -> np.ndarray:
    """The test rows' risks, from the epoch with the best validation PR-AUC."""
    train, validation, test = splits
    rng = np.random.default_rng(seed)

    @torch.no_grad()
    def risks(model: Recurrent, rows: np.ndarray) -> np.ndarray:
        model.eval()
        found = np.zeros(len(journeys))
        for bucket, *inputs in _batches(journeys, rows, recipe.length, rng):
            found[bucket] = model(*inputs).sigmoid().cpu().numpy()
        return found[rows]

    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = best = Recurrent(services, recipe.hidden).to(DEVICE)
        optimizer, best_score = Adam(model.parameters()), -1.0
        for _ in range(max(recipe.epochs, recipe.least_steps // -(-len(train) // _BATCH))):
            model.train()
            for bucket, *inputs in _batches(journeys, train, recipe.length, rng):
                loss = nn.functional.binary_cross_entropy_with_logits(
                    model(*inputs), tensor(labels[bucket].astype(np.float32))
                )
                gradients = torch.autograd.grad(loss, optimizer.parameters)
                shrink = (_CLIP / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1)
                optimizer.step([gradient * shrink for gradient in gradients], recipe.learning_rate)
            with np.errstate(invalid="ignore"):
                score = ranking(labels[validation], risks(model, validation))["pr_auc"](
                    np.ones(len(validation))
                )
            if not score <= best_score:
                best, best_score = copy.deepcopy(model), score
        return risks(best, test)
