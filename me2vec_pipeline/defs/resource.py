"""The resource through which a run's assets share one snapshot and one MLflow record."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dagster as dg

from me2vec_pipeline import tracking
from me2vec_pipeline.config import Settings, Values, flatten, merge, resolve
from me2vec_pipeline.defs.instance import RUN_ID_TAG, send_records, sign_of_life
from me2vec_pipeline.defs.launchpad import config_schema
from me2vec_pipeline.errors import UserError, describe
from me2vec_pipeline.pipeline.comparison import Comparison
from me2vec_pipeline.pipeline.snapshot import Snapshot
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import LATEST

_PARTITION_TAG = "dagster/partition"


@dataclass(frozen=True)
class Dataset:
    home: Home
    name: str
    values: Values

    @cached_property
    def settings(self) -> Settings:
        return resolve(self.values)

    @cached_property
    def partitions(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=f"{self.name}_snapshots")

    @property
    def resource_key(self) -> str:
        return f"{self.name}_settings"

    def job_name(self, kind: str) -> str:
        return f"{self.name}_{kind}"

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.name, asset])

    def snapshot(self, partition: str = LATEST) -> Snapshot:
        return Snapshot(self.home, self.name, self.settings, partition)

    def add_partitions(self, instance: dg.DagsterInstance, keys: list[str]) -> None:
        instance.add_dynamic_partitions(f"{self.name}_snapshots", keys)


class Session:
    """What one process does for one Dagster run."""

    def __init__(
        self, dataset: Dataset, overrides: Values, instance: dg.DagsterInstance, run: dg.DagsterRun
    ) -> None:
        self.dataset, self.overrides, self.instance, self.run = dataset, overrides, instance, run
        self.partition = run.tags.get(_PARTITION_TAG, LATEST)
        self.unsent = False
        self.record = self._new_record()

    @cached_property
    def snapshot(self) -> Snapshot:
        settings = resolve(merge(self.dataset.values, self.overrides))
        return Snapshot(self.dataset.home, self.dataset.name, settings, self.partition)

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison(self.snapshot)

    def _new_record(self) -> tracking.Record:
        name, link = (
            self.dataset.name,
            f"{tracking.ui_url(self.dataset.home, 'dagster')}/runs/{self.run.run_id}",
        )
        tags = {
            RUN_ID_TAG: self.run.run_id,
            "dagster.url": link,
            "dataset": name,
            "partition": self.partition,
            "mlflow.note.content": f"[The Dagster run]({link})",
        }
        return tracking.Record(
            self.run.run_id, f"me2vec/{name}", f"{name} {self.partition}", tags=tags
        )

    @contextmanager
    def working(self) -> Iterator[Snapshot]:
        """Around each step: a user's mistake becomes a plain Dagster failure."""
        try:
            self.record.params = flatten(self.snapshot.settings.model_dump(mode="json"))
            yield self.snapshot
            # Reading the input alone makes no snapshot, and gets no MLflow run.
            self.unsent = _PARTITION_TAG in self.run.tags
        except BaseException as error:
            self.record.status = "FAILED"
            if isinstance(error, UserError | OSError):
                raise dg.Failure(describe(error), allow_retries=False) from None
            raise

    def send(self) -> dict[str, Any] | None:
        """Send what has been recorded so far. None if MLflow is away, and it has to wait."""
        tracking.post(self.dataset.home, self.record)
        self.record, self.unsent = self._new_record(), False
        return send_records(self.dataset.home, self.instance).get(self.run.run_id)


def session_resource(dataset: Dataset) -> dg.ResourceDefinition:
    @dg.resource(
        config_schema=config_schema(dataset.settings), description="Settings for this run alone."
    )
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        assert context.instance and context.run
        opened = Session(dataset, context.resource_config, context.instance, context.run)
        with sign_of_life(dataset.home, context.run.run_id):
            yield opened
            if opened.unsent:
                opened.send()

    return session
