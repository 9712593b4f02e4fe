"""Which samples a task's risk model learns from, and their windows."""

from pathlib import Path

import numpy as np
import pandas as pd

from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.cohorts.task import Task
from me2vec_pipeline.embedding.journeys import Journeys

_HALF_LIFE_DAYS, _LEAST_RECENCY = 182, 0.1
_CONTROLS_A_CASE, _ALWAYS_USEFUL = 30, 8_000
_MOST_EVENTS = 10_000_000  # in all of a task's windows, which are in memory together


def stored_samples(folder: Path, task: Task, table: str = "samples") -> pd.DataFrame:
    return pd.read_parquet(folder / f"{table}.parquet", filters=[("task", "==", task.name)])


def thin(samples: pd.DataFrame, most: int, seed: int) -> pd.DataFrame:
    """At most `most` samples, weighted to stand for all. The rarer class keeps up to half of them."""
    if len(samples) <= most:
        return samples
    rng, weights = np.random.default_rng(seed), np.zeros(len(samples))
    rare, common = sorted((np.flatnonzero(samples.label == label) for label in (1, 0)), key=len)
    of_rare = min(len(rare), most // 2)
    for rows, size in ((rare, of_rare), (common, most - of_rare)):
        weights[rng.choice(rows, size, replace=False)] = len(rows) / max(size, 1)
    return samples.assign(weight=samples.weight * weights)[weights > 0]


def bounded(cohort: StoredCohort, samples: pd.DataFrame, most: int, seed: int) -> pd.DataFrame:
    """Thinned to `most` samples, or further where the histories are very long."""
    events = cohort.sizes[samples.patient].sum() / max(len(samples), 1)
    return thin(samples, min(most, max(1000, int(_MOST_EVENTS / max(events, 1)))), seed)


def for_training(
    task: Task, cohort: StoredCohort, samples: pd.DataFrame, most: int, seed: int
) -> pd.DataFrame:
    """`bounded`, and without the controls that a rare outcome's model would learn little from."""
    if task.backtest_date:  # incidence and coding drift, so later lists say more of the next one
        days_old = (samples.prediction_time.max() - samples.prediction_time).dt.days
        recency = (0.5 ** (days_old / _HALF_LIFE_DAYS)).clip(lower=_LEAST_RECENCY)
        samples = samples.assign(weight=samples.weight * recency)
    useful = max(_CONTROLS_A_CASE * int(samples.label.sum()), _ALWAYS_USEFUL)
    return bounded(cohort, samples, min(most, useful), seed)


def windows_of(cohort: StoredCohort, samples: pd.DataFrame) -> Journeys:
    """A window for each sample, in their order."""
    rows, parts = zip(*cohort.sample_windows(samples), strict=True)
    return type(parts[0]).join(parts).take(np.argsort(np.concatenate(rows)))
