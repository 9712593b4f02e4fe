"""Node classification and readmission: predicting samples' labels from their windows' vectors."""

import logging

import numpy as np
import pandas as pd

from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.graphs.threads import side_by_side
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.evaluation.baselines.code_counts import CodeCounts
from me2vec_pipeline.evaluation.classifiers import flag, predict
from me2vec_pipeline.evaluation.metrics import beside_baseline, f1_scores, ranking
from me2vec_pipeline.evaluation.splits import fold_of
from me2vec_pipeline.evaluation.verdicts import Finding, judge

log = logging.getLogger(__name__)


def require_both_classes(samples: pd.DataFrame, least: int) -> None:
    if min(samples.person_id[samples.label == label].nunique() for label in (0, 1)) < least:
        raise NotEnoughData(f"fewer than {least} people with, or without, the outcome")


def scorable(samples: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """The samples of the tasks that are large enough, with labels shuffled if that is asked for."""
    tasks = [samples.iloc[:0]]
    for _, task in samples.groupby("task"):
        try:
            require_both_classes(task, settings.evaluation.min_class_size)
        except NotEnoughData:
            continue
        if settings.evaluation.shuffle_labels:
            task = task.assign(label=np.random.default_rng(settings.seed).permutation(task.label))
        tasks.append(task)
    return pd.concat(tasks, ignore_index=True)


def cross_predict(
    journeys: Journeys, training: Journeys, samples: pd.DataFrame, fitted: Model, settings: Settings
) -> pd.DataFrame:
    """The samples with their out-of-fold risks, ours and the baseline's.

    Under the refit protocol, each fold's model is fitted on the `training` journeys of the people
    in the other folds, so nothing that a scored person did reaches it.
    """
    samples = scorable(samples, settings)
    folds = settings.evaluation.folds
    fold, labels = fold_of(samples.person_id, folds, settings.seed), samples.label.to_numpy()
    scores = {
        name: np.full(len(samples), np.nan)
        for name in ("risk", "flag", "baseline_risk", "baseline_flag")
    }
    # Tasks often share windows, as death and long stay do.
    keys = ["patient", "window_start", "prediction_time"]
    window = samples.groupby(keys, sort=False).ngroup().to_numpy()
    windows = journeys.windows_of(samples.drop_duplicates(keys))
    journey_fold = fold_of(training.patients.person_id, folds, settings.seed)
    shared = fitted.embed(windows) if settings.evaluation.protocol == "single_fit" else None

    def score_fold(number: int) -> None:
        log.info("  fold %d of %d", number + 1, folds)
        vectors = shared
        if vectors is None:
            others = training.take(np.flatnonzero(journey_fold != number))
            vectors = Model.fit(others, settings).embed(windows)
        for rows in samples.groupby("task").indices.values():
            train, test = rows[fold[rows] != number], rows[fold[rows] == number]
            if not len(test) or len(np.unique(labels[train])) < 2:
                continue
            counts = [windows.service_counts[window[part]] for part in (train, test)]
            baseline = CodeCounts().fit(counts[0])
            for prefix, (known, scored) in {
                "": (vectors[window[train]], vectors[window[test]]),
                "baseline_": map(baseline.transform, counts),
            }.items():
                risk = predict(known, labels[train], scored)[:, 1]
                scores[f"{prefix}risk"][test] = risk
                scores[f"{prefix}flag"][test] = flag(risk, labels[train].mean())

    side_by_side(score_fold, np.unique(fold), len(training.time))
    return samples.assign(fold=fold, **scores).dropna(subset="risk")


def score_task(task: str, predictions: pd.DataFrame, settings: Settings) -> Finding:
    scored = predictions[predictions.task == task]
    require_both_classes(scored, settings.evaluation.min_class_size)
    labels = scored.label.to_numpy()
    ours, baseline = (
        ranking(labels, scored[f"{prefix}risk"].to_numpy())
        | f1_scores(labels, scored[f"{prefix}flag"].to_numpy(int))
        for prefix in ("", "baseline_")
    )
    metrics = beside_baseline(
        ours, baseline, scored.person_id, settings.evaluation.resamples, settings.seed
    )
    return judge(
        task, metrics | {"samples": len(labels), "prevalence": float(labels.mean())}, "auroc", 0.5
    )
