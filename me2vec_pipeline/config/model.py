"""The settings of the three embedding stages."""

from typing import Self

from pydantic import Field, model_validator

from me2vec_pipeline.config.doctors import DoctorSettings
from me2vec_pipeline.config.patients import PatientSettings
from me2vec_pipeline.config.section import Section
from me2vec_pipeline.config.services import ServiceSettings


class ModelSettings(Section):
    dimensions: int = Field(default=128, ge=8, le=1024)
    """The length of every vector."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds every random choice of the model and the checks."""
    min_people: int = Field(default=5, ge=1)
    """A code, word or doctor seen with fewer people gets no vector of its own."""
    services: ServiceSettings = ServiceSettings()
    doctors: DoctorSettings = DoctorSettings()
    patients: PatientSettings = PatientSettings()

    @model_validator(mode="after")
    def _heads_share_the_dimensions(self) -> Self:
        if self.dimensions % self.doctors.heads:
            raise ValueError("dimensions must be a multiple of doctors.heads")
        return self

    def for_model(self, window_minutes: int) -> "ModelSettings":
        """The model's settings alone, with the source's window where none was chosen."""
        values = self.model_dump(include=set(ModelSettings.model_fields))
        values["services"]["window_minutes"] = self.services.window_minutes or window_minutes
        return ModelSettings(**values)
