"""Case rules, matching, weights, the cohort design and who is at risk."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline.cohorts import at_risk
from me2vec_pipeline.cohorts.matching import YEAR, control_weights, draw_controls
from me2vec_pipeline.cohorts.samples import build_samples
from me2vec_pipeline.cohorts.study import last_index_date
from me2vec_pipeline.config.cohorts import StudySettings
from me2vec_pipeline_tests.helpers import loaded, write_tables

CLL = {"name": "cll", "case_codes": ["C91.1"]}


def checkups(*people):
    """A visit each half year from 2018 to 2020."""
    days = [f"{year}-{day}" for year in (2018, 2019, 2020) for day in ("06-30", "12-31")]
    return [f"{person},{day},I10" for person in people for day in days]


def table(header, rows):
    return "\n".join([header, *rows])


def labels(samples):
    return dict(zip(samples.patient_id, samples.label, strict=True))


def test_a_case_needs_its_codes_far_enough_apart_or_one_from_a_stay(tmp_path):
    days = {
        "three": (0, 29, 30, 59, 60),
        "bunched": (0, 1, 2, 45, 60),
        "once": (0, 0, 0),
        "admitted": (0,),
        "never": (),
    }
    rows = [
        f"{person},{date(2020, 7, 1) + timedelta(n)},C91.10"
        for person, offsets in days.items()
        for n in offsets
    ]
    write_tables(tmp_path, claims=table("patient_id,date,code", checkups(*days) + rows))
    rule = CLL | {"case_code_count": 3, "case_days_apart": 30}
    for suffices, cases in ((True, ["three", "admitted"]), (False, ["three"])):
        design = rule | {"inpatient_code_suffices": suffices}
        with loaded("claims", tmp_path, study=design) as (db, _, settings):
            db.execute(
                """CREATE OR REPLACE VIEW known_events AS
                   SELECT * REPLACE (patient_id = 'admitted' AS inpatient) FROM record_events"""
            )
            build_samples(db, settings)
            samples = db.sql("FROM samples").df()
        # Those with a code that is not confirmed are no controls, and no window holds a case code.
        assert labels(samples) == dict.fromkeys(cases, 1) | {"never": 0}
        assert set(samples.prediction_time) == {pd.Timestamp("2020-01-01")}


def test_controls_match_their_case_and_a_shortfall_has_its_reason(tmp_path):
    people = {
        "case": "1950-01-01,F",
        "twin": "1950-01-01,F",
        "older": "1946-01-01,F",
        "too_old": "1944-01-01,F",
        "man": "1950-01-01,M",
    }
    write_tables(
        tmp_path,
        claims=table("patient_id,date,code", [*checkups(*people), "case,2020-07-01,C91.10"]),
        patients=table("patient_id,birth_date,sex", map(",".join, people.items())),
    )
    with loaded("claims", tmp_path, study=CLL) as (db, _, settings):
        summary = build_samples(db, settings)
        assert labels(db.sql("FROM samples").df()) == {"case": 1, "twin": 0, "older": 0}
    (note,) = summary["notes"]
    assert "2 controls for each case instead of 4" in note and "same sex and within 5 years" in note
    (outcome,) = summary["outcomes"]
    assert (outcome["cases"], outcome["controls"], outcome["dropped"]) == (1, 2, 2)


@pytest.mark.parametrize(
    ("codes", "told"),
    [
        (["C50"], ["entries of study.case_codes: C50.", "hold no cases"]),
        (["I10"], ["has no cases", "not observed from the window's start"]),
    ],
)
def test_a_study_without_cases_says_why(tmp_path, codes, told):
    write_tables(tmp_path, claims=table("patient_id,date,code", checkups("a", "b")))
    with loaded("claims", tmp_path, study__case_codes=codes) as (db, _, settings):
        notes = " ".join(build_samples(db, settings)["notes"])
    assert all(words in notes for words in told)


def spans(rng, size, first_patient=0):
    first = rng.integers(50, size=size)
    return pd.DataFrame(
        {
            "patient": first_patient + np.arange(size),
            "sex": rng.choice(["female", "male", ""], size, p=[0.45, 0.45, 0.1]),
            "born": np.where(rng.random(size) < 0.1, np.nan, rng.integers(40, size=size) * 365.0),
            "first_day": first,
            "last_day": first + rng.integers(60, size=size),
            "draw": rng.random(size),
        }
    )


@pytest.mark.parametrize(("cases", "others"), [(0, 5), (3, 0), (1, 1), (20, 60), (30, 2000)])
def test_every_control_fits_and_no_case_goes_short_while_one_is_free(cases, others):
    rng = np.random.default_rng(others)
    cases, others = spans(rng, cases, 10_000), spans(rng, others)
    drawn = draw_controls(cases, others, StudySettings())
    assert drawn.patient.is_unique
    for case in cases.itertuples():
        fits = others.patient[
            (others.first_day <= case.first_day)
            & (others.last_day >= case.first_day)
            & (others.sex.isin([case.sex, ""]) | (case.sex == ""))
            & ~((others.born - case.born).abs() > 5 * YEAR)
        ]
        ours = drawn[drawn.case == case.patient]
        assert ours.patient.isin(fits).all() and (ours.day == case.first_day).all()
        assert len(ours) == 4 or (len(ours) < 4 and fits.isin(drawn.patient).all())


def test_scarce_controls_are_shared_out_evenly():
    rng = np.random.default_rng(0)
    cases, others = spans(rng, 5, 100), spans(rng, 10).assign(first_day=0, last_day=99)
    drawn = draw_controls(cases, others, StudySettings(match_on=[]))
    assert list(drawn.case.value_counts()) == [2] * 5


def test_weights_give_back_the_populations_risk_and_makeup():
    # 1,000 people for two years, a fifth of them men; the 20 cases are 1% a year.
    everyone = pd.DataFrame(
        {"patient": range(1000), "sex": ["male"] * 200 + ["female"] * 800, "born": 0.0}
    ).assign(first_day=1, last_day=730)
    controls = np.array([0, 1, 2, 999])
    weight = control_weights(controls, everyone, 20, 365)
    assert 20 / (20 + weight.sum()) == pytest.approx(1 - np.exp(-0.01))
    assert weight / weight.sum() == pytest.approx([0.2 / 3] * 3 + [0.8])
    # A group without a control is stood for by the nearest one.
    assert control_weights(controls[:3], everyone, 20, 365).sum() == pytest.approx(weight.sum())


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """A health plan whose people are named for how they stand on the last day of 2019."""
    codes = {
        "falls_ill": "2020-12-30,C91.10",
        "ill_later": "2020-12-31,C91.10",
        "diagnosed": "2019-12-31,C91.10",
        "excluded": "2019-01-01,C50.9",
        "excluded_later": "2020-01-01,C50.9",
    }
    cover = dict.fromkeys(
        [*codes, "well", "child", "dead", "dies", "idle"], "2018-01-01,2020-12-31"
    )
    cover |= {"left": "2018-01-01,2019-12-30", "leaves": "2018-01-01,2020-06-30"}
    cover |= {"joined": "2019-12-01,2020-12-31", "joins": "2020-01-01,2020-12-31"}
    claims = checkups(*cover.keys() - {"idle"}) + [f"{p},{row}" for p, row in codes.items()]
    return write_tables(
        tmp_path_factory.mktemp("plan"),
        claims=table(
            "patient_id,date,code", [*claims, "idle,2018-12-30,I10", "well,2021-01-09,I10"]
        ),
        cover=table("patient_id,enrolment_start,enrolment_end", map(",".join, cover.items())),
        patients="""patient_id,birth_date,death_date
            child,2002-01-01,
            dead,,2019-12-31
            dies,,2020-05-01""",
        stays="""patient_id,admission_date,discharge_date
            well,2019-12-01,2019-12-02
            joined,2019-11-28,2019-12-01
            dead,2019-12-10,2019-12-12
            child,2019-12-10,2019-12-12
            child,2019-12-28,2020-01-05""",
    )


LISTED = {"falls_ill": 1} | dict.fromkeys(
    ("ill_later", "excluded_later", "well", "dies", "leaves", "joined"), 0
)
STUDY = CLL | {"exclusion_codes": ["C50"]}


def test_who_is_at_risk_on_a_date(plan, tmp_path):
    write_tables(tmp_path, labels="patient_id,prediction_time,label\nwell,2019-01-01,0")
    given = {"file": str(tmp_path / "labels.csv"), "exclusion_codes": ["C91"]}
    with loaded("claims", plan, date(2019, 12, 31), study=STUDY, labels=given) as (db, _, settings):
        first, discharged, others, again = (
            at_risk.eligible(db, settings, task)
            for task in ("cll", "readmission", "outcome", "cll")
        )
    assert set(first.patient_id) == set(LISTED) and first.equals(again)
    assert set(first.window_start) == {pd.Timestamp("2018-12-31")}
    assert list(discharged.patient_id) == ["well"]
    assert list(discharged.prediction_time) == [pd.Timestamp("2019-12-02")]
    assert set(others.patient_id) == {*LISTED, "child", "excluded", "idle"}


def test_the_cohort_design_labels_those_who_were_listed(plan):
    with loaded("claims", plan, study=STUDY | {"design": "cohort"}) as (db, _, settings):
        # The enrolment table ends nine days before the last claim. Nobody has left for that.
        assert last_index_date(db, settings) == date(2020, 1, 1)
        assert {"well", "joins"} <= set(at_risk.eligible(db, settings, "cll").patient_id)
        day = [date(2019, 12, 31)]
        assert labels(at_risk.cohort_samples(db, settings, day)) == LISTED
        few = at_risk.cohort_samples(db, settings, day, most_controls=2)
        assert sorted(zip(few.label, few.weight, strict=True)) == [(0, 3), (0, 3), (1, 1)]
        dates = {"index_dates": [*day, date(2020, 6, 30)]}
        build_samples(
            db, settings.model_copy(update={"study": settings.study.model_copy(update=dates)})
        )
        samples = db.sql("FROM samples WHERE task = 'cll'").df()
    assert len(samples) == len(LISTED) - 1
    assert labels(samples) == {person: LISTED[person] for person in LISTED.keys() - {"leaves"}}


def test_a_period_that_ends_at_the_last_visit_is_no_departure(tmp_path):
    last = {f"p{n}": date(2020, 12, 31) - timedelta(9 * n) for n in range(10)}
    last["gone"] = date(2018, 12, 1)
    write_tables(
        tmp_path,
        claims=table("patient_id,date,code", (f"{p},{day},I10" for p, day in last.items())),
        cover=table(
            "patient_id,enrolment_start,enrolment_end",
            (f"{p},2015-01-01,{day}" for p, day in last.items()),
        ),
    )
    with loaded("claims", tmp_path, study=CLL | {"lookback_days": 3000}) as (db, _, settings):
        assert set(at_risk.eligible(db, settings, "cll").patient_id) == last.keys() - {"gone"}
