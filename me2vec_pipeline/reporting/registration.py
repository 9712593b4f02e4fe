"""Which of a result's models belong in MLflow's registry, and under which names."""

from collections.abc import Mapping
from typing import Any

from me2vec_pipeline.reporting.scores import BACKTEST, DRIFT, Checks, Score, scores
from me2vec_pipeline.reporting.wording import listing
from me2vec_pipeline.storage.results import Result


def risk_tasks(result: Result) -> list[str]:
    return result.summary("risk_models")["tasks"] if result.has("risk_models") else []


def model_name(dataset: str, task: str | None) -> str:
    return f"me2vec-{dataset}-risk-{task}" if task else f"me2vec-{dataset}"


def judges(checks: Checks, task: str | None) -> list[Score]:
    """A risk model answers to its task's backtest, and the embedding to the checks of vectors."""
    if task:
        return [s for s in scores(checks) if s.check == BACKTEST and s.task == task]
    return [s for s in scores(checks) if s.check not in (BACKTEST, *DRIFT)]


def why_not_registered(checks: Checks, settings: Mapping[str, Any], task: str | None) -> str:
    """Empty if nothing speaks against it."""
    if settings["evaluation"]["shuffle_labels"]:
        return "this run is a negative control, with shuffled labels"
    if not (found := judges(checks, task)):
        return "its checks were not run"
    if warned := [score.name for score in found if score.status == "warning"]:
        return f"{listing(warned)} warned"
    if not any(score.status == "passed" for score in found):
        return "no check could score it"
    return ""
