"""What lies behind a vector or a match."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from me2vec_pipeline.embedding.journeys import NO_DOCTOR, Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.population import Population
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference.lookup.doctors import find_doctor
from me2vec_pipeline.inference.lookup.neighbours import NO_KNOWN_EVENT, find_row
from me2vec_pipeline.inference.lookup.recommendation import match_terms
from me2vec_pipeline.numerics.sparse import Sparse, unit_rows
from me2vec_pipeline.terminology import with_titles

_MOST_EVENTS = 5_000_000  # in all the copies of one journey


def explain_doctor(model: Model, population: Population, doctor_id: object) -> pd.DataFrame:
    """The doctor's services with their attention weights (Eq. 2), averaged over the heads."""
    events = population.services_seen_by(
        find_row(population.doctors.doctor_id, doctor_id, "doctor")
    )
    seen = population.services[events > 0]
    placed = model.services.place(seen)
    counts = placed.usable(Sparse(events[None, events > 0], dtype=np.float32))
    if not counts.nnz:
        raise UserError("The model knows none of that doctor's services.")
    weights = counts.data / counts.sum()
    if model.doctors.classifier:
        weights = model.doctors.classifier.attention(counts, placed).mean(axis=1)
    services = (
        seen.drop(columns="parents", errors="ignore")
        .iloc[counts.indices]
        .assign(events=counts.data.astype(int), attention=weights)
    )
    return services.sort_values("attention", ascending=False, kind="stable").reset_index(drop=True)


def explain_patient(model: Model, journey: Journeys, other: Journeys | None = None) -> pd.DataFrame:
    """How far the cosine to `other`, or to the patient's own vector, falls without each service or
    doctor."""
    require_known(model, journey, journey if other is None else other)
    target = unit_rows(model.embed(journey if other is None else other))[0]
    return _leave_each_out(journey, lambda copies: unit_rows(model.embed(copies)) @ target)


def explain_recommendation(model: Model, journey: Journeys, doctor_id: object) -> pd.DataFrame:
    """How far the log-odds of that doctor, against the average one, fall without each."""
    require_known(model, journey)
    doctor = find_doctor(model, doctor_id)

    def score(copies: Journeys) -> np.ndarray:
        queries, keys = match_terms(model, copies)
        return queries @ (keys[doctor] - keys.mean(axis=0))

    return _leave_each_out(journey, score)


def require_known(model: Model, *journeys: Journeys) -> None:
    if not all(model.place(journey).idf[journey.service].any() for journey in journeys):
        raise UserError(NO_KNOWN_EVENT)


def _leave_each_out(journey: Journeys, score: Callable[[Journeys], np.ndarray]) -> pd.DataFrame:
    """Score one copy of the journey without each service, and one without each doctor's events."""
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
    named = with_titles(journey.services.iloc[services.index])
    staff = journey.doctors.iloc[doctors.index]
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
