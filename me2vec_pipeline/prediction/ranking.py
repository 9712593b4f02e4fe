"""The list's unranked parts on disk, and the one ranked file that is made of them."""

import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage import sql

_SORT_GB = 1.0  # beyond it the sort spills to disk
_PART = pa.schema(
    {
        "task": pa.string(),
        "sample_id": pa.string(),
        "patient_id": pa.string(),
        "prediction_time": pa.timestamp("us"),
        "risk": pa.float64(),
        "reasons": pa.string(),
        "doctor_id": pa.string(),
        "specialty": pa.string(),
    }
)


def write_part(folder: Path, task: str, name: object, rows: pd.DataFrame) -> None:
    rows = rows.assign(task=task)
    columns = [
        pa.array(rows[field.name], field.type, from_pandas=True)
        if field.name in rows
        else pa.nulls(len(rows), field.type)
        for field in _PART
    ]
    pq.write_table(pa.table(columns, schema=_PART), folder / f"list-{task}-{name}.parquet")


def check_destination(out: Path) -> None:
    if out.suffix.lower() not in (".parquet", ".csv") or out.is_dir():
        raise UserError("--out must name a file that ends in .parquet or .csv.")


def write_list(folder: Path, tasks: list[str], top: int | None, out: Path) -> dict[str, dict]:
    """Rank each task's parts. Returns how many each task has in `out`, and their expected cases."""
    parts = [str(path) for task in tasks for path in sorted(folder.glob(f"list-{task}-*.parquet"))]
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=out.parent, prefix=".draft-") as scratch,
        sql.connect(_SORT_GB, Path(scratch)) as db,
    ):
        draft = Path(scratch, "list")
        db.read_parquet(parts, hive_partitioning=False).create_view("parts")
        sql.run_script(db, "prediction/ranked", top=top or 2**62)
        named = sql.scalar(db, "SELECT count(sample_id) FROM parts")
        columns = "*" if named else "* EXCLUDE (sample_id)"
        if out.suffix.lower() == ".csv":
            db.sql(f"SELECT {columns} FROM ranked_as_text").write_csv(str(draft), header=True)
        else:
            db.sql(f"SELECT {columns} FROM ranked").write_parquet(str(draft))
        draft.chmod(0o600)  # the list is patient-level data
        draft.replace(out)
        return {row.pop("task"): row for row in sql.rows(db, "FROM ranked_totals")}
