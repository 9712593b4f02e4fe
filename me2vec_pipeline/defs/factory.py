"""Building the Dagster definitions for any datasets."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from me2vec_pipeline.defs import automation
from me2vec_pipeline.defs.assets import step_asset
from me2vec_pipeline.defs.checks import data_checks, step_checks
from me2vec_pipeline.defs.dataset import Dataset, known_datasets
from me2vec_pipeline.defs.graph import JOB_GROUPS, RESULT, STEPS, steps_of, with_ancestors
from me2vec_pipeline.defs.io_manager import IO_MANAGER, StoreIOManager
from me2vec_pipeline.defs.resources import PERIODS_TAG, UNTRACKED_TAG, run_resource
from me2vec_pipeline.defs.result import result_asset
from me2vec_pipeline.defs.shards import sharded_asset
from me2vec_pipeline.defs.step import Step
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import LATEST

warnings.filterwarnings("ignore", category=dg.PreviewWarning)
warnings.filterwarnings("ignore", category=dg.BetaWarning)
BROKER = "ME2VEC_CELERY_BROKER"


def build_definitions(
    config: str | Path | None = None,
    home: str | Path | None = None,
    *,
    records_deps: Mapping[str, Sequence[Any]] | None = None,
) -> dg.Definitions:
    """The assets, checks, jobs, schedules and sensors of the config file's and the home's datasets.

    `records_deps` gives, for a dataset's name, the assets or keys that its `records` waits for.
    """
    datasets, deps = known_datasets(Home.locate(home), config), records_deps or {}
    if unknown := deps.keys() - {dataset.name for dataset in datasets}:
        raise UserError(f"records_deps names '{min(unknown)}', which is no dataset.")
    parts = [
        dataset_definitions(d, list(STEPS.values()), deps.get(d.name, ()), _executor())
        for d in datasets
    ]
    shared = dg.Definitions(
        jobs=[_job(dataset, job, job_steps(job)) for dataset in datasets for job in _JOBS],
        schedules=[automation.schedule(dataset) for dataset in datasets],
        sensors=[*map(automation.input_sensor, datasets), automation.housekeeping(datasets)],
        resources={IO_MANAGER: StoreIOManager(home=str(datasets[0].home.root))},
        executor=_executor() or dg.in_process_executor,
    )
    return dg.Definitions.merge(*parts, shared)


def job_alone(
    dataset: Dataset, job: str, partition: str | None, names: Iterable[str] = ()
) -> dg.JobDefinition:
    """One of the dataset's jobs, or some steps of it, to be run in this process."""
    wanted = filter(dataset.snapshot(partition or LATEST).wants, job_steps(job))
    steps = [STEPS[name] for name in names] or list(wanted)
    known = with_ancestors(*(step.name for step in (*steps, *steps_of("embedding"))))
    own = dataset_definitions(dataset, [step for step in STEPS.values() if step.name in known])
    alone = dg.Definitions(
        jobs=[_job(dataset, job, steps, publishes=not names)],
        resources={IO_MANAGER: StoreIOManager(home=str(dataset.home.root))},
    )
    return dg.Definitions.merge(own, alone).resolve_job_def(dataset.job_name(job))


def dataset_definitions(
    dataset: Dataset, steps: list[Step], records_deps: Iterable[Any] = (), workers: Any = None
) -> dg.Definitions:
    assets = [
        sharded_asset(dataset, step, () if step.upstream else records_deps)
        if step.per_shard or step.per_file
        else step_asset(dataset, step)
        for step in steps
        if not step.checks_on
    ]
    checks = [data_checks(dataset, step) for step in steps if step.data_checks]
    checks += [step_checks(dataset, step) for step in steps if step.checks_on]
    return dg.Definitions(
        assets=[*assets, result_asset(dataset, steps)],
        asset_checks=checks,
        resources={dataset.resource_key: run_resource(dataset, in_one_process=not workers)},
    )


_JOBS = {
    "main": "From raw records to the vectors, the risk models and their list, checked and logged.",
    "unchecked": "From raw records to the three embeddings and their model, without the checks.",
    "risk": "The risk models and their list, for a snapshot that was made without them.",
    "records": "Reads and checks the input, and adds a partition for each complete period.",
    "compare": "The paper's experiments over every method.",
}


def job_steps(job: str) -> list[Step]:
    steps = steps_of(*JOB_GROUPS[job])
    if job in ("records", "compare"):
        names = with_ancestors("records", *(step.name for step in steps))
        steps = [step for step in STEPS.values() if step.name in names]
    return steps


def _job(dataset: Dataset, job: str, steps: list[Step], publishes: bool = True) -> Any:
    assets = [step.name for step in steps if not step.checks_on]
    assets += [RESULT] * (publishes and job not in ("records", "compare"))
    checks = [(step.name, name) for step in steps for name in step.data_checks]
    checks += [(s.checks_on, name) for s in steps if s.checks_on for name in s.check_descriptions]
    selection = dg.AssetSelection.assets(*map(dataset.key, assets)).without_checks()
    selection |= dg.AssetSelection.checks(
        *(dg.AssetCheckKey(dataset.key(asset), name) for asset, name in checks)
    )
    tags = {PERIODS_TAG: "true", UNTRACKED_TAG: "true"} if job == "records" else None
    return dg.define_asset_job(dataset.job_name(job), selection, description=_JOBS[job], tags=tags)


def _executor() -> Any:
    """Steps run in one process, which imports the libraries once, unless there are Celery workers."""
    if not os.environ.get(BROKER):
        return None
    from dagster_celery import celery_executor

    return celery_executor.configured({"broker": {"env": BROKER}, "backend": {"env": BROKER}})
