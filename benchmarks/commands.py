"""Whole commands in new processes, so that start-up, imports and compilation count."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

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
    """On small inputs. Each first run starts in an empty home."""
    yield {"": "the yardstick", "seconds": f"{yardstick():.2f}"}
    yield timed("--help", "a", "--help")
    yield timed("run (built-in claims)", "a", "run", "--set", f"synthetic.seed={SEED}")
    demo = ("run", "--source", "eicu", "--input", DATA / "eicu_demo")
    yield timed("run (eICU demo)", "b", *demo)
    yield timed("the same again", "b", *demo)
    meps = ("--source", "claims", "--input", DATA / "meps_icd9" / "records")
    labels = f"labels.file={DATA / 'meps_icd9' / 'labels' / 'admission.parquet'}"
    yield timed("run (MEPS, one label table)", "c", "run", *meps, "--set", labels)
    yield timed("score (MEPS)", "c", "score", "--out", "c.csv")


def every_command() -> Iterator[Row]:
    """On synthetic claims of two sizes, in seconds and peak GB."""
    small, large = (_every_command(patients) for patients in (6_000, 100_000))
    for one, other in zip(list(small), large, strict=True):
        yield {
            "me2vec": one[""],
            "6,000 patients": f"{one['seconds']} s, {one['peak GB']} GB",
            "100,000 patients": f"{other['seconds']} s, {other['peak GB']} GB",
        }


def _every_command(patients: int) -> Iterator[Row]:
    home, here = f"all-{patients}", Path(scratch().name, f"all-{patients}-files")
    here.mkdir()
    records, out = here / "in", here / "vectors"
    config = ("--config", records / "me2vec.toml")
    model = ("--model", out / "model", *config)
    yield timed("generate", home, "generate", "--out", records, *_sizes(patients))
    with duckdb.connect() as db:
        db.read_parquet(str(records / "claims.parquet")).create_view("claims")
        db.read_parquet(str(records / "providers.parquet")).create_view("providers")
        seeds = db.sql("SELECT DISTINCT patient_id FROM claims WHERE code LIKE 'C91%' ORDER BY 1")
        seeds.limit(15).write_csv(str(here / "seeds.csv"))
        patient = seeds.fetchall()[0][0]
        db.sql(
            """SELECT doctor_id, if(doctor_id % 5 = 0, NULL, specialty) AS specialty, code, count(*) AS count
               FROM claims INNER JOIN providers USING (doctor_id) GROUP BY ALL"""
        ).write_csv(str(here / "bills.csv"))
    for title, *arguments in (
        ("init", records, "--out", here / "proposed.toml"),
        ("run", *config),
        ("run, with nothing changed", *config),
        ("export", "--out", out),
        ("score", "--out", here / "list.csv"),
        ("score --by doctor", "--by", "doctor", "--out", here / "doctors.csv"),
        ("report", "--out", here / "report.html"),
        ("similar --service", "--service", "heart failure"),
        ("similar --patients", "--patients", here / "seeds.csv", "--out", here / "alike.csv"),
        ("recommend", "--patient", patient),
        ("explain", "--patient", patient),
        ("embed", *model, "--out", here / "embedded"),
        ("score --model", *model, "--out", here / "new.csv"),
        ("validate", *model, "--out", here / "validated"),
        ("specialty", "--input", here / "bills.csv", "--out", here / "specialties.csv"),
    ):
        yield timed(title, home, title.split()[0].rstrip(","), *arguments)


def full_size() -> Iterator[Row]:
    """Full-size eICU, from CSV. Each run starts in an empty home."""
    yield {"": "the yardstick", "seconds": f"{yardstick():.2f}"}
    full = ("--source", "eicu", "--input", full_size_eicu())
    yield timed("run --no-checks", "d", "run", *full, "--no-checks")
    yield timed("run", "e", "run", *full)
    yield timed("export", "e", "export", "--out", "e-out")
    yield timed("embed", "e", "embed", *full, "--model", "e-out/model", "--out", "e-new")


def new_month(patients: int = 1_000_000) -> Iterator[Row]:
    """Four years of synthetic claims in monthly CSV files, and then one month more."""
    yield {"": "the yardstick", "seconds": f"{yardstick():.2f}"}
    folder, generated = Path(scratch().name, "m-in"), _generated(patients)
    shutil.copytree(generated, folder, ignore=shutil.ignore_patterns("claims.*", ".*"))
    with duckdb.connect() as db:
        claims = db.read_parquet(str(generated / "claims.parquet"))
        claims.select("*, strftime(date, '%Y-%m') AS month").write_csv(
            str(folder.with_name("m-all")), partition_by=["month"]
        )
    months = sorted(folder.with_name("m-all").glob("month=*/*.csv"))
    for first, stop in ((0, 48), (48, 49)):
        for file in months[first:stop]:
            file.rename(folder / f"claims_{file.parent.name[-7:]}.csv")
        staged = set(Path(scratch().name, "m").glob("store/staged/**/*.parquet"))
        row = timed(f"{stop} months", "m", "run", "--no-checks", "--config", folder / "me2vec.toml")
        new = set(Path(scratch().name, "m").glob("store/staged/**/*.parquet")) - staged
        yield row | {"rows read": f"{sum(pq.read_metadata(path).num_rows for path in new):,}"}


def scale() -> Iterator[Row]:
    """Synthetic claims in Parquet, with 30,000 services and a doctor for every 20 patients."""
    yield {"": "the yardstick", "seconds": f"{yardstick():.2f}"}
    yield _run_on(100_000)
    _skew(Path(scratch().name, "100000-in", "claims.parquet"))
    run = ("run", "--no-checks", "--config", "100000-in/me2vec.toml")
    yield timed("the same; one doctor has half, one patient 100,000 in a day", "skewed", *run)
    yield _run_on(1_000_000)
    yield timed(
        "score, which first fits the risk models", "1000000", "score", "--out", "list.parquet"
    )
    yield timed("export", "1000000", "export", "--out", "million")
    new = ("--model", "million/model", "--config", "1000000-in/me2vec.toml")
    yield timed("score --model, from the files", "1000000", "score", *new, "--out", "new.parquet")


def triple_scale() -> Iterator[Row]:
    """The same kind of claims, for three million patients."""
    yield {"": "the yardstick", "seconds": f"{yardstick():.2f}"}
    yield _run_on(3_000_000)


def _sizes(patients: int) -> tuple[object, ...]:
    sizes = ("--patients", patients, "--services", 30_000, "--years", 7)
    return (*sizes, "--seed", SEED, "--format", "parquet")


def _generated(patients: int) -> Path:
    folder = Path(scratch().name, f"{patients}-in")
    timed("", str(patients), "generate", "--out", folder, *_sizes(patients))
    return folder


def _run_on(patients: int) -> Row:
    folder = _generated(patients)
    events = pq.read_metadata(folder / "claims.parquet").num_rows
    run = ("run", "--no-checks", "--config", folder / "me2vec.toml")
    return timed(f"run --no-checks, {patients:,} patients, {events:,} events", str(patients), *run)


def _skew(path: Path) -> None:
    with duckdb.connect() as db:
        db.read_parquet(str(path)).create("claims")
        db.sql(
            """SELECT * REPLACE (if(rowid % 2 = 0, 1, doctor_id) AS doctor_id) FROM claims
               UNION ALL
               (SELECT * REPLACE (1 AS patient_id, DATE '2018-01-01' AS date) FROM claims LIMIT 100000)"""
        ).write_parquet(str(path))
