"""Doctors' specialties, decided by the claims at hand, so that a cut journey has no say in them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from me2vec_pipeline.numerics.sparse import Sparse, count_pairs, entry_rows, pair_keys


@dataclass(frozen=True, eq=False)
class SpecialtyVotes:
    """Specialties are numbers into `names`, and -1 stands for none."""

    names: pd.Index
    on_file: np.ndarray  # each doctor's in the provider file, which outranks the claims
    claimed: np.ndarray  # each event's, as its claim states it; none where there is no doctor

    def of_events(self, events: np.ndarray) -> Self:
        return replace(self, claimed=self.claimed[events])

    def tally(self, doctor: np.ndarray) -> Sparse:
        """(doctors, specialties): the votes, given each event's doctor."""
        cast = self.claimed >= 0
        return count_pairs(doctor[cast], self.claimed[cast], (len(self.on_file), len(self.names)))

    def decide(self, doctors: pd.DataFrame, tally: Sparse) -> pd.DataFrame:
        """`doctors` with the provider file's specialty, or else the one with the most votes."""
        chosen = np.where(self.on_file >= 0, self.on_file, winners(tally))
        return doctors.assign(specialty=self.names.array.take(chosen, allow_fill=True))

    def within_journeys(self, journey: np.ndarray, doctor: np.ndarray) -> np.ndarray:
        """Each event's doctor's specialty, by the provider file or else by that journey's claims."""
        pair, pairs = pd.factorize(pair_keys(journey, doctor))
        cast = self.claimed >= 0
        voted = winners(count_pairs(pair[cast], self.claimed[cast], (len(pairs), len(self.names))))
        on_file = np.append(self.on_file, -1)[doctor]
        return np.where(on_file >= 0, on_file, voted[pair])


def winners(tally: Sparse) -> np.ndarray:
    """Each row's largest column, the first of those that tie, or -1 for an empty row."""
    # SciPy's argmax loops over the rows in Python.
    order = np.lexsort((tally.indices, -tally.data, entry_rows(tally)))
    voted = np.diff(tally.indptr) > 0
    best = np.full(tally.shape[0], -1, np.int32)
    best[voted] = tally.indices[order[tally.indptr[:-1][voted]]]
    return best
