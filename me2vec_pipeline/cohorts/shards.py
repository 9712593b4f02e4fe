"""Writing a cohort to its folder in shards, and showing such a folder to SQL again."""

import glob
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from duckdb import DuckDBPyRelation

from me2vec_pipeline.cohorts.cohort import SMALL_TABLES, event_columns, open_snapshot
from me2vec_pipeline.cohorts.stored import shard_path
from me2vec_pipeline.config import Settings
from me2vec_pipeline.progress import progress
from me2vec_pipeline.storage import sql


def write_cohort(db: sql.Database, folder: Path) -> int:
    """Store the cohort of `build_cohort` for `StoredCohort`. Returns its number of shards."""
    sql.write_tables(db, folder, SMALL_TABLES, "cohort_")
    shard_path(folder, 0).parent.mkdir()
    columns = event_columns(db)
    shards = sql.scalar(db, "SELECT coalesce(max(shard), 0) + 1 FROM cohort_patients")
    if shards == 1:
        events = db.sql(f"SELECT {columns} FROM unsorted_events")
        events.order("ALL").write_parquet(str(shard_path(folder, 0)))
        return shards
    # Dealing the events out first means that only one shard is ever sorted in memory.
    with tempfile.TemporaryDirectory(prefix="unsorted-", dir=folder) as dealt:
        db.sql(f"SELECT shard, {columns} FROM unsorted_events").write_parquet(
            dealt, partition_by=["shard"], compression="lz4", overwrite=True
        )
        for number in progress(range(shards), "Sorting the cohort's shards"):
            events = _read(db, Path(dealt, f"shard={number}").iterdir()).select(columns)
            events.order("ALL").write_parquet(str(shard_path(folder, number)))
    return shards


def fingerprint(db: sql.Database, folder: Path) -> list[str]:
    """Of a stored cohort's rows, so that a model outlives changes to later records."""
    _stored_events(db, folder).create_view("stored_events")
    return sql.content_digest(db, ["stored_events", *(f"cohort_{name}" for name in SMALL_TABLES)])


@contextmanager
def snapshot_database(
    scratch: Path, settings: Settings, records: Path, cohort: Path, as_of: date
) -> Iterator[sql.Database]:
    """The stored records and cohort as of a date, which may lie before the cohort's own."""
    limit = settings.reading.memory_limit_gb
    with sql.step_database(scratch, limit, record=records, cohort=cohort) as db:
        events = _stored_events(db, cohort)
        if "available_at" not in events.columns:
            events = events.select("*, time AS available_at")
        events.create_view("cohort_events")
        open_snapshot(db, as_of)
        yield db


def _stored_events(db: sql.Database, folder: Path) -> DuckDBPyRelation:
    return _read(db, shard_path(folder, 0).parent.glob("*.parquet"))


def _read(db: sql.Database, paths: Iterable[Path]) -> DuckDBPyRelation:
    escaped = [glob.escape(str(path)) for path in sorted(paths)]  # DuckDB takes a path for a glob
    return db.read_parquet(escaped, hive_partitioning=False)
