"""Finding and running the project's SQL on in-memory DuckDB."""

import glob
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.progress import stop_if_asked
from me2vec_pipeline.schema import Table
from me2vec_pipeline.storage.code_version import SQL_FOLDER
from me2vec_pipeline.storage.drafts import scratch_folder

Database = duckdb.DuckDBPyConnection

_THREADS_PER_GB = 4


@contextmanager
def connect(
    memory_limit_gb: float = 2.0, scratch: Path | None = None, **attached: Path
) -> Iterator[Database]:
    """A connection that downloads nothing, spills privately and whose errors quote no rows. Each
    Parquet file of an `attached` folder is a view, named with that prefix."""
    with scratch_folder(scratch) as spill:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "memory_limit": f"{memory_limit_gb}GB",
            "temp_directory": str(spill),
        }
        with duckdb.connect(config=config) as db:
            try:
                db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                # Each thread needs memory of its own, so many cores would exhaust a small limit.
                most = max(2, round(_THREADS_PER_GB * memory_limit_gb))
                if scalar(db, "SELECT current_setting('threads')") > most:
                    db.execute(f"SET threads = {most}")
                for script in sorted(SQL_FOLDER.glob("macros/*.sql")):
                    run_script(db, f"macros/{script.stem}")
                for prefix, folder in attached.items():
                    for path in folder.glob("*.parquet"):
                        read_parquet(db, [path]).create_view(f"{prefix}_{path.stem}")
                yield db
            except duckdb.OutOfMemoryException:
                raise UserError(
                    f"DuckDB ran out of its {memory_limit_gb:g} GB of memory, or of disk to spill "
                    "to. Free some disk, or raise reading.memory_limit_gb."
                ) from None
            except (duckdb.ConversionException, duckdb.InvalidInputException) as error:
                # These two kinds quote the offending value.
                raise UserError(
                    f"A value could not be processed ({type(error).__name__} in DuckDB)."
                ) from None
            except duckdb.IOException as error:
                raise OSError(str(error)) from None


def run_script(db: Database, name: str, /, **variables: Any) -> Database:
    """Run `sql/<name>.sql`, which reads `variables` with getvariable()."""
    stop_if_asked()
    for variable, value in variables.items():
        db.execute(f"SET VARIABLE {variable} = ?", [value])
    return db.execute((SQL_FOLDER / f"{name}.sql").read_text(encoding="utf-8"))


def path_literal(path: Any) -> str:
    """A file's path for a query, where DuckDB would take it for a glob."""
    return "'" + glob.escape(str(path)).replace("'", "''") + "'"


def scalar(db: Database, query: str, *parameters: Any) -> Any:
    return db.execute(query, parameters).fetchall()[0][0]


def once(db: Database, name: str, query: str) -> Any:
    """The `scalar` of a query that reads much, worked out once for the connection."""
    return scalar(db, f"CREATE TABLE IF NOT EXISTS once_{name} AS {query}; FROM once_{name}")


def rows(db: Database, query: str) -> list[dict[str, Any]]:
    return db.sql(query).to_arrow_table().to_pylist()


def create_empty(db: Database, tables: Mapping[str, Table]) -> None:
    for name, table in tables.items():
        columns = ", ".join(f'NULL::{kind} AS "{column}"' for column, kind in table.columns.items())
        db.execute(f"CREATE VIEW {name} AS SELECT {columns} WHERE false")


def write_tables(db: Database, folder: Path, names: Iterable[str], prefix: str = "") -> None:
    for name in names:
        db.sql(f"FROM {prefix}{name}").write_parquet(str(folder / f"{name}.parquet"))


def read_parquet(db: Database, paths: Iterable[Path], **options: Any) -> duckdb.DuckDBPyRelation:
    escaped = [glob.escape(str(path)) for path in sorted(paths)]  # DuckDB takes a path for a glob
    return db.read_parquet(escaped, hive_partitioning=False, **options)


def count_rows(db: Database, prefix: str, tables: Iterable[str]) -> dict[str, int]:
    return {name: scalar(db, f"SELECT count(*) FROM {prefix}{name}") for name in tables}


def content_digest(db: Database, names: Iterable[str]) -> list[str]:
    """A fingerprint of each table's rows, whatever their order."""
    return [scalar(db, f"SELECT concat(count(*), ':', sum(hash(t))) FROM {n} AS t") for n in names]
