"""What a risk model reads from frames besides events: labels, age, sex and further columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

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
    known: dict[str, np.ndarray] = {}
    if patients is not None:
        column = _first_present(patients, (plain_name(reader.column("patient_id")), *_ID_NAMES))
        fields = _personal(reader, patients)
        table = reader.read_table(
            "patients", patients, fields | {"id": Field("id", "value", column)}
        )
        ids = table["id"].combine_chunks()
        row = pc.index_in(pa.array(read.patient_id).cast(ids.type), ids, skip_nulls=True)
        known = {name: table[name].take(row).to_numpy() for name in fields}
    elif fields := _personal(reader, samples):
        table = reader.read_table("samples", samples, fields)
        known = {name: table[name].to_numpy() for name in fields}
    columns = {"age_years": _ages(known, read.prediction_time.to_numpy())}
    columns["sex"] = known.get("sex", np.full(len(read), None))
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
    present = set(map(plain_name, getattr(frame, "columns", ())))
    named = {name: plain_name(reader.column(name)) for name in PERSONAL}
    return {n: Field(PERSONAL[n].kind, column=c) for n, c in named.items() if c in present}


def _ages(known: dict[str, np.ndarray], moment: np.ndarray) -> np.ndarray:
    """Completed years. Someone with only a year of birth is taken to be born on 1 July."""
    age = known.get("age_years", np.full(len(moment), np.nan))
    born = [known["birth_year"] * 10_000 + 701] if "birth_year" in known else []
    born += [_as_digits(known["birth_date"])] if "birth_date" in known else []
    for birthday in born:
        age = np.where(np.isnan(birthday), age, (_as_digits(moment) - birthday) // 10_000)
    return age


def _as_digits(moments: np.ndarray) -> np.ndarray:
    """20191231 for the last day of 2019."""
    year, month, day = (
        part(pa.array(moments)).to_numpy(False) for part in (pc.year, pc.month, pc.day)
    )
    return 10_000 * year + 100 * month + day


def _first_present(frame: pd.DataFrame, names: tuple[str, ...]) -> str:
    present = set(map(plain_name, getattr(frame, "columns", ())))
    return next((name for name in names if name in present), names[0])
