"""The saved models as MLflow pyfuncs, with typed inputs and outputs."""

import warnings
from pathlib import Path
from typing import Any

_EVENT = {"patient_id": "string", "code": "string"}
_MORE_OF_AN_EVENT = {
    "date": "datetime",
    "time": "datetime",
    "service_id": "string",
    "code_system": "string",
    "description": "string",
    "doctor_id": "string",
    "specialty": "string",
    "value": "double",
}
_FOR_A_RISK = {
    "prediction_time": "datetime",
    "birth_date": "datetime",
    "birth_year": "long",
    "sex": "string",
}


def usage(address: str, task: str | None) -> str:
    """Markdown on how to load the model and call it."""
    answer = "`prediction_time` and `risk`" if task else "`embedding`"
    return (
        "Load it where me2vec-pipeline is installed:\n\n"
        f'```\nmlflow.pyfunc.load_model("{address}").predict(events)\n```\n\n'
        "`events` has a row for each event, with `patient_id`, `code`, and `date` or `time`. "
        f"The answer gives each patient's {answer}."
    )


def save_pyfunc(folder: Path, scratch: Path, task: str | None) -> Path:
    """The embedding in `folder`, or one task of the risk models there. Returns the new folder."""
    from mlflow import pyfunc

    loader = "me2vec_pipeline.serving"
    if task:
        from me2vec_pipeline.prediction.saved import copy_task

        copy_task(folder, task, scratch / "risk")
        folder, loader = scratch / "risk", "me2vec_pipeline.inference.risk_serving"
    with warnings.catch_warnings(action="ignore"):
        pyfunc.save_model(
            str(scratch / "pyfunc"),
            loader_module=loader,
            data_path=str(folder),
            signature=_signature(task),
            # This package is on no index, so naming it here could install a stranger's.
            pip_requirements=[],
        )
    return scratch / "pyfunc"


def _signature(task: str | None) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import Array

    optional = _MORE_OF_AN_EVENT | (_FOR_A_RISK if task else {})
    inputs: list[Any] = [ColSpec(kind, name) for name, kind in _EVENT.items()]
    inputs += [ColSpec(kind, name, required=False) for name, kind in optional.items()]
    outputs: list[Any] = [ColSpec("string", "patient_id")]
    if task:
        outputs += [ColSpec("datetime", "prediction_time"), ColSpec("double", "risk")]
    else:
        outputs.append(ColSpec(Array("float"), "embedding", required=False))
    signature = ModelSignature(Schema(inputs), Schema(outputs))
    # This is how an MLmodel file says that the model checks its own input. MLflow's check would
    # refuse numeric ids, guess the order of day and month, and quote patients' rows in its errors.
    signature._is_signature_from_type_hint = True
    return signature
