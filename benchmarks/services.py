"""Service vectors on real data: what drugs are for, ICD-9 beside ICD-10, and an ablation."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from benchmarks.datasets import DATA, scratch, snapshot
from me2vec_pipeline import terminology
from me2vec_pipeline.config import ModelSettings, nest, resolve_model
from me2vec_pipeline.config.presets import PAPER_MODEL
from me2vec_pipeline.embedding.graphs.cooccurrence import association, pmi, strongest_edges
from me2vec_pipeline.embedding.graphs.factorize import factorize
from me2vec_pipeline.embedding.graphs.sparse import column_sizes, unit_rows
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.stage import fit_services
from me2vec_pipeline.reporting.tables import Row

LEAST_VISITS_OF_A_DRUG, LEAST_VISITS = 20, 5
SCORED_SHARE, FEW_LABELS, DRAWS = 0.35, 1000, 5
ABLATIONS = {
    "Default": {},
    "Default with another seed": {"seed": 1},
    "The graph alone, without the blend": {"services.blend": False},
    "Whole journeys only": {"services.journey_share": 1},
}
# In NAMCS, each of these is predicted from a visit's drugs. They are beginnings of ICD-10 codes.
DIAGNOSES = ["E11", "I2|I4|I5", "F3|F4", "C", "J44|J45", "E03", "M"]


def _settings(change: dict | None = None) -> ModelSettings:
    return resolve_model("default", nest(change or {}))


def indications() -> Iterator[Row]:
    """NAMCS visits. Diagnoses are ranked by their cosine to each drug, and the figure is the mean
    reciprocal rank of the first whose category people gave as a reason for that drug in NHANES."""
    visits = snapshot("claims", DATA / "namcs" / "records").journeys
    counts = visits.service_counts
    common = np.flatnonzero(column_sizes(counts) >= LEAST_VISITS)
    services = visits.services.iloc[common].assign(visits=column_sizes(counts)[common])
    reasons = pd.read_csv(DATA / "namcs" / "indications.csv").groupby("drug").diagnosis.agg(set)
    diagnoses = np.flatnonzero(services.code_system == "ICD10CM")
    drugs = np.flatnonzero(
        services.code.isin(reasons.index) & (services.visits >= LEAST_VISITS_OF_A_DRUG)
    )
    category = services.code.iloc[diagnoses].str[:3]
    right = np.array([category.isin(reasons[drug]) for drug in services.code.iloc[drugs]])
    drugs, right = drugs[right.any(axis=1)], right[right.any(axis=1)]

    def row(method: str, scores: np.ndarray) -> Row:
        order = np.argsort(-scores[np.ix_(drugs, diagnoses)], axis=1, kind="stable")
        reciprocal = 1 / (1 + np.take_along_axis(right, order, 1).argmax(axis=1))
        error = reciprocal.std() / len(drugs) ** 0.5
        return {
            "method": method,
            "mean reciprocal rank": reciprocal.mean(),
            "standard error": error,
        }

    def cosines(vectors: np.ndarray) -> np.ndarray:
        return unit_rows(vectors) @ unit_rows(vectors).T

    for method, change in {
        "Exported vectors": {},
        "The vectors that patients are built from": {"services.lookup_steps": 0},
        "The paper's node2vec": {"services": PAPER_MODEL["services"]},
    }.items():
        yield row(method, cosines(fit_services(visits, _settings(change)).exported(services)))
    everything = [(pmi, len(common)), (association, len(common))]
    yield row(
        "SVD of positive PMI",
        cosines(factorize(strongest_edges(counts[:, common], None, everything, 0)[0], 128, 0)),
    )
    table = strongest_edges(counts[:, common], None, everything)
    yield row("The full table of associations, without vectors", table[1].toarray())


@dataclass(frozen=True)
class Outcomes:
    """People's records up to their prediction time, and their labels."""

    training: Journeys  # whole, of the people who are not scored
    windows: Journeys
    labels: pd.DataFrame  # a row a window; NaN where a task leaves the person out
    scored: np.ndarray

    @classmethod
    def of(cls, *names: str) -> "Outcomes":
        """Several data sets become one population, and the scored people are of the last."""
        events, labels = [], []
        for name in names:
            events.append(_of_set(name, DATA / name / "records" / "claims.parquet"))
            tasks = sorted((DATA / name / "labels").glob("*.parquet"))
            labels += [_of_set(name, path).assign(task=path.stem) for path in tasks]
        path = Path(scratch().name, f"{'-'.join(names)}.parquet")
        pd.concat(events).to_parquet(path)
        journeys = snapshot("claims", path).journeys
        table = pd.concat(labels).pivot(
            index=["patient_id", "prediction_time"], columns="task", values="label"
        )
        ids, times = (table.index.get_level_values(level) for level in (0, 1))
        rows = pd.Index(journeys.patients.patient_id).get_indexer(ids)
        windows = journeys.until(rows[rows >= 0], pd.to_datetime(times[rows >= 0]).to_numpy())
        filled = np.flatnonzero(windows.sizes)
        windows, table = windows.take(filled), table[rows >= 0].iloc[filled].astype(float)
        drawn = np.random.default_rng(0).random(len(journeys))[windows.person] < SCORED_SHARE
        scored = drawn & windows.patients.patient_id.str.startswith(names[-1]).to_numpy()
        training = journeys.take(np.flatnonzero(~np.isin(journeys.person, windows.person[scored])))
        return cls(training, windows, table, scored)

    @classmethod
    def of_drug_lists(cls) -> "Outcomes":
        visits = snapshot("claims", DATA / "namcs" / "records").journeys
        ids = visits.services.service_id
        drugs = visits.keep_events(ids.str.startswith("MULTUM:").to_numpy()[visits.service])
        labels = pd.DataFrame(
            {
                codes: visits.service_counts @ ids.str.match(f"ICD10CM:(?:{codes})").to_numpy() > 0
                for codes in DIAGNOSES
            },
            dtype=float,
        )
        drugs, labels = drugs.take(np.flatnonzero(drugs.sizes)), labels[drugs.sizes > 0]
        scored = np.random.default_rng(0).random(len(drugs)) < SCORED_SHARE
        return cls(drugs.take(np.flatnonzero(~scored)), drugs, labels, scored)

    def embed(self, settings: ModelSettings, training: Journeys | None = None) -> np.ndarray:
        return _scaled(Model.fit(training or self.training, settings).embed(self.windows))

    def auroc(self, vectors: np.ndarray, taught: np.ndarray, most: int | None = None) -> float:
        """The mean over the tasks. With `most` labels it is also over several draws of them."""
        found = []
        for labels in self.labels.to_numpy().T:
            train, test = (
                np.flatnonzero(rows & ~np.isnan(labels)) for rows in (taught, self.scored)
            )
            for draw in range(DRAWS if most else 1):
                rows = np.random.default_rng(draw).permutation(train)[:most]
                found.append(_auroc(vectors, labels, rows, test))
        return float(np.mean(found))


