"""Our assets as the pandas frames that other people's assets take, with the export's columns."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.reporting.export import SAMPLE_COLUMNS
from me2vec_pipeline.storage import patient_vectors, saved_model
from me2vec_pipeline.storage.store import Output
from me2vec_pipeline.training.outputs import open_cohort, placed_services

Load = Callable[[str], Output]


def as_frame(asset: str, load: Load) -> pd.DataFrame:
    """`load` opens any asset of the same snapshot."""
    if asset not in _FRAMES:
        raise UserError(
            f"'{asset}' cannot be an input; name it in `deps` instead. These can: {', '.join(_FRAMES)}."
        )
    return _FRAMES[asset](load)


def _services(load: Load) -> pd.DataFrame:
    stage = saved_model.load_services(load("service_embeddings").folder)
    return _frame(*stage.embed(open_cohort(load("cohort")).services))


def _doctors(load: Load) -> pd.DataFrame:
    cohort, doctors = load("cohort"), load("doctor_embeddings")
    placed = placed_services(cohort, load("service_embeddings"))
    min_people = doctors.summary["lineage"]["settings"]["min_people"]
    return _frame(
        *saved_model.load_doctors(doctors.folder).embed(open_cohort(cohort), placed, min_people)
    )


def _patients(load: Load) -> pd.DataFrame:
    shards = patient_vectors.read_shards(load("cohort").folder, load("patient_embeddings").folder)
    return pd.concat([_frame(*shard) for shard in shards], ignore_index=True)


def _samples(load: Load) -> pd.DataFrame:
    return pd.read_parquet(load("samples").folder / "samples.parquet", columns=SAMPLE_COLUMNS)


def _frame(table: pd.DataFrame, vectors: np.ndarray) -> pd.DataFrame:
    return table.drop(columns="parents", errors="ignore").assign(embedding=list(vectors))


_FRAMES: dict[str, Callable[[Load], pd.DataFrame]] = {
    "service_embeddings": _services,
    "doctor_embeddings": _doctors,
    "patient_embeddings": _patients,
    "samples": _samples,
}
