"""Rotating a model's vectors onto an earlier model's, which changes no distance or angle."""

import numpy as np
import pandas as pd
from scipy.linalg import orthogonal_procrustes

from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.numerics.sparse import sample_rows, unit_rows
from me2vec_pipeline.numerics.threads import one_thread

_MOST_JOURNEYS = 20_000


@one_thread()
def align(
    model: Model, anchor: Model, journeys: Journeys
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Each level's rotation, and the shared services with their `cosine` to the anchor's after it.

    Patients are matched by embedding the same `journeys` with both models.
    """
    ours, theirs = _shared(model.services.services.service_id, anchor.services.services.service_id)
    doctors = _shared(model.doctors.doctors.doctor_id, anchor.doctors.doctors.doctor_id)
    journeys = journeys.take(sample_rows(len(journeys), _MOST_JOURNEYS, model.settings.seed))
    pairs = {
        "services": (model.services.lookup_vectors[ours], anchor.services.lookup_vectors[theirs]),
        "doctors": (model.doctors.vectors[doctors[0]], anchor.doctors.vectors[doctors[1]]),
        "patients": (model.embed(journeys), anchor.embed(journeys)),
    }
    pairs = {level: (unit_rows(a), unit_rows(b)) for level, (a, b) in pairs.items() if len(a)}
    rotations = {
        level: orthogonal_procrustes(*pair)[0].astype(np.float32) for level, pair in pairs.items()
    }
    moved = anchor.services.services.iloc[theirs].assign(cosine=np.nan)
    if len(ours):
        moved["cosine"] = np.einsum(
            "ij,ij->i", pairs["services"][0] @ rotations["services"], pairs["services"][1]
        )
    return rotations, moved


def _shared(ours: pd.Series, theirs: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    position = pd.Index(theirs).get_indexer(ours)
    return np.flatnonzero(position >= 0), position[position >= 0]
