"""Schedules and sensors: which snapshots to make, and when."""

from collections.abc import Callable, Iterable
from typing import Any

import dagster as dg

from me2vec_pipeline.defs.instance import tidy_up
from me2vec_pipeline.defs.resource import Dataset
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.pipeline import publishing
from me2vec_pipeline.pipeline.snapshot import Snapshot
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import digest

_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]
SENSOR_SECONDS = 30
Requests = list[dg.RunRequest] | dg.SkipReason


def _requests(
    dataset: Dataset,
    instance: dg.DagsterInstance,
    choose: Callable[[Snapshot], Iterable[str]],
) -> Requests:
    """Runs for the chosen partitions. Input that is new must first be read, by a run on all data.

    A sensor's run key holds for good, so it repeats no failed run until the input or the settings
    change. A schedule's holds for one tick.
    """
    snapshot = dataset.snapshot()
    try:
        if snapshot.records_if_read():
            due = {key: publishing.state(snapshot.at(key)) for key in choose(snapshot)}
        else:
            due = {LATEST: digest(snapshot.input_state(), dataset.values)}
    except (UserError, OSError) as reason:
        return dg.SkipReason(str(reason))
    running = instance.get_runs(
        dg.RunsFilter(job_name=dataset.job_name("main"), statuses=_UNFINISHED)
    )
    keys = [key for key in due if key not in {run.tags.get("dagster/partition") for run in running}]
    dataset.add_partitions(instance, keys)
    requests = [dg.RunRequest(f"{key}-{due[key]}", partition_key=key) for key in keys]
    return requests or dg.SkipReason("Every snapshot is current, or is being made.")


def schedule(dataset: Dataset, job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=f"{dataset.name}_schedule",
        job=job,
        cron_schedule="0 * * * *",
        description="Requests the snapshot of every complete period that is missing or stale.",
    )
    def snapshots(context: dg.ScheduleEvaluationContext) -> Requests:
        first = dataset.settings.first_snapshot
        return _requests(
            dataset, context.instance, lambda s: publishing.due_partitions(s, first, None)
        )

    return snapshots


def input_sensor(dataset: Dataset, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{dataset.name}_input_changed",
        job=job,
        minimum_interval_seconds=SENSOR_SECONDS,
        description="Reads new or changed input files, then refreshes the snapshots that they affect.",
    )
    def input_changed(context: dg.SensorEvaluationContext) -> Requests:
        return _requests(dataset, context.instance, publishing.stale_partitions)

    return input_changed


def housekeeping(datasets: list[Dataset]) -> dg.SensorDefinition:
    @dg.sensor(
        name="housekeeping",
        minimum_interval_seconds=SENSOR_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Fails runs whose process was killed, and sends MLflow the records that wait.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        for dataset in datasets:
            dataset.add_partitions(context.instance, [LATEST])
        tidy_up(datasets[0].home, context.instance)
        return dg.SkipReason("Housekeeping launches no runs.")

    return sensor
