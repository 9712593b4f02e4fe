"""A hash of all the code behind a package, so that stored work is made again once that changes.

It covers the package, those of ours that it imports, the folders of SQL that they name, and the
versions of the libraries and code sets. The source is read, not imported.
"""

import re
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from me2vec_pipeline.storage.store import digest, sha256

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds `sql/` inside the package; a checkout has it beside the package.
SQL_FOLDER = PACKAGE / "sql" if (PACKAGE / "sql").is_dir() else PACKAGE.parent / "sql"
_IMPORTS = re.compile(r"me2vec_pipeline(?:\.| import )(\w+(?:, \w+)*)")
_SCRIPTS = re.compile(r'"(\w+)/')
_SHAPE_NO_RESULT = ("click", "dagster", "filelock", "mlflow", "pooch", "tomli", "tqdm")


@cache
def code_version(package: str) -> str:
    hashes: dict[Path, list[str]] = {}
    waiting = {PACKAGE / package}
    while waiting:
        hashes[part], named = _read(part := waiting.pop())
        waiting |= named - hashes.keys()
    return digest(sorted(filter(None, hashes.values())), _libraries())


@cache
def _read(part: Path) -> tuple[list[str], set[Path]]:
    """The hashes of a folder's or a module's files, and the other parts that they name."""
    found = sorted([part.with_suffix(".py"), *part.rglob("[!.]*")])
    files = [path for path in found if path.is_file() and "__pycache__" not in path.parts]
    source = "".join(path.read_text("utf-8") for path in files if path.suffix == ".py")
    named = {PACKAGE / name for names in _IMPORTS.findall(source) for name in names.split(", ")}
    return list(map(sha256, files)), named | {SQL_FOLDER / n for n in _SCRIPTS.findall(source)}


@cache
def _libraries() -> dict[str, str]:
    versions = {}
    for requirement in metadata.requires("me2vec-pipeline") or ():
        name = re.split(r"[^\w.-]", requirement)[0]
        if "extra ==" not in requirement and not name.startswith(_SHAPE_NO_RESULT):
            with suppress(metadata.PackageNotFoundError):  # DGL is not on every platform
                versions[name] = metadata.version(name)
    return versions
