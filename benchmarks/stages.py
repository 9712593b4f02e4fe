"""Each stage beside its peers: time, peak memory and quality.

Every library runs in a process of its own. Its time leaves out imports and reading its input.
"""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import peers
from benchmarks.datasets import full_size_eicu, scratch, yardstick
from benchmarks.outcome_sets import eicu_problems
from benchmarks.specialties import medicare
from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.config import ModelSettings, nest, resolve_model
from me2vec_pipeline.defs.graph import STEPS
from me2vec_pipeline.defs.snapshot import Snapshot
from me2vec_pipeline.embedding.doctors.specialty_training import fit_classifier
from me2vec_pipeline.embedding.graphs.cooccurrence import cooccurrence
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.patients.stage import fit_patients
from me2vec_pipeline.embedding.services.counts import ServiceCounts
from me2vec_pipeline.embedding.services.stage import fit_service_counts, fit_services
from me2vec_pipeline.evaluation.classifiers import logistic_learner
from me2vec_pipeline.numerics.sparse import unit_rows
from me2vec_pipeline.reporting.tables import Row
from me2vec_pipeline.storage import saved_model
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.store import Output

os.environ["DGLBACKEND"] = "pytorch"
sys.modules["nptyping"] = MagicMock()  # PecanPy only annotates with it, and it needs NumPy 1
OURS = "me2vec"
_MODULES = {
    "PecanPy": "pecanpy.pecanpy",
    "DGL": "dgl.nn",
    "PyG": "torch_geometric.nn",
    OURS: "dgl",
    "torch": "torch",
}
_elapsed: list[float] = []


@contextmanager
def _clock() -> Iterator[None]:
    started = time.perf_counter()
    yield
    _elapsed.append(time.perf_counter() - started)


def _build(folder: Path, home: Path, *names: str) -> dict[str, Path]:
    """The folders of these steps for some eICU input."""
    latest = Snapshot(Home(home).create(), "eicu", {"source": "eicu", "input": str(folder)})
    made: dict[str, Output] = {}
    for step in (STEPS[name] for name in names):
        made[step.name] = latest.build(step, {name: made[name] for name in step.upstream})
    return {name: output.folder for name, output in made.items()}


def _journeys(cohort: Path) -> Journeys:
    return StoredCohort(cohort, "eicu").sample(sys.maxsize, 0)


def _loading(library: str, folder: Path, home: Path) -> None:
    with _clock():
        if library == OURS:
            _journeys(_build(folder, home, "records", "cohort")["cohort"])
        else:
            peers.load_with_pandas(folder)


def _services(library: str, cohort: Path, *effort: int) -> pd.DataFrame:
    journeys = _journeys(cohort)
    with _clock():
        if library == OURS:
            vectors = fit_services(journeys, ModelSettings()).place(journeys.services).vectors
        else:
            vectors = peers.walk_vectors(library, cooccurrence(journeys.window_counts(60)), *effort)
    return pd.DataFrame(vectors, journeys.services.service_id)


def _doctors(library: str, steps: int) -> float:
    doctors, services, counts = medicare()
    labels = doctors.label.to_numpy()
    settings = resolve_model(
        "default", nest({"doctors.max_steps": steps, "services.lookup_steps": 0})
    )
    placed = fit_service_counts(ServiceCounts.of_table(services, counts), settings).place(services)
    test, train = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 5])
    with _clock():
        if library == OURS:
            predicted = (
                fit_classifier(counts[train], labels[train], placed, 128, settings)
                .apply(counts[test], placed)[1]
                .argmax(axis=1)
            )
        else:
            predicted = peers.gat_specialties(
                library, counts[train], labels[train], counts[test], placed.vectors, steps
            )
    return float((predicted == labels[test]).mean())


def _patients(library: str, folders: dict[str, Path], epochs: int) -> pd.DataFrame:
    """On the first days. Returns the vectors of the first copy of the demo."""
    journeys = _journeys(folders["cohort"])
    journeys = journeys.sample_windows(
        pd.read_parquet(folders["samples"] / "samples.parquet").query("task == 'long_stay'")
    )[1]
    doctors, settings = saved_model.load_doctors(folders["doctor_embeddings"]), ModelSettings()
    placed = saved_model.load_services(folders["service_embeddings"]).place(journeys.services)
    with _clock():
        if library == OURS:
            vectors = fit_patients(journeys, placed, doctors, settings).embed(
                journeys, placed, doctors, settings
            )[0]
        else:
            row = doctors.assign(journeys, placed)
            node, pairs = pd.factorize(
                journeys.service.astype(np.int64) * len(doctors.vectors) + row
            )
            service, doctor = np.divmod(pairs, len(doctors.vectors))
            nodes = np.hstack([placed.vectors[service], 0.15 * unit_rows(doctors.vectors)[doctor]])
            vectors = peers.negative_sampling(journeys.tally(node, len(pairs)), nodes, epochs)
    return pd.DataFrame(vectors, journeys.patients.patient_id).query("index.str.len() <= 7")


