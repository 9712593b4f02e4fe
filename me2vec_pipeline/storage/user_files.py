"""Writing where the user asks. A command replaces only what it wrote there before, unchanged since,
and never writes over or into its inputs.

A hidden listing beside the files names their command and checksums. During a replacement it holds
both the old and the new ones, so that the next attempt knows whatever a killed one left.
"""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.drafts import UNFINISHED, atomic_file, scratch_folder
from me2vec_pipeline.storage.home import read_json, write_json
from me2vec_pipeline.storage.store import sha256

LISTING = ".me2vec-files.json"
Inputs = Iterable[str | Path | None]  # files, folders and globs
Checksums = dict[str, list[str]]


@contextmanager
def replacing_file(out: Path, command: str, inputs: Inputs = ()) -> Iterator[Path]:
    """Yield a draft of the file `out`, in a private folder that may hold scratch files too."""
    if out.is_dir():
        raise UserError(f"{out} is a folder. Name a file.")
    _refuse_inputs(out, [out], inputs)
    out = out.resolve()
    listing = _Listing(out.with_name(f".{out.name}.me2vec.json"), command)
    listing.replaceable([out.name])
    with _made(out.parent):
        with atomic_file(out) as draft:
            yield draft
            if old := listing.replaceable([out.name]):
                shutil.copymode(out, draft)
            listing.write(old, new := {out.name: [sha256(draft)]})
        listing.write(new)


@contextmanager
def replacing_folder(
    out: Path, command: str, certain: Iterable[str] = (), inputs: Inputs = (), model: bool = False
) -> Iterator[Path]:
    """Yield a draft folder whose files then replace those that `command` last wrote to `out`.

    The user's own files are never moved. `certain` names files that will be written, so that a
    clash is found before the work is done. A `model` starts in a folder of its own, which others
    may read; any other new folder is private.
    """
    refuse_foreign_folder(out, command)
    listing, certain = _Listing(out.resolve() / LISTING, command), list(certain)
    _refuse_inputs(out, [out, *(out / name for name in (*certain, *listing.read()[1]))], inputs)
    listing.replaceable(certain)
    out = out.resolve()
    if model and not listing.path.exists() and any(UNFINISHED not in p.name for p in out.glob("*")):
        raise UserError(f"{out} holds other files. Save the model to a new or empty folder.")
    with _made(out, 0o777 if model else 0o700), scratch_folder(out, "files") as scratch:
        (draft := scratch / "new").mkdir()
        yield draft
        written = (path for path in sorted(draft.rglob("*")) if path.is_file())
        new = {path.relative_to(draft).as_posix(): [sha256(path)] for path in written}
        old = listing.replaceable(new)
        listing.write(old, new)
        with ExitStack() as undo:
            # All the old files go first, so that not even a kill leaves a mix of two results.
            for names, source, target in ((old, out, scratch / "old"), (new, draft, out)):
                for name in names:
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                    (source / name).replace(target / name)
                    undo.callback((target / name).replace, source / name)
            undo.pop_all()
        listing.write(new)
        for folder in sorted({f for name in old for f in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # only an empty one goes
                (out / folder).rmdir()


def refuse_foreign_folder(out: Path, command: str) -> None:
    """Stop unless `out` is new, the user's own folder, or one that `command` wrote."""
    if os.path.lexists(out) and not out.is_dir():
        raise UserError(f"{out} is not a folder. Name a folder.")
    target = out.resolve()
    for folder in (target, *target.parents):
        author, files = _Listing(folder / LISTING, command).read()
        held = (p for name in files if (p := folder / name).is_relative_to(target) and p.exists())
        if (author, folder) != (command, target) and (path := next(held, None)):
            raise UserError(
                f"{out} holds {path.relative_to(target)}, which `{author}` wrote. "
                "Name another folder."
                if author
                else f"{out} holds {path.relative_to(target)} from an earlier version of me2vec, "
                "which did not record whether you changed it since. Move the folder's files away, "
                "or name another folder."
            )


def _refuse_inputs(out: Path, written: Iterable[Path], inputs: Inputs) -> None:
    targets = [path.resolve() for path in written]
    for given in filter(None, inputs):
        if any(_is_part_of(target, Path(given).resolve()) for target in targets):
            raise UserError(f"{out} names the input {given}, or a part of it. Name another place.")


def _is_part_of(target: Path, given: Path) -> bool:
    if given.exists():  # by identity, since some disks ignore letter case
        return any(path.exists() and path.samefile(given) for path in (target, *target.parents))
    if "**" in given.parts:
        return fnmatch(str(target), str(given).replace("**/", "*"))
    matches = glob.iglob(str(given))  # noqa: PTH207
    return target.match(str(given)) or any(Path(match).resolve() == target for match in matches)


@dataclass(frozen=True)
class _Listing:
    path: Path
    command: str

    def read(self) -> tuple[str | None, Checksums]:
        with suppress(NotADirectoryError, PermissionError):
            match read_json(self.path):
                case {"command": str(author), "sha256": dict(files)}:
                    return author, files
                case [*names]:  # of an earlier version
                    return None, {name: [] for name in names}
        return None, {}

    def write(self, *versions: Checksums) -> None:
        files = {
            name: [s for v in versions for s in v.get(name, [])] for v in versions for name in v
        }
        write_json(self.path, {"command": self.command, "sha256": files}, private=False)

    def replaceable(self, wanted: Iterable[str]) -> Checksums:
        """What the command wrote and is still there. Stops at anything else that is in the way."""
        author, listed = self.read()
        folder, found = self.path.parent, {}
        for name in dict.fromkeys([*listed, *wanted]):
            path = folder / name
            for above in (folder / part for part in Path(name).parents[:-1]):
                if above.is_symlink() or above.is_file():
                    path = above
            if not os.path.lexists(path):
                continue
            if name not in listed:
                why = f"`{self.command}` did not write it, or did so before it kept checksums"
            elif author != self.command:
                why = f"`{author}` wrote it"
            elif path.resolve() != folder / name or not path.is_file():
                why = f"it is no longer the file that `{self.command}` wrote"
            elif (checksum := sha256(path)) not in listed[name]:
                why = f"it has changed since `{self.command}` wrote it"
            else:
                found[name] = [checksum]
                continue
            raise UserError(f"{path} exists, and {why}. Move it away, or name another place.")
        return found


@contextmanager
def _made(folder: Path, mode: int = 0o777) -> Iterator[None]:
    """Make the folder, and take it away again if nothing comes of it."""
    is_new = not folder.exists()
    folder.mkdir(mode=mode, parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
