"""The backtest: fit a risk model on what was known at an earlier date, and score what came after."""

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from me2vec_pipeline.cohorts.splits import LATER_SHARE, folds_by_person, later_period, split_in_time
from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.cohorts.task import Task
from me2vec_pipeline.cohorts.tasks import read_tasks
from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.evaluation.assessment import assess
from me2vec_pipeline.evaluation.baselines.count_rival import CountRival
from me2vec_pipeline.evaluation.samples import shuffled
from me2vec_pipeline.evaluation.verdicts import Finding, attempt, summarize
from me2vec_pipeline.numerics.threads import side_by_side
from me2vec_pipeline.prediction import sampling
from me2vec_pipeline.prediction.calibration import within_class
from me2vec_pipeline.prediction.listing import score_windows
from me2vec_pipeline.prediction.predictor import Scorer, TaskModel, has_cases, require_cases
from me2vec_pipeline.source_types import SOURCES
from me2vec_pipeline.storage.saved_model import load_model
from me2vec_pipeline.storage.store import Output, Summary
from me2vec_pipeline.training.outputs import open_cohort

_FOLDS = 3
_FITS = 3  # ours, ours without vectors and the rival, which share a task's training samples
_ENOUGH_CASES = 300  # to score, above which the other folds are not fitted
Trial = tuple[pd.DataFrame, pd.DataFrame]  # the samples to learn from, and those to score


def backtest(
    folder: Path, settings: Settings, cohort: Output, samples: Output, sample_model: Output
) -> Summary:
    stored, tasks = open_cohort(cohort), read_tasks(samples.folder)
    embedding = load_model(sample_model.folder / "model")
    placed = embedding.place(stored)
    most, has_dates = settings.risk.samples_each(len(tasks)), SOURCES[stored.source].has_dates

    def test(task: Task) -> Finding:
        trials, day, lost = _trials(task, samples.folder, settings, has_dates)
        parts = [_score(task, trial, stored, embedding, placed, most, settings) for trial in trials]
        finding = assess(task.name, pd.concat(parts, ignore_index=True), settings, lost)
        finding.details.update(trained_as_of=day and str(day), risk_of=task.outcome)
        if day and not has_dates:
            finding.details["design"] = (
                f"The model learned from the years before {day.year}, and was scored on the others."
            )
        return finding

    return summarize("backtest", side_by_side(lambda t: attempt(t.name, partial(test, t)), tasks))


def _trials(
    task: Task, folder: Path, settings: Settings, has_dates: bool
) -> tuple[list[Trial], date | None, int]:
    """One trial across time, with its date, or else several across people. Also how many of those
    who would have been scored were lost to follow-up."""
    least, least_scored = settings.risk.min_cases, settings.evaluation.min_class_size
    samples, others = (sampling.stored_samples(folder, task, n) for n in ("samples", "passed_over"))
    require_cases(samples, least)
    lost, of_a_list = others.prediction_time[others.is_lost], task.backtest_date
    # Without a calendar, a later day of one year is only a later day of the hospital stay.
    unit = "D" if has_dates else "Y"
    if start := pd.Timestamp(of_a_list) if of_a_list else later_period(samples, unit):
        earlier, later = (samples[s] for s in split_in_time(samples, start, task.settled_days))
        lost_later = int((lost >= start).sum())
        if of_a_list:  # the whole list of that date, of which the samples are a draw
            later = pd.concat([later, others[~others.is_lost]], ignore_index=True)
            later = later.assign(weight=1 / later.followed)
        has_history = of_a_list or len(earlier) >= LATER_SHARE * len(samples)
        if has_history and has_cases(earlier, least) and has_cases(later, least_scored):
            return [(earlier, later)], start.date(), lost_later
        if of_a_list and has_cases(later, max(least, least_scored)):
            return _across_people(later, settings.seed), None, lost_later
    require_cases(samples, least_scored)
    return _across_people(samples, settings.seed), None, len(lost)


def _across_people(samples: pd.DataFrame, seed: int) -> list[Trial]:
    labels, person = samples.label.to_numpy(int), pd.factorize(samples.person_id)[0]
    folds = folds_by_person(labels, person, _FOLDS, seed)
    folds = folds[: int(np.ceil(_FOLDS * _ENOUGH_CASES / np.bincount(labels).min()))]
    return [(samples.iloc[taught], samples.iloc[held]) for taught, held in folds]


def _score(
    task: Task,
    trial: Trial,
    cohort: StoredCohort,
    embedding: Model,
    placed: PlacedServices,
    most: int,
    settings: Settings,
) -> pd.DataFrame:
    """The scored samples, with our `risk` and the scores that it is set beside."""
    seed = settings.seed
    taught = sampling.for_training(task, cohort, trial[0], max(most // _FITS, 1000), seed)
    asked = sampling.bounded(cohort, trial[1], most, seed)
    if settings.evaluation.shuffle_labels:
        taught, asked = shuffled(taught, seed), shuffled(asked, seed + 1)
    both = pd.concat([taught, asked], ignore_index=True)
    windows = sampling.windows_of(cohort, both)
    train, test = np.split(both.index.to_numpy(), [len(taught)])
    known, later = windows.take(train), windows.take(test)

    def ours(with_vectors: bool) -> np.ndarray:
        model = TaskModel.fit(task, embedding, known, taught, seed, with_vectors)
        scorer = Scorer(model, embedding, cohort.services, placed, asked.columns)
        return score_windows(scorer, later, asked, None).rows.risk.to_numpy()

    def rival() -> np.ndarray:
        labels, weights = taught.label.to_numpy(int), taught.weight.to_numpy()
        counts = CountRival.of(windows, both.prediction_time, both.age_years, both.sex)
        return counts.log_odds(train, labels, test, seed, within_class(labels, weights))

    jobs: list[Callable[[], np.ndarray]] = [rival, partial(ours, True), partial(ours, False)]
    baseline, risk, without_vectors = side_by_side(lambda job: job(), jobs)
    return asked.assign(baseline=baseline, risk=risk, without_vectors=without_vectors)
