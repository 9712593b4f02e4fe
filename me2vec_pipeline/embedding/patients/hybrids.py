"""Duplication and annotation: a patient's edges to hybrid (service, doctor) nodes.

Eq. 4 is linear, so a patient enters Eq. 8 only through the weighted mean of [s || d] over their
edges. The hybrid vectors are never built: the service and doctor sides are averaged apart.
"""

from dataclasses import dataclass

import numpy as np

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors.stage import DoctorStage
from me2vec_pipeline.embedding.graphs.sparse import Sparse, multiply, normalize_rows, with_data
from me2vec_pipeline.embedding.journeys import MINUTE, Journeys
from me2vec_pipeline.embedding.services.stage import PlacedServices


@dataclass(frozen=True)
class HybridEdges:
    journeys: Journeys  # the events that have a service vector
    doctor_row: np.ndarray  # for each of those events
    service_weights: Sparse  # (journeys, services): Eq. 6, summed over doctors
    doctor_weights: Sparse  # (journeys, doctor rows): Eq. 6, summed over services
    service_vectors: np.ndarray
    doctor_vectors: np.ndarray
    amount: np.ndarray  # the log of each journey's event count, which Eq. 6 divides away

    def means(self) -> tuple[np.ndarray, np.ndarray]:
        return (
            multiply(self.service_weights, self.service_vectors),
            multiply(self.doctor_weights, self.doctor_vectors),
        )


def hybrid_edges(
    journeys: Journeys, services: PlacedServices, doctors: DoctorStage, settings: ModelSettings
) -> HybridEdges:
    s, amount = settings.patients, np.log1p(journeys.sizes, dtype=np.float32)
    if not services.rarity.all():
        journeys = journeys.keep_events((services.rarity > 0)[journeys.service])
    doctor_row = doctors.assign(journeys, services)
    by_doctor = journeys.tally(doctor_row, len(doctors.vectors))

    # One pass sums the counts (real part) and how recent the events are (imaginary part).
    tallied = np.ones(len(journeys.time), np.complex64)
    if s.recency:
        window = (settings.services.window_minutes or journeys.window_minutes) * MINUTE
        last = journeys.time[journeys.offsets[1:][journeys.sizes > 0] - 1]
        age = np.repeat(last, journeys.sizes[journeys.sizes > 0]) - journeys.time
        tallied.imag = np.exp(age.astype(np.float32) / np.float32(-window * s.recency_windows))
    by_service = journeys.tally(journeys.service, len(services.vectors), tallied)
    weights, doctor_weights = by_service.data.real, by_doctor.data
    if s.sublinear:
        weights, doctor_weights = 1 + np.log(weights), 1 + np.log(doctor_weights)
    if s.rarity:
        weights = weights * services.rarity[by_service.indices]
    weights = weights * (1 - s.recency + s.recency * np.minimum(by_service.data.imag, 1))
    return HybridEdges(
        journeys,
        doctor_row,
        normalize_rows(with_data(by_service, weights), 1),
        normalize_rows(with_data(by_doctor, doctor_weights), 1),
        services.vectors,
        doctors.vectors,
        amount,
    )
