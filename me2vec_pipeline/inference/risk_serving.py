"""What `mlflow.pyfunc.load_model` calls for a risk model. Logged models name this module."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import pandas as pd

from me2vec_pipeline.cohorts.label_table import LabelTask
from me2vec_pipeline.cohorts.study import Study
from me2vec_pipeline.cohorts.user_samples import PERSONAL
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference.frames import FrameReader
from me2vec_pipeline.inference.risk import RiskModel
from me2vec_pipeline.prediction.attributes import further_columns
from me2vec_pipeline.prediction.predictor import EXTRACT_PEOPLE
from me2vec_pipeline.sources.reading.reader import Field
from me2vec_pipeline.sources.span import span_of


@dataclass(frozen=True)
class _Served:
    model: RiskModel

    def predict(self, events: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """A row for each patient and `prediction_time` of the events. `params` may ask for
        `reasons`, and give one `prediction_time` for everyone."""
        events, params = pd.DataFrame(events), params or {}
        if "patient_id" not in events or not {"date", "time"} & set(events):
            raise UserError("The events need the columns patient_id, date and code.")
        if given := params.get("prediction_time"):
            if "prediction_time" in events:
                raise UserError("Give prediction_time as a column or as a parameter, not both.")
            events = events.assign(prediction_time=given)
        elif "prediction_time" not in events:
            events = events.assign(prediction_time=self._last_day(events))
        asked = [n for n in ("prediction_time", "window_start") if n in events]
        asked += [n for n in PERSONAL if n in events] + further_columns(map(str, events))
        keys, own = ["patient_id", "prediction_time"], events.drop(columns=asked)
        samples = _first_stated(events[["patient_id", *asked]], keys)
        if not samples.patient_id.is_unique:  # a join gives each prediction the events again
            row = pd.util.hash_pandas_object(own, index=False).to_numpy()
            repeat = events.groupby([row, "prediction_time"], dropna=False).cumcount()
            own = own[~pd.DataFrame({"row": row, "repeat": repeat}).duplicated().to_numpy()]
        scored = self.model.predict(own, samples, reasons=params.get("reasons", 0))
        return pd.DataFrame(
            {"patient_id": samples.patient_id.astype("str"), keys[1]: samples[keys[1]], **scored}
        )

    def _last_day(self, events: pd.DataFrame) -> date:
        """The date of an extract's list. A few people's last event is no such date: a risk as of
        someone's own visit is not what a model learned."""
        (model,) = self.model.models_.tasks.values()
        is_listed_by_date = isinstance(model.task, Study | LabelTask)
        if not is_listed_by_date or events.patient_id.nunique() < EXTRACT_PEOPLE:
            raise UserError(
                "Say when the risk is for: add the column prediction_time to the events, or pass "
                "params={'prediction_time': 'YYYY-MM-DD'}."
            )
        fields = {name: Field("date") for name in ("date", "time", "known_at") if name in events}
        known = FrameReader().read_table("events", events, fields).select(fields).to_pandas()
        days = known.max(axis=1).dt.date.value_counts().sort_index()
        return span_of(tuple(days.index), tuple(days)).last


def _first_stated(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A row for each distinct `keys`, with the first value that its rows give each other column."""
    if all(len(column.unique()) == 1 for _, column in rows.items()):  # grouping takes 2 ms
        return rows[:1].reset_index(drop=True)
    return rows.groupby(keys, sort=False, dropna=False).first().reset_index()


def _load_pyfunc(path: str) -> _Served:
    return _Served(RiskModel.load(path))
