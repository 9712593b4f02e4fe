"""The resource through which a run's steps share their settings and one MLflow record."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import dagster as dg

from me2vec_pipeline.config import Values, merge
from me2vec_pipeline.config.secrets import redact
from me2vec_pipeline.defs import launchpad, staleness
from me2vec_pipeline.defs.dataset import Dataset
from me2vec_pipeline.defs.graph import JOB_GROUPS, steps_of
from me2vec_pipeline.defs.instance import PARTITION_TAG, run_lock, send_records
from me2vec_pipeline.defs.io_manager import materialized
from me2vec_pipeline.defs.overlap import Overlap
from me2vec_pipeline.defs.snapshot import Inputs, Snapshot
from me2vec_pipeline.defs.step import Step
from me2vec_pipeline.errors import EXPECTED, describe
from me2vec_pipeline.storage.materialized import Materialized
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import Output
from me2vec_pipeline.tracking.outbox import Sent, post
from me2vec_pipeline.tracking.record import Record

PERIODS_TAG = "me2vec/add_periods"
ASKED_TAG = "me2vec/asked"  # someone ran this very snapshot, so it is the one that they read next
REFRESH_TAG = "me2vec/refresh"  # the snapshot keeps the settings that it was last made with
DEFAULTED_TAG = "me2vec/given_latest"  # the id of a run that was launched without a partition
UNTRACKED_TAG = "me2vec/untracked"  # the run makes no snapshot of its own, and gets no MLflow run


@dataclass
class Run:
    """What one process does for one Dagster run of one dataset."""

    dataset: Dataset
    overrides: Values
    instance: dg.DagsterInstance
    dagster_run: dg.DagsterRun
    in_one_process: bool
    started: float = field(default_factory=time.time)
    unsent: Record | None = None

    @cached_property
    def snapshot(self) -> Snapshot:
        snapshot = self.dataset.snapshot(self.dagster_run.tags.get(PARTITION_TAG, LATEST))
        if REFRESH_TAG in self.dagster_run.tags:
            outcome = staleness.last_outcomes(snapshot).get(snapshot.partition)
            snapshot = staleness.as_last_made(snapshot, outcome)
        values = merge(snapshot.values, self.overrides)
        return Snapshot(snapshot.home.create(), snapshot.dataset, values, snapshot.partition)

    @cached_property
    def overlap(self) -> Overlap:
        """Of the steps that Dagster has planned. The comparison times its methods one at a time."""
        planned = {key.partition(".")[0] for key in self.dagster_run.step_keys_to_execute or ()}
        ours = [s for s in steps_of(*JOB_GROUPS["main"]) if self.dataset.op_name(s) in planned]
        return Overlap(self.snapshot, ours if self.in_one_process else ())

    def build(self, step: Step, inputs: Inputs) -> Output:
        early, output = self.overlap.wait_for(step, inputs), self.snapshot.build(step, inputs)
        return early if early == output else output  # only the former knows that it is new

    def close(self) -> None:
        if "overlap" in vars(self):
            self.overlap.close()

    @property
    def backfills_assets(self) -> bool:
        """As the Lineage page does, whose runs belong to no job of ours or the user's."""
        run = self.dagster_run
        return "dagster/backfill" in run.tags and run.job_name.startswith("__ASSET_JOB")

    @property
    def came_without_partition(self) -> bool:
        """A re-execution inherits the tags, and with them a partition."""
        return self.dagster_run.tags.get(DEFAULTED_TAG) == self.dagster_run.run_id

    @property
    def record(self) -> Record:
        if self.unsent is None:
            s, run_id = self.snapshot, self.dagster_run.run_id
            self.unsent = Record.of_run(run_id, s.dataset, s.partition, s.settings)
            self.unsent.started = self.started
        return self.unsent

    def materialized(self, step: str) -> Materialized:
        return materialized(self.dataset.home, self.dataset.name, step, self.dagster_run)

    @contextmanager
    def step(self, name: str, retried: bool = False) -> Iterator[Snapshot]:
        """Around each step: a user's mistake becomes a plain Dagster failure."""
        try:
            yield self.snapshot
        except BaseException as error:
            if not retried:
                self.record.fail(name, error)
            if isinstance(error, EXPECTED):
                raise dg.Failure(redact(describe(error)), allow_retries=retried) from None
            raise

    def send(self) -> Sent | None:
        """Send what has been recorded so far. None if MLflow is away, and it has to wait."""
        record, self.unsent = self.unsent, None
        if record is None or UNTRACKED_TAG in self.dagster_run.tags:
            return None
        post(self.dataset.home, record)
        return send_records(self.dataset.home, self.instance).get(self.dagster_run.run_id)


def run_resource(dataset: Dataset, in_one_process: bool) -> dg.ResourceDefinition:
    @dg.resource(config_schema={"overrides": str})
    def run(context: dg.InitResourceContext) -> Iterator[Run]:
        assert context.instance and context.run
        if PARTITION_TAG not in context.run.tags and UNTRACKED_TAG not in context.run.tags:
            _default_to_latest(dataset, context.instance, context.run)
        overrides = json.loads(context.resource_config["overrides"])
        # A worker's death is no reason to fail the run.
        with run_lock(dataset.home, context.run.run_id) if in_one_process else nullcontext():
            ours = Run(dataset, overrides, context.instance, context.run, in_one_process)
            with closing(ours):
                yield ours
            ours.send()

    def checked(given: Values) -> Values:
        """The Launchpad gets the settings model. Dagster applies this mapping while it plans a run,
        so a value that the model refuses stops the launch, and no asset is touched."""
        return {"overrides": json.dumps(launchpad.overrides(dataset.values, given), default=str)}

    about = "A dataset's settings. What is given here holds for one run alone."
    return run.configured(checked, launchpad.config_schema(dataset.values), about)


def _default_to_latest(dataset: Dataset, instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """The UI launches checks, and the Launchpad a job, without asking for a partition."""
    dataset.add_partitions(instance, [LATEST])
    tags = {PARTITION_TAG: LATEST, DEFAULTED_TAG: run.run_id}
    instance.add_run_tags(run.run_id, tags)
    run.tags.update(tags)  # type: ignore[attr-defined]
