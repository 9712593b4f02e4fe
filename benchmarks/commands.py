"""Whole commands in new processes, so that start-up, imports and compilation count."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb

from benchmarks.datasets import DATA, full_size_eicu, scratch, yardstick
from me2vec_pipeline.reporting.tables import Row

SEED = 11  # not the one that the defaults were looked at with


def timed(title: str, home: str, *arguments: object) -> Row:
    command = [str(Path(sys.executable).with_name("me2vec")), *map(str, arguments)]
    environment = os.environ | {"ME2VEC_HOME": str(Path(scratch().name, home))}
    unit, started = yardstick(), time.perf_counter()
    process = subprocess.Popen(
        command,
        env=environment,
        cwd=scratch().name,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        raise RuntimeError(f"{' '.join(command)} failed")
    return {
        "": title,
        "seconds": f"{seconds:.2f}",
        "yardsticks": f"{seconds / unit:.2f}",
        "peak GB": f"{usage.ru_maxrss / 1e6:.1f}",
    }


def commands() -> Iterator[Row]:
    """Each first run starts in an empty home."""
    yield {"": "the yardstick", "seconds": f"{yardstick():.2f}"}
    yield timed("--help", "a", "--help")
    yield timed("run (built-in claims)", "a", "run", "--set", f"synthetic.seed={SEED}")
    yield timed("export", "a", "export", "--out", "a-out")
    yield timed("similar", "a", "similar", "--service", "heart failure")
    yield timed("recommend", "a", "recommend", "--patient", 10000002)
    yield timed("explain", "a", "explain", "--patient", 10000002)
    demo = ("run", "--source", "eicu", "--input", DATA / "eicu_demo")
    yield timed("run (eICU demo)", "b", *demo)
    yield timed("the same again", "b", *demo)
    yield timed("run --preset paper (eICU demo)", "c", *demo, "--preset", "paper")
    full = ("--source", "eicu", "--input", full_size_eicu())
    yield timed("run --no-checks (full-size eICU)", "d", "run", *full, "--no-checks")
    yield timed("export (full-size eICU)", "d", "export", "--out", "d-out")
    yield timed(
        "embed (full-size eICU)", "d", "embed", *full, "--model", "d-out/model", "--out", "d-new"
    )
    yield timed("run (full-size eICU)", "e", "run", *full)


def scale() -> Iterator[Row]:
    """`run --no-checks` on synthetic claims in Parquet, with 30,000 services and a doctor for every 20 patients."""
    yield {"": "the yardstick", "seconds": f"{yardstick():.2f}"}
    for name, patients in {"tenth": 100_000, "whole": 1_000_000}.items():
        sizes = ("--patients", patients, "--services", 30_000, "--years", 7, "--seed", SEED)
        timed("", name, "generate", "--out", f"{name}-in", "--format", "parquet", *sizes)
        folder = Path(scratch().name, f"{name}-in")
        events = len(duckdb.read_parquet(str(folder / "claims.parquet")))
        run = ("run", "--no-checks", "--config", folder / "me2vec.toml")
        yield timed(f"{patients:,} patients, {events:,} events", name, *run)
        if name == "tenth":
            _skew(folder / "claims.parquet")
            yield timed(
                "the same; one doctor has half, one patient 100,000 in a day", "skewed", *run
            )


def _skew(path: Path) -> None:
    with duckdb.connect() as db:
        db.read_parquet(str(path)).create("claims")
        db.sql(
            """SELECT * REPLACE (if(rowid % 2 = 0, 1, doctor_id) AS doctor_id) FROM claims
               UNION ALL
               (SELECT * REPLACE (1 AS patient_id, DATE '2018-01-01' AS date) FROM claims LIMIT 100000)"""
        ).write_parquet(str(path))
