"""The backtest: fit a risk model on what was known at an earlier date, and score what came after."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from me2vec_pipeline.cohorts import at_risk, follow_up
from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.cohorts.tasks import Task, tasks_of
from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.journeys import Journeys, microseconds
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.evaluation import list_metrics
from me2vec_pipeline.evaluation.baselines.count_rival import CountRival
from me2vec_pipeline.evaluation.metrics import Metric, bootstrap, intervals, ranking
from me2vec_pipeline.evaluation.verdicts import Finding, judge, summarize
from me2vec_pipeline.numerics.threads import side_by_side
from me2vec_pipeline.prediction import sampling
from me2vec_pipeline.prediction.attributes import further_columns
from me2vec_pipeline.prediction.calibration import within_class
from me2vec_pipeline.prediction.linear import folds_by_person
from me2vec_pipeline.prediction.predictor import Predictor, require_cases
from me2vec_pipeline.prediction.steps import open_snapshot
from me2vec_pipeline.small_cells import MIN_SHOWN_COUNT
from me2vec_pipeline.storage.saved_model import load_model
from me2vec_pipeline.storage.store import Output, Summary
from me2vec_pipeline.training.outputs import open_cohort

_LATER_SHARE = 0.3
_FOLDS = 3
_FITS = 3  # ours, ours without vectors and the rival, which share a task's training samples
_ENOUGH_CASES = 300  # to score, above which the other folds are not fitted
_EVENTS_TO_REFIT = 1_000_000
_WORST_MISCOUNT = 1.5  # of expected against observed cases, beyond chance


@dataclass(frozen=True)
class Trial:
    """One task's backtest. Each split is the samples to learn from, and the samples to score."""

    task: Task
    splits: list[tuple[pd.DataFrame, pd.DataFrame]]
    trained_as_of: date | None  # None where people are held out instead
    embedding_until: date | None = None  # None where the samples' own model saw nothing too late


def backtest(
    folder: Path,
    settings: Settings,
    records: Output,
    cohort: Output,
    samples: Output,
    sample_model: Output,
    **_: Output,
) -> Summary:
    stored = open_cohort(cohort)
    snapshot = partial(open_snapshot, folder, settings, records, cohort)
    with snapshot() as db:
        tasks, run_out = tasks_of(db, settings), follow_up.run_out_days(db, settings)
    most = sampling.samples_each(settings, len(tasks))
    embedding = load_model(sample_model.folder / "model")

    def test(task: Task) -> tuple[Finding, dict[str, Any]]:
        try:
            if sampling.is_study(task.name, settings):
                trial = _study_trial(task, snapshot, sampling.first_day(stored), most, settings)
            else:
                table = sampling.stored_samples(samples.folder, task.name)
                trial = _sample_trial(task, table, run_out, settings)
            scored = score_trial(trial, stored, embedding, most, settings)
        except NotEnoughData as reason:
            return Finding(task.name, "too little data", str(reason)), {}
        finding, tables = assess(task.name, scored, settings)
        day = trial.trained_as_of
        return finding, tables | {
            "design": "later period" if day else "held-out people",
            "trained_as_of": day and day.isoformat(),
            "horizon_days": task.horizon_days,
        }

    findings, details = zip(*side_by_side(test, tasks), strict=True)
    summary = summarize("backtest", list(findings))
    summary["findings"] = [f | more for f, more in zip(summary["findings"], details, strict=True)]
    return summary


def _study_trial(
    task: Task, snapshot: Callable[..., Any], first: date, most: int, settings: Settings
) -> Trial:
    """Score the list of the last date whose outcomes are known, as it would have been made then."""
    with snapshot() as db:
        day = max(sampling.index_dates(db, settings, first))
        later = at_risk.cohort_samples(db, settings, [day], most)
    try:
        with snapshot(day) as db:
            earlier = sampling.study_samples(db, settings, first, most)
        return replace(_across_time(task, earlier, later, day, settings), embedding_until=day)
    except NotEnoughData:
        return replace(_across_people(task, later, settings), embedding_until=day)


def _sample_trial(task: Task, table: pd.DataFrame, run_out: int, settings: Settings) -> Trial:
    require_cases(table, settings.risk.min_cases)
    cut = table.prediction_time.quantile(1 - _LATER_SHARE, "higher").normalize()
    later = table[table.prediction_time >= cut]
    if task.horizon_days:
        settled = cut - pd.Timedelta(days=task.horizon_days + run_out)
        earlier = table[table.prediction_time < settled]
    else:  # nobody can tell when a person's earlier outcome became known
        earlier = table[(table.prediction_time < cut) & ~table.person_id.isin(later.person_id)]
    try:
        if len(earlier) < _LATER_SHARE * len(table):
            raise NotEnoughData
        return _across_time(task, earlier, later, cut.date(), settings)
    except NotEnoughData:
        return _across_people(task, table, settings)


def _across_time(
    task: Task, earlier: pd.DataFrame, later: pd.DataFrame, day: date, settings: Settings
) -> Trial:
    require_cases(earlier, settings.risk.min_cases)
    require_cases(later, settings.evaluation.min_class_size)
    return Trial(task, [(earlier, later)], day)


def _across_people(task: Task, table: pd.DataFrame, settings: Settings) -> Trial:
    require_cases(table, max(settings.risk.min_cases, settings.evaluation.min_class_size))
    labels, person = table.label.to_numpy(int), pd.factorize(table.person_id)[0]
    folds = folds_by_person(labels, person, _FOLDS, settings.seed)
    folds = folds[: int(np.ceil(_FOLDS * _ENOUGH_CASES / np.bincount(labels).min()))]
    return Trial(task, [(table.iloc[taught], table.iloc[held]) for taught, held in folds], None)


