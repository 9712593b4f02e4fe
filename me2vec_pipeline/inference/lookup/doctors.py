"""A doctor's neighbours, among the doctors with a vector of their own."""

import numpy as np
import pandas as pd

from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.inference.lookup.neighbours import Neighbours
from me2vec_pipeline.inference.lookup.suggestions import NoOwnVector, suggest


def doctor_table(model: Model) -> tuple[pd.DataFrame, np.ndarray]:
    """doctor_id, specialty, specialty_probability and people, and the vectors."""
    doctors = model.doctors.doctors
    return doctors, model.rotate("doctors", model.doctors.vectors[: len(doctors)])


def find_doctor(model: Model, doctor_id: object) -> int:
    ids, wanted = model.doctors.doctors.doctor_id, str(doctor_id).strip()
    if len(rows := np.flatnonzero(ids == wanted)):
        return int(rows[0])
    near = dict.fromkeys(suggest(ids, wanted))
    raise NoOwnVector("doctor", wanted, near, model.settings.min_people)


def similar_doctors(model: Model, doctor_id: object, top: int) -> pd.DataFrame:
    return Neighbours(*doctor_table(model)).around(find_doctor(model, doctor_id), top)
