"""The reader's SQL, for frames too small to be worth a new database.

Each thread keeps one connection open, which holds the macros and keeps no rows.
"""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import pyarrow as pa

from me2vec_pipeline.storage import sql

_MOST_REMEMBERED = 200_000
_warm = threading.local()


def apply_macro(macro: str, values: Sequence[str | None], likely: Iterable[str] = ()) -> list[Any]:
    """For a macro of one code, doctor or specialty. Its answers are remembered. The first query also
    takes the values that are `likely` to come, since planning one costs more than running it."""
    answers = _warm.__dict__.setdefault(macro, {})
    if len(answers) > _MOST_REMEMBERED:
        answers.clear()
    if new := [value for value in values if value not in answers]:
        new += [] if answers else islice(likely, _MOST_REMEMBERED // 10)
        with showing(given=pa.table({"cell": pa.array(new, pa.string())})) as db:
            answers.update(db.execute(f"SELECT cell, {macro}(cell) FROM given").fetchall())
    return [answers[value] for value in values]


@contextmanager
def showing(**tables: pa.Table) -> Iterator[sql.Database]:
    """This thread's connection, with these tables for the time being."""
    if getattr(_warm, "process", None) != os.getpid():
        _warm.keeper = ExitStack()
        _warm.db, _warm.process = _warm.keeper.enter_context(sql.connect()), os.getpid()
        # Threads do not survive a server's fork, and the optimizer is a third of the planning.
        _warm.db.execute("SET threads = 1; PRAGMA disable_optimizer")
        sql.run_script(_warm.db, "sources/claims/codes")
    with ExitStack() as shown:
        for name, table in tables.items():
            _warm.db.register(name, table)
            shown.callback(_warm.db.unregister, name)
        yield _warm.db
