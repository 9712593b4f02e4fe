"""MLflow. A run's record is first written to an outbox in the home, then sent in one go.

So a killed pipeline leaves no MLflow run open, and a server that is away loses no metric.
"""

from me2vec_pipeline.tracking.client import (
    QUIET_MLFLOW,
    connect,
    prepare_store,
    tracking_uri,
    ui_url,
)
from me2vec_pipeline.tracking.delivery import deliver, start_courier
from me2vec_pipeline.tracking.record import Record, post

__all__ = [
    "QUIET_MLFLOW",
    "Record",
    "connect",
    "deliver",
    "post",
    "prepare_store",
    "start_courier",
    "tracking_uri",
    "ui_url",
]
