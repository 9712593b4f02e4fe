"""A study of who gets a disease, defined by code lists: as case-control or as a cohort design."""

from datetime import date, timedelta

import pandas as pd

from me2vec_pipeline.cohorts import follow_up
from me2vec_pipeline.cohorts.active_spans import create_active_spans
from me2vec_pipeline.cohorts.code_lists import store_listed_events
from me2vec_pipeline.cohorts.findings import Findings
from me2vec_pipeline.cohorts.matching import control_weights, draw_controls
from me2vec_pipeline.config import Settings
from me2vec_pipeline.config.cohorts import StudySettings
from me2vec_pipeline.storage.sql import Database, run_script, scalar


def add_candidates(db: Database, settings: Settings, findings: Findings) -> None:
    findings.notes += prepare(db, settings)
    if settings.study.design == "case_control":
        findings.notes += _add_cases_and_controls(db, settings.study)
        return
    findings.notes += follow_up.run_out_note(
        settings.study.name, follow_up.run_out_days(db, settings)
    )
    last = last_index_date(db, settings)
    for day in sorted(set(settings.study.index_dates)) or [last]:
        db.execute("INSERT INTO candidates BY NAME FROM cohort_candidates(?, ?)", [day, last])


def show_at_risk(db: Database, settings: Settings) -> None:
    prepare(db, settings)
    db.execute(
        """CREATE OR REPLACE VIEW at_risk AS
           SELECT * EXCLUDE (coded, label, exclusion) FROM study_on(as_of()::DATE)
           WHERE exclusion IS NULL"""
    )


def last_index_date(db: Database, settings: Settings) -> date:
    """The last day of prediction whose outcomes have all had time to be coded and to arrive."""
    study = settings.study
    follow_up.observe(db, settings)
    arrived = scalar(db, "SELECT as_of()::DATE") - timedelta(follow_up.run_out_days(db, settings))
    to_confirm = (study.case_code_count - 1) * study.case_days_apart
    end = min(arrived, scalar(db, "SELECT reach FROM enrolment_reach"))
    return end - timedelta(study.horizon_days + to_confirm)


def prepare(db: Database, settings: Settings) -> list[str]:
    """Create what both designs read, unless it is there. Returns notes on the code lists."""
    study, notes = settings.study, []
    variables = study.model_dump(exclude={"index_dates"})  # set anew: other tasks share their names
    if not scalar(db, "SELECT count(*) FROM duckdb_tables WHERE table_name = 'study_people'"):
        follow_up.observe(db, settings)
        lists = study.model_dump(include={"case_codes", "exclusion_codes", "risk_codes"})
        notes = store_listed_events(db, "study", lists)
        run_script(db, "labels/study_people", **variables)
        create_active_spans(db, study.lookback_days)
    run_script(db, "labels/cohort_design", **variables)
    return notes


def _add_cases_and_controls(db: Database, study: StudySettings) -> list[str]:
    run_script(db, "labels/case_control")
    cases, everyone = (
        db.sql(f"FROM for_matching({spans})").df() for spans in ("case_spans", "whole_spans")
    )
    others = everyone[~everyone.is_case]
    drawn = draw_controls(cases, others, study)
    weight = control_weights(drawn.patient.to_numpy(), everyone, len(cases), study.horizon_days)
    db.register("drawn", drawn.assign(weight=weight))
    run_script(db, "labels/case_control_samples")
    return _why_too_few(len(cases), drawn, others, study)


def _why_too_few(
    cases: int, drawn: pd.DataFrame, others: pd.DataFrame, study: StudySettings
) -> list[str]:
    if len(drawn) == cases * study.controls_per_case:
        return []
    conditions = {
        "sex": "of the same sex",
        "age": f"within {study.match_age_years:g} years of the same age",
    }
    alike = " and ".join(words for name, words in conditions.items() if name in study.match_on)
    reason = (
        "every eligible person is a control already"
        if len(drawn) == others.patient.nunique()
        else f"for some cases nobody else {alike + ' ' if alike else ''}was eligible on the index date"
    )
    return [
        f"The task '{study.name}' has {len(drawn) / cases:.3g} controls for each case instead of "
        f"{study.controls_per_case}, because {reason}."
    ]
