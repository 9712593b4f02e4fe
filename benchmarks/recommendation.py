"""Recall of hidden doctors, against popularity and implicit-feedback matrix factorization."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks.datasets import snapshot
from me2vec_pipeline.config import nest, resolve_model
from me2vec_pipeline.evaluation import links, metrics
from me2vec_pipeline.evaluation.baselines.me2vec import ME2VecMethod
from me2vec_pipeline.evaluation.baselines.method import LinkVectors
from me2vec_pipeline.evaluation.baselines.plain import Popularity
from me2vec_pipeline.evaluation.hidden_edges import HiddenEdges
from me2vec_pipeline.numerics.sparse import damped
from me2vec_pipeline.reporting.tables import Row, with_interval

RECALL = f"recall_at_{links.TOP}"


def _factorizations(hidden: HiddenEdges) -> Iterator[LinkVectors]:
    from implicit.cpu.als import AlternatingLeastSquares

    edges = sp.csr_matrix(damped(hidden.rest.doctor_counts))
    for factors, alpha, penalty in product((8, 16, 32, 64), (1, 4, 16), (1, 10, 50)):
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors, penalty, alpha, random_state=0)
            model.fit(edges, show_progress=False)
        patients = model.user_factors[hidden.patient]
        yield LinkVectors(patients, model.item_factors, patients, model.item_factors)


def _without_doctor_level(hidden: HiddenEdges) -> LinkVectors:
    """The same recommender, with each doctor merely the mean of their services."""
    rest = replace(hidden.rest, doctors=hidden.rest.doctors.assign(specialty=None), votes=None)
    return (
        ME2VecMethod(resolve_model("default", nest({"doctors.referral_share": 0})))
        .fit(rest)
        .links(rest, hidden.patient)
    )


def recommendation() -> Iterator[Row]:
    """Synthetic claims, a tenth of the patient-doctor edges hidden."""
    data = snapshot(synthetic={"seed": 7})
    hidden, settings = links.hidden_for(data.journeys, data.settings), data.settings

    def draws(vectors: LinkVectors) -> np.ndarray:
        recall = {RECALL: metrics.mean_of(links.chance_in_top(vectors, hidden))}
        return metrics.bootstrap(recall, hidden.rest.person[hidden.patient], 500, 0)[RECALL]

    def me2vec(preset: str, **change: object) -> np.ndarray:
        return draws(
            ME2VecMethod(resolve_model(preset, nest(change)))
            .fit(hidden.rest)
            .links(hidden.rest, hidden.patient)
        )

    found = {
        "default": me2vec("default"),
        "no referral dimensions": me2vec("default", **{"doctors.referral_share": 0}),
        "no doctor level": draws(_without_doctor_level(hidden)),
        "paper settings": me2vec("paper"),
        "implicit ALS, the best of 36 settings on these edges": max(
            map(draws, _factorizations(hidden)), key=lambda d: d[0]
        ),
        "popularity": draws(
            Popularity(settings).fit(hidden.rest).links(hidden.rest, hidden.patient)
        ),
    }
    for name, values in found.items():
        summary = metrics.intervals({"recall": values, "gap": values - found["default"]})
        yield {
            "": name,
            "recall at 10": with_interval(summary, "recall"),
            "difference from default": with_interval(summary, "gap", "+") * (name != "default"),
        }
