"""Removing old snapshots, and the outputs that no result needs."""

import shutil
import time
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import get_args

from filelock import Timeout

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.materialized import OF_RUNS
from me2vec_pipeline.storage.results import LATEST, Kind, Result, all_results
from me2vec_pipeline.storage.store import STAGED, Store


def prune(home: Home, keep: int | None, spare_hours: float, dry_run: bool) -> tuple[int, int]:
    """Remove all but each dataset's `keep` newest dated snapshots, then the outputs that no result
    names. Outputs used in the last `spare_hours` may belong to a run in progress, and stay.

    Returns the number of snapshots and of bytes removed.
    """
    if not (home.root / "home.json").exists():
        raise UserError(f"{home.root} is not a me2vec home.")
    results = [result for kind in get_args(Kind) for result in all_results(home, kind)]
    dated: dict[Path, list[Result]] = {}
    for result in sorted(results, key=lambda r: r.manifest["as_of"], reverse=True):
        if result.manifest["partition"] != LATEST:
            dated.setdefault(result.path.parent, []).append(result)
    dropped = [] if keep is None else [old for series in dated.values() for old in series[keep:]]
    named = {key for r in results if r not in dropped for key in r.manifest["steps"].values()}

    def is_recent(folder: Path) -> bool:
        return time.time() - folder.stat().st_mtime < spare_hours * 3600

    if not dry_run:
        for result in dropped:
            result.path.unlink()
        for run in filterfalse(is_recent, home.root.glob(f"materialized/{OF_RUNS}/*")):
            shutil.rmtree(run, ignore_errors=True)
    sizes: dict[int, int] = {}
    for folder in [*home.root.glob("store/*"), *home.root.glob("drafts/*")]:
        in_use = folder.parent.name == "store" and folder.name in (STAGED, *named)
        with suppress(Timeout), Store(home).lock(folder.name).acquire(blocking=False):
            if in_use or not folder.exists() or is_recent(folder):
                continue
            sizes |= _sizes(folder)
            if not dry_run:
                # Moved first, so that a kill cannot leave half an output under its key.
                shutil.rmtree(folder.rename(home.folder("drafts") / f"pruned-{folder.name}"))
    for key in named:
        for shared in _sizes(home.root / "store" / key):
            sizes.pop(shared, None)
    return len(dropped), sum(sizes.values())


def _sizes(folder: Path) -> dict[int, int]:
    """By inode, since outputs share files through hard links."""
    return {stat.st_ino: stat.st_size for stat in map(Path.stat, folder.rglob("*"))}
