"""`me2vec export`: a result as files, written a shard at a time."""

import json
import shutil
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file

from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.prediction import saved
from me2vec_pipeline.progress import progress
from me2vec_pipeline.storage import patient_vectors
from me2vec_pipeline.storage.results import Result
from me2vec_pipeline.storage.saved_model import load_model
from me2vec_pipeline.storage.vector_files import LevelWriter
from me2vec_pipeline.terminology import with_titles

SAMPLE_COLUMNS = [
    *("task", "sample_id", "patient_id", "person_id"),
    *("window_start", "prediction_time", "window_end", "label", "weight"),
]
_ALL_DATA = (
    "It was fitted on all the data. Do not use it to predict what happened within that data."
)
_EARLIER = "It saw nothing of any sampled person after their first prediction time."


def export_into(draft: Path, result: Result, formats: Collection[str] = ()) -> None:
    made = result.step("model").folder
    shutil.copytree(made / "model", draft / "model")
    if result.has("sample_model"):
        shutil.copytree(result.step("sample_model").folder / "model", draft / "sample_model")
    if result.has("risk_models"):
        models = saved.load_risk_models(result.step("risk_models").folder)
        judged = replace(models, verdicts=result.verdicts)
        saved.save_risk_models(judged, draft / "model" / saved.FOLDER)
    (draft / "metrics.json").write_text(json.dumps(result.metrics, indent=1))
    cohort = StoredCohort(result.step("cohort").folder, result.manifest["source"])
    for level, vectors in load_file(made / "vectors.safetensors").items():
        table = pd.read_parquet(made / f"{level}.parquet")
        _write_level(LevelWriter(draft, level, len(table), formats), [(table, vectors)])
    shards = progress(patient_vectors.rotated_shards(result), "patients", cohort.shard_count)
    _write_level(LevelWriter(draft, "patients", len(cohort.patients), formats), shards)
    model = load_model(made / "model")
    _write_events(cohort, model, draft / "events.parquet")
    embedded_by = _write_samples(result, cohort, model, draft)
    (draft / "contents.json").write_text(json.dumps(_contents(result, embedded_by), indent=1))


def _contents(result: Result, samples_model: str | None) -> dict[str, object]:
    """Which model each file belongs to. Vectors of different models cannot be compared."""
    files = {f"{name}.parquet": "model" for name in ("services", "doctors", "patients", "events")}
    return {
        "dataset": result.manifest["dataset"],
        "as_of": result.manifest["as_of"],
        "model_of": files | {"samples.parquet": samples_model},
        "models": {"model": _ALL_DATA}
        | ({"sample_model": _EARLIER} if result.has("sample_model") else {}),
    }


def _write_level(writer: LevelWriter, blocks: Iterable[patient_vectors.Block]) -> None:
    with closing(writer):
        for table, vectors in blocks:
            writer.write(table, vectors)


def _write_samples(result: Result, cohort: StoredCohort, model: Model, out: Path) -> str | None:
    """Returns the folder of the model that embedded them. Without one, embeddings are null."""
    samples = pd.read_parquet(result.step("samples").folder / "samples.parquet")
    listed = samples.filter(SAMPLE_COLUMNS)
    # A home of format 1 has one model for everything.
    name = (
        "sample_model"
        if result.has("sample_model")
        else None
        if "recipes" in result.manifest
        else "model"
    )
    with closing(LevelWriter(out, "samples", len(samples))) as writer:
        if name is None or samples.empty:
            blank = np.zeros((len(samples), model.settings.dimensions), np.float32)
            writer.write(listed.assign(known_events=0), blank, np.ones(len(samples), bool))
            return None
        model = load_model(out / name)
        placed = model.services.place(cohort.services)
        for rows, windows in progress(
            cohort.sample_windows(samples), "samples", cohort.shard_count
        ):
            vectors, known = model.embed_and_count(windows, placed)
            writer.write(listed.iloc[rows].assign(known_events=known), vectors)
    return name


def _write_events(cohort: StoredCohort, model: Model, path: Path) -> None:
    placed, writer = model.services.place(cohort.services), None
    for journeys in progress(cohort.shards(), "events", cohort.shard_count):
        events = _events(journeys, model, placed)
        writer = writer or pq.ParquetWriter(path, events.schema)
        writer.write_table(events)
    assert writer
    writer.close()


def _events(journeys: Journeys, model: Model, placed: PlacedServices) -> pa.Table:
    def text(values: pd.Series | list[str], rows: np.ndarray) -> pa.Array:
        return pa.array(list(values), pa.string(), from_pandas=True).take(
            pa.array(rows, mask=rows < 0)
        )

    doctor_ids, doctor = list(journeys.doctors.doctor_id), journeys.doctor
    if journeys.doctors_are_specialties:  # with those that were inferred
        doctor_ids = [*model.doctors.doctors.doctor_id, *model.doctors.specialties, None]
        doctor = model.doctors.assign(journeys, placed)
    stated, specialties = journeys.stated_specialties()
    services = with_titles(journeys.services)
    return pa.table(
        {
            "patient_id": text(journeys.patients.patient_id, journeys.journey),
            **{
                name: text(services[name], journeys.service)
                for name in ("service_id", "code_system", "code", "description")
            },
            "doctor_id": text(doctor_ids, doctor),
            "specialty": text(specialties, stated),
            "time": pa.array(journeys.time, pa.timestamp("us")),
        }
    )
