"""Noticing that an input has changed: cheaply by its marks, or surely by its content."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import TypeVar

from filelock import FileLock

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.progress import STOP, progress
from me2vec_pipeline.sources.reading import cache as cached
from me2vec_pipeline.sources.reading.files import File, Origin, changed_while_read
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.home import read_json, write_json
from me2vec_pipeline.storage.store import digest

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_ROWS = 20_000_000_000
_CHECKSUMS = "checksums.json"
READ_AT_ONCE = min(os.cpu_count() or 1, 4)  # tables, each of which holds about 0.2 GB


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
    keys, sums = _noted_checksums(tables, cache, unsure=not compute)
    if len(sums) < len(keys) and not compute:
        return None
    noted = _take_checksums(tables, cache, keys, sums)
    contents = [cached.content_key(table) for table in tables]
    if compute:
        cached.prune(cache, set(contents))
        if noted != read_json(cache / _CHECKSUMS):
            write_json(cache / _CHECKSUMS, noted)
    return digest(contents)


def new_files(tables: Sequence[InputTable], cache: Path) -> list[InputTable]:
    """The tables of the files that `cache` does not know as they are now."""
    refuse_too_many_rows(tables)
    files = [table for table in tables if isinstance(table.origin, File)]
    sums = _noted_checksums(files, cache)[1]
    return [table for table in files if table.origin not in sums]


def note_checksums(some: Sequence[InputTable], cache: Path) -> None:
    """What `fingerprint` does first, for some of an input's tables. Others may do so for theirs."""
    noted = _take_checksums(some, cache, *_noted_checksums(some, cache))
    with FileLock(cache / f".{_CHECKSUMS}"):
        write_json(cache / _CHECKSUMS, (read_json(cache / _CHECKSUMS) or {}) | noted)


def _noted_checksums(
    tables: Sequence[InputTable], cache: Path, unsure: bool = False
) -> tuple[dict[Origin, str], dict[Origin, str]]:
    """The key under which each origin's checksum is noted, and those that are."""
    origins, known = _origins(tables), read_json(cache / _CHECKSUMS) or {}
    sure = in_parallel(lambda origin: origin.marks_seen(), origins, "Looking for changes")
    keys, sums = {}, {}
    for origin, marks in zip(origins, sure, strict=True):
        keys[origin] = digest(origin.address, *(marks or ["unsure", origin.mark()]))
        if keys[origin] in known and (marks or unsure):
            sums[origin] = known[keys[origin]]
    return keys, sums


def _take_checksums(
    tables: Sequence[InputTable], cache: Path, keys: dict[Origin, str], sums: dict[Origin, str]
) -> dict[str, str]:
    if unknown := [origin for origin in keys if origin not in sums]:
        refuse_too_many_rows(tables)
        sums |= zip(unknown, in_parallel(lambda o: o.checksum(), unknown, "Checksums"), strict=True)
        confirm_unchanged(tables)
    for table in tables:
        if table.origin:
            table.cache, table.checksum = cache, sums[table.origin]
    return {key: sums[origin] for origin, key in keys.items()}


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
    ended = Event()
    pool = ThreadPoolExecutor(READ_AT_ONCE, "", STOP.set, (STOP.get() or ended,))
    try:
        return list(progress(pool.map(work, items), label, len(items)))
    finally:
        ended.set()  # after an error or an interrupt, the other files are not read to their ends
        pool.shutdown(wait=False, cancel_futures=True)


def _origins(tables: Sequence[InputTable]) -> list[Origin]:
    return list(dict.fromkeys(table.origin for table in tables if table.origin))
