"""An asset whose shards are Dagster steps: workers share them, and a failed one is retried alone."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from me2vec_pipeline.defs.assets import (
    asset_spec,
    fitting_inputs,
    made_nothing,
    materialization,
    run_of,
)
from me2vec_pipeline.defs.dataset import Dataset
from me2vec_pipeline.defs.instance import POOL
from me2vec_pipeline.defs.io_manager import IO_MANAGER, OURS
from me2vec_pipeline.defs.resources import Run
from me2vec_pipeline.defs.step import Step
from me2vec_pipeline.errors import NotApplicable, NotEnoughData, UserError
from me2vec_pipeline.storage.store import Output

RETRIES = 2


def sharded_asset(dataset: Dataset, step: Step) -> dg.AssetsDefinition:
    def op(role: str, *ins: str, **details: Any) -> Any:
        return dg.op(
            name=f"{dataset.name}__{step.name}__{role}",
            ins={name: dg.In() for name in (*ins, *step.upstream)},
            tags=OURS,
            required_resource_keys={dataset.resource_key},
            pool=POOL,
            **details,
        )

    stored: dict[str, Any] = {"io_manager_key": IO_MANAGER}

    @op(
        "prepare",
        out={
            "prepared": dg.Out(is_required=False, **stored),
            "shards": dg.DynamicOut(**stored),
        },
    )
    def prepare(context: dg.OpExecutionContext, **loaded: Any) -> Iterator[Any]:
        run = run_of(context, dataset)
        with run.step(step.name) as snapshot:
            inputs = fitting_inputs(run, loaded)
            try:
                prepared, shards = snapshot.prepare(step, inputs)
            except (NotEnoughData, NotApplicable) as reason:
                context.log_event(made_nothing(run, step, inputs, reason))
                return
        yield dg.Output(prepared.key, "prepared")
        for shard in shards:
            yield dg.DynamicOutput(shard, f"{shard:05}", "shards")

    @op("shard", "shard", "prepared", out=dg.Out(**stored), retry_policy=dg.RetryPolicy(RETRIES))
    def work(context: dg.OpExecutionContext, shard: int, prepared: str, **loaded: Any) -> str:
        run = run_of(context, dataset)
        with run.step(step.name, retried=context.retry_number < RETRIES) as snapshot:
            return snapshot.build_shard(
                step, fitting_inputs(run, loaded), _open(run, prepared), shard
            ).key

    @op(
        "join",
        "shards",
        "prepared",
        out=dg.Out(**stored),
        code_version=asset_spec(dataset, step)["code_version"],
    )
    def join(
        context: dg.OpExecutionContext, shards: list[str], prepared: str, **loaded: Any
    ) -> dg.Output:
        run = run_of(context, dataset)
        with run.step(step.name) as snapshot:
            inputs, parts = (
                fitting_inputs(run, loaded),
                [_open(run, key) for key in sorted(shards, key=_number)],
            )
            output = snapshot.join(step, inputs, _open(run, prepared), parts)
            return materialization(run, step, inputs, output)

    def compose(**upstream: Any) -> Any:
        prepared, shards = prepare(**upstream)
        done = shards.map(lambda shard: work(shard=shard, prepared=prepared, **upstream))
        return join(shards=done.collect(), prepared=prepared, **upstream)

    return dg.graph_asset(**asset_spec(dataset, step))(compose)


def _number(key: str) -> int:
    return int(key.rpartition(".")[2])


def _open(run: Run, key: str) -> Output:
    if output := run.snapshot.store.open(key):
        return output
    raise UserError("A part of this step was damaged or removed while it ran. Run it again.")
