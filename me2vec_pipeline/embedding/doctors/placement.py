"""Stage 2, once fitted: vectors for doctors and specialties, and for doctors who are new."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from me2vec_pipeline.embedding.doctors.specialty import Classifier
from me2vec_pipeline.embedding.journeys import NO_DOCTOR, Journeys, people_per_column
from me2vec_pipeline.embedding.population import Population
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.numerics.sparse import (
    RunningSum,
    Sparse,
    binary,
    count_pairs,
    multiply,
    normalize_rows,
    pair_keys,
    unit_rows,
)
from me2vec_pipeline.prefetch import prefetched
from me2vec_pipeline.progress import progress


@dataclass(frozen=True)
class DoctorStage:
    """`vectors` has a row for each of `doctors`, then each of `specialties`, then one for nobody."""

    doctors: pd.DataFrame  # doctor_id, specialty, specialty_probability (where inferred), people
    specialties: list[str]
    vectors: np.ndarray
    referral_dimensions: int
    classifier: Classifier | None
    doctors_are_specialties: bool = False  # and then every event has one, stated or inferred
    # The share of the patient-doctor edges that `doctors` have: of all (under ""), and by specialty.
    coverage: dict[str, float] = field(default_factory=dict)

    @property
    def nobody(self) -> int:
        return len(self.vectors) - 1

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.doctors.doctor_id)

    def rows_of(self, doctors: pd.DataFrame) -> np.ndarray:
        """Each doctor's own row of `vectors`, else their stated specialty's, else nobody's."""
        own = self.ids.get_indexer(doctors.doctor_id)
        return np.where(own >= 0, own, self._specialty_rows(doctors.specialty))

    def assign(self, journeys: Journeys, services: PlacedServices) -> np.ndarray:
        """Each event's row of `vectors`. A doctor without a row of their own takes the specialty
        that this one journey states or suggests, so no vector depends on who else is embedded."""
        own = np.full(len(journeys.doctors) + 1, self.nobody, np.int32)
        met = np.flatnonzero(np.bincount(journeys.doctor + 1)[1:])  # of what may be millions
        own[met] = self.ids.get_indexer(journeys.doctors.doctor_id.array[met])
        rows = own[journeys.doctor]
        if (without_row := rows < 0).any():
            stated, names = journeys.stated_specialties()
            rows[without_row] = np.append(self._specialty_rows(names), self.nobody)[
                stated[without_row]
            ]
        unknown = (rows == self.nobody) & (services.idf > 0)[journeys.service]
        unknown &= self.doctors_are_specialties | (journeys.doctor != NO_DOCTOR)
        if self.classifier is None or not unknown.any():
            return rows
        caseload, pairs = pd.factorize(
            pair_keys(journeys.journey[unknown], journeys.doctor[unknown])
        )
        counts = count_pairs(
            caseload, journeys.service[unknown], (len(pairs), len(journeys.services))
        )
        inferred = self.classifier.apply(counts, services)[1].argmax(axis=1)
        rows[unknown] = len(self.doctors) + inferred[caseload]
        return rows

    def embed(
        self, population: Population, services: PlacedServices, min_people: int
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """A row and a vector for each doctor of some data. `vector_of` says whose the vector is."""
        doctors = population.doctors.copy()
        rows = self.rows_of(doctors)
        is_own = rows < len(self.doctors)
        stated = self.doctors.reindex(np.where(is_own, rows, -1)).reset_index(drop=True)
        doctors["specialty"] = stated.specialty.where(is_own, doctors.specialty)
        doctors["specialty_probability"] = stated.specialty_probability
        vectors, new = self.vectors[rows], np.flatnonzero(~is_own)
        if len(new) and not self.doctors_are_specialties:
            referrals = vectors[:, vectors.shape[1] - self.referral_dimensions :] * is_own[:, None]
            counts, people, around = _newcomers(population, new, referrals)
            practice, probabilities = practice_vectors(counts, services, self.classifier)
            is_placed = np.diff(services.usable(counts).indptr) > 0
            if probabilities is not None:
                blank = doctors.specialty.isna().to_numpy()[new] & is_placed
                name_specialties(doctors, new[blank], probabilities[blank], self.specialties)
                rows = self.rows_of(doctors)
                vectors = self.vectors[rows]
            enough = (people >= min_people) & is_placed
            vectors[new[enough]] = join_parts(practice, around, vectors.shape[1])[enough]
            is_own[new[enough]] = True
        doctors["vector_of"] = np.select(
            [is_own, rows != self.nobody], ["doctor", "specialty"], "nobody"
        )
        return doctors, vectors

    def _specialty_rows(self, names: pd.Series | pd.Index) -> np.ndarray:
        row = {name.lower(): len(self.doctors) + at for at, name in enumerate(self.specialties)}
        return np.array([row.get(str(name).lower(), self.nobody) for name in names], np.int64)


def _newcomers(
    population: Population, new: np.ndarray, referrals: np.ndarray
) -> tuple[Sparse, np.ndarray, np.ndarray]:
    """The `new` doctors' services, their numbers of people, and the sum of the `referrals` vectors
    of the doctors whom those people also see."""
    counts, people = RunningSum(), np.zeros(len(new), np.int64)
    around = np.zeros((len(new), referrals.shape[1]), np.float32)
    counted = prefetched((shard, binary(shard.doctor_counts)) for shard in population.shards())
    for shard, edges in progress(counted, "Placing new doctors"):
        to_new = edges[:, new]
        theirs = np.flatnonzero(np.diff(to_new.indptr))
        counts.add(shard.keep_events(np.isin(shard.doctor, new)).doctor_services()[new])
        people += people_per_column(to_new, shard.person)
        around += to_new[theirs].T @ multiply(edges[theirs], referrals)
    return counts.total(), people, around


def practice_vectors(
    counts: Sparse, services: PlacedServices, classifier: Classifier | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """What doctors do, and their specialties' probabilities. With no specialties to train on, it is
    attention's starting point."""
    if classifier is None:
        return multiply(normalize_rows(services.usable(counts), 1), services.vectors), None
    return classifier.apply(counts, services)


def name_specialties(
    doctors: pd.DataFrame, rows: np.ndarray, probabilities: np.ndarray, specialties: list[str]
) -> None:
    doctors.loc[rows, "specialty"] = np.array(specialties)[probabilities.argmax(axis=1)]
    doctors.loc[rows, "specialty_probability"] = probabilities.max(axis=1)


def join_parts(practice: np.ndarray, referrals: np.ndarray, dimensions: int) -> np.ndarray:
    if not referrals.shape[1]:
        return practice
    kept = practice[:, : dimensions - referrals.shape[1]]
    return np.hstack([unit_rows(kept), unit_rows(referrals)]) * np.float32(0.5**0.5)
