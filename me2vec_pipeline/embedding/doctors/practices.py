"""What the doctors of a population did, and for whom, gathered in one pass over its shards."""

from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from me2vec_pipeline.embedding.graphs.sampling import PrioritySample
from me2vec_pipeline.embedding.journeys import Journeys, people_per_column
from me2vec_pipeline.embedding.population import Population
from me2vec_pipeline.numerics.sparse import RunningSum, Sparse, count_pairs
from me2vec_pipeline.prefetch import prefetched
from me2vec_pipeline.progress import progress

MOST_EDGES = 10_000_000
_MOST_STAY_EVENTS = 8_000_000


class Examples(NamedTuple):
    """The caseloads that attention can learn a specialty from."""

    rows: np.ndarray  # of `Practices.caseloads`
    labels: np.ndarray  # numbers into `specialties`
    specialties: pd.Index  # those seen with enough people


@dataclass(frozen=True)
class Practices:
    doctors: pd.DataFrame
    people: np.ndarray  # how many each doctor saw
    # Every service of each doctor; where doctors are specialties, of each of a sample of stays.
    caseloads: Sparse
    in_charge: np.ndarray  # each caseload's doctor, or -1
    group: np.ndarray  # caseloads of one group stay on one side of a split
    specialty_people: np.ndarray  # for the doctors' specialties, in sorted order
    edges: Sparse  # (sampled journeys, doctors)
    edge_weights: np.ndarray  # how many journeys each of those stands for

    @classmethod
    def of(cls, population: Population, seed: int = 0) -> Self:
        if population.doctors_are_specialties:
            population = population.sample(_MOST_STAY_EVENTS, seed)
        doctors = population.doctors
        number, names = pd.factorize(doctors.specialty, sort=True)
        people, specialty_people = np.zeros(len(doctors), np.int64), np.zeros(len(names), np.int64)
        counts = RunningSum()
        sample = PrioritySample(MOST_EDGES, seed, getitem, partial(sp.vstack, format="csr"))
        counted = prefetched((shard, shard.caseloads()) for shard in population.shards())
        for shard, loads in progress(counted, "Counting each doctor's services"):
            edges = shard.doctor_counts
            counts.add(loads.counts)
            people += people_per_column(edges, shard.person)
            specialty_people += _people_by_specialty(shard, number, names)
            sample.add(edges, edges, np.diff(edges.indptr))
        return cls(
            doctors,
            people,
            counts.total(),
            loads.doctor,
            loads.group,
            specialty_people,
            *sample.result(),
        )

    def examples(self, min_people: int) -> Examples:
        number, names = pd.factorize(self.doctors.specialty, sort=True)
        common = self.specialty_people >= min_people
        renumbered = np.append(np.where(common, np.cumsum(common) - 1, -1), -1)
        labels = renumbered[np.append(number, -1)[self.in_charge]]
        rows = np.flatnonzero((labels >= 0) & (np.diff(self.caseloads.indptr) > 0))
        return Examples(rows, labels[rows], names[common])


def _people_by_specialty(shard: Journeys, specialty: np.ndarray, names: pd.Index) -> np.ndarray:
    """The people with an event in each specialty's charge, given each doctor's `specialty`.

    A name that no provider file has counts only for the people whose claims state it. Otherwise one
    claim's free text could become a busy doctor's specialty, and be saved with the model.
    """
    of_event = np.append(specialty, -1)[shard.doctor]
    if votes := shard.votes:
        number = np.append(names.get_indexer(votes.names), -1)
        is_stated = np.isin(of_event, number[votes.on_file]) | (number[votes.claimed] == of_event)
        of_event = np.where(is_stated, of_event, -1)
    person = np.repeat(shard.person, shard.sizes)
    shape = (len(names) + 1, person.max(initial=0) + 1)
    return np.diff(count_pairs(of_event + 1, person, shape).indptr)[1:]
