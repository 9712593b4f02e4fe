"""Typed, cleaned views of input tables, and the account of their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import pyarrow as pa

from me2vec_pipeline.config import ReadingSettings
from me2vec_pipeline.sources.reading.cache import Staged
from me2vec_pipeline.sources.reading.changes import in_parallel
from me2vec_pipeline.sources.reading.cleaning import ROW_BITS, Field, Fields, Kind, schema_of
from me2vec_pipeline.sources.reading.formats import Sheet
from me2vec_pipeline.sources.reading.quality import Note, doubt, judge, name_of, quoted
from me2vec_pipeline.sources.reading.staging import Staging
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.sources.reading.zeros import IdColumn, kind_of_id, respell
from me2vec_pipeline.storage.sql import Database, path_literal, scalar

__all__ = ["Field", "Kind", "Reader", "Readings", "clean_frame"]
# What a source reads, by the names of its views.
Readings = dict[str, tuple[Sequence[InputTable], Fields]]


@dataclass
class Reader:
    db: Database
    settings: ReadingSettings
    keep_time: bool = True
    quality: list[Note] = field(default_factory=list)
    tables: list[InputTable] = field(default_factory=list)
    """All that were read, in the order that `input_row` numbers them."""
    _ids: list[IdColumn] = field(default_factory=list)

    def note(self, table: str, finding: str, count: int, place: str = "") -> None:
        self.quality.append({"table": table, "finding": finding, "rows": count, "place": place})

    def note_unknown(
        self, table: str, column: str, unknown: Mapping[str, int], cells: str, of: int, advice: str
    ) -> None:
        """The values of a status column that mean nothing to us, with their rows among `of`.

        `advice` says in whole sentences what those rows were taken for, and how to change that.
        """
        if unknown:
            finding = (
                f"rows have a value of {column} that is not known{self.quoted(unknown, cells)}"
            )
            self.quality.append(doubt(table, finding, sum(unknown.values()), of, advice))

    def quoted(self, rows_by_value: Mapping[str, int], cells: str) -> str:
        """Those of the values that may be shown. `cells` is a query of a patient and a value."""
        patients = self.db.execute(
            f"""SELECT cell, count(DISTINCT patient) FROM ({cells}) AS cells (patient, cell)
                WHERE cell IN (SELECT unnest(?)) GROUP BY cell""",
            [list(rows_by_value)],
        )
        return quoted(dict(patients.fetchall()))

    def read(
        self, view: str, tables: Sequence[InputTable], fields: Fields, strict: bool = False
    ) -> None:
        """Show `tables` as one view, with a column for each field and `input_row`.

        Without tables, the view is empty. `strict` stops at the first cell that cannot be read.
        """
        self.read_all({view: (tables, fields)}, strict)

    def read_all(self, readings: Readings, strict: bool = False) -> None:
        """`read` for several views, whose tables are staged side by side."""
        readings = {v: (self._without_cover_sheets(t, f), f) for v, (t, f) in readings.items()}
        scratch = None
        if any(table.origin for tables, _ in readings.values() for table in tables):
            scratch = Path(scalar(self.db, "SELECT current_setting('temp_directory')"))

        def stage(view: str) -> list[Staged]:
            tables, fields = readings[view]
            return Staging(fields, self.settings, self.keep_time, scratch).stage(tables)

        staged = in_parallel(stage, list(readings), "Reading")
        for (view, (tables, fields)), parts in zip(readings.items(), staged, strict=True):
            self._adopt(view, tables, fields, parts, strict)

    def _adopt(
        self,
        view: str,
        tables: Sequence[InputTable],
        fields: Fields,
        parts: list[Staged],
        strict: bool,
    ) -> None:
        accounts = {t: a for p in parts for t, a in zip(p.tables, p.accounts, strict=True)}
        limit = None if strict else self.settings.max_unreadable_share
        self.quality += judge([(table, accounts[table]) for table in tables], limit)
        numbers = {table: len(self.tables) + number for number, table in enumerate(tables)}
        self.tables += tables
        self._show(view, parts, numbers, fields)
        for name, is_padded in product(filter(kind_of_id, fields), (True, False)):
            if alike := [numbers[t] for t in tables if (name in accounts[t].padded) == is_padded]:
                self._ids.append(IdColumn(view, name, alike, is_padded))

    def restore_zeros(self) -> None:
        """In each table without leading zeros, an id takes those that it has in the other tables."""
        columns, self._ids = self._ids, []
        for bare in (column for column in columns if not column.is_padded):
            kind = kind_of_id(bare.field)
            padded = [c for c in columns if c.is_padded and kind_of_id(c.field) == kind]
            if known := [f"SELECT {c.field} FROM {c.view} WHERE {_rows_of(c)}" for c in padded]:
                self._respell(bare, " UNION ALL ".join(known))

    def match_patients(self, view: str, patients: str) -> None:
        """Give the view's `patient_id` the leading zeros that it has in the table `patients`."""
        for column in self._ids:
            if column[:2] == (view, "patient_id"):
                self._respell(column, f"SELECT patient_id FROM {patients}")

    def _respell(self, column: IdColumn, known: str) -> None:
        changed, total = respell(self.db, column.view, column.field, _rows_of(column), known)
        if changed:
            name = name_of([self.tables[number] for number in column.tables])
            finding = f"rows have a {kind_of_id(column.field)} id that other tables have with other leading zeros"
            advice = "They are read as the same id. Export ids as text to keep their zeros."
            self.quality.append(doubt(name, finding, changed, total, advice))

    def locate(self, input_row: int) -> str:
        """A row's file and line, as in 'person.csv, line 7'."""
        number, row = divmod(input_row, 1 << ROW_BITS)
        return f"{self.tables[number].label}, {self.tables[number].place(row)}"

    def union(self, view: str, queries: Sequence[str]) -> None:
        if len(queries) > 100:
            self.db.execute(f"SET max_expression_depth = {1000 + 4 * len(queries)}")
        union = " UNION ALL BY NAME ".join(f"({query})" for query in queries)
        self.db.execute(f"CREATE OR REPLACE VIEW {view} AS {union}")

    def _without_cover_sheets(
        self, tables: Sequence[InputTable], fields: Fields
    ) -> Sequence[InputTable]:
        known = {f.column or name for name, f in fields.items()}
        covers = [t for t in tables if isinstance(t, Sheet) and known.isdisjoint(t.header(known))]
        if len(covers) == len(tables):
            return tables
        for sheet in covers:
            self.note(sheet.label, "not read: none of its columns is known", 0)
        return [table for table in tables if table not in covers]

    def _show(
        self, view: str, parts: list[Staged], numbers: dict[InputTable, int], fields: Fields
    ) -> None:
        files = [part for part in parts if isinstance(part.rows, Path)]
        if not files:
            frames = [_renumbered(part.rows, numbers[part.tables[0]]) for part in parts]
            rows = pa.concat_tables(frames or [schema_of(fields).empty_table()])
            self.db.register(f"{view}_rows", rows)
            self.db.execute(
                f"CREATE OR REPLACE TABLE {view}_frame AS FROM {view}_rows;"
                f"CREATE OR REPLACE VIEW {view} AS FROM {view}_frame"
            )
            self.db.unregister(f"{view}_rows")
            return
        # A staged file numbers its own tables from 0, which this list turns into our numbers.
        ours: list[int] = []
        starts = []
        for part in files:
            starts.append(len(ours) + 1)
            ours += [numbers[table] << ROW_BITS for table in part.tables]
        paths = ", ".join(path_literal(part.rows) for part in files)
        self.db.execute(
            f"""CREATE OR REPLACE VIEW {view} AS SELECT * REPLACE (
                    ('{ours}'::BIGINT[])[
                        ('{starts}'::BIGINT[])[file_index::BIGINT + 1] + (input_row >> {ROW_BITS})
                    ] + input_row % {1 << ROW_BITS} AS input_row
                ) FROM read_parquet([{paths}], hive_partitioning = false)"""
        )


def clean_frame(
    table: InputTable, fields: Fields, settings: ReadingSettings, strict: bool = False
) -> tuple[pa.Table, list[Note]]:
    """The rows and notes that `Reader.read` would give for a frame, with no database."""
    (part,) = Staging(fields, settings, True, None).stage([table])
    limit = None if strict else settings.max_unreadable_share
    return part.rows, judge([(table, part.accounts[0])], limit)


def _rows_of(column: IdColumn) -> str:
    return f"list_contains({column.tables}, input_row >> {ROW_BITS})"


def _renumbered(rows: pa.Table, number: int) -> pa.Table:
    input_row = rows["input_row"].to_numpy() + (number << ROW_BITS)
    return rows.set_column(rows.num_columns - 1, "input_row", [input_row])
