"""Tables and queries in a database that SQLAlchemy can reach, all seen in one transaction."""

import hashlib
import os
import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from me2vec_pipeline.config.secrets import redact, without_secrets
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.files import LocalFile, Origin
from me2vec_pipeline.sources.reading.tables import BATCH_ROWS, Batches, InputTable, plain_name

PASSWORD_VARIABLE = "ME2VEC_DATABASE_PASSWORD"
_FETCH_ROWS = BATCH_ROWS // 8
_ONE_STATE = {"mysql": "REPEATABLE READ", "mariadb": "REPEATABLE READ", "mssql": "SNAPSHOT"}


class Warehouse:
    """One connection, whose transaction starts at the first use and ends at `release`."""

    engine_options: ClassVar[dict[str, Any]] = {}

    def __init__(self, url: sa.URL) -> None:
        self.address = without_secrets(url)
        self.schema = url.normalized_query.get("schema", (None,))[0]
        self.url = url.difference_update_query(["schema"])
        if url.password is None and (password := os.environ.get(PASSWORD_VARIABLE)):
            self.url = self.url.set(password=password) if url.host else self.url
        self.file = None
        if url.get_backend_name() == "sqlite":
            if not Path(url.database or "").is_file():
                raise UserError(f"The input {self.address} does not exist.")
            self.file = url.database
        self._lock = threading.RLock()
        self._connection: sa.Connection | None = None

    @cached_property
    def engine(self) -> sa.Engine:
        try:
            return sa.create_engine(self.url, poolclass=sa.NullPool, **self.engine_options)
        except (ImportError, sa.exc.NoSuchModuleError):
            raise UserError(
                f"No driver for {self.url.drivername}:// is installed. Install that database's "
                "SQLAlchemy package beside me2vec."
            ) from None

    @contextmanager
    def connected(self, subject: str = "") -> Iterator[sa.Connection]:
        with self._lock:
            try:
                if self._connection is None:
                    connection = self.engine.connect()
                    self._close = weakref.finalize(self, _close, connection)
                    self.begin(connection)
                    self._connection = connection
                yield self._connection
            except (sa.exc.SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
                raise self._explain(getattr(error, "orig", None) or error, subject) from None

    def begin(self, connection: sa.Connection) -> None:
        if level := _ONE_STATE.get(self.engine.name):
            connection.execution_options(isolation_level=level)
        if self.file:
            connection.exec_driver_sql("PRAGMA query_only = true")
            self._file_before = self._file_mark()
            connection.exec_driver_sql("BEGIN")
            connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()  # the snapshot

    def release(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._close()
                self._connection = None

    def _explain(self, error: BaseException, subject: str) -> UserError:
        where = f"{subject} in {self.address}" if subject else self.address
        said = redact(str(error).strip().partition("\n")[0]).rstrip(".")
        if self._connection is None:
            return UserError(f"No connection could be made to {self.address}: {said}.")
        if self.is_lost(error):
            return UserError(
                f"The connection to {self.address} was lost. Earlier results are intact; run again."
            )
        if self.is_about_the_query(error):
            return UserError(f"{where} could not be read: {said}.")
        # Any other message may quote a cell.
        return UserError(f"{where} could not be read ({type(error).__name__} in the database).")

    def is_lost(self, error: Any) -> bool:
        gone = self._connection is None or self._connection.invalidated
        return gone or self.engine.dialect.is_disconnect(error, None, None)

    def is_about_the_query(self, error: Any) -> bool:
        return bool(self.file) or type(error).__name__ == "ProgrammingError"

    def run(self, query: str, subject: str = "") -> sa.CursorResult:
        with self.connected(subject) as connection:
            return connection.exec_driver_sql(query, execution_options={"no_parameters": True})

    def quote(self, *names: str | None) -> str:
        quoted = map(self.engine.dialect.identifier_preparer.quote, filter(None, names))
        return ".".join(quoted).replace("%%", "%")

    def names(self) -> dict[str, bool]:
        """The schema's tables and views, and whether each may be read."""
        with self.connected() as connection:
            catalogue = sa.inspect(connection)
            found = catalogue.get_table_names(self.schema) + catalogue.get_view_names(self.schema)
        return dict.fromkeys(sorted(found), True)

    def batches(self, query: str, subject: str) -> Batches:
        options = {"no_parameters": True, "yield_per": _FETCH_ROWS}
        with (
            self.connected(subject) as connection,
            connection.exec_driver_sql(query, execution_options=options) as result,
        ):
            for rows in result.partitions(_FETCH_ROWS):
                columns = zip(*rows, strict=True)
                texts = ([None if c is None else str(c) for c in cells] for cells in columns)
                yield pa.record_batch(
                    {str(at): pa.array(cells, "string") for at, cells in enumerate(texts)}
                )

    def estimated_rows(self, relation: "Relation") -> int:
        return self.run(f"SELECT count(*) FROM {relation.clause}", relation.name).scalar_one()

    def mark(self, relation: "Relation") -> Any:
        return self._file_mark() if self.file else self.estimated_rows(relation)

    def _file_mark(self) -> list[Any]:
        """SQLite's file, and its log of recent writes."""
        paths = (Path(f"{self.file}{suffix}") for suffix in ("", "-wal"))
        return [LocalFile(path).mark() for path in paths if path.exists() and path.stat().st_size]

    def marks_seen(self, relation: "Relation") -> list[Any]:
        """Databases have no common sign that rows were updated, so only a file's is trusted."""
        with self.connected():
            return (
                [self._file_before] if self.file and self._file_before == self._file_mark() else []
            )

    def checksum(self, relation: "Relation") -> str:
        total = 0
        for batch in self.batches(f"SELECT * FROM {relation.clause}", relation.name):
            for row in zip(*batch.to_pydict().values(), strict=True):  # in whatever order
                total += int.from_bytes(
                    hashlib.blake2b(repr(row).encode(), digest_size=16).digest()
                )
        return f"{total:x}"


def _close(connection: sa.Connection) -> None:
    with suppress(sa.exc.SQLAlchemyError):
        connection.invalidate()  # a plain close would first wait for the server
        connection.close()


class Relation(Origin):
    """A table, a view or a query."""

    def __init__(self, warehouse: Warehouse, name: str, clause: str) -> None:
        self.warehouse, self.name, self.clause = warehouse, name, clause
        self.address = f"{warehouse.address}/{name}"

    @cached_property
    def columns(self) -> list[str]:
        return list(
            self.warehouse.run(f"SELECT * FROM {self.clause} WHERE 1 = 0", self.name).keys()
        )

    def mark(self) -> Any:
        return self.warehouse.mark(self)

    def marks_seen(self) -> list[Any]:
        return [[self.clause, self.columns, mark] for mark in self.warehouse.marks_seen(self)]

    def checksum(self) -> str:
        return f"{self.columns} {self.warehouse.checksum(self)}"

    def has_changed(self) -> bool:
        return False  # the transaction goes on seeing what it first saw

    def release(self) -> None:
        self.warehouse.release()


class WarehouseTable(InputTable):
    origin: Relation

    def __init__(self, warehouse: Warehouse, name: str, query: str | None = None) -> None:
        self.warehouse, self.is_query = warehouse, query is not None
        clause = warehouse.quote(warehouse.schema, name)
        if query is not None:
            clause = f"({query.strip().rstrip(';')}\n)"  # it may end in a comment
        super().__init__(name, name, Relation(warehouse, name, f"{clause} input_table"))

    def _header(self, known: Collection[str]) -> list[str]:
        return [plain_name(column) for column in self.origin.columns]

    def _batches(self, positions: list[int]) -> Batches:
        columns = ", ".join(self.warehouse.quote(self.origin.columns[at]) for at in positions)
        return self.warehouse.batches(f"SELECT {columns} FROM {self.origin.clause}", self.name)

    def estimated_rows(self) -> int:
        return self.warehouse.estimated_rows(self.origin)
