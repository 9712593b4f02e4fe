"""`me2vec specialty` on real Medicare billing: against TF-IDF, at several sizes, and as an audit."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from benchmarks.datasets import DATA
from me2vec_pipeline.config import ReadingSettings, merge, resolve_model
from me2vec_pipeline.config.presets import PAPER_MODEL
from me2vec_pipeline.embedding.doctors.specialty_training import fit_classifier
from me2vec_pipeline.embedding.services.counts import ServiceCounts
from me2vec_pipeline.embedding.services.stage import fit_service_counts
from me2vec_pipeline.evaluation import metrics
from me2vec_pipeline.inference import billing
from me2vec_pipeline.numerics.sparse import Sparse, with_data
from me2vec_pipeline.reporting.tables import Row, interval
from me2vec_pipeline.sources.reading.discovery import find_tables

LEAST_DOCTORS, SWAPPED_SHARE, ASKED = 20, 0.05, 4000
SETTINGS = resolve_model("default", billing.SETTINGS)
ONE_NETWORK = {
    "One network": {},
    "One network, without the services' blend": {"services": {"blend": False}},
    "One network, blind to counts": {"doctors": {"count_prior": False, "count_values": False}},
    "One network with the paper's layers": {
        "doctors": PAPER_MODEL["doctors"] | {"count_values": False, "max_steps": 1100}
    },
}
Answers = tuple[np.ndarray, np.ndarray]  # a specialty's number, and its probability
Method = Callable[[np.ndarray, np.ndarray], Answers]  # from the rows to learn and to answer


@cache
def medicare() -> tuple[pd.DataFrame, pd.DataFrame, Sparse]:
    """The doctors of the specialties with 20 or more, the services, and their counts."""
    tables = find_tables(str(DATA / "medicare_billing_2012"))
    doctors, services, counts, _ = billing.read_billing(tables, ReadingSettings())
    kept = np.flatnonzero(doctors.groupby("specialty").doctor_id.transform("size") >= LEAST_DOCTORS)
    doctors = doctors.iloc[kept].reset_index(drop=True)
    return (
        doctors.assign(label=pd.factorize(doctors.specialty, sort=True)[0]),
        services,
        counts[kept],
    )


def _command(train: np.ndarray, test: np.ndarray) -> Answers:
    doctors, services, counts = medicare()
    rows = np.concatenate([train, test])
    table = doctors.iloc[rows].reset_index(drop=True)
    table["specialty"] = table.specialty[: len(train)]
    inferred = billing.infer_specialties(table, services, counts[rows], SETTINGS)
    names = pd.Index(doctors.specialty.unique()).sort_values()
    return names.get_indexer(inferred.specialty), inferred.probability.fillna(0).to_numpy()


def _tf_idf(train: np.ndarray, test: np.ndarray) -> Answers:
    doctors, _, counts = medicare()
    counts = with_data(counts, counts.data.clip(1))
    features = TfidfTransformer(sublinear_tf=True).fit(counts[train]).transform(counts)
    model = LogisticRegression(C=10, max_iter=300).fit(features[train], doctors.label[train])
    return _best(model.predict_proba(features[test]))


def _network(change: dict) -> Method:
    doctors, services, counts = medicare()
    settings = resolve_model("default", merge(billing.SETTINGS, change))
    placed = fit_service_counts(ServiceCounts.of_table(services, counts), settings).place(services)

    def answer(train: np.ndarray, test: np.ndarray) -> Answers:
        labels = doctors.label.to_numpy()[train]
        network = fit_classifier(counts[train], labels, placed, settings.dimensions, settings)
        return _best(network.apply(counts[test], placed)[1])

    return answer


def _best(probabilities: np.ndarray) -> Answers:
    return probabilities.argmax(axis=1), probabilities.max(axis=1)


def _calibration_error(right: np.ndarray, probability: np.ndarray) -> float:
    return float(metrics.calibration_error(right.astype(int), probability)(np.ones(len(right))))


def specialties() -> Iterator[Row]:
    """Medicare billing in 5 folds. The intervals are for the difference from TF-IDF."""
    labels, reference = medicare()[0].label.to_numpy(), None
    methods = {"TF-IDF": _tf_idf, "me2vec specialty": _command}
    for name, method in (methods | {n: _network(c) for n, c in ONE_NETWORK.items()}).items():
        predicted, probability = np.empty_like(labels), np.empty(len(labels))
        for train, test in StratifiedKFold(5, shuffle=True, random_state=1).split(labels, labels):
            predicted[test], probability[test] = method(train, test)
        # A doctor who is left blank counts as a miss.
        predicted = np.where(predicted < 0, (labels + 1) % (labels.max() + 1), predicted)
        draws = metrics.bootstrap(
            metrics.f1_scores(labels, predicted), np.arange(len(labels)), 500, 0
        )
        reference = reference or draws
        gaps = metrics.intervals({metric: draws[metric] - reference[metric] for metric in draws})
        row = {"method": name}
        for title, metric in {"accuracy": "micro_f1", "macro-F1": "macro_f1"}.items():
            row[title] = float(draws[metric][0])
            row[f"lead in {title}"] = "" if draws is reference else interval(gaps, metric, "+")
        yield row | {"calibration error": _calibration_error(predicted == labels, probability)}


def specialty_calibration() -> Iterator[Row]:
    """`me2vec specialty` for 4,000 blank Medicare doctors, by the number of doctors that it learns from."""
    labels = medicare()[0].label.to_numpy()
    test, rest = np.split(np.random.default_rng(0).permutation(len(labels)), [ASKED])
    for size in (100, 300, 1000, 3000, 18_000):
        predicted, probability = _command(rest[:size], test)
        right = predicted == labels[test]
        yield {
            "doctors with a specialty": size,
            "mean probability": probability.mean(),
            "share right": right.mean(),
            "calibration error": _calibration_error(right, probability),
        }


def specialty_audit() -> Iterator[Row]:
    """How well `me2vec specialty --audit` ranks the 5% of Medicare doctors whose specialty was swapped."""
    (doctors, services, counts), rng = medicare(), np.random.default_rng(0)
    swapped = rng.random(len(doctors)) < SWAPPED_SHARE
    for kind, drawn_from in {
        "Any other specialty": doctors.specialty.unique(),
        "Another doctor's specialty": doctors.specialty,
    }.items():
        stated = doctors.specialty.copy()
        while (unchanged := swapped & (stated == doctors.specialty)).any():
            stated[unchanged] = rng.choice(np.asarray(drawn_from), unchanged.sum())
        ranked = billing.audit_specialties(
            doctors.assign(specialty=stated), services, counts, SETTINGS
        )
        rank = ranked.set_index("doctor_id")["rank"].reindex(
            doctors.doctor_id, fill_value=len(doctors)
        )
        yield {
            "swapped for": kind,
            "AUROC": roc_auc_score(swapped, -rank),
            "swapped among the first 100": int(swapped[rank.to_numpy() <= 100].sum()),
        }
