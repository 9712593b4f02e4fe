"""The steps from files to samples. Each fills a folder and returns a summary of aggregates."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from me2vec_pipeline.config import Settings
from me2vec_pipeline.data import cohort, contract, records, sql
from me2vec_pipeline.data.reading.tables import InputTable
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.schema import COHORT_TABLES, RECORDS

Summary = dict[str, Any]


@contextmanager
def _database(folder: Path, settings: Settings, **attached: Path) -> Iterator[sql.Database]:
    with sql.connect(settings.reading.memory_limit_gb, folder) as db:
        for prefix, source in attached.items():
            sql.attach_tables(db, source, f"{prefix}_")
        yield db


def generate(folder: Path, settings: Settings) -> Summary:
    from me2vec_pipeline.synthetic import write_population

    return {"events": write_population(settings.synthetic, folder)}


def normalise(folder: Path, settings: Settings, tables: list[InputTable]) -> Summary:
    with _database(folder, settings) as db:
        quality = records.load_records(db, tables, settings)
        sql.write_tables(db, folder, RECORDS, "record_")
    with _database(folder, settings, record=folder) as db:
        first, last = db.sql(
            "SELECT min(known_at)::DATE, max(known_at)::DATE FROM record_events"
        ).fetchall()[0]
        return {
            "counts": _counts(db, "record_", ("events", "patients", "services", "encounters")),
            "first_known": first,
            "last_known": last,
            "quality": quality,
            "contract": contract.check_records(db),
            "months": sql.run_script(db, "cohorts/changes").fetchall(),
        }


def select_cohort(folder: Path, settings: Settings, record_folder: Path, as_of: date) -> Summary:
    with _database(folder, settings, record=record_folder) as db:
        cohort.open_snapshot(db, as_of)
        attrition = cohort.build_cohort(db, settings)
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
    with _database(folder, settings, cohort=folder) as db:
        counts = _counts(db, "cohort_", ("events", "patients", "services", "doctors"))
        return {
            "counts": counts
            | {"people": sql.scalar(db, "SELECT count(DISTINCT person_id) FROM cohort_patients")},
            "attrition": attrition,
            "code_systems": sql.run_script(db, "cohorts/code_systems").df().to_dict("records"),
            "content": sql.content_digest(db, (f"cohort_{name}" for name in COHORT_TABLES)),
        }


def label_samples(
    folder: Path, settings: Settings, record_folder: Path, cohort_folder: Path, as_of: date
) -> Summary:
    with _database(folder, settings, record=record_folder, cohort=cohort_folder) as db:
        cohort.open_snapshot(db, as_of)
        attrition, quality = cohort.build_samples(db, settings)
        sql.write_tables(db, folder, ["samples"])
        return {
            "counts": _counts(db, "", ["samples"]),
            "tasks": sorted({step["task"] for step in attrition}),
            "attrition": attrition,
            "quality": quality,
            "contract": contract.check_samples(db),
            "content": sql.content_digest(db, ["samples"]),
        }


def _counts(db: sql.Database, prefix: str, tables: Any) -> dict[str, int]:
    return {name: sql.scalar(db, f"SELECT count(*) FROM {prefix}{name}") for name in tables}
