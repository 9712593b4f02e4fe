"""Running a job in this process, on the same instance and assets as the UI."""

from dataclasses import dataclass
from functools import cached_property

import dagster as dg

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.orchestration.factory import build_definitions
from me2vec_pipeline.orchestration.instance import open_instance, tidy_up
from me2vec_pipeline.orchestration.resource import Dataset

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
        with open_instance(self.dataset.home) as instance:
            tidy_up(self.dataset.home, instance)
            self.dataset.add_partitions(instance, [partition] if partition else [])
            result = definition.execute_in_process(
                _QUIET, instance, partition, raise_on_error=False
            )
            if not result.success:
                raise _cause(result)
            run = instance.get_run_by_id(result.run_id)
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
