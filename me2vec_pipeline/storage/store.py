"""Immutable step outputs, each in a folder named by the hash of all that it depends on."""

import hashlib
import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from me2vec_pipeline.storage.home import Home, read_json, write_json

log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).resolve().parents[1]
_SUMMARY = "summary.json"
Summary = dict[str, Any]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


@cache
def code_version(*folders: str) -> str:
    """A hash of the code in these folders of the package, so that a fix reruns what it affects."""
    from me2vec_pipeline.storage.sql import SQL_FOLDER

    roots = [SQL_FOLDER if name == "sql" else _PACKAGE / name for name in folders]
    files = [
        path for root in roots for path in sorted(root.rglob("*")) if path.suffix in (".py", ".sql")
    ]
    return digest([path.read_text(encoding="utf-8") for path in files])


@dataclass(frozen=True)
class Output:
    folder: Path
    summary: dict[str, Any]  # aggregates only: it is shown in Dagster and logged to MLflow
    reused: bool = True

    @property
    def key(self) -> str:
        return self.folder.name


@dataclass(frozen=True)
class Store:
    home: Home

    def open(self, key: str) -> Output | None:
        folder = self.home.root / "store" / key
        summary = read_json(folder / _SUMMARY)
        return None if summary is None else Output(folder, summary)

    def lock(self, key: str) -> FileLock:
        return FileLock(self.home.folder("locks") / key)

    def ensure(self, key: str, build: Callable[[Path], dict[str, Any]]) -> Output:
        """The output of that key. If it is missing, `build` fills a folder and returns a summary."""
        with self.lock(key):
            if found := self.open(key):
                os.utime(found.folder)  # pruning spares what was used lately
                return found
            step, started = key.rpartition("-")[0].replace("_", " "), time.perf_counter()
            log.info("%s ...", step)
            draft = self.home.folder("drafts") / key
            shutil.rmtree(draft, ignore_errors=True)  # left by a killed run
            draft.mkdir()
            try:
                summary = build(draft)
                write_json(
                    draft / _SUMMARY, summary | {"seconds": round(time.perf_counter() - started, 2)}
                )
                for path in filter(Path.is_file, draft.rglob("*")):
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                folder = draft.rename(self.home.folder("store") / key)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            return Output(folder, read_json(folder / _SUMMARY), reused=False)

    def checksums(self, paths: Iterable[Path], compute: bool = True) -> list[str | None]:
        """Each file's SHA-256, read again only when the file has been touched."""
        sums = []
        for path in paths:
            stat, note = path.stat(), self.home.folder("checksums") / f"{digest(path)}.json"
            state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            known = read_json(note) or {}
            if known.get("state") != state:
                known = {}
                if compute:
                    known = {"state": state, "sha256": sha256(path)}
                    write_json(note, known)
            sums.append(known.get("sha256"))
        return sums
