"""The asset checks. Data that would give a wrong result stops the run, and weak vectors only warn."""

import logging
from collections.abc import Iterator
from typing import Any

import dagster as dg

from me2vec_pipeline.defs.assets import as_metadata, fitting_inputs, run_of
from me2vec_pipeline.defs.dataset import Dataset
from me2vec_pipeline.defs.instance import PARTITION_TAG, POOL
from me2vec_pipeline.defs.io_manager import OURS
from me2vec_pipeline.defs.resources import Run
from me2vec_pipeline.defs.snapshot import broken_contract
from me2vec_pipeline.defs.step import Step
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.reporting import doubts, presentation
from me2vec_pipeline.storage.materialized import Nothing
from me2vec_pipeline.storage.store import Summary

_SCORED = ("passed", "warning")
# Dagster warns, once for each later step, of a check that gave no result. Ours do so on purpose.
logging.getLogger("dagster._core.execution.plan.active").addFilter(
    lambda record: "emitted no result" not in record.getMessage()
)


def data_checks(dataset: Dataset, step: Step) -> dg.AssetChecksDefinition:
    specs = [
        dg.AssetCheckSpec(
            name,
            asset=dataset.key(step.name),
            description=_DATA_CHECKS[name][0],
            blocking=True,
            partitions_def=dataset.partitions if step.partitioned else None,
        )
        for name in step.data_checks
    ]

    @dg.multi_asset_check(
        name=f"{dataset.name}__{step.name}_contract",
        specs=specs,
        ins=dataset.ins([step.name]),
        can_subset=True,
        op_tags=OURS,
        required_resource_keys={dataset.resource_key},
    )
    def check(context: dg.AssetCheckExecutionContext, **loaded: Any) -> Iterator[Any]:
        run = run_of(context, dataset)
        with run.step(step.name):
            if not (output := loaded[step.name]):
                raise UserError(f"'{step.name}' is missing or damaged. Materialize it first.")
        if isinstance(output, Nothing):
            return
        for key in sorted(context.selected_asset_check_keys):
            result = _DATA_CHECKS[key.name][1](run, output.summary)
            if not result.passed and result.severity == dg.AssetCheckSeverity.ERROR:
                run.record.fail(step.name, result.description or "")
            yield from _reported(run, key, result) if step.partitioned else [result]

    return check


def _reported(run: Run, key: dg.AssetCheckKey, result: dg.AssetCheckResult) -> Iterator[Any]:
    """For a run without a partition, Dagster opens a row of no partition in the check's history. The
    result goes to `latest`, so that row would end as skipped or failed unless it got the result too."""
    if run.came_without_partition:
        yield dg.AssetCheckEvaluation(
            key.asset_key,
            key.name,
            result.passed,
            result.metadata,
            severity=result.severity,
            description=result.description,
        )
    yield result


def _contract(run: Run, summary: Summary) -> dg.AssetCheckResult:
    problem = broken_contract(summary)
    return dg.AssetCheckResult(
        check_name="contract",
        passed=not problem,
        description=problem,
        metadata=as_metadata(presentation.contract(summary)),
    )


def _input_quality(run: Run, summary: Summary) -> dg.AssetCheckResult:
    # A run that only reads the records must not keep the snapshots before a fault from being made.
    problem = run.snapshot.wrong_input(summary, PARTITION_TAG in run.dagster_run.tags)
    return dg.AssetCheckResult(
        check_name="input_quality",
        passed=not summary.get("doubts"),
        severity=dg.AssetCheckSeverity.ERROR if problem else dg.AssetCheckSeverity.WARN,
        description=problem or " ".join(doubts.sentences(summary)),
        metadata=as_metadata(presentation.input_quality(summary)),
    )


_DATA_CHECKS = {
    "contract": ("Types, required values, keys and references.", _contract),
    "input_quality": (
        "Whether the tables join, the months are complete, and ages, dates, values and codes are "
        "plausible. It stops the run where the result would be wrong, and otherwise warns.",
        _input_quality,
    ),
}


def step_checks(dataset: Dataset, step: Step) -> dg.AssetChecksDefinition:
    assert step.checks_on
    asset = dataset.key(step.checks_on)
    # Blocking makes later assets wait for a check. Only the severity ERROR makes them stop.
    specs = [
        dg.AssetCheckSpec(
            name,
            asset=asset,
            additional_deps=[dataset.key(up) for up in step.upstream if up != step.checks_on],
            description=f"{text} A warning stops nothing.",
            blocking=True,
            partitions_def=dataset.partitions,
        )
        for name, text in step.check_descriptions.items()
    ]

    @dg.multi_asset_check(
        name=dataset.op_name(step),
        specs=specs,
        ins=dataset.ins(step.upstream),
        can_subset=True,  # so a check that scored nothing is skipped, and neither passes nor fails
        op_tags=OURS,
        required_resource_keys={dataset.resource_key},
        pool=POOL,
    )
    def checks(context: dg.AssetCheckExecutionContext, **loaded: Any) -> Iterator[Any]:
        run, selected = run_of(context, dataset), context.selected_asset_check_keys
        with run.step(step.name) as snapshot:
            if isinstance(inputs := fitting_inputs(run, loaded), Nothing):
                return
            output, source = run.build(step, inputs), snapshot.settings.source
        for name in step.check_descriptions:
            summary = output.summary.get("checks", {name: output.summary})[name]
            tracked_as = step.arguments.get("experiment", name)
            run.record.add_check(tracked_as, summary, with_scores=step.group != "comparison")
            if (key := dg.AssetCheckKey(asset, name)) not in selected:
                continue
            said = presentation.headline(summary, source)
            if summary["status"] not in _SCORED:
                note = {f"{name}_was_not_scored": said}
                yield dg.AssetObservation(asset, partition=snapshot.partition, metadata=note)
                continue
            shown = presentation.check(tracked_as, summary, source)
            result = dg.AssetCheckResult(
                check_name=name,
                passed=summary["status"] == "passed",
                severity=dg.AssetCheckSeverity.WARN,
                description=said,
                metadata=as_metadata(shown | presentation.work(output)),
            )
            yield from _reported(run, key, result)

    return checks
