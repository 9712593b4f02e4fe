"""The list's unranked parts on disk, and the one ranked file that is made of them."""

import glob
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage import sql

_SORT_GB = 1.0  # beyond it the sort spills to disk
_OPTIONAL = ("sample_id", "remaining_risk")  # in the list only where some row has one
_PART = pa.schema(
    {
        "task": pa.string(),
        "sample_id": pa.string(),
        "patient_id": pa.string(),
        "prediction_time": pa.timestamp("us"),
        "risk": pa.float64(),
        "remaining_risk": pa.float64(),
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


def write_list(
    folder: Path, backtests: Mapping[str, str], top: int | None, out: Path
) -> dict[str, dict]:
    """Rank the parts of each task in `backtests`, which says how the task's backtest ended.

    Returns how many each task has in `out`, and their expected cases.
    """
    parts = sorted(folder.glob("list-*.parquet"))
    with sql.connect(_SORT_GB, out.parent) as db:
        db.read_parquet(
            [glob.escape(str(path)) for path in parts], hive_partitioning=False, union_by_name=True
        ).create_view("stored_parts")
        db.register("no_parts", _PART.empty_table())
        db.register(
            "backtests", pa.table({"task": list(backtests), "backtest": list(backtests.values())})
        )
        sql.run_script(db, "prediction/ranked", top=top or 2**62)
        unused = [c for c in _OPTIONAL if not sql.scalar(db, f"SELECT count({c}) FROM parts")]
        columns = f"* EXCLUDE ({', '.join(unused)})" if unused else "*"
        if out.suffix.lower() == ".csv":
            db.sql(f"SELECT {columns} FROM ranked_as_text").write_csv(str(out), header=True)
        else:
            db.sql(f"SELECT {columns} FROM ranked").write_parquet(str(out))
        out.chmod(0o600)  # the list is patient-level data
        return {row.pop("task"): row for row in sql.rows(db, "FROM ranked_totals")}
