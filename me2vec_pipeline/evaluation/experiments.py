"""The paper's four experiments for one method, and stricter splits for those that allow them.

Each returns bootstrap draws by metric name. All methods get the same splits and the same draws,
so any two can be subtracted for a paired interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from me2vec_pipeline.config import ModelSettings, Settings
from me2vec_pipeline.embedding.journeys import Journeys, microseconds
from me2vec_pipeline.errors import NotApplicable, NotEnoughData
from me2vec_pipeline.evaluation import classifiers, links, metrics
from me2vec_pipeline.evaluation.baselines.method import Method
from me2vec_pipeline.evaluation.baselines.registry import Entry
from me2vec_pipeline.evaluation.outcomes import require_both_classes, scorable
from me2vec_pipeline.evaluation.splits import chance_of, fold_of

SHARES = (20, 40, 60, 80)
READMISSION_FOLDS = 10
AGE_BANDS = {
    "age_under_45": (0, 44),
    "age_45_to_64": (45, 64),
    "age_65_to_79": (65, 79),
    "age_80_up": (80, 200),
}
LATER_SHARE = 0.3
_OUTCOMES_A_BIN = 20  # on average; with fewer, a calibration curve is noise


@dataclass
class Scores:
    draws: dict[str, np.ndarray] = field(default_factory=dict)
    curves: dict[str, list[list[float]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    entry: Entry
    model_settings: ModelSettings
    journeys: Journeys
    all_samples: pd.DataFrame
    settings: Settings

    @property
    def thorough(self) -> bool:
        return self.settings.compare.effort == "paper"

    def method(self) -> Method:
        return self.entry.build(self.model_settings, self.thorough)

    def tasks(self, wanted: str) -> dict[str, pd.DataFrame]:
        """The scorable samples of "readmission", of the "other" tasks or of "all"."""
        samples = self.all_samples
        if wanted != "all":
            samples = samples[(samples.task == "readmission") == (wanted == "readmission")]
        if samples.empty:
            raise NotApplicable("the data has no such task")
        if (samples := scorable(samples, self.settings)).empty:
            raise NotEnoughData(
                f"fewer than {self.settings.evaluation.min_class_size} people with, or without, the outcome"
            )
        return {str(task): rows.reset_index(drop=True) for task, rows in samples.groupby("task")}

    def risks(
        self, known: classifiers.Features, labels: np.ndarray, scored: classifiers.Features
    ) -> np.ndarray:
        if len(np.unique(labels)) < 2:
            raise NotEnoughData("a split leaves one class only")
        if self.entry.classifier == "trees":
            return classifiers.predict_with_trees(known, labels, scored, self.settings.seed)
        return classifiers.predict(known, labels, scored)[:, 1]

    def draw(
        self, prefix: str, found: metrics.Metrics, people: pd.Series | np.ndarray
    ) -> dict[str, np.ndarray]:
        draws = metrics.bootstrap(
            found, people, self.settings.evaluation.resamples, self.settings.seed
        )
        return {f"{prefix}/{name}": values for name, values in draws.items()}


def node_classification(trial: Trial) -> Scores:
    """One label-free fit on all the windows, then classifiers trained on shares of the people."""
    scores, tasks = Scores(), trial.tasks("other")
    keys = ["patient", "window_start", "prediction_time"]
    windows = pd.concat(tasks.values())[keys].drop_duplicates().reset_index(drop=True)
    vectors = trial.method().fit(trial.journeys.windows_of(windows)).patients_
    for task, samples in tasks.items():
        features, labels = (
            vectors[samples.merge(windows.reset_index(), "left", keys)["index"].to_numpy()],
            samples.label.to_numpy(),
        )
        ever = samples.groupby("person_id").label.max()
        for share in SHARES:
            repeats, tested = [], []
            for repeat in range(10 if trial.thorough else 5):
                chance = pd.Series(chance_of(ever.index, trial.settings.seed + repeat), ever.index)
                train = (chance.groupby(ever).rank(pct=True) <= share / 100)[
                    samples.person_id
                ].to_numpy()
                risk = trial.risks(features[train], labels[train], features[~train])
                flagged = classifiers.flag(risk, labels[train].mean())
                auroc = metrics.ranking(labels[~train], risk)["auroc"]
                repeats.append(metrics.f1_scores(labels[~train], flagged) | {"auroc": auroc})
                tested.append(np.flatnonzero(~train))
            scores.draws |= trial.draw(
                f"node_classification/{task}/share_{share}",
                metrics.averaged(repeats, tested),
                samples.person_id,
            )
    return scores


def link_prediction(trial: Trial) -> Scores:
    s = trial.settings
    hidden = links.hidden_for(trial.journeys, s)
    vectors = trial.method().fit(hidden.rest).links(hidden.rest, hidden.patient)
    found = links.link_metrics(links.with_popularity(vectors, hidden, s), hidden, s)
    return Scores(trial.draw("link_prediction", found, hidden.rest.person[hidden.patient]))


def readmission(trial: Trial) -> Scores:
    samples = trial.tasks("readmission")["readmission"]
    features, labels = (
        trial.method().fit(trial.journeys.windows_of(samples)).patients_,
        samples.label.to_numpy(),
    )
    fold, risk = (
        fold_of(samples.person_id, READMISSION_FOLDS, trial.settings.seed),
        np.empty(len(samples)),
    )
    for number in np.unique(fold):
        risk[fold == number] = trial.risks(
            features[fold != number], labels[fold != number], features[fold == number]
        )
    found = metrics.ranking(labels, risk) | {
        "brier": metrics.mean_of((risk - labels) ** 2),
        "calibration_error": metrics.calibration_error(labels, risk),
    }
    scores = Scores(trial.draw("readmission", found, samples.person_id), _curves(labels, risk))
    groups = {sex: samples.sex == sex for sex in ("female", "male")}
    groups |= {band: samples.age_years.between(*ages) for band, ages in AGE_BANDS.items()}
    for group, member in groups.items():
        member = member.fillna(False).to_numpy(bool)
        try:
            require_both_classes(samples[member], trial.settings.evaluation.min_class_size)
        except NotEnoughData:
            continue
        scores.draws |= trial.draw(
            f"readmission/{group}",
            metrics.ranking(labels[member], risk[member]),
            samples.person_id[member],
        )
    return scores


def _curves(labels: np.ndarray, risk: np.ndarray) -> dict[str, list[list[float]]]:
    """On coarse grids, so that no point is one sample."""
    ordered = labels[np.argsort(-risk, kind="stable")]
    found, missed = ordered.cumsum(), (1 - ordered).cumsum()
    grid = np.linspace(0, 1, 21)
    precision = (found / (found + missed))[np.searchsorted(found / found[-1], grid[1:] - 1e-9)]
    bins = np.array_split(np.argsort(risk), np.clip(found[-1] // _OUTCOMES_A_BIN, 2, 10))
    return {
        "roc": [
            grid.tolist(),
            np.interp(grid, missed / missed[-1], found / found[-1]).round(3).tolist(),
        ],
        "precision_recall": [grid[1:].tolist(), precision.round(3).tolist()],
        "calibration": [
            [round(float(values[rows].mean()), 3) for rows in bins] for values in (risk, labels)
        ],
    }


def unseen(trial: Trial) -> Scores:
    """Vectors fitted without the scored people: other people, other sites, and a later period."""
    samples, scores = pd.concat(trial.tasks("all").values(), ignore_index=True), Scores()
    for split, risk in unseen_risks(trial, samples).items():
        for task, scored in samples.assign(risk=risk).dropna(subset="risk").groupby("task"):
            try:
                require_both_classes(scored, trial.settings.evaluation.min_class_size)
            except NotEnoughData:
                continue
            found = metrics.ranking(scored.label.to_numpy(), scored.risk.to_numpy())
            scores.draws |= trial.draw(f"unseen/{task}/{split}", found, scored.person_id)
    return scores


def unseen_risks(trial: Trial, samples: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each kind of split, every sample's risk, or NaN where the split does not score it."""
    windows, labels = trial.journeys.windows_of(samples), samples.label.to_numpy()
    risks: dict[str, np.ndarray] = {}
    for split, test, cutoff in _strict_splits(
        samples, 5 if trial.thorough else 3, trial.settings.seed
    ):
        tested = samples.person_id[test]
        rows = np.flatnonzero(~trial.journeys.patients.person_id.isin(tested))
        train = ~samples.person_id.isin(tested).to_numpy() & (
            microseconds(samples.prediction_time) <= cutoff
        )
        risk = risks.setdefault(split, np.full(len(samples), np.nan))
        try:
            features = (
                trial.method()
                .fit(trial.journeys.until(rows, np.full(len(rows), cutoff)))
                .transform(windows)
            )
            for task in samples.task[test].unique():
                known, scored = (
                    np.flatnonzero(part & (samples.task == task)) for part in (train, test)
                )
                risk[scored] = trial.risks(features[known], labels[known], features[scored])
        except NotEnoughData:
            continue
    return risks


