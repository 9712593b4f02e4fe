"""Downloading the open eICU demo, checked against its publisher's checksums."""

import http.client
import logging
import shutil
import urllib.request
from pathlib import Path

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.eicu import TABLES
from me2vec_pipeline.storage.store import sha256

log = logging.getLogger(__name__)

EICU_DEMO_URL = "https://physionet.org/files/eicu-crd-demo/2.0.1"
_CHECKSUMS, _LICENCE = "SHA256SUMS.txt", "LICENSE.txt"
_TIMEOUT_SECONDS = 60


def fetch_eicu_demo(out: Path, url: str = EICU_DEMO_URL) -> None:
    """Files that are already there and right are kept, so a broken download can be resumed."""
    try:
        with urllib.request.urlopen(
            f"{url.rstrip('/')}/{_CHECKSUMS}", timeout=_TIMEOUT_SECONDS
        ) as reply:
            lines = [line.split() for line in reply.read().decode(errors="replace").splitlines()]
        listed = {
            line[1].lstrip("*").lower(): (line[1].lstrip("*"), line[0].lower())
            for line in lines
            if len(line) == 2
        }
        wanted = [f"{table}.csv.gz".lower() for table in TABLES]
        if missing := [name for name in wanted if name not in listed]:
            raise UserError(f"{url} does not list {missing[0]} in its {_CHECKSUMS}.")
        out.mkdir(parents=True, exist_ok=True)
        for name, checksum in filter(None, map(listed.get, [*wanted, _LICENCE.lower()])):
            _fetch_file(f"{url.rstrip('/')}/{name}", out / name, checksum)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UserError(
            f"The download from {url} failed: {error}. Run it again to resume."
        ) from None


def _fetch_file(url: str, path: Path, checksum: str) -> None:
    if path.exists():
        if sha256(path) != checksum:
            raise UserError(
                f"{path} is not the published file. Move it away, or name another folder."
            )
        return
    log.info("%s ...", path.name)
    partial = path.with_name(f".{path.name}.part")
    try:
        with (
            urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply,
            partial.open("wb") as file,
        ):
            shutil.copyfileobj(reply, file)
        if sha256(partial) != checksum:
            raise UserError(
                f"{path.name} does not match its checksum, and was discarded. Try again."
            )
        partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)
