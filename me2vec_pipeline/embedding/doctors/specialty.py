"""The trained attention network. Holding one imports no torch; applying it does."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.numerics.sparse import Sparse

if TYPE_CHECKING:
    from me2vec_pipeline.embedding.doctors.attention import Network

_TEMPERATURES = np.geomspace(100, 0.05, 40, dtype=np.float32)  # confidence rises along them


@dataclass(frozen=True)
class Classifier:
    weights: dict[str, np.ndarray]
    typical: list[float]  # see `attention.Network`
    temperature: float
    losses: list[float]

    def apply(self, counts: Sparse, services: PlacedServices) -> tuple[np.ndarray, np.ndarray]:
        """Eq. 3's vector and calibrated specialty probabilities for each row of `counts`."""
        vectors, logits = self._network(services).apply(counts)
        return vectors, softmax(logits / self.temperature, axis=1)

    def logits(self, counts: Sparse, services: PlacedServices) -> np.ndarray:
        return self._network(services).apply(counts)[1]

    def attention(self, counts: Sparse, services: PlacedServices) -> np.ndarray:
        """Eq. 2's (entries of `counts`, heads) weights."""
        return self._network(services)(counts).attention.cpu().numpy()

    def _network(self, services: PlacedServices) -> "Network":
        from me2vec_pipeline.embedding.doctors.attention import Network
        from me2vec_pipeline.numerics.optimize import from_arrays

        return Network(from_arrays(self.weights), np.array(self.typical, np.float32), services)


def calibrating_temperature(logits: np.ndarray, labels: np.ndarray, misses: int = 0) -> float:
    """The one at which held-out answers claim to be right as often as they are.

    Beside any further `misses`, one hit and one miss are added (Laplace's rule), so that a few
    doctors never prove certainty.
    """
    if not len(labels):
        return 1.0
    hits = np.count_nonzero(logits.argmax(axis=1) == labels)
    return temperature_for(logits, (hits + 1) / (len(labels) + misses + 2))


def temperature_for(logits: np.ndarray, confidence: float) -> float:
    """The one at which the best answers' mean probability is closest to `confidence`."""
    gaps = logits - logits.max(axis=1, keepdims=True)
    reached = [np.mean(1 / np.exp(gaps / t).sum(axis=1)) for t in _TEMPERATURES]
    return float(np.exp(np.interp(confidence, reached, np.log(_TEMPERATURES))))
