"""Specialties from a doctor-by-code table, where there are no patients and no dates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from me2vec_pipeline import terminology
from me2vec_pipeline.config import ModelSettings, ReadingSettings
from me2vec_pipeline.embedding.doctors.specialty import calibrating_temperature, temperature_for
from me2vec_pipeline.embedding.doctors.specialty_training import fit_classifier
from me2vec_pipeline.embedding.services.counts import ServiceCounts
from me2vec_pipeline.embedding.services.stage import fit_service_counts
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.numerics.sparse import Sparse, count_pairs
from me2vec_pipeline.numerics.threads import side_by_side
from me2vec_pipeline.sources.reading.reader import Field, Reader
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage import sql
from me2vec_pipeline.terminology.descriptions import listed_description

FIELDS = {
    "doctor_id": Field("id", "value"),
    "specialty": Field("text", "column"),
    "code": Field("code", "value"),
    "count": Field("number", "value"),
    "code_system": Field(),
    "description": Field(),
}
# No model is saved and no patient is behind a row, so a code needs only a second doctor.
SETTINGS = {
    "min_people": 2,
    "services": {"lookup_steps": 0},
    "doctors": {"count_values": True, "batch_size": 512, "max_steps": 700, "epochs": 25},
}
NETWORKS = 4
_PLATT_PRIOR = 40.0  # holds the scaling back where few doctors are scored
_RARE_LEANING = 0.12  # in a near tie, the rarer specialty is named


def read_billing(
    tables: list[InputTable], reading: ReadingSettings
) -> tuple[pd.DataFrame, pd.DataFrame, Sparse, list[dict]]:
    """The doctors, the services, their counts and the account of the rows."""
    with sql.connect(reading.memory_limit_gb) as db:
        reader = Reader(db, reading)
        reader.read("billing", tables, FIELDS)
        sql.run_script(db, "sources/billing")
        if unbilled := sql.scalar(
            db, "SELECT count(*) FROM billing WHERE NOT count > 0 OR isinf(count) OR isnan(count)"
        ):
            reader.note(tables[0].label, "the count is not a positive number", unbilled)
        doctors, spellings, billed = (
            db.table(f"billing_{name}").df() for name in ("doctors", "spellings", "counts")
        )
    services, service = _name_services(spellings)
    cells = billed.doctor.to_numpy(), service[billed.spelling]
    counts = count_pairs(*cells, (len(doctors), len(services)), billed["count"].to_numpy("f4"))
    return doctors, services, counts, reader.quality


def _name_services(spellings: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct services, and each spelling's."""
    labels = spellings.code_system.to_numpy(object, na_value=None)
    named = pd.DataFrame(map(terminology.name_service, labels, spellings.code), dtype="str")
    bare = spellings.code_system.isna().to_numpy()
    if 2 * (named.code_system[bare] == "HCPCS").sum() > bare.sum():
        # Among procedures, a CPT code that looks like an ICD-9 diagnosis is still a procedure.
        labels = np.where(bare, "PX", labels)
        named = pd.DataFrame(map(terminology.name_service, labels, spellings.code), dtype="str")
    named["description"] = spellings.description.astype("str")
    services = named.drop(columns="exclusion").groupby("service_id", as_index=False).first()
    services["description"] = services.description.fillna(
        services.service_id.map(listed_description)
    )
    return services, pd.Index(services.service_id).get_indexer(named.service_id)


def infer_specialties(
    doctors: pd.DataFrame, services: pd.DataFrame, counts: Sparse, settings: ModelSettings
) -> pd.DataFrame:
    """doctor_id, specialty and probability for the doctors without a specialty. One whose codes no
    other doctor bills is left blank."""
    blank = doctors.specialty.isna().to_numpy()
    if not blank.any():
        return doctors[["doctor_id", "specialty"]][:0].assign(probability=0.0)
    found = cross_fit(doctors.specialty, services, counts, settings)
    leaning = found.probabilities[blank] / found.sizes**_RARE_LEANING
    chosen, is_placed = leaning.argmax(axis=1), found.is_placed[blank]
    return pd.DataFrame(
        {
            "doctor_id": doctors.doctor_id.to_numpy()[blank],
            "specialty": found.names[chosen].where(is_placed),
            "probability": np.where(is_placed, found.probabilities[blank, chosen], np.nan),
        }
    )


