"""The OMOP Common Data Model, versions 5.3 and 5.4."""

from collections import Counter
from dataclasses import replace

import pyarrow as pa

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources import certainty
from me2vec_pipeline.sources.omop_concepts import BY_NAME, FAMILY_HISTORY, STATUSES, SUSPECTED
from me2vec_pipeline.sources.reading.discovery import named
from me2vec_pipeline.sources.reading.reader import Field, Reader, Readings
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import run_script, scalar
from me2vec_pipeline.terminology.code_lists import may_be_a_concept
from me2vec_pipeline.terminology.naming import NOT_A_SERVICE

_PERSON = {"person_id": Field("id", "value")}


def _clinical(prefix: str, date: str) -> dict[str, Field]:
    return _PERSON | {
        "date": Field("date", "value", date),
        "datetime": Field("date", column=f"{date}time"),
        "type_concept_id": Field("id", column=f"{prefix}_type_concept_id"),
        "concept_id": Field("id", "column", f"{prefix}_concept_id"),
        "source_value": Field("code", column=f"{prefix}_source_value"),
        "source_concept_id": Field("id", column=f"{prefix}_source_concept_id"),
        "provider_id": Field("id"),
        "visit_occurrence_id": Field("id"),
    }


def _status(prefix: str) -> dict[str, Field]:
    return {
        "status_concept_id": Field("id", column=f"{prefix}_concept_id"),
        "status_source_value": Field(column=f"{prefix}_source_value"),
    }


