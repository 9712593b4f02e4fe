"""Which stored output each asset stands for: within one run, and as last materialized."""

from dataclasses import asdict, dataclass
from pathlib import Path

from me2vec_pipeline.storage.home import Home, read_json, write_json
from me2vec_pipeline.storage.results import LATEST, manifest_path
from me2vec_pipeline.storage.store import Output, Store

OF_RUNS = ".runs"


@dataclass(frozen=True)
class Nothing:
    """What stands for a step that had nothing to make."""

    reason: str


@dataclass(frozen=True)
class Materialized:
    """A run sees its own outputs first, so runs with other settings never mix with it."""

    home: Home
    dataset: str
    partition: str | None  # None for an asset that has no partitions
    run_id: str

    def open(self, step: str, beyond_this_run: bool = True) -> Output | Nothing | None:
        """None where it is missing or damaged."""
        made = read_json(self._of_run(step))
        if not made and beyond_this_run:
            published = manifest_path(self.home, "results", self.dataset, self.partition or LATEST)
            steps = (read_json(published) or {"steps": {}})["steps"]
            made = read_json(self._last(step)) or steps.get(step)
        if isinstance(made, dict):
            return Nothing(**made)
        return Store(self.home).open(made) if made else None

    def keep(self, step: str, made: str | Nothing, beyond_this_run: bool = True) -> None:
        for path in [self._of_run(step), *[self._last(step)] * beyond_this_run]:
            self.home.folder(*path.parent.relative_to(self.home.root).parts)
            write_json(path, made if isinstance(made, str) else asdict(made), durable=False)

    def _of_run(self, step: str) -> Path:
        return self.home.root / "materialized" / OF_RUNS / self.run_id / f"{self.dataset}.{step}"

    def _last(self, step: str) -> Path:
        return self.home.root / "materialized" / self.dataset / (self.partition or "") / step
