"""Manifests: each names the consistent set of step outputs that is one snapshot's result."""

import shutil
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import Timeout

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.home import Home, read_json, write_json
from me2vec_pipeline.storage.store import Output, Store

LATEST = "latest"  # the partition that holds all the data
Kind = Literal["results", "comparisons"]


@dataclass(frozen=True)
class Result:
    home: Home
    path: Path
    manifest: dict[str, Any]

    def step(self, name: str) -> Output:
        if output := Store(self.home).open(self.manifest["steps"][name]):
            return output
        raise UserError(f"The {name} of this result are gone from {self.home.root}. Run it again.")

    @property
    def checks(self) -> dict[str, dict[str, Any]]:
        return {name: self.step(name).summary for name in self.manifest["checks"]}

    @property
    def metrics(self) -> dict[str, float]:
        return {
            name: value
            for check in self.checks.values()
            for name, value in check["metrics"].items()
        }


def publish(home: Home, kind: Kind, manifest: dict[str, Any]) -> Result:
    path = home.folder(kind, manifest["dataset"]) / f"{manifest['partition']}.json"
    write_json(
        path, manifest | {"finished_at": datetime.now(UTC).isoformat(timespec="microseconds")}
    )
    return Result(home, path, read_json(path))


def all_results(home: Home, kind: Kind = "results", dataset: str | None = None) -> list[Result]:
    """The most recent first."""
    found = [Result(home, path, read_json(path)) for path in home.root.glob(f"{kind}/*/*.json")]
    found = [result for result in found if dataset in (None, result.manifest["dataset"])]
    return sorted(found, key=lambda result: result.manifest["finished_at"], reverse=True)


def find_result(
    home: Home, dataset: str | None = None, as_of: date | None = None, kind: Kind = "results"
) -> Result:
    found = all_results(home, kind)
    for result in found:
        manifest = result.manifest
        if dataset in (None, manifest["dataset"]) and (
            not as_of or manifest["as_of"] == str(as_of)
        ):
            return result
    if not found:
        command = "run" if kind == "results" else "compare"
        raise UserError(f"There are no {kind} in {home.root}. Run `me2vec {command}` first.")
    held = sorted({f"{r.manifest['dataset']} as of {r.manifest['as_of']}" for r in found})
    raise UserError(f"No result fits that dataset and date. The home has: {'; '.join(held)}.")


def prune(home: Home, keep: int | None, spare_hours: float, dry_run: bool) -> tuple[int, int]:
    """Remove all but each dataset's `keep` newest dated snapshots, then the outputs that no result
    names. Outputs used in the last `spare_hours` may belong to a run in progress, and stay.

    Returns the number of snapshots and of bytes removed.
    """
    if not (home.root / "home.json").exists():
        raise UserError(f"{home.root} is not a me2vec home.")
    results = [*all_results(home), *all_results(home, "comparisons")]
    dated: dict[Path, list[Result]] = {}
    for result in sorted(results, key=lambda r: r.manifest["as_of"], reverse=True):
        if result.manifest["partition"] != LATEST:
            dated.setdefault(result.path.parent, []).append(result)
    dropped = (
        [result for series in dated.values() for result in series[keep:]]
        if keep is not None
        else []
    )
    named = {key for r in results if r not in dropped for key in r.manifest["steps"].values()}
    for result in [] if dry_run else dropped:
        result.path.unlink()

    freed = 0
    for folder in [*home.root.glob("store/*"), *home.root.glob("drafts/*")]:
        in_use = folder.parent.name == "store" and folder.name in named
        try:
            with Store(home).lock(folder.name).acquire(blocking=False):
                if (
                    in_use
                    or not folder.exists()
                    or time.time() - folder.stat().st_mtime < spare_hours * 3600
                ):
                    continue
                freed += sum(path.stat().st_size for path in folder.rglob("*"))
                if not dry_run:
                    # Moved first, so that a kill cannot leave half an output under its key.
                    shutil.rmtree(folder.rename(home.folder("drafts") / f"pruned-{folder.name}"))
        except Timeout:
            continue
    return len(dropped), freed