def _paper_epochs(library: str, folders: dict[str, Path], epochs: int) -> None:
    journeys, doctors = (
        _journeys(folders["cohort"]),
        saved_model.load_doctors(folders["doctor_embeddings"]),
    )
    placed = saved_model.load_services(folders["service_embeddings"]).place(journeys.services)
    with _clock():
        fit_patients(
            journeys, placed, doctors, resolve_model("paper", nest({"patients.epochs": epochs}))
        )


def _measured(work: Callable, library: str, *arguments: Any) -> tuple[Any, float, float]:
    for module in (_MODULES.get(library, library), "gensim", "torch._dynamo"):
        import_module(module)
    result = work(library, *arguments)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return result, _elapsed[0], int(peak[1]) / 1e6 if peak else np.nan


def _row(
    stage: str,
    setting: str,
    quality: Callable[[Any], Any],
    work: Callable,
    library: str,
    *arguments: Any,
) -> Row:
    row = {"stage": stage, "library": library, "setting": setting}
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        try:
            result, seconds, peak = process.submit(_measured, work, library, *arguments).result()
        except ImportError as error:
            return row | {"seconds": f"does not import: {error}"}
    return row | {"seconds": f"{seconds:.1f}", "peak GB": f"{peak:.1f}", "quality": quality(result)}


def stages() -> Iterator[Row]:
    """Full-size eICU, with quality as mean AUROC over the demo's eight first-day outcomes; doctors
    on Medicare billing, with quality as accuracy."""
    steps = ("records", "cohort", "samples", "service_embeddings", "doctor_embeddings")
    folders, day = (
        _build(full_size_eicu(), Path(scratch().name, "full"), *steps),
        eicu_problems()[0],
    )
    tf_idf = TfidfTransformer(sublinear_tf=True).fit_transform(day.windows.service_counts)

    def of_patients(vectors: pd.DataFrame | np.ndarray) -> float:
        if isinstance(vectors, pd.DataFrame):
            vectors = vectors.reindex(day.windows.patients.patient_id, fill_value=0).to_numpy()
        learner = logistic_learner(vectors, day.windows.person, 0)
        folds = (day.windows.person % 4 == fold for fold in range(4))
        return float(np.mean([day.aurocs(learner, ~scored, scored) for scored in folds]))

    def of_services(vectors: pd.DataFrame) -> float:
        seen = vectors.reindex(day.windows.services.service_id, fill_value=0).to_numpy()
        return of_patients(unit_rows(tf_idf @ unit_rows(seen)))

    yield {
        "stage": "the yardstick",
        "library": "gensim",
        "setting": "",
        "seconds": f"{yardstick():.1f}",
    }
    for library in (OURS, "pandas"):
        yield _row(
            "loading",
            "",
            lambda _: None,
            _loading,
            library,
            full_size_eicu(),
            Path(scratch().name, "empty"),
        )
    yield _row("services", "default", of_services, _services, OURS, folders["cohort"])
    for library in ("PecanPy", "fastnode2vec", "csrgraph", "DGL"):
        for length, context, passes in ((20, 2, 1), (80, 2, 2)):
            setting = f"length {length}, window {context}, passes {passes}"
            yield _row(
                "services",
                setting,
                of_services,
                _services,
                library,
                folders["cohort"],
                length,
                context,
                passes,
            )
    for library, efforts in {
        OURS: (60, 150, 300),
        "DGL": (100, 400, 1600),
        "PyG": (100, 400, 1600),
    }.items():
        for effort in efforts:
            yield _row("doctors", f"{effort} steps", float, _doctors, library, effort)
    yield _row("patients", "default", of_patients, _patients, OURS, folders, 0)
    for epochs in (1, 5):
        yield _row("patients", f"epochs {epochs}", of_patients, _patients, "torch", folders, epochs)
    for epochs in (1, 10):
        setting = f"epochs {epochs} with set-up, paper settings, whole stays"
        yield _row("patients", setting, lambda _: None, _paper_epochs, OURS, folders, epochs)
