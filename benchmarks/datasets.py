"""The data that the benchmarks run on."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from me2vec_pipeline.config import Settings
from me2vec_pipeline.defs.graph import STEPS
from me2vec_pipeline.defs.snapshot import Snapshot
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.training.outputs import open_cohort

DATA = Path(os.environ.get("ME2VEC_TEST_DATA", "../shared/data")).resolve()
TOOLS = Path(os.environ.get("ME2VEC_TOOLS", DATA.parent / "tools")).resolve()


@cache
def scratch() -> tempfile.TemporaryDirectory:
    """Removed when the process ends."""
    return tempfile.TemporaryDirectory(prefix="me2vec-benchmarks-")


@cache
def full_size_eicu() -> Path:
    """The demo blown up to 201,600 stays. Its copies share outcomes, so it is for timing."""
    folder = Path(scratch().name, "eicu")
    subprocess.run([sys.executable, TOOLS / "scale_eicu.py", folder], check=True)
    return folder


@cache
def yardstick() -> float:
    """The seconds of one gensim skip-gram pass at the paper's size, on this machine now."""
    return float(subprocess.check_output([sys.executable, TOOLS / "yardstick.py"]))


@dataclass(frozen=True)
class Study:
    settings: Settings
    journeys: Journeys
    sample_table: pd.DataFrame


def snapshot(source: str = "synthetic", location: Path | None = None, **values: Any) -> Study:
    """Some input's whole cohort and its samples, in memory."""
    values |= {"source": source} | ({"input": str(location)} if location else {})
    latest, made = Snapshot(Home(Path(scratch().name, "home")).create(), source, values), {}
    for step in (STEPS[name] for name in ("records", "cohort", "samples")):
        made[step.name] = latest.build(step, {name: made[name] for name in step.upstream})
    journeys = open_cohort(made["cohort"]).sample(sys.maxsize, 0)
    return Study(
        latest.settings, journeys, pd.read_parquet(made["samples"].folder / "samples.parquet")
    )
