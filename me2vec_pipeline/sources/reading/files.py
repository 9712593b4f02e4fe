"""Where a table's bytes come from, and how a change to them shows."""

import hashlib
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from me2vec_pipeline.errors import UserError


class Origin(ABC):
    """A file or a database table. A *mark* is what shows a change without any reading."""

    address: str
    size: int | None = None  # in bytes

    @abstractmethod
    def mark(self) -> Any:
        """As it is now."""

    @abstractmethod
    def marks_seen(self) -> list[Any]:
        """Marks from before the first reading, any of which vouches for the same content."""

    @abstractmethod
    def checksum(self) -> str: ...

    @abstractmethod
    def has_changed(self) -> bool:
        """Since `marks_seen`."""

    def release(self) -> None:  # noqa: B027
        """Let go of whatever is held open."""


class File(Origin):
    size: int
    path: Path | None = None  # on this machine
    _seen: Any = None

    @abstractmethod
    def _open(self) -> AbstractContextManager[IO[bytes]]: ...

    def open(self) -> AbstractContextManager[IO[bytes]]:
        self.marks_seen()
        return self._open()

    def marks_seen(self) -> list[Any]:
        self._seen = self._seen or self.mark()
        return [self._seen]

    def has_changed(self) -> bool:
        return self.marks_seen() != [self.mark()]

    def checksum(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


class LocalFile(File):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self.address = path, str(path)
        self.size = path.stat().st_size

    def _open(self) -> IO[bytes]:
        return self.path.open("rb")

    def mark(self) -> Any:
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            return "gone"
        return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]


class ZipMember(File):
    def __init__(self, archive: File, entry: zipfile.ZipInfo) -> None:
        self.archive, self.entry, self.path = archive, entry, archive.path
        self.address, self.size = f"{archive.address}/{entry.filename}", entry.file_size
        (self._seen,) = archive.marks_seen()

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with _zip_errors(self.archive), _directory(self.archive)[0].open(self.entry) as stream:
            yield stream

    def mark(self) -> Any:
        return self.archive.mark()

    def release(self) -> None:
        _directory.cache_clear()


def zip_members(archive: File) -> dict[str, ZipMember]:
    with _zip_errors(archive):
        entries = _directory(archive)[0].infolist()
    return {e.filename: ZipMember(archive, e) for e in entries if not e.is_dir()}


@lru_cache(maxsize=8)
def _directory(archive: File) -> tuple[zipfile.ZipFile, Any]:
    """Kept open, since listing an archive again for each member takes quadratic time."""
    opened = archive.open()
    return zipfile.ZipFile(opened.__enter__()), opened


@contextmanager
def _zip_errors(archive: File) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise UserError(
            f"{archive.address} is cut off, damaged, protected by a password or compressed in an "
            "unusual way. Unpack it, and give its folder as the input."
        ) from None


def changed_while_read(label: str) -> UserError:
    return UserError(
        f"{label} changed while it was being read, so nothing was kept. Run again once it has "
        "been written in full."
    )
