"""The checks as steps. Each returns a check's summary, or those of several under `checks`."""

from functools import partial
from pathlib import Path

import pandas as pd

from me2vec_pipeline.config import Settings
from me2vec_pipeline.evaluation.links import score_links
from me2vec_pipeline.evaluation.outcomes import cross_predict, score_task
from me2vec_pipeline.evaluation.specialty import score_specialty
from me2vec_pipeline.evaluation.verdicts import Finding, attempt, summarize
from me2vec_pipeline.storage import saved_model
from me2vec_pipeline.storage.store import Output, Summary
from me2vec_pipeline.training.outputs import fitted_model, open_cohort, placed_services

_MOST_EVENTS = 20_000_000
_WITHOUT_TASKS = {
    "node_classification": "no outcome is defined (study.case_codes or labels.file)",
    "readmission": "there are no admissions",
}


def specialty(
    folder: Path,
    settings: Settings,
    cohort: Output,
    service_embeddings: Output,
    doctor_embeddings: Output,
) -> Summary:
    journeys = open_cohort(cohort).sample(_MOST_EVENTS, settings.seed)
    placed = placed_services(cohort, service_embeddings)
    referrals = saved_model.load_doctors(doctor_embeddings.folder).referral_dimensions
    score = partial(score_specialty, journeys, placed, settings.dimensions - referrals, settings)
    return summarize("specialty", [attempt("specialty", score)])


def link_prediction(folder: Path, settings: Settings, cohort: Output, **stages: Output) -> Summary:
    journeys = open_cohort(cohort).sample(_MOST_EVENTS, settings.seed)
    score = partial(score_links, journeys, settings)
    return summarize("link_prediction", [attempt("link_prediction", score)])


def outcomes(
    folder: Path, settings: Settings, cohort: Output, samples: Output, **stages: Output
) -> Summary:
    """Node classification and readmission, which share the models of their folds."""
    journeys = open_cohort(cohort).sample(2**62, settings.seed)
    table = pd.read_parquet(samples.folder / "samples.parquet")
    fitted = fitted_model(settings, cohort, **stages)
    predictions = cross_predict(journeys, journeys, table, fitted, settings)
    checks = {}
    for check, lacking in _WITHOUT_TASKS.items():
        findings = [
            attempt(task, partial(score_task, task, predictions, settings))
            for task in samples.summary["tasks"]
            if (task == "readmission") == (check == "readmission")
        ]
        checks[check] = summarize(check, findings or [Finding(check, "not applicable", lacking)])
    return {"checks": checks}
