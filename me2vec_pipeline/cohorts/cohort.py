"""The cohort and its samples as of a date, from the `record_*` tables."""

from datetime import date, datetime, time
from typing import Any

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline.sources.reading.staging import Field, Stager
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import Database, rows, run_script, scalar

Attrition = list[dict[str, Any]]
# Each field's accepted names; the second ones are those of a MEDS label table.
_LABEL_COLUMNS = {"patient_id": ("patient_id", "subject_id"), "label": ("label", "boolean_value")}


def open_snapshot(db: Database, as_of: date | None) -> date:
    """Create the `known_*` views. Without a date they hold everything; returns the date used."""
    as_of = as_of or scalar(db, "SELECT max(known_at)::DATE FROM record_events")
    run_script(db, "cohorts/snapshot", as_of=datetime.combine(as_of, time.max))
    return as_of


def build_cohort(db: Database, settings: Settings) -> Attrition:
    """Create the `cohort_*` tables, and return who was dropped at each step."""
    run_script(db, "cohorts/cohort", **settings.cohort.model_dump(exclude={"sample_events"}))
    return rows(db, "FROM cohort_attrition")


def build_samples(db: Database, settings: Settings) -> tuple[Attrition, list[dict[str, Any]]]:
    """Create `samples`. Returns each task's attrition, and the account of the label file's rows."""
    run_script(db, "labels/candidates")
    run_script(db, "labels/observation", enrolment_gap_days=settings.study.enrolment_gap_days)
    run_script(db, "labels/icu_readmission", rule=settings.readmission.rule)
    run_script(db, "labels/icu_first_day")
    run_script(db, "labels/hospital_readmission", **settings.readmission.model_dump())
    if settings.study.case_codes:
        run_script(db, "labels/case_control", **settings.study.model_dump())
    stager = Stager(db, settings.reading)
    if settings.labels.file:
        stage_windows(stager, find_tables(settings.labels.file), labelled=True)
        if scalar(
            db,
            "SELECT count(*) FROM user_windows WHERE read_label(label) IS NULL AND label IS NOT NULL",
        ):
            raise UserError(
                f"{settings.labels.file}: labels must be 0 or 1, true or false, yes or no."
            )
        run_script(db, "labels/user_labels", **settings.labels.model_dump())
    fewest, most = settings.cohort.sample_events or (1, 2**62)
    run_script(db, "labels/samples", fewest_events=fewest, most_events=most)
    return rows(db, "FROM sample_attrition"), stager.quality


def stage_windows(stager: Stager, tables: list[InputTable], labelled: bool) -> None:
    """Show a user's samples as `user_windows`."""
    header = tables[0].header({"patient_id", "subject_id", "prediction_time"})
    column = {
        name: next((n for n in names if n in header), name)
        for name, names in _LABEL_COLUMNS.items()
    }
    fields = {
        "patient_id": Field("id", "value", column["patient_id"]),
        "prediction_time": Field("date", "value"),
        "window_start": Field("date"),
        "sample_id": Field("id"),
        "label": Field("text", "column" if labelled else "nothing", column["label"]),
    }
    stager.stage("user_windows", tables, fields)
