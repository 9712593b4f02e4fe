"""A patient's neighbours in a stored result, found a shard at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference.lookup.neighbours import (
    NO_KNOWN_EVENT,
    Neighbours,
    best_of,
    find_row,
)
from me2vec_pipeline.storage.patient_vectors import Block, read_shards
from me2vec_pipeline.storage.results import Result


def similar_patients(result: Result, patient_id: str, top: int) -> pd.DataFrame:
    """Patients of whom the model knows no event all have one vector, and are left out."""
    # Not rotated onto the anchor, since that changes no cosine.
    cohort, vectors = (result.step(name).folder for name in ("cohort", "patient_embeddings"))
    ids = pd.read_parquet(cohort / "patients.parquet", columns=["patient_id"]).patient_id
    patient_id = ids[find_row(ids, patient_id, "patient")]
    query, found = _vector_of(patient_id, read_shards(cohort, vectors)), []
    for table, block in read_shards(cohort, vectors):
        allowed = (table.known_events > 0) & (table.patient_id != patient_id)
        found.append(Neighbours(table, block).nearest(query, allowed.to_numpy(), top))
    near = pd.concat(found)
    return near.iloc[best_of(near.similarity.to_numpy(), top)].reset_index(drop=True)


def _vector_of(patient_id: str, shards: Iterator[Block]) -> np.ndarray:
    for table, block in shards:
        if len(rows := np.flatnonzero((table.patient_id == patient_id) & (table.known_events > 0))):
            return block[rows[0]]
    raise UserError(NO_KNOWN_EVENT)
