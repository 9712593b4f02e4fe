"""Noticing that an input has changed: cheaply by its marks, or surely by its content."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.progress import progress
from me2vec_pipeline.sources.reading import cache as cached
from me2vec_pipeline.sources.reading.files import Origin, changed_while_read
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.home import read_json, write_json
from me2vec_pipeline.storage.store import digest

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_ROWS = 2_000_000_000
_THREADS = min(os.cpu_count() or 1, 4)  # each holds about 0.2 GB while it reads


def state(tables: Sequence[InputTable]) -> str:
    """Changes whenever the input is touched. No rows are read."""
    marks = in_parallel(lambda origin: origin.mark(), _origins(tables), "Looking for changes")
    return digest([table.label for table in tables], marks)


def fingerprint(tables: Sequence[InputTable], cache: Path, compute: bool = True) -> str | None:
    """Changes with the input's content. None where that needs reading and `compute` is off.

    A database's marks can miss a change. They serve only without `compute`, to tell a sensor that
    a run is worth starting, and a run takes the checksum.

    `cache` is a folder for this input alone. From now on the cleaned rows of `tables` are kept
    there. With `compute`, those of any other table are deleted.
    """
    origins, known = _origins(tables), read_json(cache / "checksums.json") or {}
    sure = in_parallel(lambda origin: origin.marks_seen(), origins, "Looking for changes")
    keys, sums = {}, {}
    for origin, marks in zip(origins, sure, strict=True):
        keys[origin] = digest(origin.address, *(marks or ["unsure", origin.mark()]))
        if keys[origin] in known and (marks or not compute):
            sums[origin] = known[keys[origin]]
    if unknown := [origin for origin in origins if origin not in sums]:
        if not compute:
            return None
        refuse_too_many_rows(tables)
        sums |= zip(unknown, in_parallel(lambda o: o.checksum(), unknown, "Checksums"), strict=True)
        confirm_unchanged(tables)
    for table in tables:
        if table.origin:
            table.cache, table.checksum = cache, sums[table.origin]
    contents = [cached.content_key(table) for table in tables]
    if compute:
        cached.prune(cache, set(contents))
        if (noted := {keys[origin]: sums[origin] for origin in origins}) != known:
            write_json(cache / "checksums.json", noted)
    return digest(contents)


def confirm_unchanged(tables: Sequence[InputTable]) -> None:
    """Stop if a table has changed since it was first looked at."""
    for table in tables:
        if table.origin and table.origin.has_changed():
            raise changed_while_read(table.label)


def release(tables: Sequence[InputTable]) -> None:
    """End the transaction in which a database's tables were seen, and close any archive."""
    for origin in _origins(tables):
        origin.release()


def refuse_too_many_rows(tables: Sequence[InputTable]) -> None:
    sizes = [origin.size for origin in _origins(tables)]
    if None not in sizes and sum(filter(None, sizes)) < MAX_ROWS // 100:
        return  # not even compressed do so few bytes hold so many rows
    if (rows := sum(table.estimated_rows() for table in tables)) > MAX_ROWS:
        raise UserError(
            f"The input has about {rows:,} rows, and the limit is {MAX_ROWS:,}. Run on a sample "
            "of the patients, and give the rest to `me2vec embed` in parts."
        )


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    if len(items) < 2:
        return list(map(work, items))
    pool = ThreadPoolExecutor(_THREADS)
    try:
        return list(progress(pool.map(work, items), label, len(items)))
    finally:
        pool.shutdown(wait=False)  # an error is not kept waiting for the other files


def _origins(tables: Sequence[InputTable]) -> list[Origin]:
    return list(dict.fromkeys(table.origin for table in tables if table.origin))