_VALUE = {
    "value_as_number": Field("measure"),
    "value_as_concept_id": Field("id"),
    "unit_concept_id": Field("id"),
    "unit_source_value": Field(),
    "source_word": Field("result", column="value_source_value"),
}
CLINICAL_TABLES = {
    "condition_occurrence": _clinical("condition", "condition_start_date")
    | _status("condition_status"),
    "procedure_occurrence": _clinical("procedure", "procedure_date"),
    "drug_exposure": _clinical("drug", "drug_exposure_start_date"),
    "device_exposure": _clinical("device", "device_exposure_start_date"),
    "measurement": _clinical("measurement", "measurement_date")
    | _VALUE
    | {
        "operator_concept_id": Field("id"),
        "source_number": Field("measure", column="value_source_value"),
        "source_unit": Field("attached_unit", column="value_source_value"),
    },
    "observation": _clinical("observation", "observation_date")
    | _VALUE
    | _status("qualifier")
    | {"string_word": Field("result", column="value_as_string")},
}
TABLES = CLINICAL_TABLES | {
    "person": _PERSON
    | {
        "gender_concept_id": Field("id"),
        "year_of_birth": Field("integer"),
        "month_of_birth": Field("integer"),
        "day_of_birth": Field("integer"),
        "care_site_id": Field("id"),
        "death_datetime": Field("date"),  # version 6 has no table of deaths
    },
    "death": _PERSON
    | {
        "date": Field("date", column="death_date"),
        "datetime": Field("date", column="death_datetime"),
    },
    "observation_period": _PERSON
    | {
        "observation_period_start_date": Field("date", "column"),
        "observation_period_end_date": Field("end_date", "column"),
    },
    "visit_occurrence": _PERSON
    | {
        "visit_occurrence_id": Field("id", "value"),
        "visit_concept_id": Field("id", "column"),
        "date": Field("date", "value", "visit_start_date"),
        "datetime": Field("date", column="visit_start_datetime"),
        "visit_end_date": Field("end_date"),
        "visit_end_datetime": Field("end_date"),
        "visit_type_concept_id": Field("id"),
        "admitted_from_concept_id": Field("id"),
        "admitted_from_source_value": Field(),
        "discharged_to_concept_id": Field("id"),
        "discharged_to_source_value": Field("id"),
        "discharge_to_concept_id": Field("id"),  # their names in version 5.3
        "discharge_to_source_value": Field("id"),
        "admitting_source_concept_id": Field("id"),
        "admitting_source_value": Field(),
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
    "concept_ancestor": {
        "ancestor_concept_id": Field("id", "value"),
        "descendant_concept_id": Field("id", "value"),
    },
}
_STATUS_COLUMNS = (
    "condition_status_source_value",
    "condition_status_concept_id",
    "qualifier_source_value",
    "qualifier_concept_id",
)
_STATUSES = pa.schema(
    dict.fromkeys(("domain", "status_concept_id", "status_source_value", "status"), pa.string())
)
# For each column of unknown.sql, its cells and what their rows were taken for.
_UNKNOWN = {
    "visit_concept_id": (
        "SELECT person_id, coalesce(visit_concept_id, '0') FROM omop_visit_occurrence",
        "They last several days, but were not taken for hospital stays. Give those that are the "
        "concept 9201.",
    ),
    "discharged_to_source_value": (
        "SELECT person_id, to_text FROM omop_ends",
        "They were taken for discharges. Give those that are deaths or transfers their concept.",
    ),
}


def select(found: list[InputTable], settings: Settings) -> list[InputTable]:
    if not named(found, "person"):
        raise UserError("The input lacks the OMOP table person.")
    if not any(named(found, name) for name in CLINICAL_TABLES):
        raise UserError(f"The input has none of {', '.join(CLINICAL_TABLES)}.")
    # It has tens of millions of rows.
    descendants = settings.reading.descendants
    if descendants is None:
        descendants = any(map(may_be_a_concept, settings.listed_codes))
    names = [name for name in TABLES if descendants or name != "concept_ancestor"]
    return [table for name in names for table in named(found, name)]


def readings(tables: list[InputTable], settings: Settings) -> Readings:
    found: Readings = {}
    for name, fields in TABLES.items():
        shards = named(tables, name)
        if shards and "datetime" in fields:
            known = [field.column or name for name, field in fields.items()]
            if fields["datetime"].column in shards[0].header(known):  # either will do
                fields = fields | {"date": replace(fields["date"], need="nothing")}
        found[f"omop_{name}"] = shards, fields
    return found


def load(reader: Reader, tables: list[InputTable], settings: Settings) -> None:
    reader.read_all(readings(tables, settings))
    reader.restore_zeros()
    db = reader.db
    facts = [
        {"kind": kind, "concept_id": str(id_), "meaning": meaning}
        for kind, meanings in BY_NAME.items()
        for id_, meaning in meanings.items()
    ]
    db.from_arrow(pa.Table.from_pylist(facts)).to_table("omop_facts")
    ids = {f"omop_{kind}": list(map(str, meanings)) for kind, meanings in BY_NAME.items()}
    _judge_statuses(reader, run_script(db, "sources/omop/concepts", **ids).fetchall())
    run_script(db, "sources/omop/visits")
    run_script(db, "sources/transfers")
    run_script(
        db,
        "sources/omop/events",
        suspected=str(SUSPECTED),
        family_history=str(FAMILY_HISTORY),
        not_a_service=NOT_A_SERVICE,
    )
    for script in ("deaths", "people"):
        run_script(db, f"sources/omop/{script}")
    _note_unknown_visits(reader)


def _judge_statuses(reader: Reader, rows: list[tuple[str, str, str, str, int]]) -> None:
    """Create `omop_statuses`. Words that doubt a row outrank its concept, and the user outranks both."""
    stated = certainty.stated_meanings(reader.settings.statuses, _STATUS_COLUMNS)
    facts = {str(id_): meaning for id_, meaning in STATUSES.items()}
    judged, unknown = [], Counter[str]()
    letters = {text for _, _, text, _, _ in rows if text and len(text) == 1}
    for domain, id_, text, name, uses in rows:
        said = [certainty.of_status(text, letters), facts.get(id_) or certainty.of_status(name)]
        said = [meaning for meaning in said if meaning != "stands"] + said
        said = [stated.get(text and text.lower()), stated.get(id_), *said]
        if status := next(filter(None, said), None):
            judged.append(dict(zip(_STATUSES.names, (domain, id_, text, status), strict=True)))
        elif domain == "DX":
            unknown[text or id_] += uses
    reader.db.from_arrow(pa.Table.from_pylist(judged, _STATUSES)).to_table("omop_statuses")
    table, column = "condition_occurrence", _STATUS_COLUMNS[0]
    cells = f"SELECT person_id, coalesce(status_source_value, status_concept_id) FROM omop_{table}"
    advice = certainty.advice(column)
    reader.note_unknown(table, column, unknown, cells, _rows(reader, table), advice)


def _note_unknown_visits(reader: Reader) -> None:
    unknown, table = run_script(reader.db, "sources/omop/unknown").fetchall(), "visit_occurrence"
    for column, (cells, advice) in _UNKNOWN.items():
        values = {value: visits for field, value, visits in unknown if field == column}
        reader.note_unknown(table, column, values, cells, _rows(reader, table), advice)


def _rows(reader: Reader, table: str) -> int:
    return scalar(reader.db, f"SELECT count(*) FROM omop_{table}")
