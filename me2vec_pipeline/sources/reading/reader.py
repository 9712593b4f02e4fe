"""Typed, cleaned views of input tables, and the account of their rows."""

import glob
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from me2vec_pipeline.config import ReadingSettings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.progress import progress
from me2vec_pipeline.sources.reading import staged
from me2vec_pipeline.sources.reading.changes import confirm_unchanged, in_parallel
from me2vec_pipeline.sources.reading.cleaning import (
    ROW_BITS,
    Cleaning,
    Field,
    Fields,
    Kind,
    find_columns,
    schema_of,
)
from me2vec_pipeline.sources.reading.dates import DateReader
from me2vec_pipeline.sources.reading.formats import Sheet
from me2vec_pipeline.sources.reading.quality import Note, judge
from me2vec_pipeline.sources.reading.staged import Staged
from me2vec_pipeline.sources.reading.tables import BATCH_ROWS, InputTable, ReadAgain
from me2vec_pipeline.storage.sql import Database, scalar
from me2vec_pipeline.storage.store import digest

__all__ = ["Field", "Kind", "Reader", "clean_frame"]

_LONG_READ_BYTES = 64 << 20


@dataclass
class Reader:
    db: Database
    settings: ReadingSettings
    keep_time: bool = True
    quality: list[Note] = field(default_factory=list)
    tables: list[InputTable] = field(default_factory=list)
    """All that were read, in the order that `input_row` numbers them."""
    rows_reused: int = 0
    """Rows that came from the cache, and not from the input."""

    def note(self, table: str, finding: str, count: int, place: str = "") -> None:
        self.quality.append({"table": table, "finding": finding, "rows": count, "place": place})

    def read(
        self, view: str, tables: Sequence[InputTable], fields: Fields, strict: bool = False
    ) -> None:
        """Show `tables` as one view, with a column for each field and `input_row`.

        Without tables, the view is empty. `strict` stops at the first cell that cannot be read.
        """
        tables = self._without_cover_sheets(tables, fields)
        parts = self._stage(tables, fields)
        accounts = {t: a for p in parts for t, a in zip(p.tables, p.accounts, strict=True)}
        limit = None if strict else self.settings.max_unreadable_share
        self.quality += judge([(table.label, accounts[table]) for table in tables], limit)
        self.rows_reused += sum(a.rows for part in parts if part.reused for a in part.accounts)
        numbers = {table: len(self.tables) + number for number, table in enumerate(tables)}
        self.tables += tables
        self._show(view, parts, numbers, fields)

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

    def _stage(self, tables: Sequence[InputTable], fields: Fields) -> list[Staged]:
        scratch = None
        if any(table.origin for table in tables):
            scratch = Path(scalar(self.db, "SELECT current_setting('temp_directory')"))
        conventions = self.settings.model_dump(include={"date_order", "day_numbers", "time_zone"})
        recipe = digest(
            {name: asdict(f) for name, f in fields.items()}, conventions, self.keep_time
        )

        def stage(pack: list[InputTable], order: str | None = None) -> list[Staged | _Undecided]:
            try:
                parts = _clean(pack, fields, self.settings, self.keep_time, scratch, order)
            finally:  # a change also explains any other error
                confirm_unchanged(pack)
            for part in parts:
                if isinstance(part, Staged):
                    staged.keep(part, recipe)
            return parts

        done = list(staged.reuse(tables, recipe, scratch)) if scratch else []
        reused = dict.fromkeys(table for part in done for table in part.tables)
        for table in reused:
            find_columns(table, fields)  # `locate` needs to know where the header is
        waiting = staged.packs(table for table in tables if table not in reused)
        outcomes = [part for parts in in_parallel(stage, waiting, "Reading") for part in parts]
        done += [part for part in outcomes if isinstance(part, Staged)]
        # A file whose own dates do not tell day from month follows the others of its layout.
        orders = {part.evident_order for part in done} - {None}
        for part in outcomes:
            if isinstance(part, _Undecided):
                if len(orders) != 1:
                    raise part.question()
                done += [p for p in stage(part.tables, *orders) if isinstance(p, Staged)]
        return done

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
        ours, starts = [], []
        for part in files:
            starts.append(len(ours) + 1)
            ours += [numbers[table] << ROW_BITS for table in part.tables]
        paths = ", ".join(_file_literal(part.rows) for part in files)
        self.db.execute(
            f"""CREATE OR REPLACE VIEW {view} AS SELECT * REPLACE (
                    ('{ours}'::BIGINT[])[
                        ('{starts}'::BIGINT[])[file_index::BIGINT + 1] + (input_row >> {ROW_BITS})
                    ] + input_row % {1 << ROW_BITS} AS input_row
                ) FROM read_parquet([{paths}], hive_partitioning = false)"""
        )


