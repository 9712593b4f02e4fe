"""`me2vec specialty` against TF-IDF on real Medicare billing."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from benchmarks.datasets import DATA
from me2vec_pipeline.config import ReadingSettings, merge, resolve_model
from me2vec_pipeline.config.presets import PAPER_MODEL
from me2vec_pipeline.embedding.doctors.specialty_training import fit_classifier
from me2vec_pipeline.embedding.services.stage import fit_service_counts
from me2vec_pipeline.evaluation import metrics
from me2vec_pipeline.evaluation.baselines.code_counts import CodeCounts
from me2vec_pipeline.evaluation.classifiers import predict
from me2vec_pipeline.evaluation.specialty import BASELINE_C
from me2vec_pipeline.inference import billing
from me2vec_pipeline.reporting.tables import Row, with_interval
from me2vec_pipeline.sources.reading.discovery import find_tables

LEAST_DOCTORS = 20
ONE_NETWORK = {
    "one network": {},
    "one network, no counts": {"count_prior": False, "count_values": False},
    "one network, the paper's layers": PAPER_MODEL["doctors"]
    | {"count_values": False, "max_steps": 1100},
}


def specialties() -> Iterator[Row]:
    """Medicare billing, specialties with 20 doctors or more, 5 folds."""
    doctors, services, counts, _ = billing.read_billing(
        find_tables(str(DATA / "medicare_billing_2012")), ReadingSettings()
    )
    kept = np.flatnonzero(doctors.groupby("specialty").doctor_id.transform("size") >= LEAST_DOCTORS)
    doctors, counts = doctors.iloc[kept].reset_index(drop=True), counts[kept]
    labels, names = pd.factorize(doctors.specialty, sort=True)
    settings = resolve_model("default", billing.SETTINGS)
    placed = fit_service_counts(counts, np.arange(len(labels)), None, services, settings).place(
        services
    )

    def best(probabilities: np.ndarray) -> np.ndarray:
        return np.column_stack([probabilities.argmax(axis=1), probabilities.max(axis=1)])

    def tf_idf(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        features = CodeCounts().fit(counts[train]).transform(counts)
        return best(predict(features[train], labels[train], features[test], BASELINE_C))

    def command(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        blanked = doctors.assign(specialty=doctors.specialty.where(doctors.index.isin(train)))
        inferred = billing.infer_specialties(blanked, services, counts, settings)
        return np.column_stack([names.get_indexer(inferred.specialty), inferred.probability])

    def network(change: dict):
        varied = resolve_model("default", merge(billing.SETTINGS, {"doctors": change}))
        return lambda train, test: best(
            fit_classifier(counts[train], labels[train], placed, 128, varied).apply(
                counts[test], placed
            )[1]
        )

    reference = None
    for name, method in (
        {"TF-IDF": tf_idf, "me2vec specialty": command}
        | {n: network(c) for n, c in ONE_NETWORK.items()}
    ).items():
        answers = np.empty((len(labels), 2))
        for train, test in StratifiedKFold(5, shuffle=True, random_state=1).split(labels, labels):
            answers[test] = method(train, test)
        predicted = answers[:, 0].astype(int)
        draws = metrics.bootstrap(
            metrics.f1_scores(labels, predicted), np.arange(len(labels)), 500, 0
        )
        reference = reference or draws
        gaps = metrics.intervals({metric: draws[metric] - reference[metric] for metric in draws})
        error = metrics.calibration_error((predicted == labels).astype(int), answers[:, 1])(
            np.ones(len(labels))
        )
        yield {
            "": name,
            **{
                title: f"{draws[metric][0]:.4f}"
                + f", {with_interval(gaps, metric, '+')}" * (draws is not reference)
                for title, metric in {"accuracy": "micro_f1", "macro-F1": "macro_f1"}.items()
            },
            "calibration error": float(error),
        }
