"""Files in S3, or in a store that speaks its protocol."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow.fs
from fsspec.utils import glob_translate

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.files import File

_TIMEOUT_SECONDS = 30
_REQUEST_BYTES = 1 << 20


def list_bucket(location: str) -> tuple[str, dict[str, File]]:
    """The folder of an s3:// file, folder or glob, and its files by their paths in it."""
    path = location.partition("://")[2].strip("/")
    fixed = re.split(r"[*?\[]", path)[0]
    folder = path if fixed == path else fixed.rpartition("/")[0]
    with _reaching(location):
        store = _connect()
        found = store.get_file_info(pyarrow.fs.FileSelector(folder, True, recursive=True))
        if not found:
            found, folder = [store.get_file_info(path)], path.rpartition("/")[0]
    wanted = re.compile(glob_translate(path) if fixed != path else "")
    return folder, {
        info.path.removeprefix(f"{folder}/"): _Object(store, info)
        for info in sorted(found, key=lambda info: info.path)
        if info.is_file and wanted.match(info.path)
    }


def _connect() -> Any:
    # Without keys, the AWS library would ask a cloud machine's metadata address for some.
    setting = os.environ.get
    os.environ["AWS_EC2_METADATA_DISABLED"] = setting("AWS_EC2_METADATA_DISABLED") or "true"
    return pyarrow.fs.S3FileSystem(
        region=setting("AWS_REGION") or setting("AWS_DEFAULT_REGION"),
        endpoint_override=setting("AWS_ENDPOINT_URL_S3") or setting("AWS_ENDPOINT_URL"),
        connect_timeout=_TIMEOUT_SECONDS,
        request_timeout=_TIMEOUT_SECONDS,
    )


@contextmanager
def _reaching(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        # The server's own words may quote a key.
        cause = re.search(r"AWS Error (\w+)", str(error))
        reason = f" ({cause[1].lower().replace('_', ' ')})" if cause else ""
        raise UserError(
            f"{address} could not be read{reason}. Check the address, the connection and the "
            "AWS_ variables in the environment, then run again."
        ) from None


class _Object(File):
    def __init__(self, store: Any, info: Any) -> None:
        self.store, self.info = store, info
        self.address, self.size = f"s3://{info.path}", info.size

    def _open(self) -> IO[bytes]:
        with _reaching(self.address):
            remote = self.store.open_input_file(self.info.path)
        return io.BufferedReader(_Download(self.address, remote), _REQUEST_BYTES)

    def mark(self) -> Any:
        with _reaching(self.address), self.store.open_input_file(self.info.path) as remote:
            return [remote.size(), remote.metadata()["ETag"].decode()]

    def checksum(self) -> str:
        """The store's own, so that nothing is downloaded for it."""
        return str(self.marks_seen())


class _Download(io.RawIOBase):
    """Tells a lost connection from a damaged file, both of which Arrow raises as OSError."""

    def __init__(self, address: str, remote: Any) -> None:
        self.address, self.remote = address, remote

    def readinto(self, buffer: Any) -> int:
        with _reaching(self.address):
            return self.remote.readinto(buffer)

    def seek(self, offset: int, whence: int = 0) -> int:
        start = (0, self.remote.tell(), self.remote.size())[whence]
        if start + offset < 0:
            raise OSError("The file is too short.")
        return self.remote.seek(min(start + offset, self.remote.size()))

    def readable(self) -> bool:
        return True

    seekable = readable
