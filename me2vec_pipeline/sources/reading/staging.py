"""Staging tables: their cleaned rows go to disk batch by batch, so that memory stays flat."""

import threading
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from me2vec_pipeline.config import ReadingSettings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.progress import progress, stop_if_asked
from me2vec_pipeline.sources.reading import cache
from me2vec_pipeline.sources.reading.cache import Staged
from me2vec_pipeline.sources.reading.changes import READ_AT_ONCE, confirm_unchanged, in_parallel
from me2vec_pipeline.sources.reading.cleaning import Cleaning, Fields, find_columns
from me2vec_pipeline.sources.reading.dates import DateReader
from me2vec_pipeline.sources.reading.numbers import NumberReader
from me2vec_pipeline.sources.reading.quality import name_of
from me2vec_pipeline.sources.reading.tables import BATCH_ROWS, InputTable, ReadAgain
from me2vec_pipeline.storage.store import digest

_SMALL_FILE_BYTES = 1 << 18
_PACK_BYTES = 16 << 20
_LONG_READ_BYTES = 64 << 20
_reading = threading.Semaphore(READ_AT_ONCE)

Pack = list[InputTable]


@dataclass
class Staging:
    fields: Fields
    settings: ReadingSettings
    keep_time: bool
    scratch: Path | None  # without one, the rows stay in memory
    _undecided: list[Pack] = field(default_factory=list)

    @cached_property
    def _recipe(self) -> str:
        conventions = self.settings.model_dump(
            include={"date_order", "decimal_mark", "day_numbers", "time_zone"}
        )
        return digest({n: asdict(f) for n, f in self.fields.items()}, conventions, self.keep_time)

    def stage(self, tables: Sequence[InputTable], are_all: bool = True) -> list[Staged]:
        """Unless these `are_all` the tables of their layout, those that need the others are left."""
        done = list(cache.reuse(tables, self._recipe, self.scratch)) if self.scratch else []
        reused = {table for part in done for table in part.tables}
        for table in reused:
            find_columns(table, self.fields)  # naming a row's line needs the header's
        waiting = packs(table for table in tables if table not in reused)
        done += [part for new in in_parallel(self._stage, waiting, "Reading") for part in new]
        # A file whose own dates do not tell day from month follows the others of its layout.
        orders = {part.evident_order for part in done} - {None}
        for pack in self._undecided if are_all else ():
            if len(orders) != 1:
                raise UserError(
                    f"{name_of(pack)}: day and month cannot be told apart in its dates. "
                    "Say which comes first with --set reading.date_order=dmy or mdy."
                )
            done += self._stage(pack, *orders)
        return done

    def _stage(self, pack: Pack, order: str | None = None) -> list[Staged]:
        try:
            parts = self._clean(pack, order)
        finally:  # a change also explains any other error
            confirm_unchanged(pack)
        for part in parts if self.scratch else ():
            cache.keep(part, self._recipe)
        return parts

    def _clean(self, pack: Pack, order: str | None = None, mark: str | None = None) -> list[Staged]:
        """Read `pack`, and read it again if its end shows that its start was misread."""
        day_numbers = self.settings.day_numbers or pack[0].day_numbers
        dates = DateReader(self.settings.date_order or order, day_numbers, self.settings.time_zone)
        numbers = NumberReader(self.settings.decimal_mark or mark)
        cleaning = Cleaning(pack, self.fields, dates, numbers, self.keep_time, bool(self.scratch))
        try:
            rows = self._store(cleaning)
        except ReadAgain:
            return self._clean(pack, order, mark)
        if numbers.marks_used and not numbers.mark:
            if len(pack) > 1 and len(+numbers.only_as) > 1:  # these files differ in their mark
                return [part for table in pack for part in self._clean([table], order)]
            if numbers.doubted and not numbers.evident_mark:
                raise UserError(
                    f"{name_of(pack)}: in column '{numbers.doubted}', numbers such as 1.200 or "
                    "1,200 could be thousands or fractions. Say which is the decimal mark with "
                    "--set reading.decimal_mark=point or comma."
                )
            if numbers.marks_used - {evident := numbers.evident_mark or "point"}:
                return self._clean(pack, order, evident)
        if dates.day_numbers_could_be_sas:
            raise UserError(
                f"{name_of(pack)}: its dates are day numbers, which SAS and Stata count from 1960 "
                "and spreadsheets from 1900. Say whose they are with --set "
                "reading.day_numbers=sas or spreadsheet."
            )
        if not dates.order:
            if len(pack) > 1 and all(dates.only_as.values()):  # these files differ in their order
                return [part for table in pack for part in self._clean([table])]
            if dates.met_either_order and not dates.evident_order:
                self._undecided.append(pack)
                return []
            if dates.orders_used - {verdict := dates.evident_order or "mdy"}:
                return self._clean(pack, verdict, mark)
        return [Staged(pack, cleaning.accounts, rows, dates.evident_order)]

    def _store(self, cleaning: Cleaning) -> Path | pa.Table:
        first = cleaning.tables[0]
        with closing(cleaning.batches()) as cleaned:
            batches: Iterable[pa.Table] = cleaned
            if not self.scratch:
                return pa.concat_tables(list(batches) or [cleaning.schema.empty_table()])
            if first.origin and (first.origin.size is None or first.origin.size > _LONG_READ_BYTES):
                total = first.estimated_rows() // BATCH_ROWS + 1
                batches = progress(batches, f"Reading {first.label}", total)
            with _reading:
                return _write_rows(batches, cleaning.schema, self.scratch)


def packs(tables: Iterable[InputTable]) -> list[Pack]:
    """The tables that share a staged file. If one of them changes, all are read again."""
    found: list[Pack] = []
    filling: dict[str | None, tuple[Pack, int]] = {}
    for table in tables:
        size = table.origin.size if table.origin else None
        if size is None or size > _SMALL_FILE_BYTES:
            found.append([table])
            continue
        pack, used = filling.get(table.day_numbers, ([], _PACK_BYTES))
        if used + size >= _PACK_BYTES:
            found.append(pack := [])
            used = 0
        pack.append(table)
        filling[table.day_numbers] = pack, used + size
    return found


def _write_rows(batches: Iterable[pa.Table], schema: pa.Schema, folder: Path) -> Path:
    path = folder / f"{uuid.uuid4().hex}.parquet"
    file = pyarrow.parquet.ParquetWriter(
        path,
        schema,
        write_statistics=False,
        use_dictionary=[name for name in schema.names if name != "input_row"],
        column_encoding={"input_row": "DELTA_BINARY_PACKED"},
    )
    with file, ThreadPoolExecutor(1) as writer:
        writing: Future | None = None
        for batch in batches:  # parsed while the one before is written
            stop_if_asked()
            if writing:
                writing.result()
            writing = writer.submit(file.write_table, batch)
        if writing:
            writing.result()
    return path