def _strict_splits(
    samples: pd.DataFrame, folds: int, seed: int
) -> Iterator[tuple[str, np.ndarray, int]]:
    """(kind of split, which samples it tests, the last time that it may learn from)."""
    forever = np.iinfo(np.int64).max
    by_person = fold_of(samples.person_id, folds, seed)
    yield from (("people", by_person == number, forever) for number in np.unique(by_person))
    site, sites = pd.factorize(samples.site, sort=True)
    if len(sites) >= folds:
        by_site = np.append(np.random.default_rng(seed).permutation(len(sites)) % folds, -1)[site]
        yield from (("sites", by_site == number, forever) for number in range(folds))
    # At a new year, because eICU tells only the year.
    year = samples.prediction_time.dt.year
    later = {first: (year >= first).mean() for first in sorted(set(year))[1:]}
    if later and 0.1 < later[first := min(later, key=lambda y: abs(later[y] - LATER_SHARE))] < 0.7:
        yield (
            "period",
            (year >= first).to_numpy(),
            int(microseconds(np.array([f"{first}"], "M8[us]"))[0]) - 1,
        )


def sequence(trial: Trial) -> Scores:
    """The LSTM on the paper's task: readmission in an ICU, else the first other task there is."""
    from me2vec_pipeline.evaluation import lstm

    tasks, seed = trial.tasks("all"), trial.settings.seed
    task = min(
        tasks, key=lambda name: (name == "readmission") != (trial.journeys.care_team is not None)
    )
    samples = tasks[task]
    windows, labels = trial.journeys.windows_of(samples), samples.label.to_numpy()
    if np.bincount(labels).min() < 10:
        raise NotEnoughData("the outcome is too rare to be split in ten")
    splitter = StratifiedGroupKFold(10, shuffle=True, random_state=seed)
    tenths = [test for _, test in splitter.split(labels, labels, samples.person_id)]
    tested, repeats = tenths[: 10 if trial.thorough else 3], []
    for repeat, test in enumerate(tested):
        validation = tenths[repeat - 1]
        train = np.setdiff1d(np.arange(len(labels)), np.concatenate([validation, test]))
        seeded = replace(
            trial, model_settings=trial.model_settings.model_copy(update={"seed": seed + repeat})
        )
        services = seeded.method().service_vectors(windows.take(train))
        recipe = lstm.PAPER if trial.thorough else lstm.QUICK
        risk = lstm.train_and_score(
            services, windows, labels, (train, validation, test), recipe, seed + repeat
        )
        repeats.append(metrics.ranking(labels[test], risk))
    return Scores(
        trial.draw(f"sequence/{task}", metrics.averaged(repeats, tested), samples.person_id)
    )
