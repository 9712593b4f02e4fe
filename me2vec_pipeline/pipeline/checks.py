"""The evaluation checks of a snapshot, kept in the store like any other step."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from me2vec_pipeline.evaluation.verdicts import Finding, attempt, summarize
from me2vec_pipeline.pipeline.snapshot import Snapshot
from me2vec_pipeline.storage.store import Output, code_version

CHECKS = ("specialty", "node_classification", "link_prediction", "readmission")
MOVED_COSINE = 0.5
_NAMED = 5


def run_check(snapshot: Snapshot, name: str) -> Output:
    return snapshot.step(
        name, _inputs(snapshot, name), lambda _: summarize(name, _FINDINGS[name](snapshot))
    )


def finished_checks(snapshot: Snapshot) -> dict[str, Output]:
    """Those already made for exactly this data and these settings."""
    found = {
        name: snapshot.store.open(snapshot.key(name, _inputs(snapshot, name))) for name in CHECKS
    }
    return {name: output for name, output in found.items() if output}


def _inputs(snapshot: Snapshot, name: str) -> list[Any]:
    judged = snapshot.doctors if name == "specialty" else snapshot.patients
    inputs = [judged.key, snapshot.chosen("evaluation"), code_version("evaluation")]
    if name not in ("specialty", "link_prediction"):
        inputs += [snapshot.samples.summary["content"], snapshot.samples.summary["tasks"]]
    return inputs


def predictions(snapshot: Snapshot) -> Output:
    """Every task's out-of-fold risks. The tasks share the refitted models."""

    def build(folder: Path) -> dict[str, Any]:
        from me2vec_pipeline.evaluation.outcomes import cross_predict

        s = snapshot
        cross_predict(s.journeys, s.training, s.sample_table, s.fitted, s.settings).to_parquet(
            folder / "predictions.parquet"
        )
        return {}

    return snapshot.step("predictions", _inputs(snapshot, "predictions"), build)


def _outcomes(snapshot: Snapshot, check: str, lacking: str) -> list[Finding]:
    import pandas as pd

    from me2vec_pipeline.evaluation.outcomes import score_task

    def score(task: str) -> Finding:
        scored = pd.read_parquet(predictions(snapshot).folder / "predictions.parquet")
        return score_task(task, scored, snapshot.settings)

    tasks = [
        t
        for t in snapshot.samples.summary["tasks"]
        if (t == "readmission") == (check == "readmission")
    ]
    return [attempt(task, partial(score, task)) for task in tasks] or [
        Finding(check, "not applicable", lacking)
    ]


def _specialty(snapshot: Snapshot) -> list[Finding]:
    from me2vec_pipeline.evaluation.specialty import score_specialty
    from me2vec_pipeline.storage import saved_model

    placed = saved_model.load_services(snapshot.services.folder).place(snapshot.journeys.services)
    outputs = (
        snapshot.settings.dimensions
        - saved_model.load_doctors(snapshot.doctors.folder).referral_dimensions
    )
    return [
        attempt(
            "specialty",
            lambda: score_specialty(snapshot.training, placed, outputs, snapshot.settings),
        )
    ]


def _links(snapshot: Snapshot) -> list[Finding]:
    from me2vec_pipeline.evaluation.links import score_links

    return [attempt("link_prediction", lambda: score_links(snapshot.training, snapshot.settings))]


_FINDINGS: dict[str, Callable[[Snapshot], list[Finding]]] = {
    "specialty": _specialty,
    "node_classification": partial(
        _outcomes,
        check="node_classification",
        lacking="no outcome is defined (study.case_codes or labels.file)",
    ),
    "link_prediction": _links,
    "readmission": partial(_outcomes, check="readmission", lacking="there are no admissions"),
}


def drift(snapshot: Snapshot) -> dict[str, Any]:
    """Which services lie elsewhere than in the anchor snapshot, even after the rotation."""
    aligned = snapshot.alignment.summary
    if aligned["anchor"] is None:
        finding = Finding("drift", "not applicable", "there is no earlier anchor snapshot")
    elif aligned["median_cosine"] is None:
        finding = Finding("drift", "too little data", "no common service is shared with the anchor")
    else:
        moved = [f"{m['service']} (cosine {m['cosine']:.2f})" for m in aligned["moved"][:_NAMED]]
        finding = Finding(
            "drift",
            "passed" if aligned["median_cosine"] >= MOVED_COSINE else "warning",
            f"moved most since {aligned['anchor']}: {'; '.join(moved)}",
            metrics={"median_cosine": aligned["median_cosine"]},
        )
    return summarize("drift", [finding])
