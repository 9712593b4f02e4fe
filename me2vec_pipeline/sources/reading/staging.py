"""Typed, cleaned views of input tables, with every row that is left out counted."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from me2vec_pipeline.config import ReadingSettings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import Database, rows, scalar

Kind = Literal["text", "id", "code", "integer", "number", "date", "end_date"]
_DATE_KINDS = ("date", "end_date")
_TYPES = {"integer": "BIGINT", "number": "DOUBLE"} | dict.fromkeys(_DATE_KINDS, "TIMESTAMP")
_BLANKS = ["", "NULL", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "\\N"]
_LONGEST_BLANK = max(map(len, _BLANKS))
_NOT_READ = {
    "id": "an id that a spreadsheet rounded to scientific notation",
    "integer": "not a whole number",
    "number": "not a number",
} | dict.fromkeys(_DATE_KINDS, "not a possible date")
_EXACT_FLOATS = 2**53
MAX_BLANK_SHARE = 0.5


@dataclass(frozen=True)
class Field:
    """A column to read. `need` says what must be there: nothing, the column, or its value too."""

    kind: Kind = "text"
    need: Literal["nothing", "column", "value"] = "nothing"
    column: str | None = None  # its plain name in the file, where that is not the field's name


@dataclass
class Stager:
    db: Database
    settings: ReadingSettings
    keep_time: bool = True
    quality: list[dict[str, Any]] = field(default_factory=list)

    def note(self, table: str, finding: str, count: int, place: str = "") -> None:
        self.quality.append({"table": table, "finding": finding, "rows": count, "place": place})

    def stage(self, view: str, tables: Sequence[InputTable], fields: Mapping[str, Field]) -> None:
        """Show `tables` as one view with a column a field. Without tables, the view is empty."""
        nulls = (f'NULL::{_TYPES.get(f.kind, "VARCHAR")} AS "{n}"' for n, f in fields.items())
        parts = [f"SELECT {', '.join(nulls)} WHERE false"]
        for number, table in enumerate(tables):
            known = {f.column or name for name, f in fields.items()}
            parts.append(self.read(f"{view}_{number}", table, table.header(known), fields))
        self.union(view, parts)

    def union(self, view: str, queries: Sequence[str]) -> None:
        self.db.execute(f"SET max_expression_depth = {1000 + 4 * len(queries)}")
        union = " UNION ALL BY NAME ".join(f"({query})" for query in queries)
        self.db.execute(f"CREATE OR REPLACE VIEW {view} AS {union}")

    def read(
        self, name: str, table: InputTable, header: list[str], fields: Mapping[str, Field]
    ) -> str:
        """Load one table, judge its rows and return a query for the good ones."""
        positions = _locate(table, header, fields)
        present = {n: f for n, f in fields.items() if n in positions}
        self._load(f"{name}_cells", table, positions, present)
        self._parse_spelled_dates(name, table, present)
        values, joins, unreadable, blank = [], [], [], []
        for n, f in present.items():
            value = f'cells."{n}"'
            if f.kind in _DATE_KINDS:
                joins.append(f'LEFT JOIN {name}_dates AS "{n}_at" ON "{n}_raw" = "{n}_at".spelled')
                value = f'possible_{f.kind}(coalesce({value}, "{n}_at".parsed))'
                value = value if self.keep_time else f"date_trunc('day', {value})::TIMESTAMP"
            values.append(f'{value} AS "{n}"')
            if f.kind in _NOT_READ:
                unreadable.append((f'"{n}_raw" IS NOT NULL AND {value} IS NULL', n))
            if f.need == "value":
                blank.append((f"{value} IS NULL", n))
        cases = [f"WHEN {test} THEN 'unreadable {n}'" for test, n in unreadable]
        cases += [f"WHEN {test} THEN 'blank {n}'" for test, n in blank]
        self.db.execute(
            f"""CREATE VIEW {name} AS SELECT cells.rowid AS row_index, {", ".join(values)},
                CASE WHEN is_empty THEN 'empty ' {" ".join(cases)} END AS problem
                FROM {name}_cells AS cells {" ".join(joins)}"""
        )
        self._judge(name, table, present)
        return f"SELECT * EXCLUDE (row_index, problem) FROM {name} WHERE problem IS NULL"

    def _load(
        self, name: str, table: InputTable, positions: dict[str, int], fields: Mapping[str, Field]
    ) -> None:
        columns = ["is_empty BOOLEAN"]
        for n, f in fields.items():
            columns.append(f'"{n}" {_TYPES.get(f.kind, "VARCHAR")}')
            columns += [f'"{n}_raw" VARCHAR'] * (f.kind in _NOT_READ)
        self.db.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
        used = sorted(set(positions.values()))
        kinds = {positions[n]: f.kind for n, f in fields.items()}
        for batch in _read_ahead(_tidy(batch, used, kinds) for batch in table.batches(used)):
            cells = [" AND ".join(f"c{position} IS NULL" for position in used)]
            for n, f in fields.items():
                column = f"c{positions[n]}"
                if f.kind in ("integer", "number") and _groups_with_points(batch[column]):
                    raise UserError(
                        f"{table.label}: in column '{f.column or n}', numbers such as 1.200 could "
                        "be thousands or fractions. Save it without thousands separators."
                    )
                cells += _typed(column, batch.schema.field(column).type, f.kind)
            self.db.register("batch", batch)
            self.db.execute(f"INSERT INTO {name} SELECT {', '.join(cells)} FROM batch")
            self.db.unregister("batch")

    def _parse_spelled_dates(
        self, name: str, table: InputTable, fields: Mapping[str, Field]
    ) -> None:
        """Parse each distinct date that is not ISO, with one order of day and month a file."""
        columns = [n for n, f in fields.items() if f.kind in _DATE_KINDS]
        if not columns:
            return
        spellings = " UNION ".join(f'SELECT DISTINCT "{n}_raw" FROM {name}_cells' for n in columns)
        self.db.execute(
            f"""CREATE OR REPLACE TABLE date_readings AS
                SELECT spelled, read_date(spelled, 'dmy') AS dmy, read_date(spelled, 'mdy') AS mdy
                FROM ({spellings}) AS spellings (spelled) WHERE spelled IS NOT NULL"""
        )
        day_first, month_first, either = self.db.execute(
            "SELECT count(dmy), count(mdy), count(*) FILTER (dmy != mdy) FROM date_readings"
        ).fetchall()[0]
        order = self.settings.date_order
        if order is None and either and day_first == month_first:
            raise UserError(
                f"{table.label}: day and month cannot be told apart in its dates. "
                "Say which comes first with --set reading.date_order=dmy or mdy."
            )
        order = order or ("dmy" if day_first > month_first else "mdy")
        self.db.execute(
            f"CREATE TABLE {name}_dates AS SELECT spelled, {order} AS parsed FROM date_readings"
        )

    def _judge(self, name: str, table: InputTable, fields: Mapping[str, Field]) -> None:
        """Count the rows left out, and stop where they are too many."""
        total = scalar(self.db, f"SELECT count(*) FROM {name}_cells") + table.ragged_rows
        self.note(table.label, "read", total)
        left_out: dict[str, list[tuple[str, int, str]]] = {"unreadable": [], "blank": []}
        if table.ragged_rows:
            finding = "more or fewer fields than the header"
            left_out["unreadable"].append((finding, table.ragged_rows, table.place(None)))
        for found in rows(
            self.db,
            f"""SELECT problem, count(*) AS count, min(row_index) AS first FROM {name}
                WHERE problem IS NOT NULL GROUP BY problem ORDER BY first""",
        ):
            problem, n = found["problem"].split(" ")
            if problem == "empty":
                total -= found["count"]
                self.note(table.label, "empty", found["count"])
                continue
            what = "blank" if problem == "blank" else _NOT_READ[fields[n].kind]
            finding = f"column '{fields[n].column or n}' is {what}"
            left_out[problem].append((finding, found["count"], table.place(found["first"])))
        limits = {"unreadable": self.settings.max_unreadable_share, "blank": MAX_BLANK_SHARE}
        for problem, findings in left_out.items():
            count = sum(count for _, count, _ in findings)
            if count > limits[problem] * total:
                finding, _, place = findings[0]
                remedy = ", or raise reading.max_unreadable_share to leave them out"
                raise UserError(
                    f"{table.label}, {place}: {finding}. {count:,} of {total:,} rows cannot be "
                    f"used. Mend them{remedy if problem == 'unreadable' else ''}."
                )
            for entry in findings:
                self.note(table.label, *entry)


def _locate(table: InputTable, header: list[str], fields: Mapping[str, Field]) -> dict[str, int]:
    positions = {}
    for name, f in fields.items():
        column = f.column or name
        if header.count(column) > 1:
            raise UserError(f"{table.label} has two columns named '{column}'.")
        if column in header:
            positions[name] = header.index(column)
        elif f.need != "nothing":
            raise UserError(f"{table.label} has no column '{column}'.")
    return positions


def _tidy(batch: pa.RecordBatch, positions: list[int], kinds: dict[int, Kind]) -> pa.Table:
    """Trim text, turn the usual spellings of 'nothing' into null and keep local clock times."""
    columns = []
    for position, column in zip(positions, batch.columns, strict=True):
        if kinds[position] == "integer":
            with suppress(pa.ArrowException):  # a batch with any other cell is left to SQL
                column = column.cast(pa.int64())
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_timestamp(column.type) and column.type.tz:
            column = pc.local_timestamp(column)
        elif pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
            if kinds[position] == "id" and (pc.max(pc.abs(column)).as_py() or 0) < _EXACT_FLOATS:
                with suppress(pa.ArrowInvalid):  # whole ids, made floats by a blank among them
                    column = column.cast(pa.int64())
        elif column.type in (pa.string(), pa.large_string(), pa.string_view()):
            column = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
            if pc.min(pc.binary_length(column), skip_nulls=True).as_py() in range(
                _LONGEST_BLANK + 1
            ):
                column = pc.if_else(pc.is_in(column, pa.array(_BLANKS)), None, column)
        columns.append(column)
    return pa.table(columns, [f"c{position}" for position in positions])


def _groups_with_points(cells: pa.ChunkedArray) -> bool:
    """Whether only some cells have a point, and each of those before three digits."""
    if cells.type != pa.large_string():
        return False
    pointed = cells.filter(pc.match_substring(cells, "."))
    grouped = pc.match_substring_regex(pointed, r"^-?[1-9]\d{0,2}(\.\d{3})+$")
    return 0 < len(pointed) < len(cells) - cells.null_count and pc.all(grouped).as_py()


def _typed(column: str, arrow_type: pa.DataType, kind: Kind) -> list[str]:
    """SQL for a cell's value and, where reading can fail, for its text if that is still needed."""
    text = f"{column}::VARCHAR"
    if kind == "text":
        return [text]
    if kind == "code":
        return [f"read_code({text})"]
    if kind in _DATE_KINDS:
        typed = pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type)
        value = f"possible_{kind}({f'{column}::TIMESTAMP' if typed else f'read_iso_date({text})'})"
    elif kind in ("integer", "id") and pa.types.is_integer(arrow_type):
        return [column, "NULL"]
    else:
        value = f"read_{kind}({text})"
    return [value, f"CASE WHEN {value} IS NULL THEN {text} END"]


def _read_ahead(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Parse the next batch while DuckDB stores this one."""
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, batches, None)
        while (batch := upcoming.result()) is not None:
            upcoming = reader.submit(next, batches, None)
            yield batch
