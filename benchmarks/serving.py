"""The Python API on people whom the model never saw."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import SEED
from benchmarks.datasets import scratch
from me2vec_pipeline import ME2Vec, PatientIndex
from me2vec_pipeline.config import SyntheticSettings
from me2vec_pipeline.reporting.tables import Row
from me2vec_pipeline.synthetic import write_population


def serving() -> Iterator[Row]:
    """Synthetic claims, about 60 events a patient. The neighbour query is over random vectors."""
    folder = Path(scratch().name, "serving")
    write_population(SyntheticSettings(patients=120_000, doctors=1000, seed=SEED), folder)
    events = pd.read_parquet(folder / "claims.parquet").merge(
        pd.read_parquet(folder / "providers.parquet"), "left"
    )
    known = events.patient_id % 6 == 0
    training, new = events[known], events[~known]

    started = time.perf_counter()
    model = ME2Vec().fit(training)
    yield {
        "": f"fit on {training.patient_id.nunique():,} patients",
        "result": f"{time.perf_counter() - started:.1f} s",
    }
    for part in (new, new[new.patient_id == new.patient_id.iloc[0]]):
        started = time.perf_counter()
        patients, seconds = len(model.transform(part)), time.perf_counter() - started
        yield {
            "": f"transform {patients:,} new",
            "result": f"{seconds:.2f} s, {patients / seconds:,.0f} patients a second",
        }

    vectors = np.random.default_rng(0).standard_normal((1_000_000, 128), np.float32)
    index, times = (
        PatientIndex(pd.DataFrame(vectors, pd.RangeIndex(len(vectors)).astype("str"))),
        [],
    )
    for patient in range(0, len(vectors), 20_000):
        started = time.perf_counter()
        index.similar(patient)
        times.append(time.perf_counter() - started)
    yield {
        "": "a neighbour query among 1,000,000",
        "result": f"{1000 * np.median(times):.0f} ms (median of 50)",
    }
