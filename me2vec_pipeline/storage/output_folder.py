"""Writing files where the user asks, without ever replacing files that are not ours."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.home import read_json, write_json

LISTING, _LOCK, DRAFT = ".me2vec-files.json", ".me2vec-lock", "UNFINISHED-me2vec-files"


@contextmanager
def replacing(out: Path, certain: tuple[str, ...] = (), whole: bool = True) -> Iterator[Path]:
    """Yield a draft folder whose entries then replace all that was last written to `out`.

    `certain` names files that will be written, so that a clash is found before the work is done.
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
        with _draft(out) as draft:
            yield Path(draft)
            names = sorted(path.name for path in Path(draft).iterdir())
            refuse_clashes(names)
            write_json(out / LISTING, sorted(ours | set(names)))
            for path in out.iterdir():
                if path.name in ours:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            for name in names:
                Path(draft, name).replace(out / name)
            write_json(out / LISTING, names)
    except BaseException:
        if is_new and not any(out.iterdir()):
            out.rmdir()
        raise


@contextmanager
def _draft(out: Path) -> Iterator[Path]:
    """A draft holds patient-level data. It is in plain sight, and the next writer removes one that
    a killed writer left."""
    draft = out / DRAFT
    try:
        with FileLock(out / _LOCK).acquire(blocking=False):
            for leftover in (draft, *out.glob(".draft-*")):  # the second kind is version 0.1's
                shutil.rmtree(leftover, ignore_errors=True)
            draft.mkdir(mode=0o700)
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)
                (out / _LOCK).unlink()
    except Timeout:
        raise UserError(f"Another me2vec command is writing to {out}.") from None
