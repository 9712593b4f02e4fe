"""Talking to MLflow's store or server."""

import os
from pathlib import Path
from typing import Any

from filelock import FileLock

from me2vec_pipeline.storage.home import Home, read_json
from me2vec_pipeline.tracking.record import Record
from me2vec_pipeline.tracking.registry import log_model

QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
_CLIENT_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
_IDENTITY = "me2vec.record"
_LONGEST_PARAM, _MOST_CURVE_POINTS = 6000, 200


def tracking_uri(home: Home) -> str:
    return (
        os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home.folder('mlflow') / 'mlflow.db'}"
    )


def run_url(home: Home, experiment_id: str, run_id: str) -> str:
    uri = tracking_uri(home)
    server = os.environ.get("ME2VEC_MLFLOW_URL") or (
        uri if uri.startswith("http") else ui_url(home, "mlflow")
    )
    # A tracking URI may carry a password.
    scheme, _, rest = server.rstrip("/").partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}/#/experiments/{experiment_id}/runs/{run_id}"


def ui_url(home: Home, server: str) -> str:
    """Where `me2vec ui` last served Dagster or MLflow."""
    ports = read_json(home.root / "ports.json") or {"dagster": 3000, "mlflow": 5000}
    return os.environ.get(f"ME2VEC_{server.upper()}_URL") or f"http://127.0.0.1:{ports[server]}"


def prepare_store(home: Home) -> None:
    """Create the store before a server and a run can both try to."""
    with FileLock(home.folder("locks") / "mlflow"):
        connect(home).search_experiments(max_results=1)


def connect(home: Home) -> Any:
    os.environ.update(QUIET_MLFLOW)
    for name, value in _CLIENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    return MlflowClient(
        tracking_uri(home), os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri(home)
    )


def send(client: Any, home: Home, record: Record, inherited_tags: dict[str, str]) -> Any:
    """Safe to repeat: a second attempt finds the first one's run and completes it."""
    from mlflow.entities import Metric, Param, RunTag

    experiment = _experiment(client, home, record.experiment)
    tags = inherited_tags | record.tags | {_IDENTITY: record.identity}
    started = int(record.started * 1000)
    found = client.search_runs(
        [experiment], f"tags.`{_IDENTITY}` = '{record.identity}'", max_results=1
    )
    run = found[0] if found else client.create_run(experiment, started, tags, record.name)
    run_id = run.info.run_id
    metrics = [Metric(name, value, started, 0) for name, value in record.metrics.items()]
    for name, values in record.curves.items():
        stride = 1 + len(values) // _MOST_CURVE_POINTS
        metrics += [
            Metric(name, values[step], started, step) for step in range(0, len(values), stride)
        ]
    params = [Param(name, str(value)[:_LONGEST_PARAM]) for name, value in record.params.items()]
    client.log_batch(
        run_id, metrics, params, [RunTag(*tag) for tag in tags.items()], synchronous=True
    )
    for name, text in record.texts.items():
        client.log_text(run_id, text, name)
    for file in filter(os.path.exists, record.files):
        client.log_artifact(run_id, file)
    if record.model and Path(record.model).exists():
        log_model(client, run, record, Path(record.model))
    for child in record.children:
        send(client, home, Record(**child), tags | {"mlflow.parentRunId": run_id})
    client.set_terminated(run_id, "FAILED" if run.info.status == "FAILED" else record.status)
    return run


def _experiment(client: Any, home: Home, name: str) -> str:
    if found := client.get_experiment_by_name(name):
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        return found.experiment_id
    # Without a server to choose it, MLflow would put artifacts in the working directory.
    served = tracking_uri(home).startswith(("http", "databricks"))
    return client.create_experiment(
        name, None if served else home.folder("mlflow", "artifacts").as_uri()
    )
