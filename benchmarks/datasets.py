"""The data that the benchmarks run on."""

import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from me2vec_pipeline.config import resolve
from me2vec_pipeline.data.home import Home
from me2vec_pipeline.pipeline.snapshot import Snapshot

DATA = Path(os.environ.get("ME2VEC_TEST_DATA", "../shared/data")).resolve()


@cache
def scratch() -> tempfile.TemporaryDirectory:
    """Removed when the process ends."""
    return tempfile.TemporaryDirectory(prefix="me2vec-benchmarks-")


def snapshot(source: str = "synthetic", location: Path | None = None, **values: Any) -> Snapshot:
    values |= {"source": source} | ({"input": str(location)} if location else {})
    return Snapshot(Home(Path(scratch().name, "home")), source, resolve(values))
