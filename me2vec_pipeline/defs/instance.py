"""The home's Dagster instance, shared by the command line and the UI."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dagster as dg
from filelock import FileLock, Timeout

from me2vec_pipeline.storage.home import Home, write_json
from me2vec_pipeline.storage.sqlite import set_aside_if_damaged
from me2vec_pipeline.tracking.outbox import Sent, deliver

POOL = "me2vec"
CORES_A_RUN = 4
PARTITION_TAG = "dagster/partition"
URL_TAG, REGISTERED_TAG = "mlflow/url", "mlflow/registered"
_DATABASES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")


def default_config() -> dict[str, Any]:
    runs = max(1, (os.cpu_count() or 1) // CORES_A_RUN)
    return {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        "compute_logs": {
            "module": "dagster._core.storage.noop_compute_log_manager",
            "class": "NoOpComputeLogManager",
        },
        # Pools hold back whole runs in the queue, so a killed step can never keep a slot.
        "concurrency": {
            "runs": {"max_concurrent_runs": runs},
            "pools": {"granularity": "run", "default_limit": runs},
        },
        "run_monitoring": {"enabled": True},
    }


def dagster_home(home: Home) -> Path:
    """Its dagster.yaml is written once, and is then the user's to edit."""
    folder = home.create().folder("dagster")
    if not (folder / "dagster.yaml").exists() or not (folder / "dagster.yaml").stat().st_size:
        write_json(folder / "dagster.yaml", default_config())  # JSON is YAML too
    return folder


def open_instance(home: Home) -> dg.DagsterInstance:
    folder = dagster_home(home)
    with FileLock(home.folder("locks") / "dagster"):  # its tables are created on first use
        for database in _DATABASES:
            set_aside_if_damaged(folder / database)
        return dg.DagsterInstance.from_config(str(folder))


@contextmanager
def run_lock(home: Home, run_id: str) -> Iterator[None]:
    """A file that is locked while a run's process works, and stays if that ends out of order."""
    marker = home.create().folder("running") / f"{run_id}.{time.time_ns()}"
    with FileLock(f"{marker}.lock"):
        marker.touch()
        yield
        marker.unlink()
    Path(f"{marker}.lock").unlink(missing_ok=True)


def tidy_up(home: Home, instance: dg.DagsterInstance) -> None:
    """Fail the runs whose process was killed, which frees their slots, and send waiting records."""
    for marker in home.root.glob("running/*[0-9]"):
        with suppress(Timeout):  # its process still works
            with FileLock(f"{marker}.lock").acquire(blocking=False):
                run = instance.get_run_by_id(marker.stem)
                if marker.exists() and run and not run.is_finished:
                    instance.report_run_failed(run, "Its process ended before it did.")
                marker.unlink(missing_ok=True)
            Path(f"{marker}.lock").unlink(missing_ok=True)
    send_records(home, instance)


def send_records(home: Home, instance: dg.DagsterInstance) -> dict[str, Sent]:
    """Deliver the outbox to MLflow, and link each Dagster run to its MLflow run."""
    sent = deliver(home)
    for run_id, run in sent.items():
        if instance.has_run(run_id):
            tags = {URL_TAG: run.url, REGISTERED_TAG: json.dumps(run.registered)}
            instance.add_run_tags(run_id, tags | {"mlflow/run_id": run.run_id})
    return sent
