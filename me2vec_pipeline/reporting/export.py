"""`me2vec export`: a result as files."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.stage import PlacedServices
from me2vec_pipeline.inference.lookup.stored import stored_vectors
from me2vec_pipeline.reporting import vector_files
from me2vec_pipeline.storage.output_folder import replacing
from me2vec_pipeline.storage.results import Result
from me2vec_pipeline.storage.saved_model import load_model

EVENTS_A_BLOCK = 2_000_000
_SAMPLE_COLUMNS = [
    "task",
    "sample_id",
    "patient_id",
    "person_id",
    "window_start",
    "prediction_time",
    "label",
]


def export(result: Result, out: Path, formats: Collection[str] = ()) -> None:
    saved = result.step("model").folder / "model"
    with replacing(out, ("patients.parquet", "events.parquet", "model")) as draft:
        shutil.copytree(saved, draft / "model")
        (draft / "metrics.json").write_text(json.dumps(result.metrics, indent=1))
        levels = {}
        for level in ("services", "doctors", "patients"):
            found = stored_vectors(result, level)
            levels[level] = found.table, found.vectors
            vector_files.write_parquet(
                draft / f"{level}.parquet", vector_files.with_embeddings(*levels[level])
            )
            if "csv" in formats:
                vector_files.write_csv(draft / f"{level}.csv", *levels[level])
            if "word2vec" in formats:
                vector_files.write_word2vec(draft / f"{level}.w2v.txt", found.ids, found.vectors)
        if "projector" in formats:
            vector_files.write_projector(draft / "projector", levels)
        _write_journeys(result, load_model(saved), draft)


def _write_journeys(result: Result, model: Model, out: Path) -> None:
    """The events, and the samples with their windows' vectors, a block of patients at a time."""
    samples = pd.read_parquet(result.step("samples").folder / "samples.parquet")
    vectors = np.empty((len(samples), model.settings.dimensions), np.float32)
    writer, placed = None, None
    for first, journeys in Journeys.read_blocks(
        result.step("cohort").folder, result.manifest["source"], EVENTS_A_BLOCK
    ):
        placed = placed or model.place(journeys)
        events = _events(journeys, model, placed)
        writer = writer or pq.ParquetWriter(out / "events.parquet", events.schema)
        writer.write_table(events)
        rows, windows = journeys.windows_in_block(first, samples)
        vectors[rows] = model.embed_and_count(windows, placed)[0]
    assert writer
    writer.close()
    vector_files.write_parquet(
        out / "samples.parquet", vector_files.with_embeddings(samples[_SAMPLE_COLUMNS], vectors)
    )


def _events(journeys: Journeys, model: Model, placed: PlacedServices) -> pa.Table:
    def text(values: pd.Series | list[str], rows: np.ndarray) -> pa.Array:
        return pa.array(list(values), pa.string(), from_pandas=True).take(
            pa.array(rows, mask=rows < 0)
        )

    doctor_ids, doctor = list(journeys.doctors.doctor_id), journeys.doctor
    if model.doctors.by_stay:  # with the specialties that were inferred
        doctor_ids = [*model.doctors.doctors.doctor_id, *model.doctors.specialties, None]
        doctor = model.doctors.assign(journeys, placed)
    return pa.table(
        {
            "patient_id": text(journeys.patients.patient_id, journeys.journey),
            **{
                name: text(journeys.services[name], journeys.service)
                for name in ("service_id", "code_system", "code")
            },
            "doctor_id": text(doctor_ids, doctor),
            "time": pa.array(journeys.time, pa.timestamp("us")),
        }
    )
