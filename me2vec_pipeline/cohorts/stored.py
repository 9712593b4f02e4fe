"""A cohort's folder, read as journeys a shard at a time.

`events/00000.parquet` and so on each hold a run of patient numbers, and no person spans two.
They also hold the events that were withdrawn, if any were, which only windows can contain.
Format 1 has one `events.parquet` instead, which is read as a single shard.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import add
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from me2vec_pipeline.embedding.journeys import (
    Journeys,
    draw_people,
    first_predictions,
    microseconds,
    offsets_of,
)
from me2vec_pipeline.embedding.specialty_votes import SpecialtyVotes
from me2vec_pipeline.embedding.team_journeys import TeamJourneys
from me2vec_pipeline.source_types import SOURCES

_PATIENT_COLUMNS = ["patient", "patient_id", "person_id", "person"]
_MOST_SHARDS_KEPT = 4  # a cohort this small is read once, however many passes a fit makes
_MOST_WINDOW_EVENTS = 8_000_000  # at once, where patients have many samples each
_read = partial(pq.read_table, partitioning=None)  # a folder such as year=2020 is no column


@dataclass(frozen=True, eq=False)
class StoredCohort:
    """A `Population` on disk. Its memory grows with the patients, and not with their events."""

    folder: Path
    source: str
    ends: np.ndarray | None = field(default=None, repr=False)  # where each journey is cut
    _kept: dict[int, Journeys] = field(default_factory=dict, init=False, repr=False)

    @property
    def window_minutes(self) -> int:
        return SOURCES[self.source].window_minutes

    @property
    def doctors_are_specialties(self) -> bool:
        return SOURCES[self.source].doctors_are_specialties

    @property
    def shard_count(self) -> int:
        return len(self._files)

    @cached_property
    def patients(self) -> pd.DataFrame:
        """Row k is patient k: patient, patient_id, person_id, person."""
        return _patient_frame(self._table("patients"))

    @cached_property
    def services(self) -> pd.DataFrame:
        return self._table("services").to_pandas().drop(columns="service")

    @cached_property
    def doctors(self) -> pd.DataFrame:
        doctors = self._staff["doctors"].select(["doctor_id", "specialty"]).to_pandas()
        if self.ends is None or not (votes := _votes(self._staff, np.empty(0))):
            return doctors
        parts = map(self._cut_shard, range(self.shard_count))
        tally = reduce(add, (part.votes.tally(part.doctor) for part in parts if part.votes))
        return votes.decide(doctors, tally)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each patient's number of events."""
        if self.ends is None and not self._is_format_1:
            return self._table("patients", ["events"])["events"].to_numpy()
        return np.concatenate([shard.sizes for shard in self.shards()])

    def shard(self, number: int) -> Journeys:
        if number in self._kept:
            return self._kept[number]
        journeys = replace(self._cut_shard(number), doctors=self.doctors)
        if self.shard_count <= _MOST_SHARDS_KEPT:
            self._kept[number] = journeys
        return journeys

    def shards(self) -> Iterator[Journeys]:
        return map(self.shard, range(self.shard_count))

    def sample(self, most_events: int, seed: int) -> Journeys:
        if self.shard_count == 1:
            return self.shard(0).sample(most_events, seed)
        drawn = draw_people(self.patients.person.to_numpy(), self.sizes, most_events, seed)
        return self.take(drawn)

    def take(self, patients: np.ndarray) -> Journeys:
        """The journeys of these patient numbers, in rising order, with the cohort's `doctors`."""
        parts = list(self.parts_of(patients)) or [self.shard(0).take(np.empty(0, int))]
        return replace(type(parts[0]).join(parts), doctors=self.doctors)

    def parts_of(self, patients: np.ndarray) -> Iterator[Journeys]:
        """The same journeys, those of one shard at a time."""
        patients = np.unique(patients)
        shard = np.searchsorted(self._bounds, patients, side="right") - 1
        for number in np.unique(shard).tolist():
            journeys, rows = self.shard(number), patients[shard == number] - self._bounds[number]
            yield journeys if len(rows) == len(journeys) else journeys.take(rows)

    def services_seen_by(self, doctor: int) -> np.ndarray:
        withdraws = "withdrawn_at" in pq.read_schema(self._files[0]).names
        if self.doctors_are_specialties or self.ends is not None or withdraws:
            return reduce(add, (shard.services_seen_by(doctor) for shard in self.shards()))
        # Two columns are enough, and far quicker to read than journeys.
        theirs = _read(self._files, columns=["service"], filters=[("doctor", "=", doctor)])
        return np.bincount(theirs["service"].to_numpy(), minlength=len(self.services))

    def until_first_prediction(self, samples: pd.DataFrame) -> Self:
        """Everyone, with each sampled person's journeys cut at their first prediction."""
        return replace(self, ends=first_predictions(samples, self.patients))

    def sample_windows(self, samples: pd.DataFrame) -> Iterator[tuple[np.ndarray, Journeys]]:
        """A part of `samples` at a time: their positions, and their windows."""
        patient = samples.patient.to_numpy()
        shard = np.searchsorted(self._bounds, patient, side="right") - 1
        for number in np.unique(shard[shard >= 0]):
            rows, journeys = np.flatnonzero(shard == number), self.shard(number)
            for part in in_parts(journeys.sizes[patient[rows] - self._bounds[number]]):
                yield rows[part], journeys.sample_windows(samples.iloc[rows[part]])[1]

    def _cut_shard(self, number: int) -> Journeys:
        first, stop = self._bounds[number : number + 2]
        ours = [("patient", ">=", first), ("patient", "<", stop)]
        tables = {name: self._table(name, filters=ours) for name in ("patients", "care_team")}
        tables |= self._staff | {"events": _read(self._files[number])}
        journeys = journeys_from_tables(tables, self.services, self.source)
        if self.ends is None:
            return journeys
        return journeys.until(np.arange(len(journeys)), self.ends[first:stop])

    @cached_property
    def _files(self) -> list[Path]:
        if self._is_format_1:
            return [self.folder / "events.parquet"]
        return [shard_path(self.folder, number) for number in range(len(self._bounds) - 1)]

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Shard k holds the patients `_bounds[k]:_bounds[k + 1]`."""
        if self._is_format_1:
            return np.array([0, len(self._table("patients", ["patient"]))])
        return offsets_of(np.bincount(self._table("patients", ["shard"])["shard"].to_numpy()))

    @cached_property
    def _is_format_1(self) -> bool:
        return (self.folder / "events.parquet").exists()

    @cached_property
    def _staff(self) -> dict[str, pa.Table]:
        names = ["doctors"] if self._is_format_1 else ["doctors", "specialties"]
        return {name: self._table(name) for name in names}

    def _table(self, name: str, columns: list[str] | None = None, filters: Any = None) -> pa.Table:
        return _read(self.folder / f"{name}.parquet", columns=columns, filters=filters)


def in_parts(sizes: np.ndarray) -> list[np.ndarray]:
    """Runs of samples whose windows fit in memory together, from the sizes of their journeys."""
    ends = 1 + np.flatnonzero(np.diff(np.cumsum(sizes) // _MOST_WINDOW_EVENTS))
    return np.split(np.arange(len(sizes)), ends) if len(sizes) else []


def shard_path(folder: Path, number: int) -> Path:
    return folder / "events" / f"{number:05}.parquet"


def _patient_frame(table: pa.Table) -> pd.DataFrame:
    patients = table.select([c for c in _PATIENT_COLUMNS if c in table.column_names]).to_pandas()
    if "person" not in patients:  # format 1
        patients["person"] = pd.factorize(patients.person_id, sort=True)[0]
    return patients


def _votes(tables: Mapping[str, pa.Table], claimed: np.ndarray) -> SpecialtyVotes | None:
    if not len(tables.get("specialties", ())):
        return None
    names = pd.Index(tables["specialties"].to_pandas().specialty)
    return SpecialtyVotes(names, tables["doctors"]["on_file"].to_numpy(), claimed)


def journeys_from_tables(
    tables: Mapping[str, pa.Table], services: pd.DataFrame, source: str
) -> Journeys:
    """The `patients` are a run of patient numbers, and the `events` and `care_team` are theirs."""
    patients, events = _patient_frame(tables["patients"]), tables["events"]
    first = patients.patient.iloc[0] if len(patients) else 0
    withdrawn = None
    if "withdrawn_at" in events.column_names:
        withdrawn = events.filter(events["withdrawn_at"].is_valid()).to_pandas()
        events = events.filter(events["withdrawn_at"].is_null()).drop_columns("withdrawn_at")
    columns = {name: events[name].to_numpy() for name in events.column_names}
    sizes = np.bincount(columns.pop("patient") - first, minlength=len(patients))
    claimed = columns.pop("specialty", None)
    parts: dict[str, Any] = {
        "patients": patients,
        "services": services,
        "doctors": tables["doctors"].select(["doctor_id", "specialty"]).to_pandas(),
        "offsets": offsets_of(sizes),
        "window_minutes": SOURCES[source].window_minutes,
        "votes": _votes(tables, claimed),
        "withdrawn": withdrawn,
        **{name: microseconds(c) if c.dtype.kind == "M" else c for name, c in columns.items()},
    }
    if not SOURCES[source].doctors_are_specialties:
        return Journeys(**parts)
    entries = tables["care_team"].to_pandas()
    entries = entries.assign(patient=entries.patient - first, time=microseconds(entries.time))
    return TeamJourneys(**parts, care_team=entries).with_care_team(entries)