def audit_specialties(
    doctors: pd.DataFrame, services: pd.DataFrame, counts: Sparse, settings: ModelSettings
) -> pd.DataFrame:
    """The doctors with a stated specialty, from the one whose billing fits it least.

    The only doctor of a specialty, and one whose codes nobody else bills, cannot be judged.
    """
    found = cross_fit(doctors.specialty, services, counts, settings)
    stated = found.names.get_indexer(doctors.specialty)
    rows = np.flatnonzero((stated >= 0) & (found.sizes[stated] > 1) & found.is_placed)
    probabilities, stated = found.probabilities[rows], stated[rows]
    fit = probabilities[np.arange(len(rows)), stated]
    ranked = pd.DataFrame(
        {
            "doctor_id": doctors.doctor_id.to_numpy()[rows],
            "specialty": found.names[stated],
            "probability": fit,
            "likeliest_specialty": found.names[probabilities.argmax(axis=1)],
            "likeliest_probability": probabilities.max(axis=1),
        }
    )
    ranked = ranked.sort_values("probability", kind="stable", ignore_index=True)
    return ranked.assign(rank=np.arange(1, len(ranked) + 1))


class Predictions(NamedTuple):
    names: pd.Index
    sizes: np.ndarray  # each specialty's number of doctors
    probabilities: np.ndarray  # (doctors, specialties), none from a network that learned the doctor
    is_placed: np.ndarray  # whether anything is known of the doctor's codes


def cross_fit(
    specialty: pd.Series, services: pd.DataFrame, counts: Sparse, settings: ModelSettings
) -> Predictions:
    """Several attention networks each learn without one fold of the doctors, and score that fold.
    Their hits there calibrate the probabilities. For blank doctors they all vote."""
    labels, names = pd.factorize(specialty, sort=True)
    if len(names) < 2:
        raise NotEnoughData("At least two different specialties must be filled in to learn from.")
    placed = fit_service_counts(ServiceCounts.of_table(services, counts), settings).place(services)
    is_placed = np.diff(placed.usable(counts).indptr) > 0
    fold, blank = _folds(labels, settings.seed), np.flatnonzero(labels < 0)

    def train(number: int) -> np.ndarray:
        rows = np.flatnonzero((labels >= 0) & (fold != number))
        seeded = settings.model_copy(update={"seed": settings.seed + number})
        network = fit_classifier(
            counts[rows], labels[rows], placed, settings.dimensions, seeded, hold_out=False
        )
        return network.logits(counts, placed)

    logits = np.array(side_by_side(train, range(NETWORKS)))
    scored = np.flatnonzero((fold >= 0) & is_placed)
    # A specialty's only doctor would have been missed, as doctors of unseen specialties will be.
    lone = int(np.count_nonzero((labels >= 0) & (fold < 0)))
    temperature = calibrating_temperature(logits[fold[scored], scored], labels[scored], lone)
    votes = softmax(logits / temperature, axis=2)
    probabilities = votes[fold, np.arange(len(fold))]
    if len(blank):
        probabilities[blank] = _pool(votes[:, blank])
    probabilities = _platt_scaled(probabilities, scored, labels[scored], lone)
    return Predictions(names, np.bincount(labels[labels >= 0]), probabilities, is_placed)


def _pool(votes: np.ndarray) -> np.ndarray:
    """The mean of (networks, doctors, specialties) calibrated votes, calibrated again.

    The mean is less sure than a single vote, though it is right more often. It is sharpened to a
    vote's confidence, plus what it expects to gain where a vote differs from it.
    """
    mean = votes.mean(axis=0)
    gain = mean.max(axis=1).mean() - mean[np.arange(len(mean)), votes.argmax(axis=2)].mean()
    logits = np.log(mean + 1e-30)
    return softmax(logits / temperature_for(logits, votes.max(axis=2).mean() + gain), axis=1)


def _platt_scaled(
    probabilities: np.ndarray, scored: np.ndarray, labels: np.ndarray, misses: int
) -> np.ndarray:
    """A temperature gets the mean confidence right, but with few doctors it leaves sure answers too
    sure and unsure ones too unsure. This fits the best answer's log odds to the `scored` hits."""
    everyone, best = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    confidence = probabilities[everyone, best].clip(1e-4, 1 - 1e-4)
    odds = np.column_stack([logit(confidence), np.ones(len(best))])
    hits = (best[scored] == labels) * len(scored) / max(len(scored) + misses, 1)

    def loss(change: np.ndarray) -> float:
        scores = odds[scored] @ (change + np.array([1, 0]))
        return (np.logaddexp(0, scores) - hits * scores).sum() + _PLATT_PRIOR * change @ change

    scaled = expit(odds @ (minimize(loss, np.zeros(2)).x + np.array([1, 0])))
    others = probabilities * ((1 - scaled) / (1 - confidence))[:, None]
    others[everyone, best] = scaled
    return others


def _folds(labels: np.ndarray, seed: int) -> np.ndarray:
    """Each specialty is dealt round the folds. -1 is for the blank, and for a specialty's only
    doctor, whom every network learns."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    fold = np.empty_like(labels)
    fold[order] = np.arange(len(labels)) % NETWORKS
    return np.where((labels >= 0) & (np.bincount(labels + 1)[labels + 1] > 1), fold, -1)
