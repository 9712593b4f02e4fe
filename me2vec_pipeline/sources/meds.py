"""The Medical Event Data Standard: shards under `data/` with their code metadata, or one file."""

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.staging import Field, Stager
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import run_script

CODE_METADATA = "metadata/codes.parquet"
MEASUREMENTS = {
    "subject_id": Field("id", "value"),
    "time": Field("date", "column"),
    "code": Field("text", "value"),
    "doctor_id": Field("id"),
    "specialty": Field(),
}
CODES = {"code": Field("text", "value"), "description": Field()}


def select(found: list[InputTable], settings: Settings) -> list[InputTable]:
    shards = [table for table in found if table.label.startswith("data/")]
    shards = shards or [table for table in found if "subject_id" in table.header(MEASUREMENTS)]
    shards = [table for table in shards if not table.label.startswith("metadata/")]
    if not shards:
        raise UserError(f"{settings.input} has no table with the MEDS column 'subject_id'.")
    return shards + [table for table in found if table.label == CODE_METADATA]


def load(stager: Stager, tables: list[InputTable], settings: Settings) -> None:
    stager.stage("meds_data", [t for t in tables if t.label != CODE_METADATA], MEASUREMENTS)
    stager.stage("meds_codes", [t for t in tables if t.label == CODE_METADATA], CODES)
    for script in ("events", "people"):
        run_script(stager.db, f"sources/meds/{script}")
