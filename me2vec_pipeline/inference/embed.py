"""`me2vec embed`: vectors for new patients and doctors from a saved model, in bounded memory."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.doctors.stage import Activity, doctor_services
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.inference import new_data
from me2vec_pipeline.reporting.export import EVENTS_A_BLOCK
from me2vec_pipeline.reporting.vector_files import parquet_writer, with_embeddings, write_parquet
from me2vec_pipeline.schema import COHORT_TABLES
from me2vec_pipeline.sources import records
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline.storage import sql
from me2vec_pipeline.storage.output_folder import replacing


def embed_files(model: Model, settings: Settings, samples: str | None, out: Path) -> dict[str, Any]:
    """Write patients.parquet, doctors.parquet and, for `samples`, samples.parquet. Returns a report."""
    assert settings.input
    tables = [
        t
        for t in records.input_tables(settings, settings.input)
        if not samples or t.path != Path(samples).resolve()
    ]
    with (
        replacing(out, ("patients.parquet", "doctors.parquet")) as draft,
        tempfile.TemporaryDirectory(dir=draft) as scratch,
    ):
        with sql.connect(settings.reading.memory_limit_gb, Path(scratch)) as db:
            quality, windows = new_data.load_cohort(db, tables, settings, model), None
            sql.write_tables(db, Path(scratch), COHORT_TABLES, "cohort_")
            if samples:
                windows, window_quality = new_data.load_windows(db, find_tables(samples), settings)
                quality += window_quality
        report = _embed_cohort(model, Path(scratch), settings.source, windows, draft)
        report["quality"] = quality
        (draft / "coverage.json").write_text(json.dumps(report, indent=1))
    return report


def _embed_cohort(
    model: Model, cohort: Path, source: str, samples: pd.DataFrame | None, out: Path
) -> dict[str, Any]:
    coverage, placed, writer = new_data.Coverage(model), None, None
    done, edges, unknown = None, [], 0
    if samples is not None:
        sample_vectors = np.zeros((len(samples), model.settings.dimensions), np.float32)
        sample_events = np.zeros(len(samples), np.int64)
    for first, journeys in Journeys.read_blocks(cohort, source, EVENTS_A_BLOCK):
        placed = placed or model.place(journeys)
        coverage.add(journeys, placed)
        journeys = new_data.under_rules(model, journeys, placed)
        done = doctor_services(journeys) if done is None else done + doctor_services(journeys)
        edges.append(journeys.doctor_counts)
        vectors, known = model.embed_and_count(journeys, placed)
        unknown += int((known == 0).sum())
        table = with_embeddings(
            journeys.patients[["patient_id", "person_id"]].assign(known_events=known),
            vectors,
            known == 0,
        )
        writer = writer or parquet_writer(out / "patients.parquet", table.schema)
        writer.write_table(table)
        if samples is not None:
            rows, windows = journeys.windows_in_block(first, samples)
            sample_vectors[rows], sample_events[rows] = model.embed_and_count(windows, placed)
    assert writer and placed
    writer.close()
    coverage.refuse_another_coding(journeys.services)

    person = pd.factorize(
        pd.read_parquet(cohort / "patients.parquet", columns=["person_id"]).person_id
    )[0]
    activity = Activity(journeys.doctors, done, sp.vstack(edges, format="csr"), person)
    write_parquet(out / "doctors.parquet", with_embeddings(*model.embed_doctors(activity, placed)))
    if samples is not None:
        listed = samples.drop(columns="patient").assign(known_events=sample_events)
        write_parquet(
            out / "samples.parquet", with_embeddings(listed, sample_vectors, sample_events == 0)
        )
    counts = {
        "patients": len(person),
        "patients_not_known": unknown,
        "doctors": len(journeys.doctors),
    }
    return counts | coverage.shares()
