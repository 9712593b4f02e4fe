"""A user's own table of samples, with or without labels."""

import re
from collections.abc import Sequence

from me2vec_pipeline.cohorts import follow_up
from me2vec_pipeline.cohorts.code_lists import store_listed_events
from me2vec_pipeline.cohorts.findings import Findings
from me2vec_pipeline.config import Settings
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline.sources.reading.reader import Field, Reader
from me2vec_pipeline.sources.reading.tables import InputTable, plain_name
from me2vec_pipeline.storage.sql import Database, run_script, scalar

FURTHER = "column_"  # the prefix of a table's further columns in `samples`
# Each field's accepted names; the later ones are those of a MEDS label table.
_NAMES = {
    "patient_id": ("patient_id", "subject_id"),
    "label": ("label", "boolean_value", "integer_value"),
}
# Columns that place a row, that the records give already, or that may restate the outcome: the date
# of an outcome is blank for the controls.
_NOT_A_PREDICTOR = re.compile(
    r"|(.*_)?(id|date|time|datetime)|.*_(dt|at)|label|(boolean|integer|float|categorical)_value"
    r"|window_(start|end)|task|split|fold|(sample_)?weight|embedding|known_events|patient"
    r"|age_years|sex|site|birth_year|_?index(_level_\d+_?)?|unnamed.*"
)


def add_candidates(db: Database, settings: Settings, findings: Findings) -> None:
    assert settings.labels.file
    reader = Reader(db, settings.reading)
    further = stage_windows(reader, find_tables(settings.labels.file), labelled=True)
    for column in further:
        db.execute(f'ALTER TABLE candidates ADD COLUMN "{column}" VARCHAR')
    run_script(db, "labels/user_labels", **settings.labels.model_dump())
    findings.quality += reader.quality
    if further:
        findings.notes.append(
            "The risk model also uses these columns of the label table, which must hold only what "
            f"was known at the prediction time: {', '.join(further.values())}."
        )
    for rows in db.sql("FROM first_conflict").fetchall():
        findings.notes.append(
            "Rows that give one patient and time different labels were left out. The first are "
            f"{' and '.join(map(reader.locate, sorted(rows)))}."
        )
    if scalar(
        db, "SELECT NOT EXISTS (FROM user_windows SEMI JOIN record_patients USING (patient_id))"
    ):
        findings.notes.append(
            "No patient id of the label table occurs in the records. Check that both use the same "
            "kind of id, with the same leading zeros."
        )
    findings.notes += _store_excluded(db, settings)


def show_at_risk(db: Database, settings: Settings) -> None:
    follow_up.observe(db, settings)
    _store_excluded(db, settings)
    run_script(db, "labels/label_table_at_risk", lookback_days=settings.labels.lookback_days)


def stage_windows(reader: Reader, tables: list[InputTable], labelled: bool) -> dict[str, str]:
    """Show a user's samples as `user_windows`. Returns their `predictor_columns`."""
    header = tables[0].header({"patient_id", "subject_id", "prediction_time"})
    column = {name: next((n for n in names if n in header), name) for name, names in _NAMES.items()}
    further = predictor_columns(header)
    fields = {
        "patient_id": Field("id", "value", column["patient_id"]),
        "prediction_time": Field("date", "value", clock=True),
        "window_start": Field("date"),
        "window_end": Field("date"),
        "sample_id": Field("id"),
        "label": Field("label", "column" if labelled else "nothing", column["label"]),
    } | {name: Field("text", column=given) for name, given in further.items()}
    reader.read("user_rows", tables, fields, strict=labelled)
    run_script(reader.db, "labels/user_rows")
    return further


def predictor_columns(header: Sequence[str]) -> dict[str, str]:
    """A table's further columns, each under a distinct name that is safe in SQL."""
    found: dict[str, str] = {}
    for given in header:
        if not _NOT_A_PREDICTOR.fullmatch(name := plain_name(given)):
            name = FURTHER + re.sub(r"\W", "_", name.removeprefix(FURTHER))
            while name in found:
                name += "_"
            found[name] = given
    return found


def _store_excluded(db: Database, settings: Settings) -> list[str]:
    return store_listed_events(db, "labels", {"exclusion_codes": settings.labels.exclusion_codes})
