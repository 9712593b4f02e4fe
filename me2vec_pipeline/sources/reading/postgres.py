"""What Postgres offers beyond other databases: COPY, checksums, and counters of writes."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

from me2vec_pipeline.sources.reading.delimited import BLOCK_BYTES
from me2vec_pipeline.sources.reading.files import changed_while_read
from me2vec_pipeline.sources.reading.tables import Batches
from me2vec_pipeline.sources.reading.warehouse import Relation, Warehouse

_CONNECTION_DEFAULTS = {
    "application_name": "me2vec",
    "connect_timeout": "20",
    # A server that vanishes is given up after a minute, and not after two hours.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
# A partition's rows are read through its parent.
_TABLES = """
    SELECT relname, has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE nspname = coalesce(:schema, current_schema()) AND relkind IN ('r', 'p', 'v', 'm', 'f')
        AND c.oid NOT IN (SELECT inhrelid FROM pg_inherits)
    ORDER BY relname"""
_COUNTERS = """
    SELECT schemaname, relname, pg_relation_filenode(relid), n_tup_ins, n_tup_upd, n_tup_del
    FROM pg_stat_all_tables"""
# A restart resets the counters, and a standby keeps none.
_SERVER = "SELECT pg_postmaster_start_time()::text, pg_last_wal_replay_lsn()::text"
# The tables that we have read, whose file is no longer the one that our snapshot knows.
_REWRITTEN = """
    SELECT count(*) FROM pg_locks JOIN pg_class ON pg_class.oid = relation
    WHERE pid = pg_backend_pid() AND relkind IN ('r', 'm')
        AND relfilenode NOT IN (0, pg_relation_filenode(relation))"""


class Postgres(Warehouse):
    engine_options: ClassVar[dict[str, Any]] = {
        "isolation_level": "REPEATABLE READ",
        "execution_options": {"postgresql_readonly": True},
        "client_encoding": "utf8",
    }

    def __init__(self, url: sa.URL) -> None:
        super().__init__(url)
        options = _CONNECTION_DEFAULTS | dict(self.url.query)
        self.url = self.url.set(drivername="postgresql+psycopg2", query=options)

    def begin(self, connection: sa.Connection) -> None:
        # Before the snapshot is taken, so that they never show a write that it lacks.
        counters = connection.exec_driver_sql(_COUNTERS)
        self._counters = {(schema, table): counts for schema, table, *counts in counters}
        self._server = list(connection.exec_driver_sql(_SERVER).one())
        connection.rollback()
        connection.exec_driver_sql("SELECT 1")  # takes the snapshot
        connection.exec_driver_sql(
            "SET DateStyle = ISO; SET idle_in_transaction_session_timeout = 0"
        )
        if self.schema:  # so that queries need not name it
            path = "SELECT set_config('search_path', quote_ident(:schema) || ', public', true)"
            connection.execute(sa.text(path), {"schema": self.schema})

    def is_lost(self, error: Any) -> bool:
        return (getattr(error, "pgcode", None) or "08").startswith(("08", "57P"))

    def is_about_the_query(self, error: Any) -> bool:
        return error.pgcode.startswith(("42", "3F", "25", "57", "53", "0A"))

    def names(self) -> dict[str, bool]:
        with self.connected() as connection:
            return dict(connection.execute(sa.text(_TABLES), {"schema": self.schema}).all())

    def batches(self, query: str, subject: str) -> Batches:
        """COPY through a pipe: 0.5 CPU seconds for a million rows, where fetching takes 3.8."""
        with self.connected(subject) as connection, ThreadPoolExecutor(1) as sender:
            names = [str(at) for at, _ in enumerate(self.run(f"{query} LIMIT 0").keys())]
            outlet, inlet = os.pipe()

            def send() -> None:
                with (
                    os.fdopen(inlet, "wb", 1 << 16) as pipe,
                    closing(connection.connection.cursor()) as cursor,
                ):
                    cursor.copy_expert(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)", pipe)

            sending = sender.submit(send)
            with os.fdopen(outlet, "rb") as pipe:
                try:
                    yield from pyarrow.csv.open_csv(
                        pipe,
                        pyarrow.csv.ReadOptions(
                            use_threads=False,
                            block_size=BLOCK_BYTES,
                            skip_rows=1,
                            column_names=names,
                        ),
                        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
                        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                    )
                except pa.ArrowInvalid:
                    pipe.close()
                    sending.result()  # a stream that was cut off has its cause here
                    raise
            sending.result()

    def _plan(self, relation: Relation, costs: bool = False) -> dict[str, Any]:
        explain = f"EXPLAIN (VERBOSE, COSTS {costs}, FORMAT JSON) SELECT * FROM {relation.clause}"
        return self.run(explain, relation.name).scalar_one()[0]["Plan"]

    def estimated_rows(self, relation: Relation) -> int:
        return int(self._plan(relation, costs=True)["Plan Rows"])

    def mark(self, relation: Relation) -> Any:
        plan = self._plan(relation)
        tables = [*_tables_in(plan), ("pg_catalog", "pg_enum")]
        return [plan, [self._counters.get(table) for table in tables], self._server]

    def checksum(self, relation: Relation) -> str:
        """Summed by the server, so that no row is sent."""
        total = "count(*), sum(hashtextextended(input_table::text, 0))"
        found = self.run(f"SELECT {total} FROM {relation.clause}", relation.name).one()
        if self.run(_REWRITTEN, relation.name).scalar_one():
            raise changed_while_read(relation.name)  # TRUNCATE empties even an older snapshot
        return str(found)


def _tables_in(plan: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "Relation Name" in plan:
        yield plan["Schema"], plan["Relation Name"]
    for part in plan.get("Plans", ()):
        yield from _tables_in(part)
