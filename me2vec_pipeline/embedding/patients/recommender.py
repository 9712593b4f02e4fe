"""Which doctor a patient will also see: Eq. 5 summed over services, with its own bilinear form.

It is trained to name a patient's doctor from the rest of that patient's journey.
"""

from dataclasses import dataclass

import numpy as np

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors.placement import DoctorStage
from me2vec_pipeline.embedding.patients.hybrids import HybridEdges
from me2vec_pipeline.embedding.population import Population
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.numerics.sparse import sample_rows, unit_rows

_MOST_EXAMPLES, _LEAST_EXAMPLES = 20_000, 20
_EVENTS_DRAWN_FROM, _MOST_EVENTS = 6_000_000, 3_000_000


@dataclass(frozen=True)
class Recommender:
    weights: dict[str, np.ndarray]

    def queries(self, edges: HybridEdges) -> np.ndarray:
        """(journeys, dimensions + 1), to be multiplied with `keys`."""
        w = self.weights
        wanted = (_described(edges) - w["centre"]) @ w["form"] + w["bias"]
        return np.column_stack([wanted, np.repeat(w["popularity"], len(wanted))])

    @staticmethod
    def keys(vectors: np.ndarray, people: np.ndarray) -> np.ndarray:
        """(doctors, dimensions + 1), from the doctors' vectors and how many people each has seen."""
        return np.column_stack([unit_rows(vectors), np.log1p(people, dtype=np.float32)])


def _described(edges: HybridEdges) -> np.ndarray:
    return np.hstack([unit_rows(side) for side in edges.means()])


def fit_recommender(
    population: Population, services: PlacedServices, doctors: DoctorStage, settings: ModelSettings
) -> Recommender | None:
    """None where too few patients have a second doctor."""
    journeys = population.sample(_EVENTS_DRAWN_FROM, settings.seed)
    edges = journeys.removable_edges().tocoo()
    row = doctors.rows_of(journeys.doctors)[edges.col]
    usable = np.flatnonzero(row < len(doctors.doctors))
    if len(usable) < _LEAST_EXAMPLES or len(doctors.doctors) < 3:
        return None

    from me2vec_pipeline.embedding.patients.recommender_training import train

    most = min(_MOST_EXAMPLES, int(_MOST_EVENTS / journeys.sizes[edges.row[usable]].mean()))
    chosen = usable[sample_rows(len(usable), max(most, _LEAST_EXAMPLES), settings.seed)]
    rest = journeys.take(edges.row[chosen]).without_edges(np.arange(len(chosen)), edges.col[chosen])
    described = _described(HybridEdges.of(rest, services, doctors, settings))
    own = journeys.doctors.reset_index().merge(doctors.doctors, on="doctor_id", how="right")
    seen = journeys.doctor_counts[edges.row[chosen]][:, own["index"].to_numpy()]
    keys = Recommender.keys(doctors.vectors[: len(own)], own.people.to_numpy())
    centre = described.mean(axis=0)
    return Recommender(
        train(described - centre, row[chosen], seen, keys, settings.seed) | {"centre": centre}
    )
