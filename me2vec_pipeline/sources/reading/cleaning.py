"""From an input's cells to typed rows, with every row that is left out counted."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.prefetch import prefetched
from me2vec_pipeline.sources.reading import cells
from me2vec_pipeline.sources.reading.dates import MOMENT, DateReader
from me2vec_pipeline.sources.reading.files import File
from me2vec_pipeline.sources.reading.numbers import (
    NUMBER_KINDS,
    NumberReader,
    are_numbers,
    read_attached_unit,
    read_result,
)
from me2vec_pipeline.sources.reading.tables import BATCH_ROWS, Batches, InputTable, ReadAgain
from me2vec_pipeline.sources.reading.zeros import any_padded, kind_of_id

Kind = Literal[
    "text",
    "id",
    "code",
    "label",
    "list",
    "category",  # text or a whole number. A column of any other type is blank, and no error
    "integer",
    "number",
    "amount",  # money, or another number of which only the sign and the order matter
    "age",
    "measure",  # what a test gave, as a number
    "result",  # the same as a word
    "attached_unit",  # and the unit that follows its number
    "attribute",  # a number or a category, as text
    "date",
    "end_date",
    "month",  # 2017-01 or Jan 2017, as its first day, or any date
    "birth_date",
]
ROW_BITS = 40  # `input_row` is a table's number, then this many bits for the row in it
_DATE_KINDS = ("date", "end_date", "month", "birth_date")
_TYPES = dict.fromkeys(_DATE_KINDS, MOMENT) | {
    "integer": pa.int64(),
    **dict.fromkeys(("number", "amount", "age", "measure"), pa.float64()),
    "label": pa.int32(),
    "list": pa.list_(pa.string()),
}
_TEXT, _ENCODED = pa.string(), pa.dictionary(pa.int32(), pa.string())
_FEW_CELLS = 1000  # numbers that are read sooner than their repeats are found
_READERS = cells.READERS | {"result": read_result, "attached_unit": read_attached_unit}
_NOT_READ = dict.fromkeys(_DATE_KINDS, "not a possible date") | {
    "id": "an id that a spreadsheet rounded to scientific notation",
    "integer": "not a whole number",
    "number": "not a number",
    "amount": "not a number",
    "age": "not a possible age",
    "result": "neither a number nor a known result",
    "label": "not a label; labels must be 0 or 1, true or false, yes or no",
}


@dataclass(frozen=True)
class Field:
    """A column to read. `need` says what must be there: nothing, the column, or its value too."""

    kind: Kind = "text"
    need: Literal["nothing", "column", "value"] = "nothing"
    column: str | None = None  # its plain name in the file, where that is not the field's name
    clock: bool = False  # keep a date's time of day, and add the column `<name>_has_time`


Fields = Mapping[str, Field]


@dataclass
class Finding:
    """The rows of one table that share a problem."""

    problem: Literal["empty", "unreadable", "blank", "passed over"]
    rows: int
    first_row: int | None
    place: str = ""


@dataclass
class Account:
    rows: int = 0
    findings: dict[str, Finding] = field(default_factory=dict)
    padded: list[str] = field(default_factory=list)  # the ids in which it has leading zeros


def schema_of(fields: Fields, text: pa.DataType = _TEXT) -> pa.Schema:
    columns = {name: _TYPES.get(f.kind, text) for name, f in fields.items()}
    columns |= {f"{name}_has_time": pa.bool_() for name, f in fields.items() if f.clock}
    return pa.schema(columns | {"input_row": pa.int64()})


def find_columns(table: InputTable, fields: Fields) -> list[str]:
    """The columns of `fields` that the table has."""
    wanted = [f.column or name for name, f in fields.items()]
    header = table.header(set(wanted))
    for column, f in zip(wanted, fields.values(), strict=True):
        if header.count(column) > 1:
            raise UserError(f"{table.label} has two columns named '{column}'.")
        if any(table.names) and column not in header and f.need != "nothing":
            raise UserError(f"{table.label} has no column '{column}'.")
    return [column for column in dict.fromkeys(wanted) if column in header]


class Cleaning:
    """One pass over some tables. Their accounts are complete once `batches` is used up."""

    def __init__(
        self,
        tables: Sequence[InputTable],
        fields: Fields,
        dates: DateReader,
        numbers: NumberReader,
        keep_time: bool,
        encodes: bool,
    ) -> None:
        self.numbers = numbers
        self.tables, self.fields, self.dates, self.keep_time = tables, fields, dates, keep_time
        # Text that is to be stored stays encoded, so Parquet's writer need not encode it again.
        self.encodes = encodes
        self.schema = schema_of(fields, _ENCODED if encodes else _TEXT)
        self.accounts = [Account() for _ in tables]

    def batches(self) -> Generator[pa.Table, None, None]:
        with closing(self._numbered()) as numbered:
            raw = _evened(numbered)
            is_file = isinstance(self.tables[0].origin, File)  # a connection stays with its thread
            with closing(prefetched(raw) if is_file else raw) as coming:
                yield from map(self._clean, coming)
        for table, account in zip(self.tables, self.accounts, strict=True):
            if ragged := table.ragged_rows:
                account.rows += ragged
                finding = Finding("unreadable", ragged, None)
                account.findings = {"more or fewer fields than the header": finding} | (
                    account.findings
                )
            for finding in account.findings.values():
                if finding.problem != "empty" and finding.rows:
                    finding.place = table.place(finding.first_row)

    def _numbered(self) -> Batches:
        for number, (table, account) in enumerate(zip(self.tables, self.accounts, strict=True)):
            if not (columns := find_columns(table, self.fields)):
                why = "none of its columns is known" if any(table.names) else "it is empty"
                account.findings[f"not read: {why}"] = Finding("passed over", 0, None)
                continue
            read = _read_whole if len(self.tables) > 1 else InputTable.columns
            with closing(read(table, columns)) as batches:
                for batch in batches:
                    start = (number << ROW_BITS) + account.rows
                    account.rows += len(batch)
                    yield batch.append_column("input row", pa.arange(start, start + len(batch)))

    def _clean(self, raw: pa.Table) -> pa.Table:
        input_row, present = raw["input row"].to_numpy(), set(raw.column_names)
        columns: dict[str, pa.Array] = {"input_row": pa.array(input_row)}
        given, unreadable = np.zeros(len(raw), bool), {}
        for name, f in self.fields.items():
            if (column := f.column or name) in present:
                read = self._read(raw[column], f, column, input_row[0])
                columns[name], filled, unreadable[name], columns[f"{name}_has_time"] = read
                given |= filled
                if kind_of_id(name):
                    self._find_zeros(name, columns[name], input_row)

        kept = given.copy()
        self._count(input_row, ~given, "empty", "empty")
        for name, rows in unreadable.items():
            f = self.fields[name]
            if f.kind not in _NOT_READ or not rows.any():
                continue
            finding = f"column '{f.column or name}' is {_NOT_READ[f.kind]}"
            if f.need != "nothing" or f.kind in ("date", "end_date", "month"):
                self._count(input_row, rows & kept, "unreadable", finding)
                kept &= ~rows
            else:  # The row stays. Ids that are all rounded must still stop the run.
                problem = "unreadable" if f.kind in ("id", "label", "birth_date") else "passed over"
                self._count(input_row, rows & kept, problem, f"{finding} (only that cell is lost)")
        for name, f in self.fields.items():
            if f.need == "value" and columns[name].null_count:
                rows = columns[name].is_null().to_numpy(False)
                self._count(
                    input_row, rows & kept, "blank", f"column '{f.column or name}' is blank"
                )
                kept &= ~rows

        arrays = [
            columns[c.name] if c.name in columns else pa.nulls(len(raw), c.type)
            for c in self.schema
        ]
        clean = pa.Table.from_arrays(arrays, schema=self.schema)
        return clean if kept.all() else clean.filter(kept)

    def _read(
        self, raw: pa.ChunkedArray, f: Field, column: str, first_row: int
    ) -> tuple[pa.Array, np.ndarray, np.ndarray, pa.Array | None]:
        """A column's values, and which cells are filled, are unreadable and have a time of day."""
        table = self.tables[first_row >> ROW_BITS]
        try:
            distinct, at = _distinct(raw, f.kind)
            distinct = cells.tidy(distinct)
            filled, has_time = distinct.is_valid().to_numpy(False), None
            if f.kind in _DATE_KINDS:
                values, has_time, unreadable = self.dates.read(
                    distinct, self.keep_time or f.clock, f.kind
                )
            else:
                if f.kind in NUMBER_KINDS:
                    values = self.numbers.read(distinct, f.kind, column, table.separator)
                else:
                    values = _READERS[f.kind](distinct)
                unreadable = filled & values.is_null().to_numpy(False)
                if f.kind == "result":
                    unreadable &= ~are_numbers(distinct)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            raise UserError(
                f"{table.label}: column '{column}' is of a type that "
                f"cannot be read as {f.kind.replace('_', ' ')}."
            ) from None
        encodes = self.encodes and values.type == _TEXT
        if at is None:
            values = values.dictionary_encode() if encodes else values
            return values, filled, unreadable, pa.array(has_time) if f.clock else None
        clocks = pa.array(has_time[at]) if f.clock and has_time is not None else None
        spread = _encoded(values, at) if encodes else values.take(at)
        return spread, _spread(filled, at), _spread(unreadable, at), clocks

    def _find_zeros(self, name: str, ids: pa.Array, input_row: np.ndarray) -> None:
        first, last = input_row[[0, -1]] >> ROW_BITS
        starts = np.searchsorted(input_row, np.arange(first, last + 2) << ROW_BITS)
        for account, (start, end) in zip(self.accounts[first:], pairwise(starts), strict=False):
            own = ids.dictionary if self.encodes and first == last else ids[start:end].cast(_TEXT)
            if name not in account.padded and any_padded(own):
                account.padded.append(name)

    def _count(self, input_row: np.ndarray, rows: np.ndarray, problem: Any, finding: str) -> None:
        if not len(found := input_row[rows]):
            return
        tables, firsts, counts = np.unique(found >> ROW_BITS, return_index=True, return_counts=True)
        for table, first, count in zip(tables, found[firsts], counts.tolist(), strict=True):
            new = Finding(problem, 0, int(first) % (1 << ROW_BITS))
            self.accounts[table].findings.setdefault(finding, new).rows += count


