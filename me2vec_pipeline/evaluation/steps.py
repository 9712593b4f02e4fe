"""The checks as steps. Each returns a check's summary, or those of several under `checks`."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from me2vec_pipeline.config import Settings
from me2vec_pipeline.evaluation.held_out import score_patient_vectors, score_service_vectors
from me2vec_pipeline.evaluation.links import events_for_links, score_links
from me2vec_pipeline.evaluation.outcomes import Predictions, Task, cross_predict, score_task
from me2vec_pipeline.evaluation.refitting import MOST_EVENTS
from me2vec_pipeline.evaluation.samples import bounded_samples, scorable
from me2vec_pipeline.evaluation.specialty import score_specialty
from me2vec_pipeline.evaluation.verdicts import Finding, attempt, summarize
from me2vec_pipeline.numerics.threads import side_by_side
from me2vec_pipeline.prediction.predictor import require_cases
from me2vec_pipeline.prediction.sampling import windows_of
from me2vec_pipeline.storage import saved_model
from me2vec_pipeline.storage.store import Output, Summary
from me2vec_pipeline.training.outputs import fitted_model, open_cohort, placed_services

_HELD_OUT_EVENTS = 200_000  # ample to tell sound vectors from broken ones
_WITHOUT_TASKS = {
    "node_classification": "no outcome is defined (study.case_codes or labels.file)",
    "readmission": "there are no admissions",
}


def service_vectors(folder: Path, settings: Settings, cohort: Output, **stages: Output) -> Summary:
    journeys = open_cohort(cohort).sample(_HELD_OUT_EVENTS, settings.seed)
    score = partial(score_service_vectors, journeys, settings)
    return summarize("service_vectors", [attempt("service_vectors", score)])


def specialty(
    folder: Path,
    settings: Settings,
    cohort: Output,
    service_embeddings: Output,
    doctor_embeddings: Output,
) -> Summary:
    placed = placed_services(cohort, service_embeddings)
    referrals = saved_model.load_doctors(doctor_embeddings.folder).referral_dimensions
    score = partial(
        score_specialty, open_cohort(cohort), placed, settings.dimensions - referrals, settings
    )
    return summarize("specialty", [attempt("specialty", score)])


def held_out(folder: Path, settings: Settings, cohort: Output, **stages: Output) -> Summary:
    """Held-out services and held-out doctors. Each needs a refit, and gets a core."""
    stored = open_cohort(cohort)
    many = stored.sample(events_for_links(len(stored.doctors)), settings.seed)
    few = many.sample(_HELD_OUT_EVENTS, settings.seed)
    fitted = fitted_model(settings, cohort, **stages)
    scores = {
        "patient_vectors": partial(score_patient_vectors, few, fitted, settings),
        "link_prediction": partial(score_links, many, settings),
    }
    findings = side_by_side(lambda check: attempt(check, scores[check]), scores)
    return {"checks": {finding.task: summarize(finding.task, [finding]) for finding in findings}}


def outcomes(
    folder: Path, settings: Settings, cohort: Output, samples: Output, **stages: Output
) -> Summary:
    """Node classification and readmission, which share one refitted model."""
    stored, table = open_cohort(cohort), pd.read_parquet(samples.folder / "samples.parquet")
    chosen = scorable(bounded_samples(stored, table, settings), settings)

    @cache
    def predictions() -> dict[str, Predictions]:
        windows = windows_of(stored, chosen)
        tasks = {
            str(name): Task.of(chosen.iloc[rows], windows.take(np.asarray(rows)), settings)
            for name, rows in chosen.groupby("task").indices.items()
        }
        training = stored.sample(MOST_EVENTS, settings.seed)
        fitted = fitted_model(settings, cohort, **stages)
        return cross_predict(tasks, training, table, fitted, settings)

    def score(task: str) -> Finding:
        require_cases(chosen[chosen.task == task], settings.evaluation.min_class_size)
        return score_task(task, predictions()[task], settings)

    checks = {}
    for check, lacking in _WITHOUT_TASKS.items():
        findings = [
            attempt(task, partial(score, task))
            for task in samples.summary["tasks"]
            if (task == "readmission") == (check == "readmission")
        ]
        checks[check] = summarize(check, findings or [Finding(check, "not applicable", lacking)])
    return {"checks": checks}
