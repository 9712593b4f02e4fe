"""The figures of a comparison, each as a PNG and as an SVG that names its points."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.manifold import TSNE

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.doctors.stage import fit_doctors
from me2vec_pipeline.embedding.graphs.cooccurrence import cooccurrence
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.services.stage import fit_services
from me2vec_pipeline.reporting import figures
from me2vec_pipeline.reporting.tables import MIN_SHOWN_COUNT

_CURVES = {
    "roc": ("Readmission: ROC", "false positive rate", "true positive rate"),
    "precision_recall": ("Readmission: precision and recall", "recall", "precision"),
    "calibration": ("Readmission: calibration", "predicted rate", "observed rate"),
}
_CURVES_SHOWN = (
    "me2vec",
    "me2vec_paper",
    "tf_idf",
    "boosting",
    "metapath2vec",
    "node2vec_combined",
)


def spatial_isolation(people: np.ndarray, vectors: np.ndarray) -> float | None:
    """The rank correlation of a service's rarity with its distance from the centre. The paper says
    that rare services lie far out, which would make it positive."""
    if len(np.unique(people)) < 3:
        return None
    return float(
        np.nan_to_num(
            spearmanr(-people, np.linalg.norm(vectors - vectors.mean(axis=0), axis=1)).statistic
        )
    )


def draw(
    folder: Path, journeys: Journeys, settings: dict[str, ModelSettings], methods: dict[str, Any]
) -> dict[str, Any]:
    charts, captions = {}, {}
    for number, (title, chosen) in enumerate(settings.items()):
        stage = fit_services(journeys, chosen)
        placed, shown = stage.place(journeys.services), figures.shown_rows(stage.services.people)
        windows = journeys.window_counts(chosen.services.window_minutes or journeys.window_minutes)
        graph = cooccurrence(windows[:, np.flatnonzero(placed.own_row >= 0)[shown]])
        graph.data[graph.data < MIN_SHOWN_COUNT] = 0
        graph.eliminate_zeros()
        charts[f"services_{number}"] = figures.service_map(
            stage.services.iloc[shown], stage.vectors[shown], graph
        )
        isolation = spatial_isolation(stage.services.people.to_numpy(), stage.vectors)
        captions[f"services_{number}"] = (
            f"Fig. 3, {title}. Lines join the services that occur together most."
            + (
                ""
                if isolation is None
                else " Spatial isolation, the rank correlation of rarity with distance from the "
                f"centre: {isolation:.2f}."
            )
        )
        if number == 0:
            doctors = fit_doctors(journeys, placed, chosen)
            if len(shown := figures.shown_rows(doctors.doctors.people)) > 3:
                tsne = TSNE(
                    perplexity=min(30, (len(shown) - 1) / 3),
                    init="random",
                    random_state=chosen.seed,
                )
                points = tsne.fit_transform(doctors.vectors[shown])
                charts["doctors"] = figures.doctor_map(
                    doctors.doctors.specialty.iloc[shown], points, "t-SNE"
                )
                captions["doctors"] = (
                    f"Fig. 4, {title}." + " Each point is a specialty." * doctors.by_stay
                )
    drawn = {
        methods[name]["title"]: curves
        for name in _CURVES_SHOWN
        if (
            curves := methods.get(name, {})
            .get("experiments", {})
            .get("readmission", {})
            .get("curves")
        )
    }
    for name, labels in _CURVES.items() if drawn else ():
        charts[name] = figures.curves(
            *labels,
            {title: found[name] for title, found in drawn.items()},
            name != "precision_recall",
        )
        captions[name] = f"{labels[0]}, from 10 folds."
    for name, chart in charts.items():
        chart.save(folder / f"{name}.png")
        (folder / f"{name}.svg").write_text(chart.svg(), encoding="utf-8")
    return {
        "captions": dict(
            sorted(captions.items(), key=lambda item: not item[0].startswith("services"))
        )
    }
