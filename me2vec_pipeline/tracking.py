"""MLflow. A run's record is first written to an outbox in the home, then sent in one go.

So a killed pipeline leaves no MLflow run open, and a server that is away loses no metric.
"""

import logging
import os
import tempfile
import time
import uuid
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from me2vec_pipeline.data.home import Home, read_json, write_json

log = logging.getLogger(__name__)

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


@dataclass
class Record:
    """One MLflow run. Records of one `identity` add to the same run. Aggregates only."""

    identity: str
    experiment: str
    name: str
    started: float = field(default_factory=time.time)
    status: str = "FINISHED"
    params: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # artifact name -> content
    files: list[str] = field(default_factory=list)
    model: str | None = None  # a saved model's folder
    register: bool = False
    children: list[dict[str, Any]] = field(default_factory=list)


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


def post(home: Home, record: Record) -> None:
    write_json(
        home.folder("outbox") / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.json", asdict(record)
    )


def deliver(home: Home) -> dict[str, dict[str, Any]]:
    """Send the outbox. Returns, for each record sent, its identity -> run id, URL and tags."""
    sent: dict[str, dict[str, Any]] = {}
    if not any(home.root.glob("outbox/*.json")):
        return sent
    # The lock also keeps two processes from creating the SQLite store at once, which crashes.
    with FileLock(home.folder("locks") / "mlflow"):
        for path in sorted(home.root.glob("outbox/*.json")):
            record = Record(**read_json(path))
            try:
                run = _send(connect(home), home, record, {})
            except Exception as error:  # MLflow passes on whatever its store or transport raises
                log.warning(
                    "MLflow did not take the run (%s). It waits in the home for the next run.",
                    type(error).__name__,
                )
                continue
            url = run_url(home, run.info.experiment_id, run.info.run_id)
            sent[record.identity] = {"run_id": run.info.run_id, "url": url, "tags": record.tags}
            path.unlink()
    return sent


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


def _send(client: Any, home: Home, record: Record, inherited_tags: dict[str, str]) -> Any:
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
        _log_model(client, run, record, Path(record.model))
    for child in record.children:
        _send(client, home, Record(**child), tags | {"mlflow.parentRunId": run_id})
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


def _log_model(client: Any, run: Any, record: Record, folder: Path) -> None:
    """Log a saved model as a pyfunc, and register it unless this very model already is."""
    key, name = folder.parent.name, record.experiment.replace("/", "-")
    versions = client.search_model_versions(f"name = '{name}' AND tags.`me2vec.model` = '{key}'")
    if versions:
        client.set_tag(
            run.info.run_id, "me2vec.registered_as", f"models:/{name}/{versions[0].version}"
        )
        return
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        save_pyfunc(folder, Path(scratch, "model"))
        client.log_artifacts(run.info.run_id, str(Path(scratch, "model")), "model")
    if record.register:
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        source = f"{run.info.artifact_uri}/model"
        version = client.create_model_version(name, source, run.info.run_id, {"me2vec.model": key})
        client.set_tag(run.info.run_id, "me2vec.registered_as", f"models:/{name}/{version.version}")


def save_pyfunc(folder: Path, out: Path) -> None:
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import AnyType, Array

    optional = ("code_system", "description", "doctor_id", "specialty")
    inputs: list[Any] = [ColSpec(AnyType(), name) for name in ("patient_id", "date", "code")]
    inputs += [ColSpec(AnyType(), name, required=False) for name in optional]
    outputs: list[Any] = [
        ColSpec("string", "patient_id"),
        ColSpec(Array("float"), "embedding", required=False),
    ]
    pyfunc.save_model(
        str(out),
        loader_module="me2vec_pipeline.serving",
        data_path=str(folder),
        signature=ModelSignature(Schema(inputs), Schema(outputs)),
        # This package is on no index, so naming it here could install a stranger's.
        pip_requirements=[],
    )
