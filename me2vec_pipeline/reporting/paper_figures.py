"""The fits behind the paper's maps of services and doctors, which the report draws."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors.stage import fit_doctors
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.services.stage import fit_services
from me2vec_pipeline.storage import saved_model
from me2vec_pipeline.storage.store import Summary


def spatial_isolation(people: np.ndarray, vectors: np.ndarray) -> float | None:
    """The rank correlation of a service's rarity with its distance from the centre. The paper says
    that rare services lie far out, which would make it positive."""
    distance = np.linalg.norm(vectors - vectors.mean(axis=0), axis=1)
    if len(np.unique(people)) < 3 or not distance.std():
        return None
    return float(spearmanr(-people, distance).statistic)


def draw(
    folder: Path, journeys: Journeys, settings: dict[str, ModelSettings], methods: Any = None
) -> Summary:
    """`settings` has each variant of ME2Vec by its title. Only the first gets doctors."""
    fits = []
    for number, (title, chosen) in enumerate(settings.items()):
        (fit := folder / str(number)).mkdir()
        stage = fit_services(journeys, chosen)
        saved_model.save_services(stage, fit)
        if number == 0:
            doctors = fit_doctors(journeys, stage.place(journeys.services), chosen)
            saved_model.save_doctors(doctors, fit)
        isolation = spatial_isolation(stage.services.people.to_numpy(), stage.vectors)
        fits.append({"method": title, "spatial_isolation": isolation})
    return {"fits": fits}
