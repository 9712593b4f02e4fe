"""The Python API on people whom the model never saw."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.commands import SEED
from benchmarks.datasets import scratch
from me2vec_pipeline import ME2Vec, PatientIndex
from me2vec_pipeline.config import SyntheticSettings
from me2vec_pipeline.reporting.tables import Row
from me2vec_pipeline.synthetic import write_population
from me2vec_pipeline.tracking.client import QUIET_MLFLOW
from me2vec_pipeline.tracking.pyfunc import save_pyfunc

_CALLS = 50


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
    started = time.perf_counter()
    patients, seconds = len(model.transform(new)), time.perf_counter() - started
    yield {
        "": f"transform {patients:,} new",
        "result": f"{seconds:.2f} s, {patients / seconds:,.0f} patients a second",
    }
    singles = [rows for _, rows in islice(new.groupby("patient_id"), _CALLS)]
    yield {"": "one new patient, through Python", "result": _latency(model.transform, singles)}
    model.save(folder / "model")
    served = through_mlflow(folder / "model", None)
    yield {"": "one new patient, through the pyfunc", "result": _latency(served.predict, singles)}

    vectors = np.random.default_rng(0).standard_normal((1_000_000, 128), np.float32)
    index = PatientIndex(pd.DataFrame(vectors, pd.RangeIndex(len(vectors)).astype("str")))
    asked = range(0, len(vectors), len(vectors) // _CALLS)
    yield {"": "a neighbour query among 1,000,000", "result": _latency(index.similar, asked)}


def through_mlflow(model: Path, task: str | None) -> Any:
    os.environ.update(QUIET_MLFLOW)  # before MLflow is imported
    from mlflow import pyfunc

    return pyfunc.load_model(str(save_pyfunc(model, model.with_name(f"{model.name}-served"), task)))


def _latency(call: Callable[[Any], object], arguments: Iterable[Any]) -> str:
    times = []
    for argument in arguments:
        started = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - started)
    return f"{1000 * np.median(times):.0f} ms (median of {len(times)})"
