"""Journeys whose events name no doctor, but whose care team is known by specialty, as in an ICU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from me2vec_pipeline.embedding.journeys import (
    NO_DOCTOR,
    Caseloads,
    Journeys,
    among_edges,
    microseconds,
    offsets_of,
)
from me2vec_pipeline.numerics.sparse import Sparse, binary, count_pairs


@dataclass(frozen=True, eq=False, kw_only=True)
class TeamJourneys(Journeys):
    """A specialty stands for a doctor, and a journey's events all belong to the attending one."""

    doctors_are_specialties: ClassVar[bool] = True

    care_team: pd.DataFrame  # patient (a journey's row), doctor, time, consulting, leads

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        firsts = offsets_of(np.array([len(part) for part in parts]))
        teams = [
            part.care_team.assign(patient=part.care_team.patient + first)
            for part, first in zip(parts, firsts[:-1], strict=True)
        ]
        return replace(super().join(parts), care_team=pd.concat(teams, ignore_index=True))

    def with_care_team(self, team: pd.DataFrame) -> Self:
        """Give each journey's events the specialty that its team names most often."""
        votes = team.groupby(["patient", "doctor"]).agg(
            leads=("leads", "sum"), entries=("leads", "size"), since=("time", "min")
        )
        votes = votes.reset_index().sort_values(
            ["leads", "entries", "since", "doctor"], ascending=[False, False, True, True]
        )
        winners = votes.drop_duplicates("patient")
        attending = np.full(len(self), NO_DOCTOR, np.int32)
        attending[winners.patient] = winners.doctor
        return replace(self, care_team=team, doctor=np.repeat(attending, self.sizes))

    @cached_property
    def doctor_counts(self) -> Sparse:
        return self._edges(self.care_team)

    def services_seen_by(self, doctor: int) -> np.ndarray:
        seen = np.isin(
            np.arange(len(self)), self.care_team.patient[self.care_team.doctor == doctor]
        )
        return np.bincount(self.service[np.repeat(seen, self.sizes)], minlength=len(self.services))

    def caseloads(self) -> Caseloads:
        """One for each journey: a handful of specialties would be too few to learn from."""
        attending = np.full(len(self), NO_DOCTOR)
        attending[self.sizes > 0] = self.doctor[self.offsets[:-1][self.sizes > 0]]
        return Caseloads(self.service_counts, attending, self.person)

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), care_team=self._team_of(rows))

    def windows(self, rows: np.ndarray, start: np.ndarray, end: np.ndarray) -> Self:
        team = self._team_of(rows)
        team = team[team.time <= microseconds(end)[team.patient]]
        return super().windows(rows, start, end).with_care_team(team)

    def without_edges(self, patient: np.ndarray, doctor: np.ndarray) -> Self:
        team = self.care_team
        return self.with_care_team(team[~among_edges(team.patient, team.doctor, patient, doctor)])

    def optional_edges(self) -> Sparse:
        """The specialties that were only consulted."""
        managing = self._edges(self.care_team[~self.care_team.consulting])
        return binary(self.doctor_counts) - binary(managing)

    def removable_edges(self) -> Sparse:
        return self.optional_edges()

    def _edges(self, team: pd.DataFrame) -> Sparse:
        shape = (len(self), len(self.doctors))
        return count_pairs(team.patient.to_numpy(), team.doctor.to_numpy(), shape)

    def _team_of(self, rows: np.ndarray) -> pd.DataFrame:
        chosen = pd.DataFrame({"was": rows, "patient": np.arange(len(rows))})
        return chosen.merge(self.care_team.rename(columns={"patient": "was"})).drop(columns="was")
