"""Stage 3: patient vectors from hybrid nodes, by second-order proximity."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

import numpy as np

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors.stage import DoctorStage
from me2vec_pipeline.embedding.graphs.sparse import sample_rows
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.patients.hybrids import hybrid_edges
from me2vec_pipeline.embedding.services.stage import PlacedServices

_CLOSED_FORM_JOURNEYS = 50_000  # ample for a covariance of 256 by 256
_EVENTS_A_BLOCK = 2_000_000


@dataclass(frozen=True)
class PatientStage:
    """Holds nothing about any patient: only what turns a journey into a vector."""

    weights: dict[str, np.ndarray]
    losses: list[float]

    def embed(
        self,
        journeys: Journeys,
        services: PlacedServices,
        doctors: DoctorStage,
        settings: ModelSettings,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each journey's vector, and how many of its events the model could place."""
        vectors = np.empty((len(journeys), settings.dimensions), np.float32)
        placed = np.empty(len(journeys), np.int64)
        block = (journeys.offsets[:-1] + 20 * np.arange(len(journeys))) // _EVENTS_A_BLOCK
        for rows in np.split(np.arange(len(journeys)), np.flatnonzero(np.diff(block)) + 1):
            if len(rows):
                part = journeys if len(rows) == len(journeys) else journeys.take(rows)
                edges = hybrid_edges(part, services, doctors, settings)
                vectors[rows] = _solver(settings).embed(edges, self.weights, settings)
                placed[rows] = edges.journeys.sizes
        return vectors, placed


def fit_patients(
    journeys: Journeys, services: PlacedServices, doctors: DoctorStage, settings: ModelSettings
) -> PatientStage:
    if settings.patients.solver == "closed_form" and len(journeys) > _CLOSED_FORM_JOURNEYS:
        journeys = journeys.take(sample_rows(len(journeys), _CLOSED_FORM_JOURNEYS, settings.seed))
    edges = hybrid_edges(journeys, services, doctors, settings)
    return PatientStage(*_solver(settings).fit(edges, settings))


def _solver(settings: ModelSettings) -> ModuleType:
    # Imported late: the closed form needs no torch.
    name = "closed" if settings.patients.solver == "closed_form" else "gradient"
    return import_module(f"me2vec_pipeline.embedding.patients.proximity_{name}")
