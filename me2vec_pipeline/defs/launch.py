"""Running a job in this process, on the same instance and assets as the UI."""

from dataclasses import dataclass
from functools import cached_property
from uuid import uuid4

import dagster as dg
from sqlalchemy.exc import OperationalError

from me2vec_pipeline.defs.factory import build_definitions
from me2vec_pipeline.defs.instance import open_instance, sign_of_life, tidy_up
from me2vec_pipeline.defs.resource import Dataset
from me2vec_pipeline.errors import UserError

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Launcher:
    dataset: Dataset

    @cached_property
    def _definitions(self) -> dg.Definitions:
        return build_definitions([self.dataset])

    def run(self, job: str, partition: str | None) -> dict[str, str]:
        """Returns the finished run's tags. A failed run raises its cause."""
        definition = self._definitions.resolve_job_def(self.dataset.job_name(job))
        home, run_id = self.dataset.home, str(uuid4())
        try:
            with open_instance(home) as instance:
                tidy_up(home, instance)
                self.dataset.add_partitions(instance, [partition] if partition else [])
                with sign_of_life(home, run_id):
                    result = definition.execute_in_process(
                        _QUIET, instance, partition, raise_on_error=False, run_id=run_id
                    )
                run = instance.get_run_by_id(run_id)
        except OperationalError as error:
            raise UserError(
                f"Dagster's database could not be used: {error.orig}. Is the disk full?"
            ) from None
        if not result.success:
            raise _cause(result)
        return dict(run.tags) if run else {}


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
