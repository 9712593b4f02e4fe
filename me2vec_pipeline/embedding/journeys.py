"""Patient journeys as flat arrays: the one input of every embedding method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from me2vec_pipeline.embedding.specialty_votes import SpecialtyVotes
from me2vec_pipeline.numerics.sparse import (
    Sparse,
    binary,
    column_sizes,
    count_pairs,
    entry_rows,
    pair_keys,
    pruned,
)

NO_DOCTOR = -1
MINUTE = 60_000_000  # times are microseconds
DAY = 24 * 60 * MINUTE
NEVER = np.iinfo(np.int64).max
_EVENT_ARRAYS = ("service", "doctor", "time", "available_at", "value")


class Caseloads(NamedTuple):
    """The bundles of services that a specialty is learned from."""

    counts: Sparse  # (caseloads, services)
    doctor: np.ndarray  # who is in charge of each, or NO_DOCTOR
    group: np.ndarray  # caseloads of one group stay on one side of a split


@dataclass(frozen=True, eq=False)
class Journeys:
    """Journey k is the events `offsets[k]:offsets[k + 1]`, in time order.

    `service` and `doctor` are row numbers of `services` and `doctors`. Taking or cutting journeys
    decides the doctors' specialties anew, from the claims that are left.
    """

    doctors_are_specialties: ClassVar[bool] = False

    patients: pd.DataFrame  # a row a journey: patient, patient_id, person_id, person
    services: pd.DataFrame  # service_id, code_system, code, description
    doctors: pd.DataFrame  # doctor_id, specialty
    offsets: np.ndarray
    service: np.ndarray
    doctor: np.ndarray
    time: np.ndarray
    window_minutes: int
    # When a prediction may first use each event. None: at its `time`. For an event with only a
    # date it is that day's last microsecond.
    available_at: np.ndarray | None = None
    value: np.ndarray | None = None  # float32, NaN where an event has no measured value
    votes: SpecialtyVotes | None = None  # None where no claim states a specialty
    # Events of claims that were reversed or replaced since, and so are in earlier windows only:
    # the event arrays as columns, with patient, specialty (the vote) and withdrawn_at.
    withdrawn: pd.DataFrame | None = None
    read_at: np.ndarray | None = None  # each window's prediction time. None: its last event's

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Journeys of one population, one part after another, with the first part's `doctors`."""
        first = parts[0]
        if len(parts) == 1:
            return first
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in first._event_arrays()
        }
        if first.read_at is not None:
            arrays["read_at"] = np.concatenate([part.now for part in parts])
        claimed = [part.votes.claimed for part in parts if part.votes]
        withdrawn = [part.withdrawn for part in parts if part.withdrawn is not None]
        return replace(
            first,
            withdrawn=pd.concat(withdrawn) if withdrawn else None,
            patients=pd.concat([part.patients for part in parts], ignore_index=True),
            offsets=offsets_of(np.concatenate([part.sizes for part in parts])),
            votes=first.votes and replace(first.votes, claimed=np.concatenate(claimed)),
            **arrays,
        )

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

    @property
    def now(self) -> np.ndarray:
        """The moment from which each journey is looked back on."""
        if self.read_at is not None:
            return self.read_at
        return self.time[self.offsets[1:] - 1] if len(self.time) else np.zeros(len(self), np.int64)

    @property
    def ages(self) -> np.ndarray:
        """Microseconds from each event to `now`. A date and its midnight give the same."""
        return (np.repeat(self.now, self.sizes) - self.time).clip(0)

    @property
    def opens_contact(self) -> np.ndarray:
        """Whether each event is its journey's first at that time."""
        opens = np.diff(self.time, prepend=0) != 0
        opens[self.offsets[:-1][self.sizes > 0]] = True
        return opens

    @property
    def contacts(self) -> np.ndarray:
        """Each journey's number of distinct times."""
        return self.count(self.opens_contact)

    def count(self, chosen: np.ndarray) -> np.ndarray:
        """Each journey's number of the `chosen` events."""
        return np.diff(offsets_of(chosen)[self.offsets])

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
        return self.tally(self.doctor + 1, len(self.doctors) + 1)[:, 1:]

    def doctor_services(self) -> Sparse:
        """(doctors, services): the events that each doctor was in charge of."""
        shape = (len(self.doctors) + 1, len(self.services))
        return count_pairs(self.doctor + 1, self.service, shape)[1:]

    def services_seen_by(self, doctor: int) -> np.ndarray:
        """For each service, the events that this doctor had a part in."""
        return np.bincount(self.service[self.doctor == doctor], minlength=len(self.services))

    def caseloads(self) -> Caseloads:
        everyone = np.arange(len(self.doctors))
        return Caseloads(self.doctor_services(), everyone, everyone)

    def stated_specialties(self) -> tuple[np.ndarray, pd.Index]:
        """Each event's doctor's specialty as far as its own journey tells, and the names that these
        numbers stand for (-1: none). Unlike `doctors`, it does not depend on the other journeys."""
        if self.votes:
            return self.votes.within_journeys(self.journey, self.doctor), self.votes.names
        number, names = pd.factorize(self.doctors.specialty, sort=True)
        return np.append(number, -1)[self.doctor], names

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

    def blocks(self, most_events: int, events_a_row: int) -> list[np.ndarray]:
        """Runs of rows of about `most_events`, in which a row itself counts as `events_a_row`."""
        rows = np.arange(len(self))
        block = (self.offsets[:-1] + events_a_row * rows) // most_events
        return np.split(rows, np.flatnonzero(np.diff(block)) + 1)

    def shards(self) -> Iterator[Self]:
        yield self

    def sample(self, most_events: int, seed: int) -> Self:
        if len(self.time) <= most_events:
            return self
        drawn = self.take(draw_people(self.person, self.sizes, most_events, seed))
        return replace(drawn, doctors=self.doctors)

    def take(self, rows: np.ndarray) -> Self:
        taken = self._subset(rows, *_spans(self.offsets[rows], self.offsets[rows + 1]))
        return taken.keep_withdrawn("patient", taken.patients.patient)

    def windows(self, rows: np.ndarray, start: np.ndarray, end: np.ndarray) -> Self:
        """A journey for each of `rows`: what happened from `start` on and stood at `end`."""
        start, end = microseconds(start), microseconds(end)
        first = self._first_where(rows, np.greater_equal, start)
        last = np.maximum(first, self._first_where(rows, np.greater, end))
        offsets, events = _spans(first, last)
        if self.available_at is not None:
            known = is_known(self.available_at[events], np.repeat(end, last - first))
            offsets, events = offsets_of(known)[offsets], events[known]
        cut = self._subset(rows, offsets, events)
        return cut if self.withdrawn is None else cut._restored(self.withdrawn, start, end)

    def until(self, rows: np.ndarray, end: np.ndarray) -> Self:
        return self.windows(rows, np.full(len(rows), np.iinfo(np.int64).min), end)

    def until_first_prediction(self, samples: pd.DataFrame) -> Self:
        """Everyone, with each sampled person's journeys cut at their first prediction."""
        return self.until(np.arange(len(self)), first_predictions(samples, self.patients))

    def sample_windows(self, samples: pd.DataFrame) -> tuple[np.ndarray, Self]:
        """The positions of the samples whose cohort-wide `patient` is here, and their windows. That
        of a sample with `follows_person` holds the events under all of its person's ids."""
        row = pd.Index(self.patients.patient).get_indexer(samples.patient)
        found = np.flatnonzero(row >= 0)
        row, start, end = (
            row[found],
            samples.window_start.to_numpy()[found],
            window_ends(samples)[found],
        )
        read_at = microseconds(samples.prediction_time)[found]
        if "follows_person" not in samples or self.patients.person.is_unique:
            return found, replace(self.windows(row, start, end), read_at=read_at)
        asked = pd.DataFrame({"person": self.person[row]}).reset_index(names="window")
        pairs = asked.merge(pd.DataFrame({"person": self.person}).reset_index(names="other"))
        window, other = pairs.window.to_numpy(), pairs.other.to_numpy()
        kept = samples.follows_person.to_numpy()[found][window] | (other == row[window])
        window = window[kept]
        parts = self.windows(other[kept], start[window], end[window])
        offsets = offsets_of(np.bincount(window[parts.journey], minlength=len(row)))
        joined = parts._with_events(offsets, np.lexsort((parts.time, window[parts.journey])))
        patients = self.patients.iloc[row].reset_index(drop=True)
        return found, replace(joined, patients=patients, read_at=read_at)

    def keep_events(self, keep: np.ndarray) -> Self:
        return self._with_events(offsets_of(keep)[self.offsets], keep)

    def keep_withdrawn(self, column: str, values: np.ndarray | pd.Series) -> Self:
        if self.withdrawn is None:
            return self
        return replace(self, withdrawn=self.withdrawn[self.withdrawn[column].isin(values)])

    def without_edges(self, patient: np.ndarray, doctor: np.ndarray) -> Self:
        """With every trace of these patient-doctor edges gone."""
        return self.keep_events(~among_edges(self.journey, self.doctor, patient, doctor))

    def optional_edges(self) -> Sparse:
        """(journeys, doctors): the edges that can be predicted."""
        return binary(self.doctor_counts)

    def removable_edges(self) -> Sparse:
        """The optional edges without which a journey still has a doctor's events to go by."""
        edges = self.optional_edges()
        return pruned(edges, (np.diff(edges.indptr) > 1)[entry_rows(edges)])

    def _event_arrays(self) -> list[str]:
        return [name for name in _EVENT_ARRAYS if getattr(self, name) is not None]

    def _with_events(self, offsets: np.ndarray, events: np.ndarray) -> Self:
        arrays = {name: getattr(self, name)[events] for name in self._event_arrays()}
        doctors, votes = self.doctors, self.votes and self.votes.of_events(events)
        if votes:
            doctors = votes.decide(doctors, votes.tally(arrays["doctor"]))
        return replace(self, offsets=offsets, doctors=doctors, votes=votes, **arrays)

    def _subset(self, rows: np.ndarray, offsets: np.ndarray, events: np.ndarray) -> Self:
        patients = self.patients
        if not np.array_equal(rows, np.arange(len(self))):
            patients = patients.iloc[rows].reset_index(drop=True)
        read_at = None if self.read_at is None else self.read_at[rows]
        return replace(self._with_events(offsets, events), patients=patients, read_at=read_at)

    def _restored(self, withdrawn: pd.DataFrame, start: np.ndarray, end: np.ndarray) -> Self:
        """These windows, with the events that were withdrawn only after their ends."""
        pairs = self.patients[["patient"]].reset_index(names="row").merge(withdrawn)
        found = {
            name: microseconds(column) if column.dtype.kind == "M" else column.to_numpy()
            for name, column in pairs.sort_values(["row", "time"]).items()
        }
        row, time = found["row"], found["time"]
        stood = (start[row] <= time) & (time <= end[row])
        stood &= is_known(found.get("available_at", time), end[row])
        stood &= ~is_known(found["withdrawn_at"], end[row])
        at = self._first_where(row[stood], np.greater, time[stood])
        arrays: dict[str, Any] = {
            n: np.insert(getattr(self, n), at, found[n][stood]) for n in self._event_arrays()
        }
        votes = self.votes and replace(
            self.votes, claimed=np.insert(self.votes.claimed, at, found["specialty"][stood])
        )
        offsets = self.offsets + offsets_of(np.bincount(row[stood], minlength=len(self)))
        whole = replace(self, votes=votes, withdrawn=None, **arrays)
        return whole._with_events(offsets, np.arange(offsets[-1]))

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
    journeys = np.bincount(person)
    if journeys.max(initial=0) > 1:
        counts = count_pairs(person, np.arange(len(person)), (len(journeys), len(person))) @ counts
    return column_sizes(counts)


