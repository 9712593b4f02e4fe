"""Keeping Dagster's SQLite event log open for the length of a run.

Dagster opens a new engine and connection for every event and every question about a partition,
which is half the time of a run that has nothing to build.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
import sqlalchemy as sa
from dagster._core.storage.event_log import SqliteEventLogStorage

_BUSY_SECONDS = 30


@contextmanager
def kept_open(instance: dg.DagsterInstance) -> Iterator[None]:
    storage, engines = instance.event_log_storage, {}
    if type(storage) is not SqliteEventLogStorage or "_connect" in vars(storage):
        yield
        return
    dagsters_own = storage._connect

    @contextmanager
    def connect(shard: str) -> Iterator[sa.Connection]:
        if shard not in engines:
            with dagsters_own(shard):  # creates its tables
                pass
            engine = sa.create_engine(
                storage.conn_string_for_shard(shard), connect_args={"timeout": _BUSY_SECONDS}
            )
            # With a write-ahead log, this risks the last events on a power cut and nothing else.
            sa.event.listen(
                engine, "connect", lambda db, _: db.execute("PRAGMA synchronous=NORMAL")
            )
            engines[shard] = engine
        with storage._db_lock, engines[shard].begin() as connection:
            yield connection

    vars(storage)["_connect"] = connect
    try:
        yield
    finally:
        del vars(storage)["_connect"]
        for engine in engines.values():
            engine.dispose()