def _read_whole(table: InputTable, columns: Sequence[str]) -> Batches:
    """A small table starts again by itself, and not with all those that came before it."""
    try:
        batches = list(table.columns(columns))
    except ReadAgain:
        batches = list(_read_whole(table, columns))
    yield from batches


def _distinct(raw: pa.ChunkedArray, kind: Kind) -> tuple[pa.Array, np.ndarray | None]:
    """Text, ids and days are read once for each distinct one. Also gives each cell's place."""
    held = raw.type.value_type if pa.types.is_dictionary(raw.type) else raw.type
    if kind == "category" and not (held in cells.TEXT_TYPES or pa.types.is_integer(held)):
        return pa.nulls(len(raw), pa.string()), None
    raw = raw.cast(held)
    if pa.types.is_null(raw.type) or pa.types.is_decimal(raw.type) or raw.type == pa.binary():
        raw = raw.cast(pa.string())
    if kind in ("measure", "result") and pa.types.is_boolean(raw.type):  # words, as in a text file
        raw = raw.cast(pa.string())
    if kind == "integer" and cells.is_text(raw):
        with suppress(pa.ArrowInvalid):
            raw = raw.cast(pa.int64())
    repeats = raw.type == pa.date32() or (kind in ("id", "code") and pa.types.is_integer(raw.type))
    if not (repeats and len(raw) > _FEW_CELLS) and not cells.is_text(raw):
        return raw.combine_chunks(), None
    encoded = pc.dictionary_encode(raw, null_encoding="encode").chunks
    return encoded[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in encoded])


def _encoded(values: pa.Array, at: np.ndarray) -> pa.Array:
    is_null = _spread(values.is_null().to_numpy(False), at)  # Parquet takes none in a dictionary
    return pa.DictionaryArray.from_arrays(at, values.fill_null(""), is_null, safe=False)


def _spread(flags: np.ndarray, at: np.ndarray) -> np.ndarray:
    return flags[at] if flags.any() != flags.all() else np.full(len(at), flags[0])


def _evened(batches: Iterable[pa.RecordBatch]) -> Generator[pa.Table, None, None]:
    """Tables of `BATCH_ROWS` rows, however small the files that they come from."""
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in filter(len, batches):
        if held and batch.schema != held[0].schema:
            yield pa.Table.from_batches(held)
            held, rows = [], 0
        while rows + len(batch) >= BATCH_ROWS:
            yield pa.Table.from_batches([*held, batch[: BATCH_ROWS - rows]])
            batch, held, rows = batch[BATCH_ROWS - rows :], [], 0
        if len(batch):
            held.append(batch)
            rows += len(batch)
    if held:
        yield pa.Table.from_batches(held)
