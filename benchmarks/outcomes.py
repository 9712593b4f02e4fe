"""Patient vectors against TF-IDF on outcomes, with an ablation of each idea and each level."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.datasets import DATA, snapshot
from me2vec_pipeline.config import ModelSettings, merge, nest, resolve_model
from me2vec_pipeline.config.presets import PAPER_MODEL
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.evaluation import metrics
from me2vec_pipeline.evaluation.baselines.plain import TfIdf
from me2vec_pipeline.evaluation.classifiers import Features, predict
from me2vec_pipeline.reporting.tables import Row, with_interval

REPEATS, FOLDS, RESAMPLES = 3, 5, 500
TARGETS = ("hospital_death", "long_stay")
ABLATIONS = {
    "windows of T only": {"services.journey_share": 0},
    "whole journeys only": {"services.journey_share": 1},
    "no PMI smoothing": {"services.smoothing": 0},
    "node2vec walks for the graph": {"services.solver": "walks"},
    "no graph": {"services.graph_weight": 1e-6},
    "no code identity": {"services.identity_weight": 0},
    "no description words": {"services.word_weight": 0},
    "no parent codes": {"services.hierarchy_weight": 0},
    "raw counts": {"patients.sublinear": False},
    "no rarity weights": {"patients.rarity": False},
    "no recency": {"patients.recency": 0},
    "no amount of care": {"patients.amount_weight": 0},
    "a weak ridge (0.1)": {"patients.ridge": 0.1},
    "no doctor level": {"doctors.enabled": False},
    "the paper's service level": {"services": PAPER_MODEL["services"]},
    "the paper's doctor level": {"doctors": PAPER_MODEL["doctors"]},
    "the paper's patient level": {"patients": PAPER_MODEL["patients"]},
    "the paper's settings throughout": PAPER_MODEL,
}
# Outcomes that no check of the pipeline uses. The default settings were chosen on their mean.
_FURTHER_OUTCOMES = """
SELECT patientunitstayid::VARCHAR AS patient_id,
       hospitaldischargelocation = 'Home' AS discharged_home,
       hospitaldischargelocation IN ('Skilled Nursing Facility', 'Nursing Home', 'Rehabilitation') AS to_nursing,
       hospitaldischargeoffset > 7 * 1440 AS week_in_hospital,
       coalesce(try_cast(age AS INTEGER), 90) > 70 AS over_70,
       patientunitstayid IN (SELECT patientunitstayid FROM read_csv($treatment) WHERE treatmentoffset > 1440
                             AND treatmentstring LIKE '%mechanical ventilation%') AS ventilated_later,
       patientunitstayid IN (SELECT patientunitstayid FROM read_csv($diagnosis) WHERE diagnosisoffset > 1440
                             AND diagnosisstring LIKE '%renal failure%') AS renal_failure_later
FROM read_csv($patient)"""


@dataclass(frozen=True)
class Problem:
    """Windows, and one or more outcomes of them. An unknown outcome is NaN."""

    journeys: Journeys
    windows: Journeys
    outcomes: pd.DataFrame

    def splits(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        labels = self.outcomes.iloc[:, 0].fillna(0).to_numpy(int)
        for repeat in range(REPEATS):
            yield from StratifiedGroupKFold(FOLDS, shuffle=True, random_state=repeat).split(
                labels, labels, self.windows.person
            )

    def score(
        self, features_for: Callable[[np.ndarray], Features], few_labels: bool = False
    ) -> pd.DataFrame:
        """Bootstrap draws of each outcome's mean AUROC over the folds. `features_for` gets the test rows."""
        found: dict[str, tuple[list, list]] = {name: ([], []) for name in self.outcomes}
        for split in self.splits():
            train, test = split[::-1] if few_labels else split
            features = features_for(test)
            for name, (repeats, tested) in found.items():
                known = self.outcomes[name].notna().to_numpy()
                labels, ours, theirs = (
                    self.outcomes[name].fillna(0).to_numpy(int),
                    train[known[train]],
                    test[known[test]],
                )
                repeats.append(
                    metrics.ranking(
                        labels[theirs],
                        predict(features[ours], labels[ours], features[theirs])[:, 1],
                    )
                )
                tested.append(theirs)
        aurocs = {name: metrics.averaged(*parts)["auroc"] for name, parts in found.items()}
        return pd.DataFrame(metrics.bootstrap(aurocs, self.windows.person, RESAMPLES, 0))

    def baseline(self, few_labels: bool = False) -> pd.DataFrame:
        features = TfIdf(ModelSettings()).fit(self.windows).patients_
        return self.score(lambda _: features, few_labels)

    def fitted_on(
        self, journeys: Journeys, settings: ModelSettings, few_labels: bool = False
    ) -> pd.DataFrame:
        vectors = Model.fit(journeys, settings).embed(self.windows)
        return self.score(lambda _: vectors, few_labels)

    def refitted(self, settings: ModelSettings) -> pd.DataFrame:
        def without(test: np.ndarray) -> np.ndarray:
            others = np.flatnonzero(~np.isin(self.journeys.person, self.windows.person[test]))
            return Model.fit(self.journeys.take(others), settings).embed(self.windows)

        return self.score(without)


def _task(journeys: Journeys, samples: pd.DataFrame, task: str) -> Problem:
    rows = samples[samples.task == task]
    return Problem(journeys, journeys.windows_of(rows), pd.DataFrame({task: rows.label.to_numpy()}))


