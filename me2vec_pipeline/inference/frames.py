"""From pandas frames to journeys and windows, as the `claims` source would read their files."""

import warnings
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from me2vec_pipeline.cohorts.cohort import journeys_in
from me2vec_pipeline.config import ReadingSettings, Values, resolve
from me2vec_pipeline.embedding.journeys import DAY, Journeys, microseconds
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference import new_data, plain_frames
from me2vec_pipeline.sources.claims.layouts import Layout, Mapping, layout_of
from me2vec_pipeline.sources.reading import cells
from me2vec_pipeline.sources.reading.cleaning import Fields
from me2vec_pipeline.sources.reading.quality import Note
from me2vec_pipeline.sources.reading.reader import Field, clean_frame
from me2vec_pipeline.sources.reading.tables import Frame, frame_batches, plain_name
from me2vec_pipeline.sources.records import left_out
from me2vec_pipeline.storage import sql

_EVENTS_TO_JUDGE_CODING = 50  # fewer may simply be one unusual patient's


class Placed(NamedTuple):
    journeys: Journeys
    services: PlacedServices
    shares: dict[str, float]  # of the events with an unknown code or doctor


@dataclass(frozen=True)
class FrameReader:
    """Reads frames for `model`, or without one for a new fit."""

    model: Model | None = None
    columns: dict[str, str] | None = None  # our name -> the user's
    date_order: str | None = None
    min_people: int = 5  # of a new fit

    def journeys(self, events: pd.DataFrame, for_windows: bool = True) -> Journeys:
        """A journey for each patient with a usable event. Rows that are left out raise a warning.

        Only windows need to know when each event became available.
        """
        if not isinstance(events, pd.DataFrame):
            raise UserError("events must be a pandas DataFrame with one row an event.")
        frame, model = Frame("events", events), self.model
        columns, layout = _layout(tuple(events.columns), tuple((self.columns or {}).items()))
        min_people = model.settings.min_people if model else self.min_people
        found = None
        if layout and not (model and model.event_rules.get("drop_repeats")):
            found = plain_frames.read_plain(
                frame, layout, self._reading, model, min_people, for_windows
            )
        journeys, quality = found or self._read_whole(frame, columns, min_people)
        _warn(quality)
        return journeys

    def place(self, events: pd.DataFrame, for_windows: bool = True) -> Placed:
        """The journeys as the model embeds them. Events in another coding are refused."""
        assert self.model
        journeys, coverage = self.journeys(events, for_windows), new_data.Coverage(self.model)
        services = self.model.place(journeys)
        coverage.add(journeys, services)
        if len(journeys.time) >= _EVENTS_TO_JUDGE_CODING:
            coverage.refuse_another_coding(journeys)
        journeys = new_data.under_rules(self.model, journeys, services)
        return Placed(journeys, services, coverage.shares())

    def windows(self, journeys: Journeys, samples: pd.DataFrame) -> tuple[Journeys, pd.DataFrame]:
        """A journey for each sample, in their order, and empty where the patient has no events.

        Also the samples as read: patient_id, prediction_time, window_start, window_end, and
        `patient`, the row of `journeys` or -1.
        """
        if not isinstance(samples, pd.DataFrame):
            raise UserError("samples must be a pandas DataFrame with one row a prediction.")
        named = {plain_name(name) for name in samples.columns}
        given = plain_name(self.column("patient_id"))
        patient_column = next((n for n in (given, "patient_id", "subject_id") if n in named), given)
        fields = {
            "patient_id": Field("id", "value", patient_column),
            "prediction_time": Field("date", "value", clock=True),
            "window_start": Field("date"),
            "window_end": Field("date"),
        }
        read = self.read_table("samples", samples, fields)
        moment = read["prediction_time"].to_numpy()
        # A prediction that is only a date includes that day, as in sql/labels/user_rows.sql.
        day_end = moment.astype("M8[D]") + np.timedelta64(DAY - 1, "us")
        is_day = ~read["prediction_time_has_time"].fill_null(True).to_numpy()
        is_day |= (read["window_end"].to_numpy() == day_end) & (microseconds(moment) % DAY == 0)
        end = np.where(is_day, day_end, moment)
        start, ids = read["window_start"].to_numpy(), read["patient_id"].to_pandas()
        row = pd.Index(journeys.patients.patient_id).get_indexer(ids)
        windows = journeys.windows(
            row.clip(0), start, np.where(row < 0, np.iinfo(np.int64).min, microseconds(end))
        )
        if (row < 0).any():
            patients = windows.patients.assign(patient=row, patient_id=ids)
            person_id = patients.person_id.where(row >= 0, ids)
            person = pd.factorize(person_id, sort=True, use_na_sentinel=False)[0]
            windows = replace(windows, patients=patients.assign(person_id=person_id, person=person))
        times = {"prediction_time": moment, "window_start": start, "window_end": end}
        return windows, pd.DataFrame({"patient_id": ids, "patient": row} | times)

    def read_table(self, name: str, frame: pd.DataFrame, fields: Fields) -> pa.Table:
        """The cleaned `fields`, with a row for each of the frame's: all null where it is unusable."""
        if not isinstance(frame, pd.DataFrame):
            raise UserError(f"{name} must be a pandas DataFrame.")
        rows, quality = clean_frame(Frame(name, frame), fields, self._reading)
        _warn(quality)
        if len(rows) == len(frame):
            return rows
        at = pd.Index(rows["input_row"].to_numpy()).get_indexer(np.arange(len(frame)))
        return rows.take(pa.array(at, mask=at < 0))

    def column(self, name: str) -> str:
        return (self.columns or {}).get(name, name)

    @property
    def _reading(self) -> ReadingSettings:
        return ReadingSettings.model_validate({"keep_time": True, "date_order": self.date_order})

    def _read_whole(
        self, frame: Frame, columns: dict[str, str], min_people: int
    ) -> tuple[Journeys, list[Note]]:
        values: Values = {"source": "claims", "input": "The events frame", "columns": columns}
        values |= {"reading": self._reading.model_dump(), "min_people": min_people}
        settings = new_data.settings_for(self.model, values) if self.model else resolve(values)
        with sql.connect() as db:
            quality = new_data.load_cohort(db, [frame], settings, self.model, date.max)
            return journeys_in(db, "claims"), quality


