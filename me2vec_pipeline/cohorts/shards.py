"""Writing a cohort to its folder in shards, and showing such a folder to SQL again."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from me2vec_pipeline.cohorts.cohort import SMALL_TABLES, event_columns
from me2vec_pipeline.cohorts.stored import shard_path
from me2vec_pipeline.progress import progress
from me2vec_pipeline.storage import sql
from me2vec_pipeline.storage.store import FOR_SHARDS


def write_cohort(db: sql.Database, folder: Path) -> int:
    """Store the cohort of `build_cohort` for `StoredCohort`, and let `cohort_events` show what was
    stored. Returns the number of shards."""
    shards = deal_cohort(db, folder)
    for number in progress(range(shards), "Storing the cohort"):
        write_shard(db, folder, number, folder)
    shutil.rmtree(folder / FOR_SHARDS)
    show_events(db, folder)
    return shards


def deal_cohort(db: sql.Database, folder: Path) -> int:
    """Store the small tables, and deal the events out, so that each shard can be sorted alone.
    `cohort_events` then shows those. Returns the number of shards."""
    sql.write_tables(db, folder, SMALL_TABLES, "cohort_")
    shards = sql.scalar(db, "SELECT coalesce(max(shard), 0) + 1 FROM cohort_patients")
    columns, events, dealt = event_columns(db), db.view("unsorted_events"), folder / FOR_SHARDS
    if shards == 1:  # it may be empty, and DuckDB writes no empty partition
        (dealt / "shard=0").mkdir(parents=True)
        events.select(columns).write_parquet(str(dealt / "shard=0" / "all.parquet"))
    else:
        events.select(f"shard, {columns}").write_parquet(
            str(dealt), partition_by=["shard"], compression="lz4"
        )
    _show(db, dealt.glob("*/*.parquet"))
    return shards


def write_shard(db: sql.Database, dealt_in: Path, number: int, folder: Path) -> None:
    events = sql.read_parquet(db, (dealt_in / FOR_SHARDS / f"shard={number}").iterdir())
    (path := shard_path(folder, number)).parent.mkdir(exist_ok=True)
    events.order("ALL").write_parquet(str(path))


def show_events(db: sql.Database, folder: Path) -> None:
    _show(db, shard_path(folder, 0).parent.glob("*.parquet"))


def _show(db: sql.Database, files: Iterable[Path]) -> None:
    events = sql.read_parquet(db, files)
    if "available_at" not in events.columns:
        events = events.select("*, time AS available_at")
    if "withdrawn_at" not in events.columns:
        events = events.select("*, NULL::TIMESTAMP AS withdrawn_at")
    events.create_view("cohort_events")
