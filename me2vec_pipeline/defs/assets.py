"""An asset for each step of the graph."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from me2vec_pipeline.defs.dataset import Dataset
from me2vec_pipeline.defs.graph import RESULT, STEPS, steps_of, with_ancestors
from me2vec_pipeline.defs.instance import POOL
from me2vec_pipeline.defs.io_manager import IO_MANAGER, OURS, Made
from me2vec_pipeline.defs.publishing import note_too_small
from me2vec_pipeline.defs.resources import Run
from me2vec_pipeline.defs.snapshot import Inputs
from me2vec_pipeline.defs.step import Step, load
from me2vec_pipeline.errors import NotApplicable, NotEnoughData, UserError
from me2vec_pipeline.reporting.presentation import Markdown, work
from me2vec_pipeline.storage.materialized import Nothing
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import Output

MADE_NOTHING = "made_nothing"
Loaded = Mapping[str, Output | Nothing | None]


def run_of(context: Any, dataset: Dataset) -> Run:
    return getattr(context.resources, dataset.resource_key)


def as_metadata(shown: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: dg.MetadataValue.md(str(value)) if isinstance(value, Markdown) else value
        for name, value in shown.items()
    }


def fitting_inputs(run: Run, loaded: Loaded, step: Step | None = None) -> Inputs | Nothing:
    """The upstream outputs, if they are all there and belong together."""
    inputs = {}
    for name, output in loaded.items():
        if not run.snapshot.wants(STEPS[name]):
            continue
        if output is None:
            raise UserError(
                f"'{name}' is missing or damaged for the partition {run.snapshot.partition}. "
                "Materialize it too, or run the whole job."
            )
        if isinstance(output, Output):
            inputs[name] = output
        elif not (step and name in step.does_without):
            return output
    run.snapshot.refuse_misfits(inputs)
    return inputs


def asset_spec(dataset: Dataset, step: Step) -> dict[str, Any]:
    return {
        "key": dataset.key(step.name),
        "ins": dataset.ins(step.upstream),
        "description": step.description,
        "group_name": dataset.name + "_comparison" * (step.group == "comparison"),
        "partitions_def": dataset.partitions if step.partitioned else None,
        "code_version": step.code_version,
        "kinds": {step.kind},
    }


def step_asset(dataset: Dataset, step: Step) -> dg.AssetsDefinition:
    @dg.asset(
        **asset_spec(dataset, step),
        required_resource_keys={dataset.resource_key},
        io_manager_key=IO_MANAGER,
        op_tags=OURS,
        output_required=False,
        pool=POOL,
    )
    def asset(context: dg.AssetExecutionContext, **loaded: Any) -> Iterator[Any]:
        run = run_of(context, dataset)
        makes_everything = dataset.key(RESULT) in context.job_def.asset_layer.executable_asset_keys
        if step.group == "comparison" and makes_everything:
            left = Nothing(f"The comparison is left to the job {dataset.job_name('compare')}.")
            yield nothing_event(run, step.name, left)
        else:
            yield from materialize(run, step, loaded)

    return asset


def materialize(run: Run, step: Step, loaded: Loaded) -> Iterator[dg.Output | dg.AssetObservation]:
    """Dagster skips what follows an asset that made nothing, so that gets the reason from here."""
    yield (event := _made(run, step, loaded))
    if isinstance(event, dg.AssetObservation):
        for later in steps_of(step.group):
            is_skipped = later is not step and step.name in with_ancestors(later.name)
            if is_skipped and not later.checks_on and run.snapshot.wants(later):
                key = run.dataset.key(later.name)
                yield dg.AssetObservation(key, partition=event.partition, metadata=event.metadata)


def _made(run: Run, step: Step, loaded: Loaded) -> dg.Output | dg.AssetObservation:
    with run.step(step.name) as snapshot:
        if not snapshot.wants(step):
            unwanted = Nothing("The settings do not ask for it.")
            return dg.Output(Made(unwanted, lasts=False), metadata={"note": unwanted.reason})
        if isinstance(inputs := fitting_inputs(run, loaded, step), Nothing):
            return nothing_event(run, step.name, inputs)
        try:
            output = run.build(step, inputs)
        except (NotEnoughData, NotApplicable) as reason:
            if step.is_essential:
                _stop_snapshot(run, step, str(reason))
            return nothing_event(run, step.name, Nothing(str(reason)))
        run.record.add_step(step.name, output)
        shown = step.shown(step.name, output, snapshot.settings.source) | work(output)
        if step.then:
            shown |= load(step.then)(run, inputs, output)
    return dg.Output(
        Made(output.key, lasts=not snapshot.settings.is_negative_control),
        metadata=as_metadata(shown),
        data_version=dg.DataVersion(output.content),
    )


def _stop_snapshot(run: Run, step: Step, reason: str) -> None:
    """An early snapshot has too little data, which does not fail its backfill."""
    snapshot = run.snapshot
    if snapshot.partition == LATEST or not step.partitioned:
        raise UserError(reason)
    run.record.tags["too_little_data"] = reason
    if step.group == "embedding" and not snapshot.settings.is_negative_control:
        note_too_small(snapshot, run.materialized("records").needed().summary, reason)


def nothing_event(run: Run, name: str, nothing: Nothing) -> dg.Output | dg.AssetObservation:
    """An asset that makes nothing stays grey, as do those after it. It is materialized with its
    reason where others do without it, and in a backfill of assets, since Dagster would count it as
    failed there."""
    snapshot, metadata = run.snapshot, {MADE_NOTHING: nothing.reason}
    is_spared = any(name in later.does_without for later in STEPS.values())
    if is_spared or run.backfills_assets:
        lasts = is_spared and not snapshot.settings.is_negative_control
        return dg.Output(Made(nothing, lasts), metadata=metadata)
    run.materialized(name).keep(nothing, beyond_this_run=False)
    key = run.dataset.key(name)
    return dg.AssetObservation(key, partition=snapshot.partition, metadata=metadata)