def score_trial(
    trial: Trial, cohort: StoredCohort, embedding: Model, most: int, settings: Settings
) -> pd.DataFrame:
    """The scored samples, with our `risk` and the scores that it is set beside."""
    if trial.embedding_until:
        people = cohort.sample(_EVENTS_TO_REFIT, settings.seed)
        end = microseconds(np.datetime64(datetime.combine(trial.embedding_until, time.max)))
        known = people.until(np.arange(len(people)), np.full(len(people), end))
        embedding = Model.fit(known.take(np.flatnonzero(known.sizes)), embedding.settings)
    parts = []
    for split in trial.splits:
        taught = sampling.for_training(cohort, split[0], max(most // _FITS, 1000), settings.seed)
        asked = sampling.bounded(cohort, split[1], most, settings.seed)
        if settings.evaluation.shuffle_labels:
            taught, asked = _shuffled(taught, settings.seed), _shuffled(asked, settings.seed + 1)
        both = pd.concat([taught, asked], ignore_index=True)
        windows = sampling.windows_of(cohort, both)
        parts.append(asked.assign(**_scores(windows, both, len(taught), embedding, settings.seed)))
    return pd.concat(parts, ignore_index=True)


def _shuffled(samples: pd.DataFrame, seed: int) -> pd.DataFrame:
    order = np.random.default_rng(seed).permutation(len(samples))
    return samples.assign(**{name: samples[name].to_numpy()[order] for name in ("label", "weight")})


def _scores(
    windows: Journeys, samples: pd.DataFrame, taught: int, embedding: Model, seed: int
) -> dict[str, np.ndarray]:
    """Of the samples after the first `taught`, from models of those."""
    train, test = np.split(np.arange(len(samples)), [taught])
    known, asked, vectors = windows.take(train), windows.take(test), embedding.embed(windows)

    def ours(table: pd.DataFrame, vectors: np.ndarray) -> np.ndarray:
        min_people = embedding.settings.min_people
        model = Predictor.fit(known, table.iloc[train], vectors[train], min_people, seed)
        placement = model.features.place(asked.services)
        inputs = model.features.transform(asked, table.iloc[test], vectors[test], placement)
        return expit(model.blend.log_odds(inputs))

    def rival() -> np.ndarray:
        labels, weights = samples.label.to_numpy(int)[train], samples.weight.to_numpy()[train]
        counts = CountRival.of(windows, samples.prediction_time, samples.age_years, samples.sex)
        return counts.log_odds(train, labels, test, seed, within_class(labels, weights))

    jobs: dict[str, Callable[[], np.ndarray]] = {
        "baseline": rival,
        "risk": partial(ours, samples, vectors),
        "without_vectors": partial(ours, samples, vectors[:, :0]),
    }
    further = [name for name in further_columns(samples) if samples[name].notna().any()]
    if further:
        jobs["without_columns"] = partial(ours, samples.drop(columns=further), vectors)
    return dict(zip(jobs, side_by_side(lambda job: job(), jobs.values()), strict=True))


def assess(task: str, scored: pd.DataFrame, settings: Settings) -> tuple[Finding, dict[str, Any]]:
    """The verdict with its metrics, and the tables behind it."""
    labels, weights = scored.label.to_numpy(int), scored.weight.to_numpy(float)

    def weighted(metric: Metric) -> Metric:
        return lambda resampled: metric(resampled * weights)

    ours, rival, plain = (
        ranking(labels, scored[column].to_numpy())
        for column in ("risk", "baseline", "without_vectors")
    )
    measures = ours | {f"baseline_{name}": metric for name, metric in rival.items()}
    measures["without_vectors_auroc"] = plain["auroc"]
    draws = bootstrap(
        {name: weighted(metric) for name, metric in measures.items()},
        scored.person_id,
        settings.evaluation.resamples,
        settings.seed,
    )
    draws |= {f"{name}_difference": draws[name] - draws[f"baseline_{name}"] for name in ours}
    draws["vectors_added_auroc"] = draws["auroc"] - draws["without_vectors_auroc"]

    expected, observed = float(weights @ scored.risk), round(weights @ labels)
    metrics = intervals(draws) | {
        "samples": round(weights.sum()),
        "calibration_slope": list_metrics.calibration_slope(scored),
        "expected_cases": expected,
    }
    if "without_columns" in scored:
        without = ranking(labels, scored.without_columns.to_numpy())
        metrics["without_columns_auroc"] = float(without["auroc"](weights))
    if observed >= MIN_SHOWN_COUNT:
        metrics["observed_cases"] = observed
    top = list_metrics.top_rows(scored)
    for row in top:
        if min(row["cases"], row["listed"] - row["cases"]) >= MIN_SHOWN_COUNT:
            name = f"top_{100 * row['share']:g}_percent".replace(".", "_")
            metrics |= {f"{measure}_{name}": row[measure] for measure in ("precision", "lift")}

    finding = judge(task, metrics, "auroc", 0.5, "the count rival")
    ratio, by_chance = expected / observed, 2 / np.sqrt(labels.sum())
    if finding.status == "passed" and abs(np.log(ratio)) > np.log(_WORST_MISCOUNT) + by_chance:
        message = f"it ranks well, but expected {ratio:.1f} times the cases that occurred"
        finding = replace(finding, status="warning", message=message)
    return finding, {
        "top": top,
        "calibration": list_metrics.calibration_rows(scored),
        "groups": list_metrics.group_rows(scored, settings.evaluation.min_class_size),
    }
