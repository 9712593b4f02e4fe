"""The Medical Event Data Standard: shards under `data/` with their code metadata, or one file."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources import certainty
from me2vec_pipeline.sources.reading.reader import Field, Reader, Readings
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import run_script
from me2vec_pipeline.terminology.systems import split_path

MEASUREMENTS = {
    "subject_id": Field("id", "value"),
    "time": Field("date", "column"),
    "code": Field("text", "value"),
    "numeric_value": Field("measure"),
    "value": Field("measure"),  # its name in some flat exports
    "value_word": Field("result", column="value"),
    "text_value": Field(),
    "text_number": Field("measure", column="text_value"),
    "text_word": Field("result", column="text_value"),
    "text_unit": Field("attached_unit", column="text_value"),
    "unit": Field(),
    "end": Field("end_date"),
    "doctor_id": Field("id"),
    "specialty": Field(),
}
CODES = {"code": Field("text", "value"), "description": Field(), "parent_codes": Field("list")}
# The standard lets an ETL add columns, and names none of them.
_STATUS_COLUMNS = ("verification_status", "diagnosis_status", "condition_status", "status")
_DIAGNOSIS_KIND = re.compile(r"(?i)DIAG|CONDITION|PROBLEM|DX|ICD|SNOMED")
_SPELLINGS = pa.schema(
    dict.fromkeys(("meds_code", "code_system", "code", "certainty"), pa.string())
    | {"is_diagnosis": pa.bool_()}
)
_CERTAINTIES = pa.schema(
    dict.fromkeys(("meds_code", "said", "code_system", "certainty"), pa.string())
)


def select(found: list[InputTable], settings: Settings) -> list[InputTable]:
    others = [table for table in found if "metadata" not in _folders(table)]
    shards = [table for table in others if _folders(table)[:1] == ["data"]]
    shards = shards or [table for table in others if _subject_column(table)]
    if not shards:
        raise UserError("The input has no table with the MEDS columns subject_id and code.")
    return shards + list(filter(_is_code_metadata, found))


def _status_column(shards: Sequence[InputTable]) -> str:
    header = shards[0].header(MEASUREMENTS)
    return next((name for name in _STATUS_COLUMNS if name in header), "status")


def readings(tables: list[InputTable], settings: Settings) -> Readings:
    shards = [table for table in tables if not _is_code_metadata(table)]
    subject = Field("id", "value", _subject_column(shards[0]))
    fields = MEASUREMENTS | {"subject_id": subject, "status": Field(column=_status_column(shards))}
    codes = list(filter(_is_code_metadata, tables))
    return {"meds_data": (shards, fields), "meds_codes": (codes, CODES)}


def load(reader: Reader, tables: list[InputTable], settings: Settings) -> None:
    reader.read_all(read := readings(tables, settings))
    reader.restore_zeros()
    db = reader.db
    spellings = [
        _spelling(code) for (code,) in db.sql("SELECT DISTINCT code FROM meds_data").fetchall()
    ]
    db.from_arrow(pa.Table.from_pylist(spellings, _SPELLINGS)).to_table("meds_spellings")
    column = _status_column(read["meds_data"][0])
    _judge_diagnoses(reader, column, run_script(db, "sources/meds/codes").fetchall())
    for script in ("meds/events", "meds/people", "transfers"):
        run_script(db, f"sources/{script}")


def _spelling(meds_code: str) -> dict[str, object]:
    """A part of a code may say that it is no diagnosis: FAMILY_HISTORY//I50, or I50//RULED_OUT."""
    (system, code), (kind, *parts) = split_path(meds_code), re.split("//?", meds_code)
    is_diagnosis = bool(_DIAGNOSIS_KIND.match(kind))
    said = next(filter(None, map(certainty.of_label, [kind, *parts * is_diagnosis])), None)
    if said and is_diagnosis:
        system, code = _system_of(said), meds_code
    return dict(zip(_SPELLINGS.names, (meds_code, system, code, said, is_diagnosis), strict=True))


def _judge_diagnoses(reader: Reader, column: str, rows: list[tuple[str, str, bool, int]]) -> None:
    """Create `meds_certainties`, of the statuses and texts that put a diagnosis in doubt."""
    stated = certainty.stated_meanings(reader.settings.statuses, (column, "text_value"))
    statuses = {said for _, said, is_status, _ in rows if is_status}
    meanings = {said: certainty.of_status(said, statuses) for said in statuses}
    doubted, unknown = [], Counter[str]()
    for code, said, is_status, count in rows:
        meaning = stated.get(said.lower()) or (
            meanings[said] if is_status else certainty.of_label(said)
        )
        if meaning and meaning != "stands":
            doubted.append(
                dict(
                    zip(_CERTAINTIES.names, (code, said, _system_of(meaning), meaning), strict=True)
                )
            )
        elif is_status and not meaning:
            unknown[said] += count
    reader.db.from_arrow(pa.Table.from_pylist(doubted, _CERTAINTIES)).to_table("meds_certainties")
    total = sum(count for *_, count in rows)
    cells = "SELECT subject_id, status FROM meds_data"
    reader.note_unknown("diagnoses", column, unknown, cells, total, certainty.advice(column))


def _system_of(meaning: str) -> str:
    return meaning.upper().replace(" ", "_")


def _subject_column(table: InputTable) -> str | None:
    """None unless the table holds measurements. Early versions of MEDS said patient_id."""
    header = table.header(MEASUREMENTS)
    names = [name for name in ("subject_id", "patient_id") if name in header]
    return names[0] if names and "code" in header else None


def _folders(table: InputTable) -> list[str]:
    return table.label.lower().split("/")[:-1]


def _is_code_metadata(table: InputTable) -> bool:
    return table.name.lower() == "codes" and _folders(table)[-1:] == ["metadata"]
