"""The SQL macros that every source's rows go through, applied to arrays.

Each thread keeps one connection open, which holds the macros and never any rows. For one patient a
query costs only its planning, 1 to 4 ms, so each asks for as little as it can.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from me2vec_pipeline.storage import sql

_MOST_REMEMBERED = 200_000
_warm = threading.local()


def apply_macro(macro: str, values: list[str]) -> list[Any]:
    """For a macro of one code, doctor or specialty. Its answers are remembered."""
    answers = _warm.__dict__.setdefault(macro, {})
    if len(answers) > _MOST_REMEMBERED:
        answers.clear()
    if new := [value for value in values if value not in answers]:
        found = _query(f"SELECT {macro}(cell) AS answer FROM given", {"cell": new})["answer"]
        answers.update(zip(new, found.tolist(), strict=True))
    return [answers[value] for value in values]


def available_at(time: pa.ChunkedArray, known_at: pa.ChunkedArray | None) -> np.ndarray:
    cells = {"time": time} if known_at is None else {"time": time, "known_at": known_at}
    later = "time" if known_at is None else "later_of(time, known_at)"
    query = f"SELECT latest_moment(later) AS moment FROM (SELECT {later} AS later FROM given)"
    return _query(query, cells)["moment"]


def counted_once(cells: dict[str, Any]) -> np.ndarray:
    """Which `row`s of some claims' diagnoses count. `cells` has what the macro sorts by."""
    query = """WITH claimed AS (
            SELECT *, claim_key(encounter_id) AS diagnosis_of, 0 AS source_service_id, 0 AS inpatient
            FROM given
        ) SELECT row FROM count_diagnoses_once(claimed)"""
    return _query(query, cells)["row"]


def shared_descriptions(mentions: dict[str, Any], people: int) -> dict[int, str | None]:
    """By service, the text of its rows that may describe it in the end."""
    query = f"""SELECT service, arg_max_null(description, since) AS description
                FROM shared_descriptions(given, {people:d}) GROUP BY service"""
    found = _query(query, mentions)
    return dict(zip(found["service"].tolist(), found["description"].tolist(), strict=True))


@contextmanager
def showing(**tables: pa.Table) -> Iterator[sql.Database]:
    """This thread's connection, with these tables for the time being."""
    if getattr(_warm, "process", None) != os.getpid():
        _warm.keeper = ExitStack()
        _warm.db, _warm.process = _warm.keeper.enter_context(sql.connect()), os.getpid()
        # Threads do not survive a server's fork, and the optimizer is a third of the planning.
        _warm.db.execute("SET threads = 1; PRAGMA disable_optimizer")
    with ExitStack() as shown:
        for name, table in tables.items():
            _warm.db.register(name, table)
            shown.callback(_warm.db.unregister, name)
        yield _warm.db


def _query(query: str, cells: dict[str, Any]) -> dict[str, np.ndarray]:
    with showing(given=pa.table(cells)) as db:
        return db.execute(query).fetchnumpy()
