"""Reaching MLflow: the SQLite store in the home, or the server that the environment names."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock

from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.sqlite import set_aside_if_damaged

QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
# Neither is used here. The job runner starts several processes, and the gateway calls other hosts.
SERVER_ENVIRONMENT = QUIET_MLFLOW | {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}
_CLIENT_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
# Where MLflow's tables hold the absolute address of an artifact.
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("tags", "value"),
)


def _database(home: Home) -> Path:
    return home.folder("mlflow") / "mlflow.db"


def tracking_uri(home: Home) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{_database(home)}"


def is_served(home: Home) -> bool:
    return tracking_uri(home).startswith(("http", "databricks"))


def artifact_folder(home: Home) -> Path:
    return home.folder("mlflow", "artifacts")


def store_lock(home: Home) -> FileLock:
    """Two processes that create the SQLite store at once both crash."""
    return FileLock(home.folder("locks") / "mlflow")


def connect(home: Home) -> Any:
    os.environ.update(QUIET_MLFLOW)
    for name, value in _CLIENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    uri = tracking_uri(home)
    if in_the_home := uri == f"sqlite:///{_database(home)}":
        set_aside_if_damaged(_database(home))
    client = MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)
    if in_the_home:
        _follow_the_home(home)
    return client


def make_ready(home: Home) -> None:
    """Import MLflow and create the home's store, which takes seconds the first time."""
    with store_lock(home):
        connect(home)


def server_command(home: Home, host: str, port: int) -> list[str]:
    """The arguments to `python -m` that serve the home's store, which is made ready first."""
    make_ready(home)
    return [
        *("mlflow", "server", "--app-name", "me2vec", "--workers", "1"),
        *("--backend-store-uri", tracking_uri(home)),
        *("--artifacts-destination", str(artifact_folder(home))),
        *("--host", host, "--port", str(port)),
    ]


def _follow_the_home(home: Home) -> None:
    """Point a moved or copied store at its own artifacts. MLflow has no call for this."""
    here = artifact_folder(home).as_uri()
    with closing(sqlite3.connect(_database(home), timeout=60)) as db, db:
        elsewhere = db.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            "WHERE artifact_location LIKE 'file:%/mlflow/artifacts' AND artifact_location != ?",
            [here],
        )
        for (there,) in elsewhere.fetchall():
            for table, column in _LOCATIONS:
                db.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:there) + 1) "
                    f"WHERE instr({column}, :there) = 1",
                    {"here": here, "there": there},
                )
