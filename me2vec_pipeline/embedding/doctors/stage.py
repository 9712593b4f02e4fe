"""Fitting stage 2: attention over each doctor's services, and the graph of shared patients."""

import numpy as np
import pandas as pd

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors.placement import (
    DoctorStage,
    join_parts,
    name_specialties,
    practice_vectors,
)
from me2vec_pipeline.embedding.doctors.practices import Examples, Practices
from me2vec_pipeline.embedding.doctors.specialty import Classifier
from me2vec_pipeline.embedding.graphs.cooccurrence import pmi, strongest_edges
from me2vec_pipeline.embedding.population import Population
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.numerics.factorize import factorize
from me2vec_pipeline.numerics.sparse import Sparse, binary, count_pairs, normalize_rows, sample_rows

_MOST_AVERAGED, _LEAST_AVERAGED_EACH = 20_000, 500  # caseloads in the specialties' vectors
_REFERRAL_NEIGHBOURS = 128
_MOST_TAUGHT = 20_000_000  # doctor-service pairs, which is more than the default steps get through


def fit_doctors(
    population: Population, services: PlacedServices, settings: ModelSettings
) -> DoctorStage:
    dimensions = settings.dimensions
    if not settings.doctors.enabled or population.doctors.empty:
        nobody = population.doctors.iloc[:0].assign(specialty_probability=np.nan, people=0)
        return DoctorStage(nobody, [], np.zeros((1, dimensions), np.float32), 0, None)

    practices = Practices.of(population, settings.seed)
    own = np.flatnonzero(practices.people >= settings.min_people)
    doctors = practices.doctors.iloc[own].reset_index(drop=True)
    doctors = doctors.assign(specialty_probability=np.nan, people=practices.people[own])
    are_specialties, heads = population.doctors_are_specialties, settings.doctors.heads
    wanted = int(dimensions * settings.doctors.referral_share) // heads * heads
    referrals = _referrals(practices, own, 0 if are_specialties else wanted, settings)

    examples, classifier = practices.examples(settings.min_people), None
    specialties = list(examples.specialties)
    if len(np.unique(examples.labels)) > 1:
        from me2vec_pipeline.embedding.doctors.specialty_training import fit_classifier

        outputs = dimensions - referrals.shape[1]
        rows, labels = _taught(examples, practices.caseloads, settings.seed)
        classifier = fit_classifier(practices.caseloads[rows], labels, services, outputs, settings)

    members = _specialty_members(examples, practices.caseloads.shape[0], settings.seed)
    if are_specialties:
        # One that rarely manages a stay is the mean of the stays that it is consulted on.
        managing = examples.specialties.get_indexer(doctors.specialty)
        consulted = binary(practices.edges[:, own[managing < 0]]).T.tocsr()
        means = _mean_practice(members, practices, services, classifier)
        practice = np.empty((len(own), dimensions), np.float32)
        practice[managing >= 0] = means[managing[managing >= 0]]
        practice[managing < 0] = _mean_practice(consulted, practices, services, classifier)
    else:
        doctors["specialty"] = doctors.specialty.where(doctors.specialty.isin(specialties))
        practice, probabilities = practice_vectors(practices.caseloads, services, classifier)
        means, practice = normalize_rows(members, 1) @ practice, practice[own]
        if probabilities is not None:
            is_placed = (practices.caseloads @ services.idf)[own] > 0
            blank = np.flatnonzero(doctors.specialty.isna() & is_placed)
            name_specialties(doctors, blank, probabilities[own[blank]], specialties)
    vectors = join_parts(practice, referrals, dimensions)
    table = [
        vectors,
        join_parts(means, np.zeros((len(means), referrals.shape[1]), np.float32), dimensions),
        vectors.sum(axis=0, keepdims=True) / max(len(vectors), 1),
    ]
    return DoctorStage(
        doctors,
        specialties,
        np.concatenate(table, dtype=np.float32),
        referrals.shape[1],
        classifier,
        are_specialties,
        _coverage(practices, own, specialties),
    )


def _taught(examples: Examples, caseloads: Sparse, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and labels of a bounded sample of the examples, with one of every specialty."""
    most = len(examples.rows) * _MOST_TAUGHT // max(caseloads.nnz, 1)
    firsts = np.unique(examples.labels, return_index=True)[1]
    chosen = np.union1d(sample_rows(len(examples.rows), most, seed), firsts)
    return examples.rows[chosen], examples.labels[chosen]


def _coverage(practices: Practices, own: np.ndarray, specialties: list[str]) -> dict[str, float]:
    people, specialty = pd.Series(practices.people), practices.doctors.specialty.to_numpy()
    shares = people[own].groupby(specialty[own]).sum() / people.groupby(specialty).sum()
    overall = float(people[own].sum() / max(people.sum(), 1))
    return {"": overall} | shares.reindex(specialties).fillna(0).to_dict()


def _referrals(
    practices: Practices, own: np.ndarray, dimensions: int, settings: ModelSettings
) -> np.ndarray:
    """The doctors' graph of shared patients, embedded as the service graph is. Where no two share
    a patient it has no columns, and what the doctors do gets all the dimensions."""
    if dimensions and len(own) > 1:
        wanted = [(pmi, _REFERRAL_NEIGHBOURS)]
        (graph,) = strongest_edges(practices.edges[:, own], practices.edge_weights, wanted)
        if graph.nnz:
            return factorize(graph, dimensions, settings.seed)
    return np.zeros((len(own), 0), np.float32)


def _specialty_members(examples: Examples, caseloads: int, seed: int) -> Sparse:
    """(specialties, caseloads): a bounded sample of each, in which small specialties are whole."""
    chosen = pd.Series(np.random.default_rng(seed).permutation(len(examples.rows)))
    each = max(_MOST_AVERAGED // max(len(examples.specialties), 1), _LEAST_AVERAGED_EACH)
    chosen = chosen.groupby(examples.labels[chosen]).head(each).to_numpy()
    shape = (len(examples.specialties), caseloads)
    return count_pairs(examples.labels[chosen], examples.rows[chosen], shape)


def _mean_practice(
    members: Sparse, practices: Practices, services: PlacedServices, classifier: Classifier | None
) -> np.ndarray:
    used = np.unique(members.indices)
    practice, _ = practice_vectors(practices.caseloads[used], services, classifier)
    return normalize_rows(members[:, used], 1) @ practice
