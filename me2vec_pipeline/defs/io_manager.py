"""The IO manager: assets hand each other outputs of the store, and others' assets get frames."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from me2vec_pipeline.defs.graph import STEPS
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.home import Home, read_json, write_json
from me2vec_pipeline.storage.materialized import OF_RUNS, Materialized
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import Output, Store

IO_MANAGER = "me2vec_store"
OURS = {"me2vec/step": "true"}  # the tag of an op that takes outputs as they are stored


@dataclass(frozen=True)
class Made:
    """An asset's value. One that does not last is seen by its own run alone."""

    key: str
    lasts: bool = True


class StoreIOManager(dg.ConfigurableIOManager):
    """Notes which output of the store an asset stands for, and verifies it when it is loaded."""

    home: str

    def handle_output(self, context: dg.OutputContext, made: Any) -> None:
        if isinstance(made, Made):
            dataset, step = context.asset_key.path
            partition = context.asset_partition_key if context.has_asset_partitions else None
            self._materialized(dataset, partition, context.run_id).keep(step, made.key, made.lasts)
        else:
            write_json(self._within_asset(context), made, durable=False)

    def load_input(self, context: dg.InputContext) -> Any:
        assert context.upstream_output
        if not context.has_asset_key or context.asset_key.path[-1] not in (*STEPS, "result"):
            return read_json(self._within_asset(context.upstream_output))
        dataset, step = context.asset_key.path
        if OURS.items() <= context.op_def.tags.items():
            return self._open(context, dataset, step)
        from me2vec_pipeline.reporting.frames import as_frame

        try:
            return as_frame(step, lambda name: self._needed(context, dataset, name))
        except UserError as error:
            raise dg.Failure(str(error)) from None

    def _needed(self, context: dg.InputContext, dataset: str, step: str) -> Output:
        if output := self._open(context, dataset, step):
            return output
        raise UserError(f"{dataset}/{step} has not been materialized for this partition.")

    def _open(self, context: dg.InputContext, dataset: str, step: str) -> Output | None:
        partition = None
        if step not in STEPS or STEPS[step].partitioned:
            # An asset without partitions depends on all of ours, and gets the one with all the data.
            keys = context.asset_partition_keys if context.has_asset_partitions else []
            partition = keys[0] if len(keys) == 1 else LATEST
        run_id = context.step_context.run_id if context._step_context else "none"
        key = self._materialized(dataset, partition, run_id).key(step)
        return Store(Home(Path(self.home))).open(key) if key else None

    def _materialized(self, dataset: str, partition: str | None, run_id: str) -> Materialized:
        return Materialized(Home(Path(self.home)), dataset, partition, run_id)

    def _within_asset(self, context: dg.OutputContext) -> Path:
        """Where the ops of a sharded asset leave each other keys and shard numbers."""
        run_id, *names = context.get_identifier()
        return Home(Path(self.home)).folder("materialized", OF_RUNS, run_id) / ".".join(names)
