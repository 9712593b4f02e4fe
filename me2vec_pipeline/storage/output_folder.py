"""Writing files where the user asks, without ever replacing files that are not ours."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.home import read_json, write_json

LISTING = ".me2vec-files.json"


@contextmanager
def replacing(out: Path, certain: tuple[str, ...] = (), whole: bool = False) -> Iterator[Path]:
    """Yield a draft folder whose entries then replace those that were last written to `out`.

    `certain` names files that will be written, so that a clash is found before the work is done.
    With `whole`, what was written before goes even if nothing replaces it.
    """
    if out.is_file():
        raise UserError(f"{out} is a file. Name a folder.")
    ours = set(read_json(out / LISTING) or [])

    def refuse_clashes(names: list[str] | tuple[str, ...]) -> None:
        if clashes := [name for name in names if name not in ours and (out / name).exists()]:
            raise UserError(
                f"{out} already holds {clashes[0]}, which me2vec did not write. Name another folder."
            )

    refuse_clashes(certain)
    is_new = not out.exists()
    out.mkdir(mode=0o700, parents=True, exist_ok=True)  # vectors are patient-level data
    try:
        with tempfile.TemporaryDirectory(dir=out, prefix=".draft-") as draft:
            yield Path(draft)
            names = sorted(path.name for path in Path(draft).iterdir())
            refuse_clashes(names)
            write_json(out / LISTING, sorted(ours | set(names)))
            for path in out.iterdir():
                if path.name in (ours if whole else names):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            for name in names:
                Path(draft, name).replace(out / name)
    except BaseException:
        if is_new and not any(out.iterdir()):
            out.rmdir()
        raise
