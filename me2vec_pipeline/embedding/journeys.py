"""Patient journeys as flat arrays: the one input of every embedding method."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from me2vec_pipeline.embedding.graphs.sparse import (
    Sparse,
    binary,
    column_sizes,
    count_pairs,
    merge_rows,
)
from me2vec_pipeline.schema import COHORT_TABLES
from me2vec_pipeline.sources import SOURCES

NO_DOCTOR = -1
MINUTE = 60_000_000  # times are microseconds


@dataclass(frozen=True, eq=False)
class Journeys:
    """Journey k is the events `offsets[k]:offsets[k + 1]`, in time order.

    `service` and `doctor` are row numbers of `services` and `doctors`. Where there is a
    `care_team` (eICU), doctors are specialties and a journey's events all have the same one.
    """

    patients: pd.DataFrame  # a row a journey: patient_id, person_id, person
    services: pd.DataFrame  # service_id, code_system, code, description
    doctors: pd.DataFrame  # doctor_id, specialty
    offsets: np.ndarray
    service: np.ndarray
    doctor: np.ndarray
    time: np.ndarray
    window_minutes: int
    care_team: pd.DataFrame | None = None  # patient, doctor, time, consulting, leads

    @classmethod
    def from_tables(cls, tables: dict[str, pa.Table], source: str) -> Self:
        """From the cohort's tables. `events` is taken out of `tables`, to free it early."""
        events = tables.pop("events")
        patients = tables["patients"].to_pandas()
        patients["person"] = pd.factorize(patients.person_id, sort=True)[0]
        sizes = np.bincount(events["patient"].to_numpy(), minlength=len(patients))
        journeys = cls(
            patients[["patient_id", "person_id", "person"]],
            tables["services"].to_pandas().drop(columns="service"),
            tables["doctors"].to_pandas().drop(columns="doctor"),
            _offsets(sizes),
            events["service"].to_numpy(),
            events["doctor"].to_numpy(),
            microseconds(events["time"].to_numpy()),
            SOURCES[source].window_minutes,
        )
        if not SOURCES[source].doctors_are_specialties:
            return journeys
        team = tables["care_team"].to_pandas()
        return journeys.with_care_team(team.assign(time=microseconds(team.time)))

    @classmethod
    def read(cls, folder: Path, source: str) -> Self:
        tables = {name: pq.read_table(folder / f"{name}.parquet") for name in COHORT_TABLES}
        return cls.from_tables(tables, source)

    @classmethod
    def read_one(cls, folder: Path, source: str, patient: int) -> Self:
        only = {"events": [("patient", "=", patient)], "patients": [("patient", "=", patient)]}
        tables = {
            n: pq.read_table(folder / f"{n}.parquet", filters=only.get(n)) for n in COHORT_TABLES
        }
        block = {
            name: _patients_between(tables[name], patient, patient + 1)
            for name in ("events", "care_team")
        }
        return cls.from_tables(tables | block, source)

    @classmethod
    def read_blocks(
        cls, folder: Path, source: str, events_a_block: int
    ) -> Iterator[tuple[int, Self]]:
        """The same journeys, a run of whole ones at a time, each with its first one's number."""
        tables = {name: pq.read_table(folder / f"{name}.parquet") for name in COHORT_TABLES[1:]}
        batches = pq.ParquetFile(folder / "events.parquet").iter_batches(events_a_block)
        first, pending = 0, None
        for batch in chain(batches, [None]):
            stop = len(tables["patients"])
            if batch is not None:
                new = pa.Table.from_batches([batch])
                pending = new if pending is None else pa.concat_tables([pending, new])
                stop = batch["patient"][-1].as_py()  # whose events may go on in the next batch
                if len(batch) < events_a_block or stop == first:
                    continue
            block = {"events": pending, "care_team": tables["care_team"]}
            block = {name: _patients_between(table, first, stop) for name, table in block.items()}
            yield (
                first,
                cls.from_tables(
                    tables | block | {"patients": tables["patients"][first:stop]}, source
                ),
            )
            first, pending = stop, _patients_between(pending, stop, 2**31 - 1, renumber=False)

    def __len__(self) -> int:
        return len(self.patients)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def person(self) -> np.ndarray:
        return self.patients.person.to_numpy()

    @property
    def journey(self) -> np.ndarray:
        """Each event's journey."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    def tally(self, column: np.ndarray, columns: int, weights: np.ndarray | None = None) -> Sparse:
        """(journeys, columns) sums of a weight for each event, 1 by default."""
        data = np.ones(len(column), np.float32) if weights is None else weights
        index = np.int32 if len(column) < 2**31 else np.int64
        matrix = Sparse(
            (data, column.astype(index), self.offsets.astype(index)), (len(self), columns)
        )
        matrix.sum_duplicates()
        return matrix

    @cached_property
    def service_counts(self) -> Sparse:
        return self.tally(self.service, len(self.services))

    @cached_property
    def doctor_counts(self) -> Sparse:
        """(journeys, doctors): the patient-doctor edges."""
        if self.care_team is None:
            return self.tally(self.doctor + 1, len(self.doctors) + 1)[:, 1:]
        team = self.care_team
        return count_pairs(
            team.patient.to_numpy(), team.doctor.to_numpy(), (len(self), len(self.doctors))
        )

    def window_counts(self, minutes: int) -> Sparse:
        """(windows, services), for windows that tile each journey from its first event."""
        starts = self.offsets[:-1][self.sizes > 0]
        tile = self.time - np.repeat(self.time[starts], self.sizes[self.sizes > 0])
        tile //= minutes * MINUTE
        opens = np.ones(len(tile), bool)
        opens[1:] = tile[1:] != tile[:-1]
        opens[starts] = True
        bounds = np.append(np.flatnonzero(opens), len(tile)).astype(np.int32)
        shape = (len(bounds) - 1, len(self.services))
        matrix = Sparse((np.ones(len(tile), np.float32), self.service.copy(), bounds), shape)
        matrix.sum_duplicates()
        return matrix

    def shards(self) -> Iterator[Self]:
        yield self

    def sample(self, most_events: int, seed: int) -> Self:
        if len(self.time) <= most_events:
            return self
        events = np.bincount(self.person, self.sizes)
        order = np.random.default_rng(seed).permutation(np.unique(self.person))
        drawn = order[: 1 + np.searchsorted(np.cumsum(events[order]), most_events)]
        return self.take(np.flatnonzero(np.isin(self.person, drawn)))

    def take(self, rows: np.ndarray) -> Self:
        return self._spans(rows, self.offsets[rows], self.offsets[rows + 1], self._team_of(rows))

    def windows(self, rows: np.ndarray, start: np.ndarray, end: np.ndarray) -> Self:
        """A journey for each of `rows`, with what happened from `start` to `end` inclusive."""
        start, end = microseconds(start), microseconds(end)
        team = self._team_of(rows)
        if team is not None:
            team = team[team.time <= end[team.patient]]
        first = self._first_where(rows, np.greater_equal, start)
        return self._spans(
            rows, first, np.maximum(first, self._first_where(rows, np.greater, end)), team
        )

    def until(self, rows: np.ndarray, end: np.ndarray) -> Self:
        return self.windows(rows, np.full(len(rows), np.iinfo(np.int64).min), end)

    def windows_of(self, samples: pd.DataFrame) -> Self:
        """A journey for each row of `patient`, `window_start` and `prediction_time`."""
        return self.windows(
            samples.patient.to_numpy(),
            samples.window_start.to_numpy(),
            samples.prediction_time.to_numpy(),
        )

    def windows_in_block(self, first: int, samples: pd.DataFrame) -> tuple[np.ndarray, Self]:
        """Which samples belong to this block of `read_blocks`, and their windows."""
        rows = np.flatnonzero(samples.patient.between(first, first + len(self) - 1))
        return rows, self.windows_of(
            samples.iloc[rows].assign(patient=samples.patient.iloc[rows] - first)
        )

    def keep_events(self, keep: np.ndarray) -> Self:
        offsets = _offsets(keep)[self.offsets]
        return replace(
            self,
            offsets=offsets,
            service=self.service[keep],
            doctor=self.doctor[keep],
            time=self.time[keep],
        )

    def without_edges(self, patient: np.ndarray, doctor: np.ndarray) -> Self:
        """With every trace of these patient-doctor edges gone."""
        hidden = _edge_keys(patient, doctor)
        if self.care_team is None:
            return self.keep_events(
                ~pd.Series(_edge_keys(self.journey, self.doctor)).isin(hidden).to_numpy()
            )
        team = self.care_team
        return self.with_care_team(
            team[~pd.Series(_edge_keys(team.patient, team.doctor)).isin(hidden).to_numpy()]
        )

    def optional_edges(self) -> Sparse:
        """The edges that can be predicted: in eICU, those that are consultations only."""
        edges = binary(self.doctor_counts)
        if self.care_team is not None:
            managing = self.care_team[~self.care_team.consulting]
            edges = edges - binary(
                count_pairs(managing.patient.to_numpy(), managing.doctor.to_numpy(), edges.shape)
            )
        return edges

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

    def _team_of(self, rows: np.ndarray) -> pd.DataFrame | None:
        if self.care_team is None:
            return None
        chosen = pd.DataFrame({"was": rows, "patient": np.arange(len(rows))})
        return chosen.merge(self.care_team.rename(columns={"patient": "was"})).drop(columns="was")

    def _spans(
        self, rows: np.ndarray, first: np.ndarray, last: np.ndarray, team: pd.DataFrame | None
    ) -> Self:
        offsets = _offsets(last - first)
        events = np.repeat(first - offsets[:-1], last - first)
        events += np.arange(len(events))
        journeys = replace(
            self,
            patients=self.patients.iloc[rows].reset_index(drop=True),
            offsets=offsets,
            service=self.service[events],
            doctor=self.doctor[events],
            time=self.time[events],
        )
        return journeys if team is None else journeys.with_care_team(team)

    def _first_where(self, rows: np.ndarray, compare: np.ufunc, moment: np.ndarray) -> np.ndarray:
        """A binary search in every journey at once."""
        low, high = self.offsets[rows], self.offsets[rows + 1]
        while len(searching := np.flatnonzero(low < high)):
            middle = (low[searching] + high[searching]) // 2
            reached = compare(self.time[middle], moment[searching])
            high[searching[reached]] = middle[reached]
            low[searching[~reached]] = middle[~reached] + 1
        return low


def people_per_column(counts: Sparse, person: np.ndarray) -> np.ndarray:
    """How many distinct people have an entry in each column of a journeys-by-anything matrix."""
    one_journey_each = np.bincount(person).max(initial=0) <= 1
    return column_sizes(counts if one_journey_each else merge_rows(counts, person))


def microseconds(moments: np.ndarray | pd.Series) -> np.ndarray:
    """A missing time (NaT) becomes the earliest possible one."""
    moments = np.asarray(moments)
    return (
        moments
        if moments.dtype == np.int64
        else moments.astype("M8[us]", copy=False).view(np.int64)
    )


def _patients_between(table: pa.Table, first: int, stop: int, renumber: bool = True) -> pa.Table:
    table = table.filter((pc.field("patient") >= first) & (pc.field("patient") < stop))
    return (
        table.set_column(0, "patient", pc.subtract(table["patient"], first)) if renumber else table
    )


def _edge_keys(patient: np.ndarray | pd.Series, doctor: np.ndarray | pd.Series) -> np.ndarray:
    return np.asarray(patient, np.int64) << 32 | (np.asarray(doctor, np.int64) + 1)


def _offsets(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
