"""MLflow. A run's record is first written to an outbox in the home, then sent in one go.

So a killed pipeline leaves no MLflow run open, and a server that is away loses no metric.
"""

from me2vec_pipeline.tracking.client import (
    QUIET_MLFLOW,
    SERVER_ENVIRONMENT,
    connect,
    prepare_store,
    server_command,
    tracking_uri,
)
from me2vec_pipeline.tracking.links import experiments_url, ui_url
from me2vec_pipeline.tracking.outbox import Sent, deliver, post
from me2vec_pipeline.tracking.record import Record

__all__ = [
    "QUIET_MLFLOW",
    "SERVER_ENVIRONMENT",
    "Record",
    "Sent",
    "connect",
    "deliver",
    "experiments_url",
    "post",
    "prepare_store",
    "server_command",
    "tracking_uri",
    "ui_url",
]
