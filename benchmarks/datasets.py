"""The data that the benchmarks run on."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from me2vec_pipeline.config import resolve
from me2vec_pipeline.pipeline.snapshot import Snapshot
from me2vec_pipeline.storage.home import Home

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


def snapshot(source: str = "synthetic", location: Path | None = None, **values: Any) -> Snapshot:
    values |= {"source": source} | ({"input": str(location)} if location else {})
    return Snapshot(Home(Path(scratch().name, "home")), source, resolve(values))
