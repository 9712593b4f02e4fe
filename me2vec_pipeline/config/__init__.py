"""One validated settings model for the TOML file, `--set`, Dagster's Launchpad and MLflow."""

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
from me2vec_pipeline.config.model import (
    DoctorSettings,
    ModelSettings,
    PatientSettings,
    ServiceSettings,
)
from me2vec_pipeline.config.settings import (
    CodeColumns,
    EvaluationSettings,
    ReadingSettings,
    Settings,
    SyntheticSettings,
)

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