def cross_validated_auroc(vectors: np.ndarray, outcomes: pd.DataFrame, person: np.ndarray) -> float:
    """For small data: the mean over the outcomes and 4 folds of whole people."""
    vectors, found = _scaled(vectors), []
    for labels in outcomes.to_numpy(float).T:
        known = np.flatnonzero(~np.isnan(labels))
        for train, test in GroupKFold(4).split(known, groups=person[known]):
            found.append(_auroc(vectors, labels, known[train], known[test]))
    return float(np.mean(found))


def _auroc(vectors: np.ndarray, labels: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    classifier = LogisticRegression(max_iter=200).fit(vectors[train], labels[train])
    return roc_auc_score(labels[test], classifier.decision_function(vectors[test]))


def _scaled(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1).mean()


def _of_set(name: str, path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    return table.assign(patient_id=f"{name} " + table.patient_id.astype(str))


def icd_transfer() -> Iterator[Row]:
    """Mean AUROC over six outcomes for 35% of the ICD-10 people of MEPS, by whose labels the
    classifier was taught: all the ICD-9 people's, or the other ICD-10 people's."""
    study = Outcomes.of("meps_icd9", "meps_icd10")
    in_icd_9, trains_in_icd_9 = (
        journeys.patients.patient_id.str.startswith("meps_icd9").to_numpy()
        for journeys in (study.windows, study.training)
    )
    for embedding, change, training in (
        ("Both sets", {}, None),
        ("Both sets, without the crosswalk", {"services.crosswalk": False}, None),
        ("The ICD-9 set alone", {}, study.training.take(np.flatnonzero(trains_in_icd_9))),
    ):
        vectors = study.embed(_settings(change), training)
        yield {
            "embedding fitted on": embedding,
            "taught in ICD-9": study.auroc(vectors, in_icd_9),
            "taught in ICD-10": study.auroc(vectors, ~in_icd_9 & ~study.scored),
        }


def icd_neighbours() -> Iterator[Row]:
    """The MIMIC-IV demo's ICD-9 codes of 5 people or more that have a crosswalk match in the data,
    and the share of them with a match among their three nearest ICD-10 codes."""
    journeys = snapshot("meds", DATA / "meds_mimic_demo").journeys
    ids = journeys.services.service_id
    ten = np.flatnonzero(ids.str.startswith("ICD10CM:"))
    for method, change in {"Default": {}, "No crosswalk": {"services.crosswalk": False}}.items():
        stage = fit_services(journeys, _settings(change))
        vectors, hits = unit_rows(stage.exported(journeys.services)), []
        for nine in np.flatnonzero(ids.str.startswith("ICD9CM:") & ids.isin(stage.ids)):
            if (is_match := ids.iloc[ten].isin(list(terminology.crosswalk(ids[nine])))).any():
                hits.append(is_match.iloc[np.argsort(-vectors[ten] @ vectors[nine])[:3]].any())
        yield {"method": method, "codes": len(hits), "share": np.mean(hits)}


def service_ablation() -> Iterator[Row]:
    """Patient vectors without one part of the service vectors. Each figure is the mean AUROC over a
    set's outcomes for 35% of its people, with 1,000 labels."""
    studies = {name: Outcomes.of(name) for name in ("meps_icd9", "nhds_2010")}
    studies["NAMCS drug lists"] = Outcomes.of_drug_lists()
    for variant, change in ABLATIONS.items():
        settings = _settings(change | {"services.lookup_steps": 0})
        yield {"variant": variant} | {
            name: study.auroc(study.embed(settings), ~study.scored, FEW_LABELS)
            for name, study in studies.items()
        }
