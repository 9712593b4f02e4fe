"""Made-up frames in which it is known what raises the risk."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

DAY = pd.Timestamp("2020-12-31")
TELLING, LABORATORY = "D72.820", "718-7"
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
