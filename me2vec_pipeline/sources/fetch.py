"""Downloading the open eICU demo, checked against its publisher's checksums."""

import io
import logging
import os
import re
from pathlib import Path

import pooch

from me2vec_pipeline.config.secrets import redact, withhold
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.progress import progress
from me2vec_pipeline.sources.eicu import TABLES
from me2vec_pipeline.storage.store import sha256
from me2vec_pipeline.storage.user_files import refuse_foreign_folder

EICU_DEMO_URL = "https://physionet.org/files/eicu-crd-demo/2.0.1"
_CHECKSUMS, _LICENCE = "SHA256SUMS.txt", "LICENSE.txt"
_TIMEOUT_SECONDS = 60


def fetch_eicu_demo(out: Path, url: str = EICU_DEMO_URL) -> None:
    """Files that are already there and right are kept, so a broken download can be resumed."""
    pooch.get_logger().setLevel(logging.WARNING)
    download = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    url, shown = url.rstrip("/"), withhold(url)
    refuse_foreign_folder(out, "me2vec fetch")
    try:
        download(f"{url}/{_CHECKSUMS}", listing := io.BytesIO(), None)
        wanted = _wanted(listing.getvalue(), shown)
        for name, checksum in wanted:
            # pooch would replace such a file, which may be the user's full database.
            path = out / name
            if os.path.lexists(path) and not (path.is_file() and sha256(path) == checksum):
                raise UserError(
                    f"{path} is not the published file. Move it away, or name another folder."
                )
        for name, checksum in progress(wanted, "Downloading"):
            try:
                pooch.retrieve(f"{url}/{name}", checksum, name, out, downloader=download)
            except ValueError:
                raise UserError(
                    f"{name} does not match its checksum, and was discarded. Try again."
                ) from None
    except OSError as error:
        raise UserError(
            f"The download from {shown} failed: {redact(str(error))}. Run it again to resume."
        ) from None


def _wanted(listing: bytes, url: str) -> list[tuple[str, str]]:
    """Our tables and the licence, as the publisher spells their names, with their checksums."""
    lines = re.findall(r"^(\w{64}) +\*?(\S+)", listing.decode(errors="replace"), re.MULTILINE)
    listed = {name.lower(): (name, checksum.lower()) for checksum, name in lines}
    tables = [f"{table}.csv.gz".lower() for table in TABLES]
    if missing := [name for name in tables if name not in listed]:
        raise UserError(f"{url} does not list {missing[0]} in its {_CHECKSUMS}.")
    return [listed[name] for name in (*tables, _LICENCE.lower()) if name in listed]