def clean_frame(
    table: InputTable, fields: Fields, settings: ReadingSettings, keep_time: bool = True
) -> tuple[pa.Table, list[Note]]:
    """The rows and notes that `Reader.read` would give for a frame, with no database."""
    (part,) = _clean([table], fields, settings, keep_time, None)
    if isinstance(part, _Undecided):
        raise part.question()
    return part.rows, judge([(table.label, part.accounts[0])], settings.max_unreadable_share)


@dataclass
class _Undecided:
    tables: list[InputTable]

    def question(self) -> UserError:
        return UserError(
            f"{self.tables[0].label}: day and month cannot be told apart in its dates. "
            "Say which comes first with --set reading.date_order=dmy or mdy."
        )


def _clean(
    pack: list[InputTable],
    fields: Fields,
    settings: ReadingSettings,
    keep_time: bool,
    scratch: Path | None,
    order: str | None = None,
) -> list[Staged | _Undecided]:
    """Read `pack`, and read it again if its end shows that its start was misread."""
    day_numbers = settings.day_numbers or pack[0].day_numbers
    dates = DateReader(settings.date_order or order, day_numbers, settings.time_zone)
    cleaning = Cleaning(pack, fields, dates, keep_time)
    try:
        rows = _store(cleaning, scratch)
    except ReadAgain:
        return _clean(pack, fields, settings, keep_time, scratch, order)
    if dates.day_numbers_could_be_sas:
        raise UserError(
            f"{pack[0].label}: its dates are day numbers, which SAS and Stata count from 1960 and "
            "spreadsheets from 1900. Say whose they are with --set reading.day_numbers=sas or "
            "spreadsheet."
        )
    if not dates.order:
        if len(pack) > 1 and all(dates.only_as.values()):  # these files differ in their order
            alone = (_clean([table], fields, settings, keep_time, scratch) for table in pack)
            return [part for parts in alone for part in parts]
        if dates.met_either_order and not dates.evident_order:
            return [_Undecided(pack)]
        if dates.orders_used - {verdict := dates.evident_order or "mdy"}:
            return _clean(pack, fields, settings, keep_time, scratch, verdict)
    return [Staged(pack, cleaning.accounts, rows, dates.evident_order)]


def _store(cleaning: Cleaning, scratch: Path | None) -> Path | pa.Table:
    batches, (first, *_) = cleaning.batches(), cleaning.tables
    if scratch is None:
        return pa.concat_tables(list(batches) or [cleaning.schema.empty_table()])
    if first.origin and (first.origin.size is None or first.origin.size > _LONG_READ_BYTES):
        total = first.estimated_rows() // BATCH_ROWS + 1
        return staged.write_rows(progress(batches, first.label, total), cleaning.schema, scratch)
    return staged.write_rows(batches, cleaning.schema, scratch)


def _renumbered(rows: pa.Table, number: int) -> pa.Table:
    input_row = rows["input_row"].to_numpy() + (number << ROW_BITS)
    return rows.set_column(rows.num_columns - 1, "input_row", [input_row])


def _file_literal(path: Any) -> str:
    """DuckDB takes a path for a glob."""
    return "'" + glob.escape(str(path)).replace("'", "''") + "'"
