"""The three fitted stages together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors import DoctorStage, fit_doctors
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.patients import PatientStage, fit_patients
from me2vec_pipeline.embedding.services import ServiceStage, fit_services


@dataclass(frozen=True)
class Model:
    settings: ModelSettings
    services: ServiceStage
    doctors: DoctorStage
    patients: PatientStage

    @classmethod
    def fit(cls, journeys: Journeys, settings: ModelSettings) -> Self:
        services = fit_services(journeys, settings)
        placed = services.place(journeys.services)
        doctors = fit_doctors(journeys, placed, settings)
        return cls(settings, services, doctors, fit_patients(journeys, placed, doctors, settings))

    def embed(self, journeys: Journeys) -> np.ndarray:
        """(journeys, dimensions). Each row depends on its own journey alone."""
        return self.embed_and_count(journeys)[0]

    def embed_and_count(self, journeys: Journeys) -> tuple[np.ndarray, np.ndarray]:
        """The vectors, and how many of each journey's events the model could place."""
        placed = self.services.place(journeys.services)
        return self.patients.embed(journeys, placed, self.doctors, self.settings)

    def embed_doctors(self, journeys: Journeys) -> tuple[pd.DataFrame, np.ndarray]:
        placed = self.services.place(journeys.services)
        return self.doctors.embed(journeys, placed, self.settings.min_people)