def microseconds(moments: np.ndarray | pd.Series) -> np.ndarray:
    """A missing time (NaT) becomes the earliest possible one."""
    moments = np.asarray(moments)
    return (
        moments
        if moments.dtype == np.int64
        else moments.astype("M8[us]", copy=False).view(np.int64)
    )


def latest_moment(times: np.ndarray) -> np.ndarray:
    """As the SQL macro: midnight stands for a date, which may be as late as that day's end."""
    return times + (times % DAY == 0) * (DAY - 1)


def is_known(available_at: np.ndarray, end: np.ndarray) -> np.ndarray:
    """A window that ends at midnight stands for a date, and holds that day's date-only events.

    The SQL macro `known_by` has the same rule.
    """
    return (available_at <= end) | ((available_at - (DAY - 1) == end) & (end % DAY == 0))


def window_ends(samples: pd.DataFrame) -> np.ndarray:
    """`window_end` is the end of the day where a prediction time was given as a date alone."""
    return microseconds(samples.get("window_end", samples.prediction_time))


def first_predictions(samples: pd.DataFrame, patients: pd.DataFrame) -> np.ndarray:
    """For each patient, where the first window of their person ends; NEVER without a sample."""
    first = pd.Series(window_ends(samples)).groupby(samples.person_id.array).min()
    return first.reindex(patients.person_id, fill_value=NEVER).to_numpy()


def draw_people(person: np.ndarray, sizes: np.ndarray, most_events: int, seed: int) -> np.ndarray:
    """The rows of whole people, drawn at random until they have `most_events`."""
    events = np.bincount(person, sizes)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(np.bincount(person)))
    drawn = order[: 1 + np.searchsorted(np.cumsum(events[order]), most_events)]
    return np.flatnonzero(np.isin(person, drawn))


def among_edges(
    patient: np.ndarray, doctor: np.ndarray, other_patient: np.ndarray, other_doctor: np.ndarray
) -> np.ndarray:
    """Whether each patient-doctor pair is one of the other pairs."""
    ours, others = pair_keys(patient, doctor), pair_keys(other_patient, other_doctor)
    return pd.Series(ours).isin(others).to_numpy()


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _spans(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the runs `first:last`, and the positions in them."""
    offsets = offsets_of(last - first)
    events = np.repeat(first - offsets[:-1], last - first)
    events += np.arange(len(events))
    return offsets, events
