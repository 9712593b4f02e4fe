"""An asset for each step of the graph, and the one that publishes them as a result."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dagster as dg

from me2vec_pipeline.defs import publishing
from me2vec_pipeline.defs.dataset import Dataset
from me2vec_pipeline.defs.graph import STEPS, steps_of
from me2vec_pipeline.defs.instance import POOL
from me2vec_pipeline.defs.io_manager import IO_MANAGER, OURS, Made
from me2vec_pipeline.defs.resources import Run
from me2vec_pipeline.defs.snapshot import Inputs, code_version
from me2vec_pipeline.defs.step import Step
from me2vec_pipeline.errors import NotApplicable, NotEnoughData, UserError
from me2vec_pipeline.reporting import presentation
from me2vec_pipeline.storage.results import LATEST, Result
from me2vec_pipeline.storage.store import Output, digest

RESULT = "result"
PERIODS_TAG = "me2vec/add_periods"
Loaded = Mapping[str, Output | None]


def run_of(context: Any, dataset: Dataset) -> Run:
    return getattr(context.resources, dataset.resource_key).run


def asset_ins(dataset: Dataset, names: Iterable[str]) -> dict[str, dg.AssetIn]:
    return {name: dg.AssetIn(key=dataset.key(name)) for name in names}


def as_metadata(shown: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: dg.MetadataValue.md(str(value)) if isinstance(value, presentation.Markdown) else value
        for name, value in shown.items()
    }


def fitting_inputs(run: Run, loaded: Loaded) -> Inputs:
    """The upstream outputs, if they are all there and belong together."""
    wanted = [name for name in loaded if STEPS[name].wanted(run.snapshot.settings)]
    inputs = {name: output for name in wanted if (output := loaded[name])}
    if missing := [name for name in wanted if name not in inputs]:
        raise UserError(
            f"'{missing[0]}' is missing or damaged for the partition {run.snapshot.partition}. "
            "Materialize it too, or run the whole job."
        )
    run.snapshot.refuse_misfits(inputs)
    return inputs


def asset_spec(dataset: Dataset, step: Step) -> dict[str, Any]:
    return {
        "key": dataset.key(step.name),
        "ins": asset_ins(dataset, step.upstream),
        "description": step.description,
        "group_name": dataset.name + "_comparison" * (step.group == "comparison"),
        "partitions_def": dataset.partitions if step.partitioned else None,
        "code_version": code_version(step),
        "kinds": {step.kind},
    }


def step_asset(dataset: Dataset, step: Step, deps: Iterable[Any] = ()) -> dg.AssetsDefinition:
    @dg.asset(
        **asset_spec(dataset, step),
        deps=list(deps),
        required_resource_keys={dataset.resource_key},
        io_manager_key=IO_MANAGER,
        op_tags=OURS,
        output_required=False,  # a step that makes nothing stays grey, as do those after it
        pool=POOL,
    )
    def asset(context: dg.AssetExecutionContext, **loaded: Any) -> Iterator[Any]:
        run = run_of(context, dataset)
        if step.group == "comparison" and _materializes_everything(context, dataset):
            context.log.info(f"The comparison is left to the job {dataset.job_name('compare')}.")
            return
        with run.step(step.name) as snapshot:
            if not step.wanted(snapshot.settings):
                yield dg.Output(Made("", lasts=False), metadata={"note": "It was not chosen."})
                return
            inputs = fitting_inputs(run, loaded)
            try:
                output = snapshot.build(step, inputs)
            except (NotEnoughData, NotApplicable) as reason:
                context.log_event(made_nothing(run, step, inputs, reason))
                return
            event = materialization(run, step, inputs, output)
        yield event

    return asset


def _materializes_everything(context: dg.AssetExecutionContext, dataset: Dataset) -> bool:
    return dataset.key(RESULT) in context.job_def.asset_layer.executable_asset_keys


def materialization(run: Run, step: Step, inputs: Inputs, output: Output) -> dg.Output:
    snapshot, shown = run.snapshot, presentation.step(step.name, output)
    run.record.add_step(step.name, output)
    if "axes" in output.summary:
        shown = {"axes": output.summary["axes"]} | shown
    elif step.group == "risk":
        track(run, publishing.amend_result(snapshot, step, inputs, output))
    elif "experiment" in step.arguments:
        shown = presentation.experiment(step.arguments["experiment"], output.summary["methods"])
    elif step.name == "report":
        shown |= _publish_comparison(run, inputs, output)
    elif not step.partitioned and run.dagster_run.tags.get(PERIODS_TAG) == "true":
        periods = run.dataset.snapshot().complete_periods(output.summary)
        run.dataset.add_partitions(run.instance, [*map(str, periods), LATEST])
    return dg.Output(
        Made(output.key, lasts=not snapshot.settings.is_negative_control),
        metadata=as_metadata(shown),
        data_version=dg.DataVersion(output.content),
    )


def track(run: Run, amended: Result | None) -> None:
    """A step that ends after its result, as it can on workers, brings the MLflow run up to date."""
    if amended and not run.publishes_later:
        run.record.add_result(amended)


def made_nothing(run: Run, step: Step, inputs: Inputs, reason: Exception) -> dg.AssetObservation:
    """An early snapshot, or data without outcomes, says so and does not fail its backfill."""
    snapshot = run.snapshot
    if step.group == "risk":
        run.skipped[step.name] = str(reason)
        publishing.amend_result(snapshot, step, inputs, str(reason))
    elif snapshot.partition == LATEST or not step.partitioned:
        raise UserError(str(reason))
    else:
        run.record.tags["too_little_data"] = str(reason)
        if step.group == "embedding" and not snapshot.settings.is_negative_control:
            publishing.note_too_small(snapshot, run.output("records").summary, str(reason))
    return dg.AssetObservation(
        run.dataset.key(step.name),
        partition=snapshot.partition,
        metadata={"made_nothing": str(reason)},
    )


def result_asset(dataset: Dataset) -> dg.AssetsDefinition:
    @dg.asset(
        key=dataset.key(RESULT),
        ins=asset_ins(dataset, (step.name for step in steps_of("embedding") if not step.checks_on)),
        description="The manifest that makes these outputs the ones that readers get, and the MLflow run.",
        group_name=dataset.name,
        partitions_def=dataset.partitions,
        required_resource_keys={dataset.resource_key},
        io_manager_key=IO_MANAGER,
        kinds={"mlflow"},
        op_tags=OURS | {"dagster/priority": "-1"},  # after the risk models, which it does not need
        pool=POOL,
    )
    def result(context: dg.AssetExecutionContext, **loaded: Any) -> dg.Output:
        run = run_of(context, dataset)
        with run.step(RESULT) as snapshot:
            published = publishing.publish_result(
                snapshot, fitting_inputs(run, loaded), run.skipped, run.asked
            )
            run.record.add_result(published)
            _remember(run)
            shown = presentation.result(published) | _sent(run)
        return dg.Output(
            Made("", lasts=False),
            metadata=as_metadata(shown),
            data_version=dg.DataVersion(digest(published.manifest["steps"])),
        )

    return result


def _publish_comparison(run: Run, inputs: Inputs, report: Output) -> dict[str, Any]:
    data = {name: run.output(name) for name in ("records", "samples")}
    published = publishing.publish_comparison(run.snapshot, {**data, **inputs}, report, run.asked)
    run.record.add_comparison(published)
    _remember(run)
    return _sent(run)


def _remember(run: Run) -> None:
    """A dataset that was run in the UI is there after a restart, with its schedule and sensor."""
    dataset = run.dataset
    unrecorded = dataset.from_config or dataset.name not in dataset.home.datasets()
    if unrecorded and not run.snapshot.settings.is_negative_control:
        dataset.home.record_dataset(dataset.name, dataset.values)


def _sent(run: Run) -> dict[str, Any]:
    sent = run.send()
    return {
        "mlflow_run": dg.MetadataValue.url(sent.url) if sent else "It waits in the home's outbox."
    }
