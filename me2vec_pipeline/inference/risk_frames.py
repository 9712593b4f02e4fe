"""What a risk model reads from frames besides events: labels, age, sex and further columns."""

import numpy as np
import pandas as pd

from me2vec_pipeline.cohorts.label_table import predictor_columns
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference.frames import FrameReader
from me2vec_pipeline.sources.reading.reader import Field
from me2vec_pipeline.sources.reading.tables import plain_name

PERSONAL = {
    "birth_date": Field("date"),
    "birth_year": Field("integer"),
    "age_years": Field("number"),
    "sex": Field("text"),
}
_LABEL_NAMES = ("label", "boolean_value")
_ID_NAMES = ("patient_id", "subject_id")


def labels_of(reader: FrameReader, samples: pd.DataFrame) -> dict[str, np.ndarray]:
    """`label`, which is NaN where it is blank, and `weight`."""
    column = _first_present(samples, _LABEL_NAMES)
    fields = {"label": Field("label", "column", column), "weight": Field("number")}
    read = reader.read_table("samples", samples, fields).to_pandas()
    given = samples.iloc[:, [plain_name(name) for name in samples.columns].index(column)]
    if (read.label.isna() & given.notna().to_numpy() & (given != "").to_numpy()).any():
        raise UserError("Labels must be 0 or 1, true or false, yes or no.")
    weight = read.weight.fillna(1.0).to_numpy(float)
    if not (np.isfinite(weight) & (weight > 0)).all():
        raise UserError("Each weight of the samples must be a positive number.")
    return {"label": read.label.to_numpy(float), "weight": weight}


def attributes_of(
    reader: FrameReader, samples: pd.DataFrame, read: pd.DataFrame, patients: pd.DataFrame | None
) -> dict[str, np.ndarray]:
    """For each sample, as `read`: its age and sex, by `patients` or else by columns of its own, and
    its further columns."""
    if patients is not None:
        column = _first_present(patients, (plain_name(reader.column("patient_id")), *_ID_NAMES))
        fields = {"patient_id": Field("id", "value", column)} | _personal(reader, patients)
        table = reader.read_table("patients", patients, fields).to_pandas()
        if table.patient_id.duplicated().any():
            table = table.groupby("patient_id", as_index=False).first()
        known = table.set_index("patient_id").reindex(read.patient_id)
    elif fields := _personal(reader, samples):
        known = reader.read_table("samples", samples, fields).to_pandas()
    else:
        known = read[[]]
    columns = {"age_years": _ages(known, read.prediction_time.to_numpy())}
    columns["sex"] = known.sex.to_numpy() if "sex" in known else np.full(len(read), None)
    ours = {plain_name(reader.column(name)) for name in ("patient_id", *PERSONAL)}
    for name, given in predictor_columns(list(samples.columns)).items():
        values = samples[given]
        if plain_name(given) not in ours and values.dtype.kind not in "mM":
            # As a file would spell them, so that a model reads frames and files alike.
            columns[name] = (
                values.astype("str") if values.dtype.kind == "b" else values
            ).to_numpy()
    return columns


def _personal(reader: FrameReader, frame: pd.DataFrame) -> dict[str, Field]:
    present = set(map(plain_name, frame.columns))
    named = {name: plain_name(reader.column(name)) for name in PERSONAL}
    return {n: Field(PERSONAL[n].kind, column=c) for n, c in named.items() if c in present}


def _ages(known: pd.DataFrame, moment: np.ndarray) -> np.ndarray:
    """Completed years. Someone with only a year of birth is taken to be born on 1 July."""
    age, now = np.full(len(moment), np.nan), pd.DatetimeIndex(moment)
    today = (now.year * 10_000 + now.month * 100 + now.day).to_numpy(float)
    if "age_years" in known:
        age = known.age_years.to_numpy(float)
    born = [known.birth_year.to_numpy(float) * 10_000 + 701] if "birth_year" in known else []
    if "birth_date" in known:
        day = pd.DatetimeIndex(known.birth_date)
        born.append((day.year * 10_000 + day.month * 100 + day.day).to_numpy(float))
    for birthday in born:
        age = np.where(np.isnan(birthday), age, (today - birthday) // 10_000)
    return age


def _first_present(frame: pd.DataFrame, names: tuple[str, ...]) -> str:
    present = set(map(plain_name, getattr(frame, "columns", ())))
    return next((name for name in names if name in present), names[0])
