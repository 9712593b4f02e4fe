"""Input tables of every format behind one interface: a header, then batches of columns."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from charset_normalizer import from_bytes

from me2vec_pipeline.errors import UserError

HEADER_SEARCH_ROWS = 50
BATCH_ROWS = 500_000
BLOCK_BYTES = 16 << 20
LONGEST_LINE = 1 << 20
SEPARATORS = ",;\t|"


def plain_name(column: object) -> str:
    """A column name without its case, padding or kind of word break."""
    return re.sub(r"[\s_-]+", "_", str(column or "").strip().lower())


def _best_header(rows: Iterable[Sequence[Any]], known: Collection[str]) -> tuple[int, list[str]]:
    """The first row with the most known column names, and its position."""
    named = [[plain_name(cell) for cell in row] for row in islice(rows, HEADER_SEARCH_ROWS)]
    return max(enumerate(named), key=lambda row: _header_score(row[1], known), default=(0, []))


def _header_score(names: list[str], known: Collection[str]) -> tuple[int, bool]:
    return sum(name in known for name in names), sum(map(bool, names)) > 1


class InputTable(ABC):
    """`header` is called first: it finds where the data starts."""

    def __init__(self, name: str, label: str, path: Path | None = None) -> None:
        self.name, self.label, self.path = name, label, path
        self.ragged_rows = 0

    @abstractmethod
    def header(self, known: Collection[str]) -> list[str]:
        """The plain names of the columns. `known` names tell a header from a title."""

    @abstractmethod
    def batches(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """The columns at these positions, in file order."""

    def estimated_rows(self) -> int:
        """Without reading it all. 0 for the kinds that cannot be very large."""
        return 0

    def place(self, row: int | None) -> str:
        """Where a row of `batches` is, counted from 0; for None, the first ragged row."""
        return f"row {(row or 0) + 1}"


class DelimitedFile(InputTable):
    path: Path

    @contextmanager
    def _open(self) -> Iterator[Any]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        with opener(self.path, "rb") as stream:
            try:
                yield stream
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise UserError(
                    f"{self.label} is cut off or damaged at about byte {stream.fileobj.tell():,} "
                    "of the gzip file. Copy or compress it again."
                ) from None
            except UnicodeError:
                raise UserError(f"{self.label} mixes text encodings. Save it as UTF-8.") from None

    @cached_property
    def encoding(self) -> str:
        with self._open() as stream:
            blocks = iter(lambda: stream.read(1 << 20) + stream.readline(1 << 20), b"")
            sample = next((block for block in blocks if not block.isascii()), b"")
        whole_units = sample + b"\0" * (len(sample) % 2) if b"\0" in sample else sample
        match = from_bytes(whole_units, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=99)
        if not (best := match.best()):
            raise UserError(f"{self.label} is not text in a known encoding. Save it as UTF-8.")
        return best.encoding

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        with self._open() as stream:
            text = io.TextIOWrapper(stream, self.encoding, newline="")
            yield map(self._whole_line, iter(lambda: text.readline(LONGEST_LINE), ""))

    def _whole_line(self, line: str) -> str:
        if len(line) == LONGEST_LINE:
            raise UserError(f"{self.label} has a line of over {LONGEST_LINE:,} characters.")
        return line.lstrip("\ufeff")

    def estimated_rows(self) -> int:
        with self._open() as stream:
            lines = stream.read(BLOCK_BYTES).count(b"\n")
            read = getattr(stream, "fileobj", stream).tell()  # on disk, so compressed for gzip
        return lines * self.path.stat().st_size // max(read, 1)

    def header(self, known: Collection[str]) -> list[str]:
        with self._lines() as lines:
            head = [line[: csv.field_size_limit()] for line in islice(lines, HEADER_SEARCH_ROWS)]
        found = {
            separator: _best_header((_cells(line, separator) for line in head), known)
            for separator in SEPARATORS
        }
        self.separator = max(
            found, key=lambda s: (_header_score(found[s][1], known), len(found[s][1]))
        )
        self.header_line, self.names = found[self.separator]
        return self.names

    def batches(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        self.ragged_rows, open_quote = 0, False

        def skip(row: Any) -> str:
            nonlocal open_quote
            open_quote |= "\n" in row.text
            self.ragged_rows += bool(row.text.strip(f" {SEPARATORS}\x1a"))
            return "skip"

        # An open quote in the last column leaves its row whole, so that column is always read.
        columns = [str(position) for position in dict.fromkeys([*positions, len(self.names) - 1])]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=BLOCK_BYTES,
            skip_rows=self.header_line,
            skip_rows_after_names=1,
            column_names=[str(position) for position in range(len(self.names))],
            encoding=self.encoding.replace("utf_8", "utf8"),
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, invalid_row_handler=skip
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.string()), include_columns=columns
        )
        with self._open() as stream:
            try:
                for batch in pyarrow.csv.open_csv(stream, reading, parsing, as_text):
                    if open_quote := open_quote or any(map(self._swallows_rows, batch.columns)):
                        break
                    yield batch.select(range(len(positions)))
            except pa.ArrowInvalid:
                open_quote = True
        if open_quote:
            raise UserError(f"{self.label}, {self.place(None)}: a quotation mark is never closed.")

    def _swallows_rows(self, column: pa.Array) -> bool:
        if b"\n" not in (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
            return False
        return any(
            map(self._holds_a_row, column.filter(pc.match_substring(column, "\n")).to_pylist())
        )

    def _holds_a_row(self, cell: str) -> bool:
        return any(
            line.count(self.separator) == len(self.names) - 1 for line in cell.splitlines()[1:]
        )

    def place(self, row: int | None) -> str:
        with self._lines() as lines:
            reader = csv.reader(islice(lines, self.header_line + 1, None), delimiter=self.separator)
            line, whole_rows = self.header_line + 2, 0
            try:
                for cells in reader:
                    if len(cells) == len(self.names) and not any(map(self._holds_a_row, cells)):
                        if whole_rows == row:
                            break
                        whole_rows += 1
                    elif row is None and any(cell.strip() for cell in cells):
                        break
                    line = self.header_line + 2 + reader.line_num
            except csv.Error:
                pass  # an endless quoted field starts on this line
        return f"line {line}"


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


class ParquetFile(InputTable):
    @contextmanager
    def _open(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with pyarrow.parquet.ParquetFile(self.path) as file:
                yield file
        except (pa.ArrowException, OSError):
            raise UserError(f"{self.label} is cut off, damaged or not a Parquet file.") from None

    def header(self, known: Collection[str]) -> list[str]:
        with self._open() as file:
            return [plain_name(name) for name in file.schema_arrow.names]

    def estimated_rows(self) -> int:
        with self._open() as file:
            return file.metadata.num_rows

    def batches(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            names = [file.schema_arrow.names[position] for position in positions]
            yield from file.iter_batches(BATCH_ROWS, columns=names)


@contextmanager
def open_workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise UserError(f"{path.name} is damaged, protected or not an xlsx file.") from None
    try:
        yield book
    finally:
        book.close()


class Sheet(InputTable):
    path: Path

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        with open_workbook(self.path) as book:
            sheet = book[self.name]
            sheet.reset_dimensions()  # some writers state a wrong size
            yield from sheet.iter_rows(values_only=True)

    def header(self, known: Collection[str]) -> list[str]:
        self.header_row, names = _best_header(self._rows(), known)
        return names

    def batches(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        rows = islice(self._rows(), self.header_row + 1, None)
        while block := list(islice(rows, BATCH_ROWS // 10)):
            columns = [
                [None if at >= len(row) or row[at] is None else str(row[at]) for row in block]
                for at in positions
            ]
            yield pa.record_batch(
                [pa.array(cells, pa.string()) for cells in columns], [str(at) for at in positions]
            )

    def place(self, row: int | None) -> str:
        return f"row {self.header_row + 2 + (row or 0)}"


@contextmanager
def open_database(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        config: dict[str, Any] = {"autoinstall_known_extensions": False}
        with duckdb.connect(path, read_only=True, config=config) as db:
            yield db
    except duckdb.Error:
        raise UserError(
            f"{path.name} cannot be read: it is no DuckDB database, or another program has it "
            "open for writing."
        ) from None


class DatabaseTable(InputTable):
    path: Path

    def __init__(self, schema: str, name: str, path: Path) -> None:
        super().__init__(name, f"{path.name}:{name}", path)
        self.query = "FROM " + ".".join('"' + n.replace('"', '""') + '"' for n in (schema, name))

    def header(self, known: Collection[str]) -> list[str]:
        with open_database(self.path) as db:
            return [plain_name(name) for name in db.sql(self.query).columns]

    def estimated_rows(self) -> int:
        with open_database(self.path) as db:
            return len(db.sql(self.query))

    def batches(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        with open_database(self.path) as db:
            columns = ", ".join(f"#{position + 1}" for position in positions)
            yield from db.sql(f"SELECT {columns} {self.query}").to_arrow_reader(BATCH_ROWS)


class Frame(InputTable):
    """A pandas frame given to the Python API."""

    def __init__(self, name: str, frame: Any) -> None:
        super().__init__(name, f"the {name} frame")
        self.frame = frame

    def header(self, known: Collection[str]) -> list[str]:
        return [plain_name(name) for name in self.frame.columns]

    def batches(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        arrays = [self._array(self.frame.iloc[:, position]) for position in positions]
        yield from pa.table(arrays, [str(at) for at in positions]).to_batches(BATCH_ROWS)

    @staticmethod
    def _array(column: Any) -> pa.Array:
        # Objects may be of any mix of types. Plain dates, as Parquet gives, are slow to spell out.
        if column.dtype == object and not set(map(type, column.to_numpy())) <= {date, type(None)}:
            column = column.astype("string")
        return pa.array(column)
