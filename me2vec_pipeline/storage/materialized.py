"""Which stored output each asset stands for: within one run, and as last materialized."""

from dataclasses import dataclass
from pathlib import Path

from me2vec_pipeline.storage.home import Home, read_json, write_json
from me2vec_pipeline.storage.results import LATEST, manifest_path

OF_RUNS = ".runs"


@dataclass(frozen=True)
class Materialized:
    """A run sees its own outputs first, so runs with other settings never mix with it."""

    home: Home
    dataset: str
    partition: str | None  # None for an asset that has no partitions
    run_id: str

    def key(self, step: str) -> str | None:
        if key := read_json(self._of_run(step)) or read_json(self._last(step)):
            return key
        published = manifest_path(self.home, "results", self.dataset, self.partition or LATEST)
        return (read_json(published) or {"steps": {}})["steps"].get(step)

    def keep(self, step: str, key: str, beyond_this_run: bool = True) -> None:
        for path in [self._of_run(step), *[self._last(step)] * beyond_this_run]:
            self.home.folder(*path.parent.relative_to(self.home.root).parts)
            write_json(path, key, durable=False)

    def forget(self, step: str) -> None:
        self._last(step).unlink(missing_ok=True)

    def _of_run(self, step: str) -> Path:
        return self.home.root / "materialized" / OF_RUNS / self.run_id / f"{self.dataset}.{step}"

    def _last(self, step: str) -> Path:
        return self.home.root / "materialized" / self.dataset / (self.partition or "") / step
