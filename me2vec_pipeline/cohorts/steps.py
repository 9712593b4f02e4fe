"""The steps from the records to samples. Each fills a folder and returns aggregates."""

from datetime import date
from pathlib import Path

from me2vec_pipeline.cohorts.cohort import build_cohort, build_samples, open_snapshot
from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.schema import COHORT_TABLES
from me2vec_pipeline.storage import contract, sql
from me2vec_pipeline.storage.store import Output, Summary


def select_cohort(folder: Path, settings: Settings, as_of: date, records: Output) -> Summary:
    with sql.step_database(folder, settings.reading.memory_limit_gb, record=records.folder) as db:
        open_snapshot(db, as_of)
        attrition = build_cohort(db, settings)
        if not attrition[-1]["remaining"]:
            steps = "; ".join(f"{step['reason']}: {step['dropped']:,}" for step in attrition[1:])
            raise NotEnoughData(
                f"The cohort is empty as of {as_of}. "
                + (
                    f"Patients left out, by reason: {steps}."
                    if steps
                    else "No patient is known by then."
                )
            )
        sql.write_tables(db, folder, COHORT_TABLES, "cohort_")
    with sql.step_database(folder, settings.reading.memory_limit_gb, cohort=folder) as db:
        counts = sql.count_rows(db, "cohort_", ("events", "patients", "services", "doctors"))
        return {
            "counts": counts
            | {"people": sql.scalar(db, "SELECT count(DISTINCT person_id) FROM cohort_patients")},
            "as_of": as_of,
            "source": settings.source,
            "attrition": attrition,
            "code_systems": sql.run_script(db, "cohorts/code_systems").df().to_dict("records"),
            "content": sql.content_digest(db, (f"cohort_{name}" for name in COHORT_TABLES)),
        }


def label_samples(folder: Path, settings: Settings, records: Output, cohort: Output) -> Summary:
    with sql.step_database(
        folder, settings.reading.memory_limit_gb, record=records.folder, cohort=cohort.folder
    ) as db:
        open_snapshot(db, date.fromisoformat(cohort.summary["as_of"]))
        attrition, quality = build_samples(db, settings)
        sql.write_tables(db, folder, ["samples"])
        return {
            "counts": sql.count_rows(db, "", ["samples"]),
            "tasks": sorted({step["task"] for step in attrition}),
            "attrition": attrition,
            "quality": quality,
            "contract": contract.check_samples(db),
            "content": sql.content_digest(db, ["samples"]),
        }
