"""The tasks on stays in a hospital or an intensive care unit."""

from me2vec_pipeline.cohorts import follow_up
from me2vec_pipeline.cohorts.findings import Findings
from me2vec_pipeline.config import Settings
from me2vec_pipeline.storage.sql import Database, run_script

ICU_OUTCOMES = {
    "readmission": "a return to intensive care in the same hospital stay",
    "hospital_death": "death before leaving hospital",
    "long_stay": "a unit stay of more than 3 days",
}


def add_discharges(db: Database, settings: Settings, findings: Findings) -> None:
    run_out = follow_up.run_out_days(db, settings, of_admissions=True)
    findings.notes += follow_up.run_out_note("readmission", run_out)
    _join_admissions(db, settings)
    run_script(db, "labels/hospital_readmission", run_out_days=run_out)


def show_recent_discharges(db: Database, settings: Settings) -> None:
    _join_admissions(db, settings)
    db.execute("CREATE OR REPLACE VIEW at_risk AS FROM recent_discharges")


def add_icu_stays(task: str, db: Database, settings: Settings, findings: Findings) -> None:
    _judge_icu_stays(task, db, settings)
    db.execute("INSERT INTO candidates BY NAME SELECT * EXCLUDE (is_open) FROM icu_candidates")


def show_icu(task: str, db: Database, settings: Settings) -> None:
    _judge_icu_stays(task, db, settings)
    db.execute(
        """CREATE OR REPLACE VIEW at_risk AS
           SELECT patient_id, NULL::TIMESTAMP AS window_start, prediction_time,
                  prediction_time AS window_end
           FROM icu_candidates WHERE is_open"""
    )


def _join_admissions(db: Database, settings: Settings) -> None:
    follow_up.observe(db, settings)
    run_script(db, "labels/hospital_stays", **settings.readmission.model_dump())


def _judge_icu_stays(task: str, db: Database, settings: Settings) -> None:
    script = "icu_readmission" if task == "readmission" else "icu_first_day"
    run_script(db, f"labels/{script}", task=task, rule=settings.readmission.rule)
