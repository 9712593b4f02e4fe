"""A user's own table of samples, with or without labels."""

from me2vec_pipeline.cohorts import follow_up
from me2vec_pipeline.cohorts.code_lists import store_listed_events
from me2vec_pipeline.cohorts.findings import Findings
from me2vec_pipeline.cohorts.user_samples import stage_windows
from me2vec_pipeline.config import Settings
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline.sources.reading.reader import Reader
from me2vec_pipeline.storage.sql import Database, run_script, scalar


def add_candidates(db: Database, settings: Settings, findings: Findings) -> None:
    assert settings.labels.file
    reader = Reader(db, settings.reading)
    stage_windows(reader, find_tables(settings.labels.file), labelled=True)
    run_script(db, "labels/user_labels", **settings.labels.model_dump())
    findings.quality += reader.quality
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


def _store_excluded(db: Database, settings: Settings) -> list[str]:
    return store_listed_events(db, "labels", {"exclusion_codes": settings.labels.exclusion_codes})
