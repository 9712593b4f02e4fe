"""The list's unranked parts on disk, and the one ranked file that is made of them."""

from collections.abc import Mapping
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from me2vec_pipeline.config import ReadingSettings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline.sources.reading.formats import ParquetFile
from me2vec_pipeline.sources.reading.reader import Field, Reader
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


def read_previous(location: str, by: str, scratch: Path) -> pa.Table:
    """The `task`, `id` and `rank` of an earlier list's rows, however a spreadsheet saved them."""
    tables, mark = find_tables(location), "patient_id" if by == "patient" else "expected_cases"
    if not any(mark in table.header({"task", "rank", mark}) for table in tables):
        raise UserError(
            f"--previous takes a list that `me2vec score --by {by}` wrote, but {tables[0].label} "
            f"has no column '{mark}'."
        )
    fields = {
        "task": Field("text", "column"),
        "id": Field("id", "column", f"{by}_id"),
        "rank": Field("integer", "column"),
    }
    with sql.connect(_SORT_GB, scratch) as db:
        Reader(db, ReadingSettings()).read("previous", tables, fields, strict=True)
        typed = all(isinstance(table, ParquetFile) for table in tables)
        return db.sql(f"SELECT task, id, rank, {typed} AS is_exact FROM previous").to_arrow_table()


def require_list_name(out: Path) -> None:
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise UserError("--out must name a file that ends in .parquet or .csv.")


def write_people(rows: duckdb.DuckDBPyRelation, out: Path) -> None:
    """A list of people as Parquet or CSV, by the file's name."""
    if out.suffix.lower() == ".csv":
        texts = [
            name for name, kind in zip(rows.columns, rows.types, strict=True) if kind == "VARCHAR"
        ]
        inert = ", ".join(f"as_text({column}) AS {column}" for column in texts)
        rows.select(f"* REPLACE ({inert})").write_csv(str(out), header=True)
    else:
        rows.write_parquet(str(out))
    out.chmod(0o600)  # it is patient-level data


def write_list(
    folder: Path,
    backtests: Mapping[str, str],
    top: int | None,
    out: Path,
    by: str = "patient",
    previous: pa.Table | None = None,
) -> dict[str, dict]:
    """Rank the patients or doctors of each task in `backtests`, which says how its backtest ended.

    Returns how many each task has in `out`, and their expected cases.
    """
    endings = {"task": list(backtests), "backtest": list(backtests.values())}
    with sql.connect(_SORT_GB, out.parent) as db:
        stored = sql.read_parquet(db, folder.glob("list-*.parquet"), union_by_name=True)
        stored.create_view("stored_parts")
        db.register("no_parts", _PART.empty_table())
        db.register("backtests", pa.table(endings))
        sql.run_script(db, "prediction/ranked", ranked_by=by, top=top or 2**62)
        totals, unused = ["ranked_totals", "backtests"], ["place"]
        if by == "doctor":
            totals.append("without_doctor")
        else:
            unused.append("expected_cases")
            unused += [c for c in _OPTIONAL if not sql.scalar(db, f"SELECT count({c}) FROM ranked")]
        if previous is not None:
            db.register("previous", previous)
            ambiguous = sql.run_script(db, "prediction/previous_ranks", id_column=f"{by}_id")
            if ambiguous.fetchall()[0][0]:
                raise UserError(
                    "Some ids differ only in their leading zeros, and the previous list has none, "
                    "as after a spreadsheet saved it. Use a list that was written as Parquet."
                )
            totals.append("newcomers")
        rows = db.sql(f"SELECT * EXCLUDE ({', '.join(unused)}) FROM ranked ORDER BY task, place")
        write_people(rows, out)
        found = sql.rows(db, "FROM " + " NATURAL JOIN ".join(totals))
        return {row.pop("task"): row for row in found}
