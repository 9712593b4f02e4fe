"""Stored cohorts and journeys, against slow and obvious versions."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from me2vec_pipeline.cohorts import cohort
from me2vec_pipeline.cohorts.shards import write_cohort
from me2vec_pipeline.cohorts.steps import select_cohort
from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.embedding.journeys import DAY, NEVER
from me2vec_pipeline.schema import RECORDS
from me2vec_pipeline.storage import sql
from me2vec_pipeline.storage.store import Output
from me2vec_pipeline_tests.helpers import icu_tables, loaded, study, write_eicu, write_tables

START = datetime(2020, 1, 1)


def messy_claims(rows=900, seed=0):
    """Dates with and without a clock, late claims, and doctors whose claims disagree."""
    rng = np.random.default_rng(seed)
    day = pd.Timestamp(START) + pd.to_timedelta(rng.integers(60, size=rows), "D")
    doctor = rng.integers(8, size=rows)
    return pd.DataFrame(
        {
            "patient_id": [f"p{n:02}" for n in rng.integers(40, size=rows)],
            "date": day + pd.to_timedelta(rng.choice([0, 0, 8, 22], rows), "h"),
            "known_at": day + pd.to_timedelta(rng.choice([np.nan, np.nan, 3, 30], rows), "D"),
            "code": [f"c{n}" for n in range(rows)],
            "doctor_id": np.where(doctor > 0, doctor.astype(str), None),
            "specialty": rng.choice(["a", "b", "c", None], rows),
        }
    )


def store(folder, source, location, shard_events):
    with loaded(source, location, reading__keep_time=True, cohort__shard_events=shard_events) as (
        db,
        *_,
    ):
        folder.mkdir()
        write_cohort(db, folder)
        return StoredCohort(folder, source), cohort.journeys_in(db, source)


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    return store(tmp_path_factory.mktemp("claims") / "cohort", "claims", messy_claims(), 150)


@pytest.fixture(scope="module")
def icu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("icu")
    stays, *rest = icu_tables(45)
    stays = [(stay[0], stay[0] % 17, *stay[2:]) for stay in stays]  # people with several stays
    return store(folder / "cohort", "eicu", write_eicu(folder / "eicu", stays, *rest), 130)


@pytest.fixture(params=["claims", "icu"])
def both(request):
    """A cohort in several shards, and the same one in memory."""
    return request.getfixturevalue(request.param)


def contents(journeys):
    arrays = (journeys.sizes, journeys.service, journeys.doctor, journeys.time)
    return [
        list(journeys.patients.patient_id),
        *map(list, arrays),
        journeys.doctor_counts.toarray().tolist(),
    ]


def specialties(journeys):
    return list(journeys.doctors.specialty.fillna(""))


def random_samples(journeys, size=120):
    rng = np.random.default_rng(1)
    patient = rng.integers(len(journeys), size=size)
    day = rng.choice(journeys.time, size) // DAY * DAY
    end = day + rng.choice([0, DAY // 3, DAY - 1], size)
    return pd.DataFrame(
        {
            "patient": patient,
            "person_id": journeys.patients.person_id.to_numpy()[patient],
            "window_start": (day - 20 * DAY).astype("M8[us]"),
            "prediction_time": end.astype("M8[us]"),
        }
    )


def test_shards_hold_whole_people_and_add_up_to_the_cohort(both):
    stored, whole = both
    shards = list(stored.shards())
    assert len(shards) > 4
    assert sum(len(set(shard.person)) for shard in shards) == len(set(whole.person))
    assert contents(type(whole).join(shards)) == contents(whole)
    assert all(specialties(shard) == specialties(whole) for shard in shards)
    for doctor, seen in enumerate(whole.doctor_counts.toarray().T):
        theirs = (
            seen[whole.journey] > 0 if whole.doctors_are_specialties else whole.doctor == doctor
        )
        expected = np.bincount(whole.service[theirs], minlength=len(whole.services))
        assert list(stored.services_seen_by(doctor)) == list(expected)
    some = np.array([0, 7, len(whole) - 1])
    assert contents(stored.take(some)) == contents(whole.take(some))


def test_samples_cuts_and_windows_do_not_depend_on_the_shards(both, monkeypatch):
    stored, whole = both
    samples = random_samples(whole)
    cut = stored.until_first_prediction(samples), whole.until_first_prediction(samples)
    for ours, theirs in (both, cut):
        for most in (1, 100, NEVER):
            assert contents(ours.sample(most, 3)) == contents(theirs.sample(most, 3))
            assert specialties(ours.sample(most, 3)) == specialties(theirs)
    monkeypatch.setattr("me2vec_pipeline.cohorts.stored._MOST_WINDOW_EVENTS", 200)
    rows, parts = zip(*stored.sample_windows(samples), strict=True)
    assert len(parts) > stored.shard_count and sorted(np.concatenate(rows)) == list(samples.index)
    expected = whole.sample_windows(samples.iloc[np.concatenate(rows)])[1]
    assert contents(type(whole).join(parts)) == contents(expected)


def test_every_stay_of_a_person_is_cut_at_their_first_prediction(icu):
    _, whole = icu
    samples = random_samples(whole, 8)
    first = samples.groupby("person_id").prediction_time.min()
    limit = first.reindex(whole.patients.person_id).to_numpy()[whole.journey]
    kept = ~(whole.time.astype("M8[us]") > limit)
    assert not kept.all()
    assert list(whole.until_first_prediction(samples).time) == list(whole.time[kept])


def test_no_window_holds_an_event_before_it_was_known(claims):
    _, whole = claims
    events, samples = messy_claims(), random_samples(whole)
    windows = whole.sample_windows(samples)[1]
    known = events.known_at.fillna(events.date)
    is_a_date = known == known.dt.normalize()
    for k, (patient, _, start, end) in enumerate(samples.itertuples(index=False)):
        # Nobody knows when in its day a date-only event happened.
        holds_the_day = end in (end.normalize(), end.normalize() + timedelta(1, 0, -1))
        in_time = np.where(is_a_date & ~holds_the_day, known < end.normalize(), known <= end)
        ours = events.patient_id == whole.patients.patient_id[patient]
        expected = events.code[ours & (events.date >= start) & in_time]
        found = whole.services.code[windows.service[windows.journey == k]]
        assert sorted(found.str.lower()) == sorted(expected)


def test_specialties_are_voted_from_the_claims_that_are_left(claims):
    _, whole = claims
    events = messy_claims().dropna(subset=["doctor_id", "specialty"])
    for part in (
        whole,
        whole.take(np.arange(2)),
        whole.sample_windows(random_samples(whole, 3))[1],
    ):
        left = events.set_index("code").reindex(whole.services.code[part.service].str.lower())
        votes = left.groupby("doctor_id").specialty.agg(lambda stated: stated.mode()[0])
        assert specialties(part) == list(votes.reindex(whole.doctors.doctor_id, fill_value=""))
    assert specialties(whole.take(np.arange(2))) != specialties(whole)


def test_a_journeys_stated_specialties_are_its_own(claims):
    _, whole = claims
    together, names = whole.stated_specialties()
    for row in range(5):
        alone = whole.take(np.array([row]))
        expected = np.array([*specialties(alone), ""])[alone.doctor]
        assert list(np.array([*names, ""])[together[whole.journey == row]]) == list(expected)


def test_a_provider_file_outranks_the_claims_in_any_cut(tmp_path):
    write_tables(
        tmp_path,
        claims="""patient_id,date,code,doctor_id,specialty
            1,2020-01-01,a,d,Surgery
            1,2020-06-01,a,e,Oncology
            2,2020-01-01,a,e,""",
        providers="doctor_id,specialty\nd,Cardiology",
    )
    journeys, _, _ = study("claims", tmp_path)
    assert specialties(journeys) == ["Cardiology", "Oncology"]
    early = journeys.until(np.arange(2), np.full(2, np.datetime64("2020-03-01")))
    assert specialties(early) == ["Cardiology", ""]


def test_a_cohort_of_format_1_is_one_shard(icu, tmp_path):
    stored, whole = icu
    old = {
        "events": ["patient", "service", "doctor", "time"],
        "patients": ["patient", "patient_id", "person_id"],
        "services": ["service", "service_id", "code_system", "code", "description"],
        "doctors": ["doctor", "doctor_id", "specialty"],
        "care_team": None,
    }
    for name, columns in old.items():
        path = stored.folder / ("events" if name == "events" else f"{name}.parquet")
        pq.write_table(pq.read_table(path, columns=columns), tmp_path / f"{name}.parquet")
    (shard,) = StoredCohort(tmp_path, "eicu").shards()
    assert contents(shard) == contents(whole) and list(shard.person) == list(whole.person)


def test_the_summary_accounts_for_services_and_names_no_rare_code_system(tmp_path):
    rows = [(f"p{n}", "LAB", code) for n in range(6) for code in ("x", "y")]
    rows += [("p0", "Zqxmarker", "z")] * 3 + [("p1", "LAB", "rare"), ("short", "LAB", "own")]
    events = pd.DataFrame(rows, columns=["patient_id", "code_system", "code"])
    floors = {"min_events": 2, "min_code_count": 3}
    with loaded("claims", events.assign(date="2020-01-01"), cohort=floors) as (db, _, settings):
        sql.write_tables(db, tmp_path, RECORDS, "record_")
    (tmp_path / "cohort").mkdir()
    summary = select_cohort(tmp_path / "cohort", settings, date(2020, 1, 1), Output(tmp_path, {}))
    assert [step["remaining"] for step in summary["service_attrition"]] == [5, 4, 3]
    assert [row["code_system"] for row in summary["code_systems"]] == ["LAB", "other"]