def id_column(frame: pd.DataFrame, name: str) -> pd.Series:
    for column in frame.columns:
        if plain_name(column) == plain_name(name):
            return frame[column]
    raise UserError(f"The frame has no column '{name}'.")


def as_read(ids: pd.Series | pd.Index) -> pd.Index:
    """The ids as the reader spells them: 123.0 and ' 123' are both '123'."""
    batches = frame_batches(pd.DataFrame({"id": ids.array}), [0])
    read = [cells.read_id(cells.tidy(_decoded(batch[0]))) for batch in batches]
    return pd.Index(pa.chunked_array(read, pa.string()).to_pandas())


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


@lru_cache(maxsize=64)
def _layout(
    names: tuple[object, ...], mapped: tuple[tuple[str, str], ...]
) -> tuple[dict[str, str], Layout | None]:
    """The mapping of the columns, and their layout if it is plain."""
    header = [plain_name(name) for name in names]
    columns = ({"date": "time"} if "time" in header and "date" not in header else {}) | dict(mapped)
    layout = layout_of(header, Mapping(columns))
    if (lacking := layout.lacks()) and lacking[0] not in columns:
        raise UserError(
            f"The events frame has no column '{lacking[0]}'. Name yours with "
            f"columns={{'{lacking[0]}': 'YOUR_COLUMN'}}."
        )
    is_mapped = all(plain_name(column) in header for column in columns.values())
    return columns, layout if is_mapped and plain_frames.is_plain(layout) else None


def _warn(quality: list[Note]) -> None:
    for finding in left_out(quality):
        warnings.warn(finding, stacklevel=4)
