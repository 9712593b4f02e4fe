"""The comparison's last step: its joined tables, and the fits behind the paper's maps."""

from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.doctors.stage import fit_doctors
from me2vec_pipeline.embedding.services.stage import fit_services
from me2vec_pipeline.evaluation.baselines.registry import REFERENCE
from me2vec_pipeline.evaluation.comparison import join_experiments, variants_of
from me2vec_pipeline.storage import saved_model
from me2vec_pipeline.storage.store import Output, Summary
from me2vec_pipeline.training.outputs import model_settings, open_cohort


def draw_comparison(
    folder: Path, settings: Settings, cohort: Output, **experiments: Output
) -> Summary:
    """Each preset's services go into a numbered folder, and the default's doctors too."""
    population, fits = open_cohort(cohort), []
    variants = variants_of(settings, model_settings(settings, cohort))
    for number, name in enumerate(name for name in (REFERENCE, "me2vec_paper") if name in variants):
        (fit := folder / str(number)).mkdir()
        chosen = variants[name].settings
        stage = fit_services(population, chosen)
        saved_model.save_services(stage, fit)
        if name == REFERENCE:
            doctors = fit_doctors(population, stage.place(population.services), chosen)
            saved_model.save_doctors(doctors, fit)
        isolation = spatial_isolation(stage.services.people.to_numpy(), stage.lookup_vectors)
        fits.append({"method": variants[name].entry.title, "spatial_isolation": isolation})
    return join_experiments(experiments) | {"fits": fits}


def spatial_isolation(people: np.ndarray, vectors: np.ndarray) -> float | None:
    """The rank correlation of a service's rarity with its distance from the centre. The paper says
    that rare services lie far out, which would make it positive."""
    distance = np.linalg.norm(vectors - vectors.mean(axis=0), axis=1)
    if len(np.unique(people)) < 3 or not distance.std():
        return None
    return float(spearmanr(-people, distance).statistic)
