"""The SQLite files in which Dagster and MLflow keep their history."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

log = logging.getLogger(__name__)


def set_aside_if_damaged(path: Path) -> None:
    """Rename a cut, empty or corrupt database, so that its owner starts a new one."""
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path, timeout=30)) as db:
            sound = db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
            if sound and db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                return
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            raise OSError(f"{error} in {path}, as when the disk has no space") from None
    for ending in ("", "-wal", "-shm"):
        if (file := Path(f"{path}{ending}")).exists():
            file.replace(f"{path}.damaged{ending}")
    log.warning("%s was damaged. It is kept as *.damaged, and a new one is started.", path)
