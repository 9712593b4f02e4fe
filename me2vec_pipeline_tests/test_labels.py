"""Cohort and label SQL, against small cases worked out in advance."""

from datetime import date

import pandas as pd
import pytest

from me2vec_pipeline.errors import UserError
from me2vec_pipeline_tests.helpers import study, write_eicu, write_tables

DAY = 1440
STAYS = [
    # A return from the ward, with visit numbers in the wrong order.
    (1, 1, 0, DAY, "admit", 2, "Floor"),
    (2, 1, 3 * DAY, 4 * DAY, "readmit", 1, "Floor"),
    # A return by way of a step-down unit, and then death.
    (3, 2, 0, 2 * DAY, "admit", 1, "Step-Down Unit (SDU)"),
    (4, 2, 2 * DAY, DAY, "stepdown/other", 2, "ICU"),
    (5, 2, 3 * DAY, 3 * DAY, "readmit", 3, "Death"),
    # Straight to another ICU.
    (6, 3, 0, 600, "admit", 1, "Other ICU"),
    (7, 3, 600, 600, "transfer", 2, "Floor"),
    # To a step-down unit, and no return.
    (8, 4, 0, 600, "admit", 1, "Step-Down Unit (SDU)"),
    (9, 4, 600, 600, "stepdown/other", 2, "Home"),
]


def labels(samples, task):
    return dict(samples[samples.task == task][["patient_id", "label"]].to_numpy().tolist())


def test_icu_labels(tmp_path):
    _, samples, _ = study("eicu", write_eicu(tmp_path / "eicu", STAYS))
    assert labels(samples, "readmission") == {"1": 1, "2": 0, "3": 1, "7": 0, "8": 0}
    assert labels(samples, "hospital_death") == {"2": 0, "3": 1, "5": 1}
    assert labels(samples, "long_stay") == {"2": 1, "3": 0, "5": 0}


def test_the_authors_label_counts_transfers(tmp_path):
    _, samples, _ = study(
        "eicu", write_eicu(tmp_path / "eicu", STAYS), readmission__rule="not_last_visit"
    )
    assert [stay for stay, label in labels(samples, "readmission").items() if label] == [
        "2",
        "3",
        "4",
        "6",
        "8",
    ]


def test_the_authors_label_marks_346_of_the_demos_stays(public):
    _, _, attrition = study("eicu", public("eicu_demo"), preset="paper")
    first = next(step for step in attrition if step["task"] == "readmission")
    assert (first["positives"], first["remaining"]) == (346, 2520)


def test_a_window_holds_neither_later_events_nor_later_doctors(tmp_path):
    diagnoses = [(1, minute, f"at|{minute}") for minute in (-30, DAY, DAY + 1, 5 * DAY + 1)]
    care = [
        (1, 5, "unknown", "Managing"),
        (1, 9, "renal", "Consulting"),
        (1, 9, "renal", "Consulting"),
        (1, DAY + 1, "cardiac", "Managing"),
    ]
    journeys, samples, _ = study(
        "eicu",
        write_eicu(tmp_path / "eicu", [(1, 1, 0, 5 * DAY, "admit", 1, "Floor")], care, diagnoses),
    )
    windows = journeys.windows_of(samples)
    assert dict(zip(samples.task, windows.sizes, strict=True)) == {
        "hospital_death": 2,
        "long_stay": 2,
        "readmission": 3,
    }
    assert list(journeys.doctors.doctor_id[windows.doctor[windows.offsets[:-1]]]) == [
        "renal",
        "renal",
        "cardiac",
    ]


def test_an_icu_snapshot_holds_its_discharge_years(tmp_path):
    journeys, _, _ = study("eicu", write_eicu(tmp_path / "eicu", STAYS), date(2014, 12, 31))
    assert list(journeys.patients.patient_id) == ["3", "4", "5", "8", "9"]


def test_the_papers_rules_apply_in_order(tmp_path):
    codes = {"a": "xxxy", "b": "xyxz", "c": "yxy"}
    rows = [
        f"{patient},2020-01-0{day + 1},{code}"
        for patient, journey in codes.items()
        for day, code in enumerate(journey)
    ]
    write_tables(tmp_path, claims="patient_id,date,code\n" + "\n".join(rows))
    journeys, _, _ = study(
        "claims", tmp_path, cohort={"drop_repeats": True, "min_events": 3, "min_code_count": 3}
    )
    assert list(journeys.patients.patient_id) == ["b", "c"]
    assert "".join(journeys.services.code[journeys.service]) == "xyxyxy"


