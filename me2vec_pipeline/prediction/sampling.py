"""Which samples a task's risk model learns from, and their windows."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from me2vec_pipeline.cohorts import at_risk, study
from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.storage import sql

_MOST_INDEX_DATES = 5
_HALF_LIFE_DAYS, _LEAST_RECENCY = 182, 0.1
_LEAST_HISTORY_DAYS = 90
_CONTROLS_A_CASE, _ALWAYS_USEFUL = 30, 8_000
_STRAY_SHARE = 0.01
_MOST_EVENTS = 10_000_000  # in all of a task's windows, which are in memory together


def is_study(task: str, settings: Settings) -> bool:
    return task == settings.study.name and bool(settings.study.case_codes)


def stored_samples(folder: Path, task: str) -> pd.DataFrame:
    return pd.read_parquet(folder / "samples.parquet", filters=[("task", "==", task)])


def first_day(cohort: StoredCohort) -> date:
    """When the records begin in earnest, whatever a few late-paid old claims say."""
    start = np.quantile(cohort.shard(0).time, _STRAY_SHARE, method="lower")
    return np.datetime64(int(start), "us").item().date()


def study_samples(db: sql.Database, settings: Settings, first: date, most: int) -> pd.DataFrame:
    """Whom the list would have held on earlier dates. Matched cases and controls are another
    population, seen across a gap, and a model of them would misjudge everyone else."""
    dates = index_dates(db, settings, first)
    samples = at_risk.cohort_samples(db, settings, dates, most // len(dates))
    # Incidence and coding drift, so later dates say more about the year to come.
    days_old = (pd.Timestamp(max(dates)) - samples.prediction_time).dt.days
    recency = (0.5 ** (days_old / _HALF_LIFE_DAYS)).clip(lower=_LEAST_RECENCY)
    return samples.assign(weight=samples.weight * recency)


def index_dates(db: sql.Database, settings: Settings, first: date) -> list[date]:
    """The last day with complete follow-up, and days half a horizon apart before it for as long as
    the records, which begin on `first`, hold a whole look-back."""
    design, last = settings.study, study.last_index_date(db, settings)
    if chosen := [day for day in design.index_dates if day <= last]:
        return chosen
    if (last - first).days < min(_LEAST_HISTORY_DAYS, design.lookback_days):
        raise NotEnoughData(
            f"the records are too short for some history and then {design.horizon_days} days of "
            "follow-up (study.horizon_days)"
        )
    step = timedelta(max(design.horizon_days // 2, 30))
    earlier = (last - k * step for k in range(1, _MOST_INDEX_DATES))
    return [last, *(day for day in earlier if (day - first).days >= 0.9 * design.lookback_days)]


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


def for_training(cohort: StoredCohort, samples: pd.DataFrame, most: int, seed: int) -> pd.DataFrame:
    """`bounded`, and without the controls that a rare outcome's model would learn little from."""
    useful = max(_CONTROLS_A_CASE * int(samples.label.sum()), _ALWAYS_USEFUL)
    return bounded(cohort, samples, min(most, useful), seed)


def windows_of(cohort: StoredCohort, samples: pd.DataFrame) -> Journeys:
    """A window for each sample, in their order."""
    rows, parts = zip(*cohort.sample_windows(samples), strict=True)
    return type(parts[0]).join(parts).take(np.argsort(np.concatenate(rows)))


def samples_each(settings: Settings, tasks: int) -> int:
    return max(settings.risk.max_samples // max(tasks, 1), 1000)
