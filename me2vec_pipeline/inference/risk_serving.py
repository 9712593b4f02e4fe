"""What `mlflow.pyfunc.load_model` calls for a risk model. Logged models name this module."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from me2vec_pipeline.cohorts.user_samples import PERSONAL
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference.frames import FrameReader
from me2vec_pipeline.inference.risk import RiskModel
from me2vec_pipeline.prediction.attributes import further_columns
from me2vec_pipeline.sources.reading.reader import Field

_OF_THE_SAMPLE = ("patient_id", "prediction_time", "window_start", *PERSONAL)


@dataclass(frozen=True)
class _Served:
    model: RiskModel

    def predict(self, events: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """A row for each patient and `prediction_time` of the events, or without that column for
        each patient as of their last event. `params` may ask for `reasons`."""
        events = pd.DataFrame(events)
        of_sample = [n for n in _OF_THE_SAMPLE if n in events] + further_columns(map(str, events))
        when = next((n for n in ("prediction_time", "date", "time") if n in events), None)
        if "patient_id" not in events or when is None:
            raise UserError("The events need the columns patient_id, date and code.")
        samples = events[of_sample]
        if when != "prediction_time":
            read = FrameReader().read_table("events", events, {when: Field("date")})[when]
            last = (
                pd.Series(read.to_numpy(), events.index).groupby(events.patient_id).transform("max")
            )
            samples = samples.assign(prediction_time=last)
        keys = ["patient_id", "prediction_time"]
        samples = samples.drop_duplicates(keys).reset_index(drop=True)
        reasons = (params or {}).get("reasons", 0)
        scored = self.model.predict(events.drop(columns=of_sample[1:]), samples, reasons=reasons)
        return samples[keys].astype({"patient_id": "str"}).join(scored)


def _load_pyfunc(path: str) -> _Served:
    return _Served(RiskModel.load(path))
