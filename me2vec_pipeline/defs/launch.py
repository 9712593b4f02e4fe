"""Running a job in this process, on the same instance and assets as the UI."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from uuid import uuid4

import dagster as dg
from sqlalchemy.exc import OperationalError

from me2vec_pipeline.defs.dataset import Dataset
from me2vec_pipeline.defs.event_log import kept_open
from me2vec_pipeline.defs.factory import job_alone
from me2vec_pipeline.defs.graph import STEPS, with_ancestors
from me2vec_pipeline.defs.instance import REGISTERED_TAG, URL_TAG, open_instance, run_lock, tidy_up
from me2vec_pipeline.defs.resources import UNTRACKED_TAG
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.materialized import Materialized
from me2vec_pipeline.storage.results import Result, read_result

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Finished:
    mlflow_url: str | None
    registered: dict[str, str] | None  # None if MLflow was away
    too_little_data: str | None


def launch(
    dataset: Dataset,
    job: dg.JobDefinition,
    partition: str | None,
    tags: Mapping[str, str],
    upstream: Mapping[str, str] | None = None,
) -> Finished:
    """`upstream` gives the keys of assets that the job needs and does not make. A failed run raises
    its cause."""
    home, run_id = dataset.home, str(uuid4())
    for step, key in (upstream or {}).items():
        Materialized(home, dataset.name, partition, run_id).keep(step, key, beyond_this_run=False)
    try:
        with open_instance(home) as instance, kept_open(instance):
            tidy_up(home, instance)
            dataset.add_partitions(instance, [partition] if partition else [])
            with run_lock(home, run_id):
                result = job.execute_in_process(
                    _QUIET, instance, partition, raise_on_error=False, run_id=run_id, tags=tags
                )
            run = instance.get_run_by_id(run_id)
    except OperationalError as error:
        raise UserError(
            f"Dagster's database could not be used: {error.orig}. Is the disk full?"
        ) from None
    if not result.success:
        raise _cause(result)
    found = run.tags if run else {}
    return Finished(
        found.get(URL_TAG), json.loads(found.get(REGISTERED_TAG, "null")), _stop(result)
    )


def complete(result: Result, step: str) -> Result:
    """Make a step that the result's run left for later, from that result's own outputs."""
    manifest = result.manifest
    dataset = Dataset(result.home, manifest["dataset"], manifest["settings"])
    missing = [name for name in STEPS if name in with_ancestors(step) and not result.has(name)]
    job = job_alone(dataset, "risk", missing)
    launch(dataset, job, manifest["partition"], {UNTRACKED_TAG: "true"}, manifest["steps"])
    return read_result(result.home, result.path) or result


def _stop(result: dg.ExecuteInProcessResult) -> str | None:
    """Why a snapshot was not made."""
    for event in result.all_events:
        if observed := getattr(event.event_specific_data, "asset_observation", None):
            reason = observed.metadata.get("made_nothing")
            if reason and STEPS[observed.asset_key.path[-1]].group != "risk":
                return reason.value
    return None


def _cause(result: dg.ExecuteInProcessResult) -> BaseException:
    for check in result.get_asset_check_evaluations():
        if not check.passed and check.severity == dg.AssetCheckSeverity.ERROR:
            return UserError(check.description)
    for event in result.all_events:
        if error := getattr(event.event_specific_data, "error", None):
            if failure := getattr(event.event_specific_data, "user_failure_data", None):
                return UserError(failure.description)
            if error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt"):
                return KeyboardInterrupt()
            return RuntimeError(f"The run failed.\n{error.to_string()}")
    return RuntimeError("The run failed.")
