"""What lies behind a vector or a match."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from me2vec_pipeline.embedding.doctors.stage import doctor_services
from me2vec_pipeline.embedding.graphs.sparse import unit_rows
from me2vec_pipeline.embedding.journeys import NO_DOCTOR, Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference.lookup.neighbours import find_row
from me2vec_pipeline.inference.lookup.recommendation import match_terms

_MOST_EVENTS = 5_000_000  # in all the copies of one journey


def explain_doctor(model: Model, journeys: Journeys, doctor_id: object) -> pd.DataFrame:
    """The doctor's services with their attention weights (Eq. 2), averaged over the heads."""
    doctor = find_row(journeys.doctors.doctor_id, doctor_id, "doctor")
    placed = model.place(journeys)
    if journeys.care_team is None:
        counts = doctor_services(journeys)[[doctor]]
    else:
        counts = journeys.doctor_counts[:, [doctor]].sign().T.tocsr() @ journeys.service_counts
    counts = placed.usable(counts)
    weights = counts.data / counts.sum()
    if model.doctors.classifier and counts.nnz:
        weights = model.doctors.classifier.attention(counts, placed).mean(axis=1)
    services = journeys.services.iloc[counts.indices].assign(
        events=counts.data.astype(int), attention=weights
    )
    return services.sort_values("attention", ascending=False, kind="stable").reset_index(drop=True)


def explain_patient(model: Model, journey: Journeys, other: Journeys | None = None) -> pd.DataFrame:
    """How much cosine to `other`, or to the patient's own vector, goes with each service or doctor."""
    target = unit_rows(model.embed(journey if other is None else other))[0]
    return _leave_each_out(journey, lambda copies: unit_rows(model.embed(copies)) @ target)


def explain_recommendation(model: Model, journey: Journeys, doctor_id: object) -> pd.DataFrame:
    """How much of the log-odds of that doctor, against the average one, goes with each."""
    doctor = find_row(model.doctors.doctors.doctor_id, doctor_id, "doctor")

    def score(copies: Journeys) -> np.ndarray:
        queries, keys = match_terms(model, copies)
        return queries @ (keys[doctor] - keys.mean(axis=0))

    return _leave_each_out(journey, score)


def _leave_each_out(journey: Journeys, score: Callable[[Journeys], np.ndarray]) -> pd.DataFrame:
    """Score one copy of the journey without each service, and one without each doctor's events."""
    if not len(journey.time):
        raise UserError("That patient has no events.")
    most = max(10, _MOST_EVENTS // len(journey.time) // 2)
    services = pd.Series(journey.service).value_counts().head(most)
    doctors = pd.Series(journey.doctor[journey.doctor != NO_DOCTOR]).value_counts().head(most)
    # Where one doctor has every event, as in eICU, leaving them out leaves nothing to score.
    doctors = doctors[doctors < len(journey.time)]
    keep = np.vstack(
        [
            np.ones(len(journey.time), bool),
            journey.service != services.index.to_numpy()[:, None],
            journey.doctor != doctors.index.to_numpy()[:, None],
        ]
    )
    whole, *without = score(journey.take(np.zeros(len(keep), int)).keep_events(keep.ravel()))
    named, staff = journey.services.iloc[services.index], journey.doctors.iloc[doctors.index]
    parts = pd.DataFrame(
        {
            "kind": ["service"] * len(services) + ["doctor"] * len(doctors),
            "id": [*named.code, *staff.doctor_id],
            "description": [*named.description, *staff.specialty],
            "events": [*services, *doctors],
            "contribution": whole - np.array(without),
        }
    )
    return parts.sort_values("contribution", ascending=False, kind="stable").reset_index(drop=True)
