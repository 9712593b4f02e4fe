"""The OMOP Common Data Model. Every column read here is the same in versions 5.3 and 5.4."""

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.discovery import named
from me2vec_pipeline.sources.reading.staging import Field, Stager
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import run_script

_PERSON = {"person_id": Field("id", "value")}


def _clinical(prefix: str, date: str) -> dict[str, Field]:
    return _PERSON | {
        "time": Field("date", "value", date),
        "concept_id": Field("id", "column", f"{prefix}_concept_id"),
        "source_value": Field("code", column=f"{prefix}_source_value"),
        "source_concept_id": Field("id", column=f"{prefix}_source_concept_id"),
        "provider_id": Field("id"),
        "visit_occurrence_id": Field("id"),
    }


CLINICAL_TABLES = {
    "condition_occurrence": _clinical("condition", "condition_start_date"),
    "procedure_occurrence": _clinical("procedure", "procedure_date"),
    "drug_exposure": _clinical("drug", "drug_exposure_start_date"),
    "device_exposure": _clinical("device", "device_exposure_start_date"),
    "measurement": _clinical("measurement", "measurement_date"),
    "observation": _clinical("observation", "observation_date"),
}
TABLES = CLINICAL_TABLES | {
    "person": _PERSON
    | {
        "gender_concept_id": Field("id"),
        "year_of_birth": Field("integer"),
        "month_of_birth": Field("integer"),
        "day_of_birth": Field("integer"),
        "care_site_id": Field("id"),
    },
    "death": _PERSON | {"death_date": Field("date", "value")},
    "observation_period": _PERSON
    | {
        "observation_period_start_date": Field("date", "value"),
        "observation_period_end_date": Field("end_date", "column"),
    },
    "visit_occurrence": _PERSON
    | {
        "visit_occurrence_id": Field("id", "value"),
        "visit_concept_id": Field("id", "column"),
        "visit_start_date": Field("date", "value"),
        "visit_end_date": Field("end_date"),
        "provider_id": Field("id"),
    },
    "provider": {
        "provider_id": Field("id", "value"),
        "specialty_concept_id": Field("id"),
        "specialty_source_value": Field(),
    },
    "concept": {
        "concept_id": Field("id", "value"),
        "concept_name": Field("text", "column"),
        "vocabulary_id": Field("text", "column"),
        "concept_code": Field("text", "column"),
    },
}


def select(found: list[InputTable], settings: Settings) -> list[InputTable]:
    if not named(found, "person"):
        raise UserError(f"{settings.input} lacks the OMOP table person.")
    if not any(named(found, name) for name in CLINICAL_TABLES):
        raise UserError(f"{settings.input} has none of {', '.join(CLINICAL_TABLES)}.")
    return [table for name in TABLES for table in named(found, name)]


def load(stager: Stager, tables: list[InputTable], settings: Settings) -> None:
    for name, fields in TABLES.items():
        stager.stage(f"omop_{name}", named(tables, name), fields)
    for script in ("events", "people"):
        run_script(stager.db, f"sources/omop/{script}")
