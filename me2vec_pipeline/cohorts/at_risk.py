"""Whom a task's ranked list holds, and whom it would have held on earlier dates.

Each function takes a database with the records and the cohort, on which `open_snapshot` was called,
as `shards.snapshot_database` gives it. The frames have `patient`, `patient_id`, `person_id`,
`window_start` (NaT: all earlier records), `prediction_time`, `window_end`, `age_years` and `sex`.
"""

from collections.abc import Sequence
from datetime import date

import pandas as pd

from me2vec_pipeline.cohorts import study
from me2vec_pipeline.cohorts.tasks import task_named
from me2vec_pipeline.config import Settings
from me2vec_pipeline.storage.sql import Database, run_script


def eligible(db: Database, settings: Settings, task: str) -> pd.DataFrame:
    """Everyone whose outcome is open on the snapshot's date, in the order of `patient`."""
    task_named(db, settings, task).show_at_risk(db, settings)
    run_script(db, "labels/at_risk")
    return db.sql("FROM with_patients(at_risk)").df()


def cohort_samples(
    db: Database, settings: Settings, dates: Sequence[date], most_controls: int | None = None
) -> pd.DataFrame:
    """Whom the study would have listed on each date, with a `label` and a `weight`.

    Those who died or left within the horizon stay in with the label 0, since a list cannot foresee
    that either. Labels are complete for dates up to `study.last_index_date`.
    """
    study.prepare(db, settings)
    run_script(db, "labels/at_risk")
    db.execute(
        """CREATE OR REPLACE TABLE listed_then AS
           SELECT * EXCLUDE (coded, exclusion) FROM study_on(as_of()::DATE) LIMIT 0"""
    )
    for day in sorted(set(dates)):
        db.execute(
            """INSERT INTO listed_then
               SELECT * EXCLUDE (coded, exclusion) FROM study_on(?) WHERE exclusion IS NULL""",
            [day],
        )
    most = 2**62 if most_controls is None else int(most_controls)
    db.execute(f"CREATE OR REPLACE VIEW drawn_then AS FROM thinned(listed_then, {most})")
    return db.sql("FROM with_patients(drawn_then)").df()
