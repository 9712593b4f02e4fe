"""Opening the outputs of the steps that make a model."""

from functools import lru_cache
from pathlib import Path

from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.config import ModelSettings, Settings
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.storage import saved_model
from me2vec_pipeline.storage.store import Output

# Outputs never change, so a process that works on one shard after another opens them once.
# It works on a snapshot's and its anchor's at the same time.
_cohort = lru_cache(maxsize=2)(StoredCohort)
_services = lru_cache(maxsize=2)(saved_model.load_services)
_doctors = lru_cache(maxsize=2)(saved_model.load_doctors)


def open_cohort(cohort: Output) -> StoredCohort:
    return _cohort(cohort.folder, cohort.summary["source"])


def placed_services(cohort: Output, service_embeddings: Output) -> PlacedServices:
    return _placed(open_cohort(cohort), service_embeddings.folder)


@lru_cache(maxsize=2)
def _placed(cohort: StoredCohort, folder: Path) -> PlacedServices:
    return _services(folder).place(cohort.services)


def model_settings(settings: Settings, cohort: Output) -> ModelSettings:
    return settings.for_model(open_cohort(cohort).window_minutes)


def fitted_model(
    settings: Settings,
    cohort: Output,
    service_embeddings: Output,
    doctor_embeddings: Output,
    patient_embeddings: Output,
) -> Model:
    """The three stages as they were fitted, before any rotation."""
    return Model(
        model_settings(settings, cohort),
        _services(service_embeddings.folder),
        _doctors(doctor_embeddings.folder),
        saved_model.load_patients(patient_embeddings.folder),
    )
