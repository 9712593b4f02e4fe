"""Stage 2: doctor vectors, by attention over their services and from whom they share patients with."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors.specialty import Classifier
from me2vec_pipeline.embedding.graphs.cooccurrence import positive_pmi
from me2vec_pipeline.embedding.graphs.factorize import factorize
from me2vec_pipeline.embedding.graphs.sparse import (
    Sparse,
    binary,
    count_pairs,
    multiply,
    normalize_rows,
    unit_rows,
)
from me2vec_pipeline.embedding.journeys import NO_DOCTOR, Journeys, people_per_column
from me2vec_pipeline.embedding.services.stage import PlacedServices

_MOST_STAYS_AVERAGED = 40_000
_REFERRAL_NEIGHBOURS = 128


@dataclass(frozen=True)
class Caseloads:
    """What attention reads: each doctor's services, or in eICU each stay's."""

    counts: Sparse  # (caseloads, services)
    specialty: np.ndarray  # a number into `specialties`, or -1
    specialties: pd.Index  # those seen with enough people
    group: np.ndarray  # caseloads of one group stay on one side of a split

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero((self.specialty >= 0) & (np.diff(self.counts.indptr) > 0))


def caseloads(journeys: Journeys, min_people: int) -> Caseloads:
    number, names = pd.factorize(journeys.doctors.specialty, sort=True)
    if journeys.care_team is None:
        counts, group = doctor_services(journeys), np.arange(len(number))
        stated = np.flatnonzero(number >= 0)
        seen = journeys.doctor_counts @ count_pairs(
            stated, number[stated], (len(number), len(names))
        )
    else:
        counts, group = journeys.service_counts, journeys.person
        attending = np.full(len(journeys), NO_DOCTOR)
        attending[journeys.sizes > 0] = journeys.doctor[journeys.offsets[:-1][journeys.sizes > 0]]
        number = np.append(number, -1)[attending]
        stated = np.flatnonzero(number >= 0)
        seen = count_pairs(stated, number[stated], (len(number), len(names)))
    common = people_per_column(seen, journeys.person) >= min_people
    renumbered = np.append(np.where(common, np.cumsum(common) - 1, -1), -1)
    return Caseloads(counts, renumbered[number], names[common], group)


def doctor_services(journeys: Journeys) -> Sparse:
    shape = (len(journeys.doctors) + 1, len(journeys.services))
    return count_pairs(journeys.doctor + 1, journeys.service, shape)[1:]


@dataclass(frozen=True)
class Activity:
    """What the doctors of some data did, and for whom."""

    doctors: pd.DataFrame
    services: Sparse  # (doctors, services)
    patients: Sparse  # (journeys, doctors)
    person: np.ndarray

    @classmethod
    def of(cls, journeys: Journeys) -> "Activity":
        return cls(
            journeys.doctors, doctor_services(journeys), journeys.doctor_counts, journeys.person
        )


@dataclass(frozen=True)
class DoctorStage:
    """`vectors` has a row for each of `doctors`, then each of `specialties`, then one for nobody."""

    doctors: pd.DataFrame  # doctor_id, specialty, specialty_probability (where inferred), people
    specialties: list[str]
    vectors: np.ndarray
    referral_dimensions: int
    classifier: Classifier | None
    by_stay: bool = False  # doctors are specialties, and every stay has one

    @property
    def nobody(self) -> int:
        return len(self.vectors) - 1

    def rows_of(self, doctors: pd.DataFrame) -> np.ndarray:
        """Each doctor's own row of `vectors`, else their stated specialty's, else nobody's."""
        own = pd.Index(self.doctors.doctor_id).get_indexer(doctors.doctor_id)
        folded = pd.Index(self.specialties, dtype="str").str.lower()
        specialty = folded.get_indexer(doctors.specialty.astype("str").str.lower())
        return np.select(
            [own >= 0, specialty >= 0], [own, len(self.doctors) + specialty], self.nobody
        )

    def assign(self, journeys: Journeys, services: PlacedServices) -> np.ndarray:
        """Each event's row of `vectors`. An unknown doctor's specialty is inferred from what they
        did in that one journey, so that no patient's vector depends on who else is embedded."""
        rows = np.append(self.rows_of(journeys.doctors), self.nobody).astype(np.int32)[
            journeys.doctor
        ]
        unknown = rows == self.nobody
        if not self.by_stay:
            unknown &= journeys.doctor != NO_DOCTOR
        unknown &= (services.rarity > 0)[journeys.service]
        if self.classifier is None or not unknown.any():
            return rows
        pair = journeys.journey[unknown].astype(np.int64) << 32 | (journeys.doctor[unknown] + 1)
        caseload, pairs = pd.factorize(pair)
        counts = count_pairs(
            caseload, journeys.service[unknown], (len(pairs), len(journeys.services))
        )
        inferred = self.classifier.apply(counts, services)[1].argmax(axis=1)
        rows[unknown] = len(self.doctors) + inferred[caseload]
        return rows

    def embed(
        self, activity: Activity, services: PlacedServices, min_people: int
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """A row and a vector for each doctor of some data. `vector_of` says whose the vector is."""
        rows, doctors = self.rows_of(activity.doctors), activity.doctors.copy()
        known = rows < len(self.doctors)
        stated = self.doctors.reindex(np.where(known, rows, -1)).reset_index(drop=True)
        doctors["specialty"] = stated.specialty.where(known, doctors.specialty)
        doctors["specialty_probability"] = stated.specialty_probability
        vectors, is_own = self.vectors[rows], known
        if not self.by_stay and not known.all():
            new, counts = np.flatnonzero(~known), activity.services
            practice, probabilities = _practice(counts[new], services, self.classifier)
            if probabilities is not None:
                blank = doctors.specialty.isna().to_numpy()[new] & practice.any(axis=1)
                _infer(doctors, new[blank], probabilities[blank], self.specialties)
                rows = self.rows_of(doctors)
                vectors = self.vectors[rows]
            edges = binary(activity.patients)
            around = (
                self.vectors[rows, self.vectors.shape[1] - self.referral_dimensions :]
                * known[:, None]
            )
            own = _join(
                practice,
                multiply(edges[:, new].T.tocsr(), multiply(edges, around)),
                vectors.shape[1],
            )
            enough = (people_per_column(edges, activity.person)[new] >= min_people) & practice.any(
                axis=1
            )
            vectors[new[enough]], is_own = own[enough], known.copy()
            is_own[new[enough]] = True
        doctors["vector_of"] = np.select(
            [is_own, rows != self.nobody], ["doctor", "specialty"], "nobody"
        )
        return doctors, vectors


def fit_doctors(
    journeys: Journeys, services: PlacedServices, settings: ModelSettings
) -> DoctorStage:
    dimensions, by_stay = settings.dimensions, journeys.care_team is not None
    if not settings.doctors.enabled or journeys.doctors.empty:
        nobody = journeys.doctors.iloc[:0].assign(specialty_probability=np.nan, people=0)
        return DoctorStage(nobody, [], np.zeros((1, dimensions), np.float32), 0, None)

    loads = caseloads(journeys, settings.min_people)
    people = people_per_column(journeys.doctor_counts, journeys.person)
    own = np.flatnonzero(people >= settings.min_people)
    doctors = journeys.doctors.iloc[own].assign(specialty_probability=np.nan, people=people[own])
    doctors = doctors.reset_index(drop=True)
    referral = 0 if by_stay or len(own) < 2 else referral_dimensions(settings)

    labelled, classifier = loads.labelled, None
    if len(np.unique(loads.specialty[labelled])) > 1:
        from me2vec_pipeline.embedding.doctors.specialty_training import fit_classifier

        labels = loads.specialty[labelled]
        classifier = fit_classifier(
            loads.counts[labelled], labels, services, dimensions - referral, settings
        )

    # A specialty's vector is the mean of its caseloads' vectors.
    labelled = _first_of_each(labelled, loads.specialty, settings.seed)
    practice, _ = _practice(loads.counts[labelled], services, classifier)
    members = count_pairs(
        loads.specialty[labelled], np.arange(len(labelled)), (len(loads.specialties), len(labelled))
    )
    means = normalize_rows(members, 1) @ practice
    specialty_vectors = _join(means, np.zeros((len(means), referral), np.float32), dimensions)
    if by_stay:
        # One that rarely manages a stay is the mean of the stays that it is consulted on.
        managing = loads.specialties.get_indexer(doctors.specialty)
        vectors = np.empty((len(own), dimensions), np.float32)
        vectors[managing >= 0] = specialty_vectors[managing[managing >= 0]]
        stays = binary(journeys.doctor_counts[:, own[managing < 0]]).T.tocsr()
        consulted = np.unique(stays.indices)
        practice, _ = _practice(loads.counts[consulted], services, classifier)
        vectors[managing < 0] = normalize_rows(stays[:, consulted], 1) @ practice
    else:
        practice, probabilities = _practice(loads.counts[own], services, classifier)
        if probabilities is not None:
            blank = np.flatnonzero(doctors.specialty.isna())
            _infer(doctors, blank, probabilities[blank], list(loads.specialties))
        vectors = _join(practice, _referrals(journeys, own, referral, settings), dimensions)
    nobody = vectors.sum(axis=0, keepdims=True) / max(len(vectors), 1)
    table = np.concatenate([vectors, specialty_vectors, nobody]).astype(np.float32)
    return DoctorStage(doctors, list(loads.specialties), table, referral, classifier, by_stay)


def referral_dimensions(settings: ModelSettings) -> int:
    heads = settings.doctors.heads
    return int(settings.dimensions * settings.doctors.referral_share) // heads * heads


def _first_of_each(labelled: np.ndarray, specialty: np.ndarray, seed: int) -> np.ndarray:
    """A bounded sample of caseloads in which small specialties are whole."""
    if len(labelled) <= _MOST_STAYS_AVERAGED:
        return labelled
    shuffled = pd.Series(np.random.default_rng(seed).permutation(labelled))
    each = max(_MOST_STAYS_AVERAGED // len(np.unique(specialty[labelled])), 500)
    return np.sort(shuffled.groupby(specialty[shuffled]).head(each).to_numpy())


def _practice(
    counts: Sparse, services: PlacedServices, classifier: Classifier | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """What doctors do. With no specialties to train on, it is attention's starting point."""
    if classifier is None:
        return multiply(normalize_rows(services.usable(counts), 1), services.vectors), None
    return classifier.apply(counts, services)


def _infer(
    doctors: pd.DataFrame, rows: np.ndarray, probabilities: np.ndarray, specialties: list[str]
) -> None:
    doctors.loc[rows, "specialty"] = np.array(specialties)[probabilities.argmax(axis=1)]
    doctors.loc[rows, "specialty_probability"] = probabilities.max(axis=1)


def _referrals(
    journeys: Journeys, own: np.ndarray, dimensions: int, settings: ModelSettings
) -> np.ndarray:
    """The doctors' graph of shared patients, embedded as the service graph is."""
    if not dimensions:
        return np.zeros((len(own), 0), np.float32)
    edges = journeys.doctor_counts[:, own]
    pmi = positive_pmi(edges, settings.services.smoothing, _REFERRAL_NEIGHBOURS)
    return factorize(pmi, dimensions, settings.seed)


def _join(practice: np.ndarray, referrals: np.ndarray, dimensions: int) -> np.ndarray:
    if not referrals.shape[1]:
        return practice
    kept = practice[:, : dimensions - referrals.shape[1]]
    return np.hstack([unit_rows(kept), unit_rows(referrals)]) * np.float32(0.5**0.5)