def test_hospital_readmission(tmp_path):
    write_tables(
        tmp_path,
        claims="patient_id,date,code\n"
        + "\n".join(
            f"{p},2020-01-01,x" for p in ("day30", "day31", "moved", "died", "left", "late")
        )
        + "\nlate,2020-12-31,x",
        patients="patient_id,death_date\ndied,2020-03-05",
        cover="patient_id,enrolment_start,enrolment_end\nleft,2019-01-01,2020-03-20\n"
        + "\n".join(f"{p},2019-01-01," for p in ("day30", "day31", "moved", "died", "late")),
        stays="""patient_id,admission_date,discharge_date
            day30,2020-03-01,2020-03-05
            day30,2020-04-04,2020-04-06
            day31,2020-03-01,2020-03-05
            day31,2020-04-05,2020-04-06
            moved,2020-03-01,2020-03-05
            moved,2020-03-05,2020-03-09
            died,2020-03-01,2020-03-05
            left,2020-03-01,2020-03-05
            late,2020-12-01,2020-12-05
            late,2020-12-10,2020-12-12""",
    )
    _, samples, attrition = study("claims", tmp_path)
    assert [
        (s.patient_id, f"{s.prediction_time:%m-%d}", s.label) for s in samples.itertuples()
    ] == [
        *(
            ("day30", "03-05", 1),
            ("day30", "04-06", 0),
            ("day31", "03-05", 0),
            ("day31", "04-06", 0),
            ("moved", "03-09", 0),
        )
    ]
    assert [step["dropped"] for step in attrition] == [0, 1, 2, 1]
    # Earlier, the follow-up is incomplete: the label is absent, and not negative.
    assert study("claims", tmp_path, date(2020, 4, 3))[1].empty


def test_case_control(tmp_path):
    people = {
        "case": ["2019-06-01,ICD10,R53.83", "2020-07-01,ICD10,C91.10", "2020-09-01,ICD10,C91.10"],
        "control": ["2019-06-01,ICD10,R53.83"],
        "lookalike": ["2019-06-01,ICD10,R53.1", "2019-07-01,CPT,20410"],
        "no_risk": ["2019-06-01,ICD10,I10"],
        "late_risk": ["2019-06-01,ICD10,I10", "2020-03-01,ICD10,R53.83"],
        "child": ["2019-06-01,ICD10,R53.83"],
        "barred": ["2019-06-01,ICD10,R53.83", "2020-06-01,ICD10,C50.9"],
        "gap": ["2019-06-01,ICD10,R53.83"],
        "old_records": ["2018-06-01,ICD10,R53.83"],
        "later_case": ["2018-06-01,ICD10,R53.83", "2020-12-31,ICD9,204.10"],
    }
    spans = {name: ["2018-01-01,2019-10-31", "2019-11-20,2020-12-31"] for name in people} | {
        "gap": ["2018-01-01,2019-08-31", "2019-11-20,2020-12-31"]
    }
    write_tables(
        tmp_path,
        claims="patient_id,date,code_system,code\n"
        + "\n".join(f"{p},{row}" for p, rows in people.items() for row in rows),
        cover="patient_id,enrolment_start,enrolment_end\n"
        + "\n".join(f"{p},{row}" for p, rows in spans.items() for row in rows),
        patients="patient_id,birth_date\nchild,2002-07-02\ncontrol,2002-07-01",
    )
    design = {
        "case_codes": ["C91.1", "204.1"],
        "risk_codes": ["R53"],
        "exclusion_codes": ["ICD10:C50"],
    }
    _, samples, _ = study("claims", tmp_path, study=design)
    assert labels(samples, "case_control") == {"case": 1, "control": 0, "lookalike": 0}
    assert set(samples.prediction_time) == {pd.Timestamp("2020-01-01")} and set(
        samples.window_start
    ) == {pd.Timestamp("2019-01-01")}
    assert len(study("claims", tmp_path, study=design | {"controls_per_case": 1})[1]) == 2


def test_a_label_table(tmp_path):
    write_tables(
        tmp_path,
        claims="patient_id,date,code\n1,2020-01-01 09:00:00,a\n1,2020-01-01 15:00:00,b\n2,2020-02-01,a\n3,2020-01-01,a",
        labels="""Patient ID,prediction_time,label
            1.0,2020-01-01 10:00,yes
            1,2020-01-01 10:00,1
            1,2020-01-02,false
            2,2020-01-15,1
            3,2020-01-15,0
            3,2020-01-15,1
            4,2020-01-15,0""",
    )
    journeys, samples, attrition = study(
        "claims", tmp_path, labels__file=str(tmp_path / "labels.csv")
    )
    assert list(samples.label) == [1, 0] and list(journeys.windows_of(samples).sizes) == [1, 2]
    assert {step["reason"]: step["dropped"] for step in attrition[1:]} == {
        "conflicting labels": 2,
        "repeated row": 1,
        "not in the cohort": 1,
        "no events in the window": 1,
    }
    write_tables(tmp_path, labels="patient_id,prediction_time,label\n1,2020-01-01,maybe")
    with pytest.raises(UserError, match="labels must be 0 or 1"):
        study("claims", tmp_path, labels__file=str(tmp_path / "labels.csv"))


def test_a_snapshot_goes_by_the_receipt_date_and_knows_no_later_specialty(tmp_path):
    write_tables(
        tmp_path,
        claims="""patient_id,date,known_at,code,description,doctor_id,specialty
            1,2020-01-01,2020-01-05,a,,d,
            1,2020-01-02,2020-03-01,a,told later,d,Surgery
            1,2020-01-02,2020-03-01,b,,e,""",
    )
    journeys, _, _ = study("claims", tmp_path, date(2020, 1, 31))
    assert (
        len(journeys.time) == 1
        and journeys.services.description.isna().all()
        and journeys.doctors.specialty.isna().all()
    )
