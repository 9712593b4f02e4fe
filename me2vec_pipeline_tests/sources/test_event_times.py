"""No event is timed before it could be known, and the records' span and digests follow the data."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline.sources.span import span_of
from me2vec_pipeline_tests.helpers import write_tables
from me2vec_pipeline_tests.records import records_of

DAY_END = pd.Timedelta(days=1) - pd.Timedelta(microseconds=1)


def latest(moment):
    return moment + DAY_END if moment == moment.normalize() else moment


def random_care(seed):
    """One diagnosis a patient. Each time has a clock or not, and half the care is in a stay."""
    rng = np.random.default_rng(seed)
    size = (1, 300)[seed % 2]

    def moments(start, most_days):
        exact = start + pd.to_timedelta(rng.integers(1, most_days * 1440, size), "min")
        return exact.where(rng.random(size) < 0.5, exact.dt.normalize())

    admitted = moments(pd.Series([pd.Timestamp("2020-01-01")] * size), 300)
    given = moments(admitted, 2)
    in_stay = rng.random(size) < 0.5
    return pd.DataFrame(
        {
            "patient_id": [f"{number:03}" for number in range(size)],
            "date": given,
            "admission_date": admitted.where(in_stay),
            "discharge_date": moments(given, 2).where(in_stay),
            "known_at": moments(admitted, 6).where(rng.random(size) < 0.5),
        }
    ).assign(encounter_id=lambda care: "e" + care.patient_id, dx1="I10")


def as_bills(care, folder):
    care.to_parquet(folder / "claims.parquet")
    return "claims", ["date", "discharge_date", "known_at"]


def as_linked_tables(care, folder):
    care.drop(columns=["dx1", "known_at", "date"]).to_parquet(folder / "stays.parquet")
    lines = care.drop(columns=["admission_date", "discharge_date"])
    lines.to_parquet(folder / "diagnoses.parquet")
    return "claims", ["date", "discharge_date", "known_at"]


def as_admitted_codes(care, folder):
    care[["patient_id", "admission_date", "discharge_date"]].to_parquet(folder / "stays.parquet")
    care.drop(columns=["encounter_id", "discharge_date"]).to_parquet(folder / "claims.parquet")
    return "claims", ["date", "discharge_date", "known_at"]


def as_undated_codes(care, folder):
    care.drop(columns="dx1").to_parquet(folder / "visits.parquet")
    care[["encounter_id", "dx1"]].to_parquet(folder / "diagnoses.parquet")
    return "claims", ["date", "discharge_date", "known_at"]


def as_omop(care, folder):
    ids = pd.DataFrame({"person_id": care.patient_id, "visit_occurrence_id": care.encounter_id})
    ids[["person_id"]].to_parquet(folder / "person.parquet")
    ids.assign(
        visit_concept_id=32037,
        visit_start_date=care.admission_date.dt.normalize(),
        visit_start_datetime=care.admission_date,
        visit_end_date=care.discharge_date.dt.normalize(),
        visit_end_datetime=care.discharge_date,
    ).dropna().to_parquet(folder / "visit_occurrence.parquet")
    ids.assign(
        condition_concept_id=5,
        condition_type_concept_id=32855,
        condition_start_date=care.date.dt.normalize(),
        condition_start_datetime=care.date,
    ).to_parquet(folder / "condition_occurrence.parquet")
    return "omop", ["date", "discharge_date"]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "write", [as_bills, as_linked_tables, as_admitted_codes, as_undated_codes, as_omop]
)
def test_an_event_is_available_exactly_when_all_that_it_waits_for_has_happened(
    tmp_path, write, seed
):
    care = random_care(seed)
    source, awaited = write(care, tmp_path)
    events = records_of(source, tmp_path, reading__keep_time=True).events
    assert events.patient_id.tolist() == care.patient_id.tolist()
    expected = [max(map(latest, row.dropna())) for _, row in care[awaited].iterrows()]
    assert events.available_at.tolist() == expected
    assert (events.time <= events.known_at).all() and (events.known_at <= events.available_at).all()
    last_day = care[["date", "discharge_date"]].max(axis=1).dt.normalize()
    assert events.time.dt.normalize().tolist() == last_day.tolist()


def test_what_was_charted_during_a_stay_keeps_its_time(tmp_path):
    write_tables(
        tmp_path,
        stays="patient_id,encounter_id,admission_date,discharge_date\n1,a,2020-01-01,2020-01-09",
        care="""patient_id,encounter_id,date,code_system,code,value
            1,a,2020-01-02 08:00:00,LOINC,2160-0,1.1
            1,a,2020-01-03 08:00:00,DRUG,heparin,
            1,a,2020-01-04,ICD10PCS,5A1945Z,
            1,a,2020-01-05,ICD10CM,J9601,
            1,a,2020-03-06,ICD10CM,I10,""",
    )
    events = records_of("claims", tmp_path, reading__keep_time=True).events
    assert events.time.dt.day.tolist() == [2, 3, 4, 9, 6]
    assert events.available_at.dt.day.tolist() == [2, 3, 9, 9, 6]
    assert events.inpatient.tolist() == [True, True, True, True, False]


def monthly(first_year, years, events):
    months = [date(first_year + m // 12, m % 12 + 1, 15) for m in range(12 * years)]
    return dict.fromkeys(months, events)


@pytest.mark.parametrize(
    ("body", "strays"),
    [
        ({date(2020, 1, 1): 1}, {}),
        (monthly(2018, 3, 1), {date(2099, 12, 30): 1}),
        (monthly(2018, 3, 1000), {date(2023, 1, 1): 3, date(2031, 1, 1): 1, date(2204, 1, 1): 1}),
        (monthly(2018, 3, 1000), {date(1918, 1, 1): 2}),
        (monthly(2150, 3, 5), {date(2950, 1, 1): 1}),
        (monthly(2018, 3, 1) | {date(2023, 1, 1): 1}, {}),
        (monthly(2000, 2, 9) | monthly(2019, 2, 9), {}),
    ],
)
def test_strays_do_not_stretch_the_span(body, strays):
    span = span_of(*zip(*sorted((body | strays).items()), strict=True))
    assert (span.first, span.last) == (min(body), max(body))
    assert span.later_events == sum(count for day, count in strays.items() if day > max(body))


@pytest.mark.parametrize("seed", range(20))
def test_people_shifted_across_a_century_are_no_strays(seed):
    rng = np.random.default_rng(seed)
    starts = rng.integers(36_500, size=rng.choice([1, 3, 100, 1000]))
    offsets = np.concatenate([start + rng.integers(900, size=30) for start in starts])
    days, counts = np.unique(offsets, return_counts=True)
    dates = tuple(date(2100, 1, 1) + timedelta(int(day)) for day in days)
    assert span_of(dates, tuple(counts)).last == dates[-1]


def test_any_correction_changes_the_digest_of_its_month_and_of_no_earlier_one(tmp_path):
    tables = {
        "claims": """patient_id,date,code,doctor_id,specialty,value,place_of_service
            1,2020-01-05,I10,a,Surgery,1,11
            2,2020-02-05,E119,b,Urology,2,11""",
        "members": "patient_id,birth_date,sex\n1,1950-03-03,F\n2,1960-03-03,M",
        "names": "code,description\nE119,sugar",
    }

    def digests(old, new):
        changed = {name: text.replace(old, new) for name, text in tables.items()}
        return records_of("claims", write_tables(tmp_path, **changed), check=True).months

    january, february = digests("", "")
    for change in [("Urology", "Surgery"), (",2,11", ",3,11"), (",2,11", ",2,21"), ("sugar", "x")]:
        after = digests(*change)
        assert after[0] == january and after[1] != february, change
    assert digests("1960", "1961")[1] != february
    assert digests(",M", ",M\n3,1970-03-03,M")[0] != january  # every snapshot counts them


def test_an_encounters_own_row_outranks_what_else_has_its_id(tmp_path):
    write_tables(
        tmp_path,
        stays="""patient_id,encounter_id,admission_date,discharge_date,known_at
            1,a,2020-01-01,2020-01-04,2020-01-20""",
        labs="patient_id,encounter_id,date,code,value\n1,a,2020-01-05,sugar,1\n2,b,2020-01-07,sugar,1",
        diagnoses="encounter_id,dx\na,I10\nb,I10",
        lines="encounter_id,date,cpt\na,2020-01-02,99232",
    )
    events = records_of("claims", tmp_path).events
    assert events.time.dt.day.tolist() == [2, 4, 5, 7, 7]
    assert events.known_at.dt.day.tolist() == [20, 20, 5, 7, 7]
