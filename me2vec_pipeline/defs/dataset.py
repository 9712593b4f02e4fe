"""A dataset, and the names that Dagster knows its parts by."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dagster as dg

from me2vec_pipeline.config import Values, read_config
from me2vec_pipeline.defs.snapshot import Snapshot
from me2vec_pipeline.defs.step import Step
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import LATEST


@dataclass(frozen=True)
class Dataset:
    home: Home
    name: str
    values: Values
    from_config: bool = False

    @cached_property
    def partitions(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=f"{self.name}_snapshots")

    @property
    def resource_key(self) -> str:
        return f"{self.name}_settings"

    def job_name(self, kind: str) -> str:
        return f"{self.name}_{kind}"

    def op_name(self, step: Step) -> str:
        return f"{self.name}__{'check_' * bool(step.checks_on)}{step.name}"

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.name, asset])

    def ins(self, assets: Iterable[str]) -> dict[str, dg.AssetIn]:
        return {name: dg.AssetIn(key=self.key(name)) for name in assets}

    def snapshot(self, partition: str = LATEST) -> Snapshot:
        return Snapshot(self.home, self.name, self.values, partition)

    def add_partitions(self, instance: dg.DagsterInstance, keys: list[str]) -> None:
        instance.add_dynamic_partitions(f"{self.name}_snapshots", keys)


def known_datasets(home: Home, config: str | Path | None) -> list[Dataset]:
    """Those run in this home and those of the config file, or else the built-in claims."""
    configured = read_config(Path(config)) if config else {}
    values = home.datasets() | configured or {"synthetic": {}}
    return [Dataset(home, name, v, name in configured) for name, v in values.items()]
