"""One validated settings model for the TOML file, `--set`, Dagster's Launchpad and MLflow."""

from me2vec_pipeline.config.claims import CodeColumns
from me2vec_pipeline.config.doctors import DoctorSettings
from me2vec_pipeline.config.evaluation import EvaluationSettings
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
from me2vec_pipeline.config.patients import PatientSettings
from me2vec_pipeline.config.reading import ReadingSettings
from me2vec_pipeline.config.services import ServiceSettings
from me2vec_pipeline.config.settings import Settings
from me2vec_pipeline.config.synthetic import SyntheticSettings

__all__ = [
    "CodeColumns",
    "DoctorSettings",
    "EvaluationSettings",
    "ModelSettings",
    "PatientSettings",
    "ReadingSettings",
    "ServiceSettings",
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
