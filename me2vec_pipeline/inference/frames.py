"""From pandas frames to journeys and windows, as the `claims` source would read their files."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from me2vec_pipeline.cohorts.cohort import journeys_in
from me2vec_pipeline.cohorts.user_samples import (
    id_field,
    personal_fields,
    sample_fields,
    show_windows,
)
from me2vec_pipeline.config import ReadingSettings, Values, resolve
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference import new_data, plain_frames, row_rules
from me2vec_pipeline.inference.plain_samples import plain_windows
from me2vec_pipeline.sources.claims.layouts import Layout, Mapping, layout_of
from me2vec_pipeline.sources.reading import cells
from me2vec_pipeline.sources.reading.cleaning import Fields
from me2vec_pipeline.sources.reading.quality import Note
from me2vec_pipeline.sources.reading.reader import clean_frame
from me2vec_pipeline.sources.reading.tables import Frame, frame_batches, plain_name
from me2vec_pipeline.sources.reading.zeros import any_padded, respellings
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

    def journeys(self, events: pd.DataFrame) -> Journeys:
        """A journey for each patient with a usable event. Rows that are left out raise a warning."""
        header, frame, found = tuple(_header("events", events)), Frame("events", events), None
        columns, layout = _layout(header, tuple((self.columns or {}).items()))
        if layout and self.model:
            with suppress(plain_frames.NotPlain):
                found = plain_frames.read_plain(frame, layout, self._reading, self.model)
        journeys, quality = found or self._read_whole(frame, columns)
        _warn(quality)
        return journeys

    def place(self, events: pd.DataFrame) -> Placed:
        """The journeys as the model embeds them. Events in another coding are refused."""
        assert self.model
        journeys, coverage = self.journeys(events), new_data.Coverage(self.model)
        services = self.model.place(journeys)
        coverage.add(journeys, services)
        if len(journeys.time) >= _EVENTS_TO_JUDGE_CODING:
            coverage.refuse_another_coding(journeys)
        journeys = new_data.under_rules(self.model, journeys, services)
        return Placed(journeys, services, coverage.shares())

    def samples(
        self,
        journeys: Journeys,
        samples: pd.DataFrame,
        patients: pd.DataFrame | None = None,
        labelled: bool = False,
        columns: Iterable[str] = (),
    ) -> pd.DataFrame:
        """A row for each of `samples`, for `Journeys.sample_windows`: patient (-1: unknown),
        patient_id, person_id, prediction_time, window_start, window_end, age_years, sex, the further
        `columns`, and if `labelled` label and weight.

        Age and sex are those of `patients`, or else of the samples, or else of the events.
        """
        personal, own_id = personal_fields(self.columns or {}), self.column("patient_id")
        fields = sample_fields(_header("samples", samples), labelled, columns, own_id) | personal
        if not labelled:
            del fields["label"]
        seen = pa.table({name: journeys.patients[name] for name in journeys.patients})
        rows = _matched(self.read_table("samples", samples, fields, strict=labelled), seen)
        stated = {3: seen}  # by their rank, among which the samples have 2
        if patients is not None:
            personal["patient_id"] = id_field(_header("patients", patients), own_id)
            stated[1] = _matched(self.read_table("patients", patients, personal), seen)
        seen = seen.select(["patient", "patient_id", "person_id"])
        ends = {"first_seen": journeys.offsets[:-1], "last_seen": journeys.offsets[1:] - 1}
        for name, at in ends.items():
            times = np.append(journeys.time, 0)[at].view("M8[us]")
            seen = seen.append_column(name, pa.array(times, mask=journeys.sizes == 0))
        if not labelled:
            with suppress(plain_frames.NotPlain):
                in_order = [table for _, table in sorted((stated | {2: rows}).items())]
                return plain_windows(rows, seen, in_order)
        ranked = [_ranked(table, rank) for rank, table in stated.items()]
        with row_rules.showing(
            user_rows=rows,
            seen_patients=seen,
            stated_people=pa.concat_tables(ranked, promote_options="permissive"),
        ) as db:
            show_windows(db, labelled)
            return sql.run_script(db, "labels/user_windows").df()

    def read_table(
        self, name: str, frame: pd.DataFrame, fields: Fields, strict: bool = False
    ) -> pa.Table:
        """The cleaned `fields`, with a row for each of the frame's: all null where it is unusable."""
        rows, quality = clean_frame(Frame(name, frame), fields, self._reading, strict)
        _warn(quality)
        if len(rows) == len(frame):
            return rows
        every = np.arange(len(frame))
        at = pd.Index(rows["input_row"].to_numpy()).get_indexer(every)
        rows = rows.drop_columns("input_row").take(pa.array(at, mask=at < 0))
        return rows.append_column("input_row", [every])

    def column(self, name: str) -> str:
        return (self.columns or {}).get(name, name)

    @property
    def _reading(self) -> ReadingSettings:
        return ReadingSettings.model_validate({"keep_time": True, "date_order": self.date_order})

    def _read_whole(self, frame: Frame, columns: dict[str, str]) -> tuple[Journeys, list[Note]]:
        values: Values = {"source": "claims", "input": "The events frame", "columns": columns}
        values |= {"reading": self._reading.model_dump(), "min_people": self.min_people}
        settings = new_data.settings_for(self.model, values) if self.model else resolve(values)
        with sql.connect() as db:
            quality = new_data.load_cohort(db, [frame], settings, self.model, date.max)
            journeys = journeys_in(db, "claims")
            stated = db.sql("SELECT birth_date, sex FROM cohort_patients ORDER BY patient")
            patients = journeys.patients.join(stated.to_arrow_table().to_pandas())
            return replace(journeys, patients=patients), quality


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


def _header(name: str, frame: pd.DataFrame) -> list[str]:
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"{name} must be a pandas DataFrame.")
    return [plain_name(column) for column in frame.columns]


def _matched(rows: pa.Table, seen: pa.Table) -> pa.Table:
    """The rows, with the leading zeros that their patients' ids have among the events."""
    ids, known = rows["patient_id"], seen["patient_id"].cast(pa.string())
    if pc.all(pc.is_in(ids, known)).as_py() or not (any_padded(ids) or any_padded(known)):
        return rows
    with row_rules.showing(own_ids=pa.table({"id": ids}), seen_ids=pa.table({"id": known})) as db:
        own, same = db.sql(respellings("FROM own_ids", "FROM seen_ids")).to_arrow_table().columns
    ids = pc.coalesce(same.take(pc.index_in(ids, own)), ids)
    return rows.set_column(rows.column_names.index("patient_id"), "patient_id", ids)


def _ranked(people: pa.Table, rank: int) -> pa.Table:
    return people.append_column("rank", pa.repeat(rank, len(people)))


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


@lru_cache(maxsize=64)
def _layout(
    names: tuple[str, ...], mapped: tuple[tuple[str, str], ...]
) -> tuple[dict[str, str], Layout | None]:
    """The mapping of the columns, and their layout if it is plain."""
    header = list(names)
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
