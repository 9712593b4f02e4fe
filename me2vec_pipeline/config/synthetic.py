"""The size of the built-in population."""

from pydantic import Field

from me2vec_pipeline.config.section import Section


class SyntheticSettings(Section):
    patients: int = Field(default=6000, ge=10, le=10_000_000)
    """People in the built-in population."""
    doctors: int | None = Field(default=None, ge=20, le=1_000_000)
    """Unset: one for every 20 patients."""
    services: int = Field(default=1500, ge=400, le=100_000)
    """Distinct codes, most of them rare."""
    years: int = Field(default=4, ge=1, le=20)
    """The length of the records, from 2016. A patient has about 15 events a year."""
    seed: int = Field(default=0, ge=0)
    """Seeds the population."""
