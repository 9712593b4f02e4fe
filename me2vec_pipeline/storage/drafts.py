"""Unfinished work on disk: scratch folders, and files that appear whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from me2vec_pipeline.errors import UserError

UNFINISHED = "UNFINISHED-me2vec-"


@contextmanager
def scratch_folder(parent: Path | None = None, name: str | None = None) -> Iterator[Path]:
    """A private folder in `parent`. Only one process at a time gets a given `name`.

    It may hold patient-level data. So it is in plain sight, and one that a killed process left is
    removed by the next use of `parent`.
    """
    parent = parent or _temporary_files()
    for leftover in parent.glob(f"{UNFINISHED}*"):
        with suppress(OSError), _owning(leftover):  # unless it is in use, or another user's
            pass
    folder = parent / f"{UNFINISHED}{name or secrets.token_hex(8)}"
    try:
        with _owning(folder):
            folder.mkdir(mode=0o700)
            yield folder
    except Timeout as error:
        if Path(error.lock_file) != _lock_of(folder):
            raise
        raise UserError(f"Another me2vec command is writing to {parent}.") from None


def _temporary_files() -> Path:
    """Many systems keep /tmp in memory, and /var/tmp on a disk."""
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return Path("/var/tmp" if on_disk else tempfile.gettempdir())


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    with FileLock(_lock_of(folder), blocking=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            _lock_of(folder).unlink(missing_ok=True)


def _lock_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}")


@contextmanager
def atomic_file(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a draft of `path`. Readers see the old file or the new one, whenever we are killed."""
    with scratch_folder(path.parent) as scratch:
        yield (draft := scratch / path.name)
        if durable:
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        draft.replace(path)
