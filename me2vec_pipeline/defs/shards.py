"""An asset whose shards are Dagster steps: workers share them, and a failed one is retried alone."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import dagster as dg

from me2vec_pipeline.defs.assets import Loaded, asset_spec, fitting_inputs, materialize, run_of
from me2vec_pipeline.defs.dataset import Dataset
from me2vec_pipeline.defs.instance import POOL
from me2vec_pipeline.defs.io_manager import IO_MANAGER, OURS
from me2vec_pipeline.defs.resources import Run
from me2vec_pipeline.defs.step import Step, load
from me2vec_pipeline.errors import NotApplicable, NotEnoughData
from me2vec_pipeline.storage.materialized import Nothing

RETRIES = 2


def sharded_asset(dataset: Dataset, step: Step, deps: Iterable[Any] = ()) -> dg.AssetsDefinition:
    def op(role: str, ins: dict[str, dg.In], **details: Any) -> Any:
        return dg.op(
            name=f"{dataset.op_name(step)}__{role}",
            ins=ins | {name: dg.In() for name in step.upstream},
            tags=OURS,
            required_resource_keys={dataset.resource_key},
            pool=POOL,
            **details,
        )

    spec = asset_spec(dataset, step)
    awaited = {
        f"after_{number}": dg.AssetIn(
            dep.asset_key, partition_mapping=dep.partition_mapping, dagster_type=dg.Nothing
        )
        for number, dep in enumerate(dg.AssetSpec(spec["key"], deps=deps).deps)
    }
    waits = {name: dg.In(dg.Nothing) for name in awaited}

    @op("prepare", waits, out=dg.DynamicOut(io_manager_key=IO_MANAGER))
    def prepare(context: dg.OpExecutionContext, **loaded: Any) -> Iterator[Any]:
        run = run_of(context, dataset)
        with run.step(step.name):
            shards = _left_to_do(run, step, loaded)
        for number, shard in enumerate(shards):
            yield dg.DynamicOutput(shard, f"{number:05}")
        if not shards:  # Dagster's timeline would draw all later steps after the run's end
            yield dg.DynamicOutput(None, "none_left")

    @op("shard", {"shard": dg.In()}, out=dg.Out(dg.Nothing), retry_policy=dg.RetryPolicy(RETRIES))
    def work(context: dg.OpExecutionContext, shard: Any, **loaded: Any) -> None:
        run = run_of(context, dataset)
        if shard is not None:
            with run.step(step.name, retried=context.retry_number < RETRIES):
                _do(run, step, loaded, shard)

    out = dg.Out(is_required=False, io_manager_key=IO_MANAGER)

    @op("join", {"shards": dg.In(dg.Nothing)}, out=out, code_version=step.code_version)
    def join(context: dg.OpExecutionContext, **loaded: Any) -> Iterator[Any]:
        """Finds the shards in the store, or says why the step makes nothing."""
        yield from materialize(run_of(context, dataset), step, loaded)

    def compose(**given: Any) -> Any:
        upstream = {name: given[name] for name in step.upstream}
        done = prepare(**given).map(lambda shard: work(shard=shard, **upstream))
        return join(shards=done.collect(), **upstream)

    return dg.graph_asset(**spec | {"ins": spec["ins"] | awaited})(compose)


def _left_to_do(run: Run, step: Step, loaded: Loaded) -> Sequence[Any]:
    if step.per_file:  # one process reads its files on all its cores as it is
        return () if run.in_one_process else load("defs.inputs:new_files")(run.snapshot)
    if run.snapshot.wants(step) and not isinstance(inputs := fitting_inputs(run, loaded), Nothing):
        with suppress(NotEnoughData, NotApplicable):  # `join` says so
            run.overlap.wait_for(step, inputs)
            return run.snapshot.prepare(step, inputs)[1]
    return ()


def _do(run: Run, step: Step, loaded: Loaded, shard: Any) -> None:
    if step.per_file:
        load("defs.inputs:read_files")(run.snapshot, shard)
        return
    inputs = fitting_inputs(run, loaded)
    assert not isinstance(inputs, Nothing)
    prepared, left = run.snapshot.prepare(step, inputs)
    if left:  # or another run has finished the step meanwhile
        run.snapshot.build_shard(step, inputs, prepared, shard)
