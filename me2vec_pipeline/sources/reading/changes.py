"""Noticing that an input has changed: cheaply by its marks, or surely by its content."""

from collections.abc import Sequence
from pathlib import Path

from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.home import read_json, write_json
from me2vec_pipeline.storage.store import digest, sha256


def _mark(path: Path) -> list[int]:
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def state(tables: Sequence[InputTable]) -> str:
    """Changes whenever the input is touched. No rows are read."""
    return digest([(table.label, _mark(table.path)) for table in tables if table.path])


def fingerprint(tables: Sequence[InputTable], cache: Path, compute: bool = True) -> str | None:
    """Changes with the input's content. None where that needs reading and `compute` is off."""
    known, sums = read_json(cache / "checksums.json") or {}, {}
    for path in (table.path for table in tables if table.path):
        key = digest(path, _mark(path))
        if key not in known and not compute:
            return None
        sums[key] = known.get(key) or sha256(path)
    write_json(cache / "checksums.json", sums)
    return digest([table.label for table in tables], list(sums.values()))


def release(tables: Sequence[InputTable]) -> None:
    """End the transaction in which a database's tables were seen."""
