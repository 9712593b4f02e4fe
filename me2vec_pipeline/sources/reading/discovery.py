"""Which tables a file, folder, glob or database holds."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.tables import (
    DatabaseTable,
    DelimitedFile,
    InputTable,
    ParquetFile,
    Sheet,
    open_database,
    open_workbook,
)
from me2vec_pipeline.storage.home import OWN_NAMES

FORMATS = "CSV, TSV or pipe-delimited text (plain or gzip), Parquet, xlsx or DuckDB"
_SUFFIX = re.compile(r"\.(parquet|pq|xlsx|duckdb|db|((csv|tsv|psv|txt|dat)(\.gz)?)|gz)$", re.I)
# Our own homes, exports and models may lie inside an input folder, and are no input.
_OUTPUT_MARKERS = {"home.json", "metrics.json", "model.json", "coverage.json"}


def find_tables(location: str) -> list[InputTable]:
    path = Path(location)
    if path.is_dir():
        files, root = list(_walk(path)), path
    elif path.is_file():
        files, root = [path], path.parent
    else:
        matches = map(Path, sorted(glob.glob(location, recursive=True)))  # noqa: PTH207
        files = [match for match in matches if match.is_file()]
        if not files:
            raise UserError(f"The input {location} does not exist.")
        root = Path(os.path.commonpath([file.parent for file in files]))
    tables = [table for file in files for table in _tables_in(file, root)]
    if not tables:
        raise UserError(f"{location} holds no table. We read {FORMATS}.")
    return tables


def named(tables: list[InputTable], name: str) -> list[InputTable]:
    """The table of that name in any letter case, or the shards in a folder of that name."""
    name = name.lower()
    if same := [table for table in tables if table.name.lower() == name]:
        # patient.csv beside patient.csv.gz is one table, not two.
        return [min(same, key=lambda table: (table.label.count("/"), len(table.label)))]
    return [
        table
        for table in tables
        if name
        in (folder.removesuffix(".parquet") for folder in table.label.lower().split("/")[:-1])
    ]


def _walk(folder: Path) -> Iterator[Path]:
    ours = OWN_NAMES if (folder / "home.json").exists() else ()
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "~$", "__")) or entry.name in ours:
            continue
        if not entry.is_dir():
            yield entry
        elif not any((entry / marker).exists() for marker in _OUTPUT_MARKERS):
            yield from _walk(entry)


def _tables_in(path: Path, root: Path) -> list[InputTable]:
    if not (suffix := _SUFFIX.search(path.name)):
        return []
    name, label = path.name[: suffix.start()], path.relative_to(root).as_posix()
    match suffix[1].lower():
        case "parquet" | "pq":
            return [ParquetFile(name, label, path)]
        case "xlsx":
            with open_workbook(path) as book:
                return [Sheet(s.title, f"{label}:{s.title}", path) for s in book.worksheets]
        case "db" if path.name.lower() == "thumbs.db":
            return []
        case "duckdb" | "db":
            with open_database(path) as db:
                listing = (
                    "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
                )
                return [DatabaseTable(s, table, path) for s, table in db.sql(listing).fetchall()]
    return [DelimitedFile(name, label, path)]
