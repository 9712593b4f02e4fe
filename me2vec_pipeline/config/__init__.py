"""One validated settings model for the TOML file, `--set`, Dagster's Launchpad and MLflow."""

from me2vec_pipeline.config.claims import CodeColumns
from me2vec_pipeline.config.doctors import DoctorSettings
from me2vec_pipeline.config.loading import (
    Values,
    flatten,
    merge,
    nest,
    parse_assignments,
    read_config,
    resolve,
    resolve_model,
)
from me2vec_pipeline.config.model import ModelSettings
from me2vec_pipeline.config.reading import ReadingSettings
from me2vec_pipeline.config.settings import Settings
from me2vec_pipeline.config.synthetic import SyntheticSettings

__all__ = [
    "CodeColumns",
    "DoctorSettings",
    "ModelSettings",
    "ReadingSettings",
    "Settings",
    "SyntheticSettings",
    "Values",
    "flatten",
    "merge",
    "nest",
    "parse_assignments",
    "read_config",
    "resolve",
    "resolve_model",
]
