"""Specialties from a doctor-by-code table, where there are no patients and no dates."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from me2vec_pipeline.config import ModelSettings, ReadingSettings
from me2vec_pipeline.embedding.doctors.specialty import best_temperature
from me2vec_pipeline.embedding.doctors.specialty_training import fit_classifier
from me2vec_pipeline.embedding.graphs.sparse import Sparse, count_pairs
from me2vec_pipeline.embedding.graphs.threads import side_by_side
from me2vec_pipeline.embedding.services.counts import ServiceCounts
from me2vec_pipeline.embedding.services.stage import PlacedServices, fit_service_counts
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.sources.reading.staging import Field, Stager
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage import sql

log = logging.getLogger(__name__)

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
    "doctors": {"count_values": True, "batch_size": 512, "max_steps": 700, "epochs": 80},
}
NETWORKS = 4
_CALIBRATION_SHARE = 0.02  # of the labelled doctors, a different few for each network
_RARE_LEANING = 0.12  # in a near tie, the rarer specialty is named


def read_billing(
    tables: list[InputTable], reading: ReadingSettings
) -> tuple[pd.DataFrame, pd.DataFrame, Sparse, list[dict]]:
    """The doctors, the services, their counts and the account of the rows."""
    with sql.connect(reading.memory_limit_gb) as db:
        stager = Stager(db, reading)
        stager.stage("billing", tables, FIELDS)
        sql.run_script(db, "sources/billing")
        if unbilled := sql.scalar(
            db, "SELECT count(*) FROM billing WHERE NOT count > 0 OR isinf(count) OR isnan(count)"
        ):
            stager.note(tables[0].label, "the count is not a positive number", unbilled)
        doctors, services, billed = (
            db.table(f"billing_{n}").df() for n in ("doctors", "services", "counts")
        )
    shape = (len(doctors), len(services))
    counts = count_pairs(
        billed.doctor.to_numpy(), billed.service.to_numpy(), shape, billed["count"].to_numpy("f4")
    )
    return doctors, services, counts, stager.quality


def infer_specialties(
    doctors: pd.DataFrame, services: pd.DataFrame, counts: Sparse, settings: ModelSettings
) -> pd.DataFrame:
    """doctor_id, specialty and probability for the doctors without a specialty. The service graph
    joins the codes that one doctor bills, and several attention networks vote."""
    labels, names = pd.factorize(doctors.specialty, sort=True)
    if len(names) < 2:
        raise NotEnoughData("At least two different specialties must be filled in to learn from.")
    known, blank = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    probabilities = np.zeros((len(blank), len(names)))
    if len(blank):
        placed = fit_service_counts(ServiceCounts.of_table(services, counts), settings).place(
            services
        )
        probabilities = _vote(counts[known], labels[known], counts[blank], placed, settings)
    chosen = (probabilities / np.bincount(labels[known]) ** _RARE_LEANING).argmax(axis=1)
    return pd.DataFrame(
        {
            "doctor_id": doctors.doctor_id.to_numpy()[blank],
            "specialty": names[chosen],
            "probability": probabilities[np.arange(len(blank)), chosen],
        }
    )


def _vote(
    counts: Sparse,
    labels: np.ndarray,
    asked: Sparse,
    placed: PlacedServices,
    settings: ModelSettings,
) -> np.ndarray:
    held_out = list(_calibration_sets(labels, settings.seed))

    def train(number: int) -> list[np.ndarray]:
        log.info("network %d of %d", number + 1, NETWORKS)
        seeded = settings.model_copy(update={"seed": settings.seed + number})
        network = fit_classifier(
            counts, labels, placed, settings.dimensions, seeded, held_out[number]
        )
        raw = replace(network, temperature=1.0)
        return [
            np.log(raw.apply(rows, placed)[1] + 1e-30) for rows in (asked, counts[held_out[number]])
        ]

    votes, trials = zip(*side_by_side(train, range(NETWORKS)), strict=True)
    truths = labels[np.concatenate(held_out)]
    # Averaging already softens the networks' overconfidence, so each needs only part of its cure.
    temperature = best_temperature(np.vstack(trials), truths) if len(truths) else 1.0
    return softmax(np.array(votes) / temperature**0.5, axis=2).mean(axis=0)


def _calibration_sets(labels: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    order = np.random.default_rng(seed).permutation(len(labels))
    size = min(max(int(_CALIBRATION_SHARE * len(labels)), 20), len(labels) // (2 * NETWORKS))
    return (order[number * size : (number + 1) * size] for number in range(NETWORKS))
