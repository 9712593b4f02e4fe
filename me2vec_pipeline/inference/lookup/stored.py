"""The vectors of a stored result. Light on imports, so that a look-up starts fast."""

from typing import Literal

import pandas as pd
from safetensors.numpy import load_file

from me2vec_pipeline.inference.lookup.neighbours import Neighbours
from me2vec_pipeline.storage.results import Result


def stored_vectors(result: Result, level: Literal["services", "doctors", "patients"]) -> Neighbours:
    if level != "patients":
        folder = result.step("model").folder
        return Neighbours(
            pd.read_parquet(folder / f"{level}.parquet"),
            load_file(folder / "vectors.safetensors")[level],
        )
    table = pd.read_parquet(
        result.step("cohort").folder / "patients.parquet", columns=["patient_id", "person_id"]
    )
    arrays = load_file(result.step("patient_embeddings").folder / "patients.safetensors")
    rotation = load_file(result.step("model").folder / "model" / "rotations.safetensors").get(
        "patients"
    )
    vectors = arrays["vectors"] if rotation is None else arrays["vectors"] @ rotation
    return Neighbours(table.assign(known_events=arrays["known_events"]), vectors)
