"""Made-up frames in which it is known what raises the risk, and the steps run on them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from me2vec_pipeline.config import nest
from me2vec_pipeline.defs.graph import STEPS, with_ancestors
from me2vec_pipeline.defs.snapshot import Snapshot
from me2vec_pipeline.storage.home import Home

DAY, SNAPSHOT = pd.Timestamp("2020-12-31"), pd.Timestamp("2019-12-31")
TELLING, CASE, LABORATORY = "D72.820", "C91.10", "718-7"
_COMMON = ["I10", "E11.9", "E78.5", "J45.909", "M54.5", "K21.9", "F32.9", "N39.0", "R51", "H25.13"]


class Planted(NamedTuple):
    events: pd.DataFrame
    samples: pd.DataFrame
    patients: pd.DataFrame
    truth: np.ndarray


def planted(people: int, seed: int) -> Planted:
    """One code, a high laboratory value, age and a `frailty` column each raise the log odds."""
    rng = np.random.default_rng(seed)
    ids = np.array([f"p{seed}-{number}" for number in range(people)])
    has_code, value, frailty = rng.random(people) < 0.1, *rng.normal(size=(2, people))
    age = rng.integers(20, 90, people)
    ordinary = np.repeat(ids, rng.integers(2, 9, people))
    events = pd.concat(
        [
            pd.DataFrame({"patient_id": ordinary, "code": rng.choice(_COMMON, len(ordinary))}),
            pd.DataFrame({"patient_id": ids[has_code], "code": TELLING}),
            pd.DataFrame({"patient_id": ids, "code": LABORATORY, "value": (13 + value).round(1)}),
        ],
        ignore_index=True,
    )
    doctor = rng.integers(6, size=len(events))
    events = events.assign(
        code_system=np.where(events.code == LABORATORY, "LOINC", "ICD10CM"),
        date=DAY - pd.to_timedelta(rng.integers(0, 365, len(events)), "D"),
        doctor_id=[f"d{number}" for number in doctor],
        specialty=np.array(["Cardiology", "Family practice"])[doctor % 2],
    )
    truth = expit(-2.5 + 2.5 * has_code + 0.8 * value + 0.8 * frailty + (age - 55) / 30)
    samples = pd.DataFrame({"patient_id": ids, "prediction_time": DAY, "frailty": frailty})
    samples["label"] = (rng.random(people) < truth).astype(int)
    sex = rng.choice(["F", "M"], people)
    patients = pd.DataFrame({"patient_id": ids, "birth_year": DAY.year - age, "sex": sex})
    return Planted(events, samples, patients, truth)


def members(people: int, seed: int) -> dict[str, pd.DataFrame]:
    """A claims extract from 2016 to 2020. Most of those with the telling code get the diagnosis
    within 400 days, as do a few others. Some members die, and some leave."""
    rng, first, days = np.random.default_rng(seed), pd.Timestamp("2016-01-01"), 1827
    ids = np.array([f"member-{number}" for number in range(people)])
    ordinary = np.repeat(np.arange(people), 15)
    sign, has_sign = rng.integers(-180, days, people), rng.random(people) < 0.5
    is_case = rng.random(people) < np.where(has_sign, 0.6, 0.08)
    parts = [
        (ordinary, rng.integers(days, size=len(ordinary)), rng.choice(_COMMON, len(ordinary))),
        (np.flatnonzero(has_sign), sign[has_sign], TELLING),
        (np.flatnonzero(is_case), (sign + rng.integers(200, 400, people))[is_case], CASE),
    ]
    claims = pd.concat(
        pd.DataFrame(dict(zip(["who", "day", "code"], p, strict=True))) for p in parts
    )
    fate = rng.choice(["stays", "dies", "leaves"], people, p=[0.8, 0.1, 0.1])
    end = np.where(fate == "stays", days - 1, rng.integers(400, days, people))
    claims = claims[claims.day.between(0, end[claims.who])]
    last_day = pd.Series(first + pd.to_timedelta(end, "D"))
    born = first - pd.to_timedelta(rng.integers(10 * 365, 85 * 365, people), "D")
    patients = {"birth_date": born, "death_date": last_day.where(fate == "dies")}
    return {
        "claims": pd.DataFrame(
            {
                "patient_id": ids[claims.who],
                "date": first + pd.to_timedelta(claims.day.to_numpy(), "D"),
                "code_system": "ICD10CM",
                "code": claims.code.to_numpy(),
                "doctor_id": [f"d{number}" for number in rng.integers(6, size=len(claims))],
            }
        ),
        "patients": pd.DataFrame(
            {"patient_id": ids, "sex": rng.choice(["F", "M"], people)} | patients
        ),
        "enrolment": pd.DataFrame(
            {"patient_id": ids, "enrolment_start": first, "enrolment_end": last_day}
        ),
    }


def health_plan(people: int, seed: int) -> dict[str, pd.DataFrame]:
    """`members` with hospital stays, measured values, sex coded 1 and 2, and reversed claims."""
    tables, rng = members(people, seed), np.random.default_rng(seed)
    claims = tables["claims"].assign(description=None, value=np.nan, quantity=1)
    tests = claims.sample(frac=0.2, random_state=seed).assign(code=LABORATORY, code_system="LOINC")
    tests = tests.assign(description="Hemoglobin", value=rng.normal(13, 1, len(tests)).round(1))
    undone = claims[claims.code == TELLING].sample(frac=0.2, random_state=seed).assign(quantity=-1)
    first = claims.sample(frac=0.15, random_state=seed)
    again = first.sample(frac=0.2, random_state=seed)
    again = again.assign(date=again.date + pd.to_timedelta(rng.integers(3, 30, len(again)), "D"))
    stays = pd.concat([first, again[again.date <= DAY]])
    return tables | {
        "claims": pd.concat([claims, tests, undone], ignore_index=True),
        "patients": tables["patients"].assign(sex=tables["patients"].sex.map({"M": 1, "F": 2})),
        "stays": stays[["patient_id"]].assign(admission_date=stays.date, discharge_date=stays.date),
    }


def write_extract(folder, **tables):
    folder.mkdir()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


def build(home, folder, *names, as_of=SNAPSHOT, **changes):
    values = {
        "source": "claims",
        "input": str(folder),
        "dimensions": 16,
        "cohort.shard_events": 4000,
    }
    values |= {"study.name": "cll", "study.case_codes": [CASE], "patients.encoder_steps": 20}
    values |= {"evaluation.resamples": 50} | changes
    snapshot, made = (
        Snapshot(
            Home(home).create(), "data", nest(values), str(as_of.date()) if as_of else "latest"
        ),
        {},
    )
    for step in (STEPS[name] for name in STEPS if name in with_ancestors(*names)):
        made[step.name] = snapshot.build(step, {name: made[name] for name in step.upstream})
    return made
