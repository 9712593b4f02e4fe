"""The saved models as MLflow pyfuncs, with typed inputs and outputs."""

import warnings
from pathlib import Path
from typing import Any

from me2vec_pipeline.config.claims import CLAIMS_COLUMNS

# MLflow drops a column that is not declared, and converts one that has a type. It would refuse
# numeric ids and guess the order of day and month, so those are left for the model to read.
_ANY = "any"
_EVENT = {"patient_id": _ANY, "code": "string"}
_MORE_OF_AN_EVENT = {
    "date": _ANY,
    "time": "datetime",
    **dict.fromkeys(("service_id", "code_system", "description", "specialty"), "string"),
}
_MORE_OF_AN_EVENT |= {
    name: _ANY for name in CLAIMS_COLUMNS if name not in _EVENT | _MORE_OF_AN_EVENT
}
_OF_A_SAMPLE = dict.fromkeys(("prediction_time", "window_start", "age_years"), _ANY)


def usage(address: str, task: str | None) -> str:
    """Markdown on how to load the model and call it."""
    answer = "`prediction_time` and `risk`" if task else "`embedding`"
    return (
        "Load it where me2vec-pipeline is installed:\n\n"
        f'```\nmlflow.pyfunc.load_model("{address}").predict(events)\n```\n\n'
        "`events` has a row for each event, with `patient_id` (text or a number), `code` (text), "
        "and either `date` (a date, or its text) or `time` (a timestamp). "
        f"The answer gives each patient's {answer}."
    )


def save_pyfunc(folder: Path, scratch: Path, task: str | None) -> Path:
    """The embedding in `folder`, or one task of the risk models there. Returns the new folder."""
    from mlflow import pyfunc

    loader, optional = "me2vec_pipeline.serving", _MORE_OF_AN_EVENT
    if task:
        from me2vec_pipeline.prediction.saved import load_risk_models, save_risk_models

        models = load_risk_models(folder).only(task)
        save_risk_models(models, scratch / "risk")
        optional = optional | _OF_A_SAMPLE | dict.fromkeys(models.tasks[task].columns, _ANY)
        folder, loader = scratch / "risk", "me2vec_pipeline.inference.risk_serving"
    with warnings.catch_warnings(action="ignore"):
        pyfunc.save_model(
            str(scratch / "pyfunc"),
            loader_module=loader,
            data_path=str(folder),
            signature=_signature(optional, bool(task)),
            # This package is on no index, so naming it here could install a stranger's.
            pip_requirements=[],
        )
    return scratch / "pyfunc"


def _signature(optional: dict[str, str], of_risk: bool) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType, Array

    inputs: list[Any] = [
        ColSpec(AnyType() if kind == _ANY else kind, name, required=name in _EVENT)
        for name, kind in (_EVENT | optional).items()
    ]
    outputs: list[Any] = [ColSpec("string", "patient_id")]
    if not of_risk:
        outputs.append(ColSpec(Array("float"), "embedding", required=False))
        return ModelSignature(Schema(inputs), Schema(outputs))
    outputs += [ColSpec("datetime", "prediction_time"), ColSpec("double", "risk")]
    params = [ParamSpec("reasons", "long", 0), ParamSpec("prediction_time", "string", "")]
    return ModelSignature(Schema(inputs), Schema(outputs), ParamSchema(params))
