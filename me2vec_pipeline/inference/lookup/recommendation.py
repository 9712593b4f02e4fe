"""Doctors for patients."""

import numpy as np
import pandas as pd

from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.patients.hybrids import HybridEdges
from me2vec_pipeline.errors import UnknownId, UserError
from me2vec_pipeline.inference.lookup.suggestions import suggest

_SCORES_A_BLOCK = 10_000_000
_LEAST_COVERAGE = 0.25  # below it, the doctors who can be named are too few to stand for the rest


def match_terms(model: Model, journeys: Journeys) -> tuple[np.ndarray, np.ndarray]:
    """Rows for the journeys and for the model's doctors, whose products score each pair."""
    _coverage(model, "")
    if model.recommender is None:
        raise UserError("This model cannot recommend: too few of its patients saw a second doctor.")
    edges = HybridEdges.of(journeys, model.place(journeys), model.doctors, model.settings)
    people = model.doctors.doctors.people.to_numpy()
    keys = model.recommender.keys(model.doctors.vectors[: len(people)], people)
    return model.recommender.queries(edges), keys


def recommend(
    model: Model, journeys: Journeys, top: int, specialty: str | None = None
) -> pd.DataFrame:
    """Each patient's `top` doctors not seen yet. `probability` is that of being the next new doctor
    (of that specialty), and leaves room for the doctors who have no vector of their own. A patient
    of whom the model knows nothing gets no rows."""
    if top < 1:
        raise UserError("Ask for at least one result.")
    queries, keys = match_terms(model, journeys)
    doctors = model.doctors.doctors
    candidates, coverage = np.arange(len(doctors)), _coverage(model, "")
    if specialty is not None:
        candidates = np.flatnonzero(doctors.specialty.str.lower() == specialty.strip().lower())
        if not len(candidates):
            names = doctors.specialty.dropna().drop_duplicates()
            raise UnknownId("specialty", specialty, suggest(names, specialty, names))
        coverage = _coverage(model, doctors.specialty.iloc[candidates[0]])
    position = pd.Index(doctors.doctor_id.iloc[candidates]).get_indexer(journeys.doctors.doctor_id)
    known = np.flatnonzero(np.diff(model.place(journeys).usable(journeys.service_counts).indptr))
    top, found = min(top, len(candidates)), []
    for rows in np.array_split(known, 1 + len(known) * len(candidates) // _SCORES_A_BLOCK):
        scores = queries[rows] @ keys[candidates].T
        odds = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
        patient, seen = journeys.doctor_counts[rows].nonzero()
        odds[patient[position[seen] >= 0], position[seen[position[seen] >= 0]]] = 0
        best = np.argpartition(odds, -top, axis=1)[:, -top:]
        total = np.maximum(odds.sum(axis=1, keepdims=True), 1e-300)
        pairs = pd.DataFrame({"row": np.repeat(rows, top), "doctor": candidates[best.ravel()]})
        found.append(pairs.assign(probability=(np.take_along_axis(odds, best, 1) / total).ravel()))
    ranked = pd.concat(found).query("probability > 0")
    ranked = ranked.sort_values(["row", "probability", "doctor"], ascending=[True, False, True])
    return pd.DataFrame(
        {
            "patient_id": journeys.patients.patient_id.to_numpy()[ranked.row],
            "doctor_id": doctors.doctor_id.to_numpy()[ranked.doctor],
            "specialty": doctors.specialty.to_numpy()[ranked.doctor],
            "probability": coverage * ranked.probability.to_numpy(),
        }
    )


def _coverage(model: Model, specialty: str) -> float:
    """The share of the patient-doctor edges that can be recommended, where it is enough."""
    shares = model.doctors.coverage
    share = shares.get(specialty, shares.get("", 1.0))
    if share < _LEAST_COVERAGE:
        which = f"{specialty} doctors" if specialty else "doctors"
        raise UserError(
            f"This model cannot recommend {which}. Those seen with at least "
            f"{model.settings.min_people} people (min_people) have a vector of their own, and they "
            f"are only {share:.0%} of the {which} that its patients went to. It needs more patients."
        )
    return share
