"""The trained attention network. Holding one imports no torch; applying it does."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_softmax, softmax

from me2vec_pipeline.embedding.graphs.sparse import Sparse
from me2vec_pipeline.embedding.services.placement import PlacedServices

if TYPE_CHECKING:
    from me2vec_pipeline.embedding.doctors.attention import Network


@dataclass(frozen=True)
class Classifier:
    weights: dict[str, np.ndarray]
    typical: list[float]  # see `attention.Network`
    temperature: float
    losses: list[float]

    def apply(self, counts: Sparse, services: PlacedServices) -> tuple[np.ndarray, np.ndarray]:
        """Eq. 3's vector and calibrated specialty probabilities for each row of `counts`."""
        vectors, logits = self._network(services).apply(services.usable(counts))
        return vectors, softmax(logits / self.temperature, axis=1)

    def attention(self, counts: Sparse, services: PlacedServices) -> np.ndarray:
        """Eq. 2's (entries of `counts`, heads) weights."""
        return self._network(services)(counts).attention.cpu().numpy()

    def _network(self, services: PlacedServices) -> "Network":
        from me2vec_pipeline.embedding.doctors.attention import Network, from_arrays

        return Network(from_arrays(self.weights), np.array(self.typical, np.float32), services)


def best_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    candidates = np.geomspace(0.5, 4, 31)
    return float(min(candidates, key=lambda t: log_loss(logits / t, labels)))


def log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    return float(-log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean())