def eicu_problems() -> tuple[Problem, Problem]:
    """The first day with all its outcomes, and readmission at discharge."""
    demo = snapshot("eicu", DATA / "eicu_demo")
    samples, files = (
        demo.sample_table,
        {t: str(DATA / "eicu_demo" / f"{t}.csv.gz") for t in ("patient", "treatment", "diagnosis")},
    )
    day = _task(demo.journeys, samples, "long_stay")
    outcomes = samples.pivot(index="patient_id", columns="task", values="label")[list(TARGETS)]
    outcomes = outcomes.join(
        duckdb.execute(_FURTHER_OUTCOMES, files).df().set_index("patient_id")
    ).astype(float)
    return Problem(day.journeys, day.windows, outcomes.loc[day.windows.patients.patient_id]), _task(
        demo.journeys, samples, "readmission"
    )


def other_problems() -> dict[str, Problem]:
    """Data sets that had no part in choosing the defaults."""
    synthetic = snapshot(synthetic={"patients": 12_000, "seed": 7})
    synpuf, meds = (
        snapshot("synpuf", DATA / "synpuf_500"),
        snapshot("meds", DATA / "meds_mimic_demo"),
    )
    new_year = np.datetime64("2009-01-01", "us")
    windows = synpuf.journeys.until(
        np.arange(len(synpuf.journeys)), np.full(len(synpuf.journeys), new_year - 1)
    )
    windows = windows.take(np.flatnonzero(windows.sizes))
    stays = pd.read_parquet(synpuf.records.folder / "encounters.parquet")
    admitted = windows.patients.patient_id.isin(stays.patient_id[stays.start_time >= new_year])
    return {
        "synthetic CLL": _task(synthetic.journeys, synthetic.sample_table, "cll"),
        "synthetic readmission": _task(synthetic.journeys, synthetic.sample_table, "readmission"),
        "SynPUF admission": Problem(synpuf.journeys, windows, admitted.astype(int).to_frame()),
        "MIMIC readmission": _task(meds.journeys, meds.sample_table, "readmission"),
    }


def _grouped(day: pd.DataFrame, readmission: pd.DataFrame) -> pd.DataFrame:
    groups = {
        "death and long stay": day[list(TARGETS)],
        "six further outcomes": day.drop(columns=list(TARGETS)),
        "readmission": readmission,
    }
    return pd.DataFrame({name: draws.mean(axis=1) for name, draws in groups.items()})


def _row(
    name: str, draws: pd.DataFrame, reference: pd.DataFrame | None = None, values: bool = True
) -> Row:
    row = {"": name}
    for column in draws:
        gap = (
            {}
            if reference is None
            else metrics.intervals({"gap": (draws[column] - reference[column]).to_numpy()})
        )
        row[column] = ", ".join(
            filter(None, [f"{draws[column][0]:.3f}" * values, with_interval(gap, "gap", "+")])
        )
    return row


def headline() -> Iterator[Row]:
    """eICU demo: AUROC, and its paired difference from TF-IDF with the log event count."""
    problems, default, paper = (
        eicu_problems(),
        resolve_model("default", {}),
        resolve_model("paper", {}),
    )
    baseline = _grouped(*(p.baseline() for p in problems))
    yield _row("TF-IDF", baseline)
    fits: dict[str, Callable[[Problem], pd.DataFrame]] = {
        "default, fitted on the windows": lambda p: p.fitted_on(p.windows, default),
        "default, refitted on other people's whole stays": lambda p: p.refitted(default),
        "default, fitted on everyone's whole stays": lambda p: p.fitted_on(p.journeys, default),
        "paper settings, fitted on the windows": lambda p: p.fitted_on(p.windows, paper),
    }
    for name, fit in fits.items():
        yield _row(name, _grouped(*map(fit, problems)), baseline)
    baseline = _grouped(*(p.baseline(few_labels=True) for p in problems))
    yield _row("20% of labels: TF-IDF", baseline)
    yield _row(
        "20% of labels: default, fitted on the windows",
        _grouped(*(p.fitted_on(p.windows, default, True) for p in problems)),
        baseline,
    )


def elsewhere() -> Iterator[Row]:
    """Other data sets: AUROC, and its paired difference from TF-IDF with the log event count."""
    problems = other_problems()
    baseline = pd.DataFrame({name: p.baseline().iloc[:, 0] for name, p in problems.items()})
    yield _row("TF-IDF", baseline)
    for preset in ("default", "paper"):
        draws = {
            name: p.fitted_on(p.windows, resolve_model(preset, {})).iloc[:, 0]
            for name, p in problems.items()
        }
        yield _row(preset, pd.DataFrame(draws), baseline)


def ablation() -> Iterator[Row]:
    """The change in AUROC from the default when one thing is taken away, fitted on the windows."""
    eicu, others = eicu_problems(), other_problems()

    def draws(change: dict) -> pd.DataFrame:
        settings = resolve_model("default", merge(nest(change)))
        found = _grouped(*(p.fitted_on(p.windows, settings) for p in eicu))
        synthetic = [
            p.fitted_on(p.windows, settings).iloc[:, 0]
            for name, p in others.items()
            if "synthetic" in name
        ]
        return found.assign(**{"synthetic claims": np.mean(synthetic, axis=0)})

    default = draws({})
    yield _row("default", default)
    for name, change in ABLATIONS.items():
        yield _row(name, draws(change), default, values=False)
