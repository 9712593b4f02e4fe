"""Service vectors on real data: what drugs are for, ICD-9 beside ICD-10, and an ablation."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.datasets import DATA, snapshot
from benchmarks.outcome_sets import FEW_LABELS, drug_lists, labelled
from me2vec_pipeline import terminology
from me2vec_pipeline.config import ModelSettings, nest, resolve_model
from me2vec_pipeline.config.presets import PAPER_MODEL
from me2vec_pipeline.embedding.graphs.cooccurrence import association, pmi, strongest_edges
from me2vec_pipeline.embedding.services.stage import fit_services
from me2vec_pipeline.numerics.factorize import factorize
from me2vec_pipeline.numerics.sparse import column_sizes, unit_rows
from me2vec_pipeline.reporting.tables import Row

LEAST_VISITS_OF_A_DRUG, LEAST_VISITS = 20, 5
ABLATIONS = {
    "Default": {},
    "Default with another seed": {"seed": 1},
    "The graph alone, without the blend": {"services.blend": False},
    "Whole journeys only": {"services.journey_share": 1},
}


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


def icd_transfer() -> Iterator[Row]:
    """Mean AUROC over six outcomes for 35% of the ICD-10 people of MEPS, by whose labels the
    classifier was taught: all the ICD-9 people's, or the other ICD-10 people's."""
    study = labelled("meps_icd9", "meps_icd10")
    in_icd_9 = study.windows.patients.patient_id.str.startswith("meps_icd9").to_numpy()
    scored = study.scored & ~in_icd_9
    both = study.without(scored)
    nine = both.take(np.flatnonzero(both.patients.patient_id.str.startswith("meps_icd9")))
    for embedding, change, training in (
        ("Both sets", {}, both),
        ("The ICD-9 set alone", {}, nine),
        ("Both sets, without the crosswalk", {"services.crosswalk": False}, both),
    ):
        learner = study.vectors(_settings(change), training)
        yield {
            "embedding fitted on": embedding,
            "taught in ICD-9": study.aurocs(learner, in_icd_9, scored).mean(),
            "taught in ICD-10": study.aurocs(learner, ~in_icd_9 & ~scored, scored).mean(),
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
    studies = {name: labelled(name) for name in ("meps_icd9", "nhds_2010")}
    studies["NAMCS drug lists"] = drug_lists()
    for variant, change in ABLATIONS.items():
        row, settings = {"variant": variant}, _settings(change | {"services.lookup_steps": 0})
        for name, study in studies.items():
            learner = study.vectors(settings, study.without(study.scored))
            row[name] = study.aurocs(learner, ~study.scored, study.scored, FEW_LABELS).mean()
        yield row
