"""The short way from one patient's samples to their windows, for serving a fitted model.

The reader's query takes a third of such a call. Its rules are mostly about births and sexes that
cannot be taken as they stand. Samples that need one of those are left to it.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from me2vec_pipeline.embedding.journeys import latest_moment, microseconds
from me2vec_pipeline.inference.plain_frames import NotPlain
from me2vec_pipeline.inference.row_rules import apply_macro

_SURELY_ALIVE_YEARS = 110
_AGES = ("age", "age_year", "age_years")
_NOT_SHOWN = [
    "input_row",
    "prediction_time_has_time",
    "birth_date",
    "birth_year",
    "age",
    "age_year",
]


def plain_windows(rows: pa.Table, seen: pa.Table, stated: Sequence[pa.Table]) -> pd.DataFrame:
    """What `labels/user_windows` would give, where that is certain. `stated` are the tables that
    may say when the patient was born and of which sex, with those that count first."""
    if len(seen) != 1 or not len(rows):
        raise NotPlain
    (patient,), asked = seen.to_pylist(), rows["prediction_time"].to_pylist()
    is_theirs = set(rows["patient_id"].to_pylist()) == {patient["patient_id"]}
    if not is_theirs or not patient["first_seen"] or rows["window_end"].null_count < len(rows):
        raise NotPlain
    own = [t.filter(pc.equal(t["patient_id"], patient["patient_id"])) for t in stated]
    sex = next(filter(None, (_least(table, "sex") for table in own)), None)
    if (sex and sex.isdigit()) or any(_least(t, n) is not None for t in own for n in _AGES):
        raise NotPlain
    born = _birth(own, patient["first_seen"], min(patient["last_seen"], *asked))

    times = microseconds(rows["prediction_time"].to_numpy())
    ends = np.where(rows["prediction_time_has_time"].to_numpy(), times, latest_moment(times))
    numbers = pa.array(map(str, range(1, len(rows) + 1)))
    columns = {
        "patient": np.full(len(rows), patient["patient"], np.int32),
        "person_id": pa.repeat(patient["person_id"], len(rows)),
        **{name: rows[name] for name in rows.column_names if name not in _NOT_SHOWN},
        "window_end": ends.view("M8[us]"),
        "sample_id": pc.coalesce(rows["sample_id"], numbers),
        "age_years": pa.array([born and _full_years(born, time) for time in asked], pa.float64()),
        "sex": pa.array(apply_macro("read_sex", [sex]) * len(rows), pa.string()),
    }
    return pa.table(columns).to_pandas()


def _least(table: pa.Table, name: str) -> Any:
    return pc.min(table[name]).as_py() if name in table.column_names else None


def _birth(stated: Sequence[pa.Table], first_seen: datetime, latest: datetime) -> datetime | None:
    for table in stated:
        born, year = _least(table, "birth_date"), _least(table, "birth_year")
        if not born and year is None:
            continue
        if (
            not first_seen.year - _SURELY_ALIVE_YEARS
            <= (born.year if born else year)
            <= latest.year
        ):
            raise NotPlain
        born = born or datetime(year, 7, 1)
        if born > latest or (born.month, born.day) == (2, 29):
            raise NotPlain
        return born
    return None


def _full_years(born: datetime, time: datetime) -> int:
    return time.year - born.year - (time < born.replace(year=time.year))
