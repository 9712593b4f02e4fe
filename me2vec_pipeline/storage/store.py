"""Immutable step outputs, each in a folder named by the hash of all that it depends on."""

import hashlib
import json
import logging
import os
import shutil
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from filelock import FileLock

from me2vec_pipeline.storage.home import Home, read_json, write_json

log = logging.getLogger(__name__)
STAGED = "staged"
FOR_SHARDS = "for_shards"  # a folder that a step fills for its shards, and that goes with them
_SUMMARY = "summary.json"
_CHECKSUMS = "checksums"
_STATE = attrgetter("st_dev", "st_ino", "st_size", "st_ctime_ns")
Summary = dict[str, Any]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def digest(*parts: Any) -> str:
    return json_sha256(parts)[:20]


@dataclass(frozen=True)
class Output:
    folder: Path
    summary: Summary  # aggregates only: it is shown in Dagster and logged to MLflow
    is_new: bool = field(default=False, compare=False)  # built just now, and not found in the store

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def content(self) -> str:
        """The same for outputs with the same rows, where the step has hashed those."""
        return digest(self.summary.get("content", self.key))

    def link_into(self, folder: Path) -> None:
        """Give another output these files too, without copying them."""
        ignored = shutil.ignore_patterns(_SUMMARY, FOR_SHARDS)
        shutil.copytree(self.folder, folder, False, ignored, link_or_copy, dirs_exist_ok=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # some network file systems have no hard links
        shutil.copy(source, target)


@dataclass(frozen=True)
class Store:
    home: Home

    def open(self, key: str) -> Output | None:
        """None where the output is missing, or is no longer as it was written."""
        folder = self.home.root / "store" / key
        summary = read_json(folder / _SUMMARY)
        if not isinstance(summary, dict):
            return None
        if _CHECKSUMS in summary:
            whole = summary.pop(_CHECKSUMS) == _checksums(folder, summary)
        else:
            whole = all(map(_ends_in_order, _files(folder)))
        return Output(folder, summary) if whole else None

    def summary(self, key: str) -> Summary | None:
        """An output's summary alone, without the cost of verifying its files."""
        return read_json(self.home.root / "store" / key / _SUMMARY)

    def staging(self, dataset: str, part: str) -> Path:
        """Where a reader keeps an input's rows, so that it reads only new files again."""
        return self.home.folder("store", STAGED, dataset, part)

    def lock(self, key: str) -> FileLock:
        return FileLock(self.home.folder("locks") / key)

    def discard(self, output: Output) -> None:
        with self.lock(output.key):
            shutil.rmtree(output.folder, ignore_errors=True)

    def ensure(self, key: str, build: Callable[[Path], Summary], label: str = "") -> Output:
        """The output of that key. If it is missing or damaged, `build` fills a folder and returns
        a summary, and `label` is logged."""
        with self.lock(key):
            if found := self.open(key):
                os.utime(found.folder)  # pruning spares what was used lately
                return found
            if label:
                log.info("%s ...", label)
            started = time.perf_counter()
            draft, folder = self.home.folder("drafts") / key, self.home.folder("store") / key
            for leftover in (draft, folder):  # of a killed run, or damaged
                shutil.rmtree(leftover, ignore_errors=True)
            draft.mkdir()
            try:
                summary = build(draft)
                seconds = summary.get("seconds", 0) + time.perf_counter() - started
                summary = json.loads(
                    json.dumps(summary | {"seconds": round(seconds, 2)}, default=str)
                )
                write_json(draft / _SUMMARY, summary | {_CHECKSUMS: _checksums(draft, summary)})
                for path in _files(draft):
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            return Output(folder, summary, is_new=True)


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and path.name != _SUMMARY]


def _checksums(folder: Path, summary: Summary) -> dict[str, int | str]:
    # File managers and network file systems leave hidden files of their own.
    paths = (path for path in _files(folder) if not path.name.startswith("."))
    return {_SUMMARY: digest(summary)} | {
        path.relative_to(folder).as_posix(): _crc32(_Contents(path, _STATE(path.stat())))
        for path in paths
    }


@dataclass(frozen=True)
class _Contents:
    """A file as it is now, whatever its name. A process reads each such state only once."""

    path: Path = field(compare=False)
    state: tuple[int, ...]


@lru_cache(maxsize=100_000)
def _crc32(contents: _Contents) -> int:
    value = 0
    with contents.path.open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return value


def _ends_in_order(path: Path) -> bool:
    """Outputs of home format 1 have no checksums, but their files show when they are cut."""
    import pyarrow.parquet as pq
    from safetensors import SafetensorError, safe_open

    try:
        if path.suffix == ".parquet":
            pq.read_metadata(path)
        elif path.suffix == ".safetensors":
            safe_open(path, "numpy")
    except (OSError, ValueError, SafetensorError):
        return False
    return True
