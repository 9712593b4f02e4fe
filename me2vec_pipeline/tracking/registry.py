"""The saved model as an MLflow pyfunc, and its registered versions."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

from me2vec_pipeline.tracking.record import Record

# The last one is what later runs search for, so it is set once the others are.
_MODEL_TAGS = ("me2vec.model_uri", "me2vec.model_run", "me2vec.registered_as", "me2vec.model")


def log_model(client: Any, run: Any, record: Record, folder: Path) -> None:
    """Log a saved model as a pyfunc and register it, each unless that was done for this very model."""
    key, name, run_id = folder.parent.name, record.experiment.replace("/", "-"), run.info.run_id
    earlier = client.search_runs(
        [run.info.experiment_id], f"tags.`me2vec.model` = '{key}'", max_results=1
    )
    tags = {
        tag: value
        for found in earlier
        for tag, value in found.data.tags.items()
        if tag in _MODEL_TAGS
    }
    if not tags:
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
            save_pyfunc(folder, Path(scratch, "model"))
            client.log_artifacts(run_id, str(Path(scratch, "model")), "model")
        tags = {
            "me2vec.model_uri": f"{run.info.artifact_uri}/model",
            "me2vec.model_run": run_id,
            "me2vec.model": key,
        }
    if record.register and "me2vec.registered_as" not in tags:
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        version = client.create_model_version(
            name, tags["me2vec.model_uri"], tags["me2vec.model_run"]
        )
        tags["me2vec.registered_as"] = f"models:/{name}/{version.version}"
    for tag in _MODEL_TAGS:
        if tag in tags:
            client.set_tag(run_id, tag, tags[tag])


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
