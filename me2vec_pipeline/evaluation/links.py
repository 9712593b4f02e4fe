"""Link prediction: finding hidden patient-doctor edges with a model fitted without them."""

from dataclasses import dataclass, replace

import numpy as np

from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.doctors import Activity
from me2vec_pipeline.embedding.journeys import Journeys, people_per_column
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.errors import NotApplicable, NotEnoughData
from me2vec_pipeline.evaluation.classifiers import predict
from me2vec_pipeline.evaluation.metrics import Metrics, beside_baseline, mean_of, ranking
from me2vec_pipeline.evaluation.splits import HiddenEdges, draw_strangers, fold_of, hide_edges
from me2vec_pipeline.evaluation.verdicts import Finding, judge

TOP = 10
_SCORES_A_BLOCK = 10_000_000


@dataclass(frozen=True)
class LinkVectors:
    """For each hidden edge its patient's rows, and a row for every doctor."""

    patients: np.ndarray
    doctors: np.ndarray
    queries: np.ndarray  # queries @ keys.T scores how well each pair matches
    keys: np.ndarray


def hidden_for(journeys: Journeys, settings: Settings, seed: int) -> HiddenEdges:
    e = settings.evaluation
    if journeys.doctors.empty:
        raise NotApplicable("there are no doctors")
    hidden = hide_edges(journeys, e.hidden_share, e.max_examples, seed)
    if len(np.unique(hidden.patient)) < e.min_class_size:
        raise NotEnoughData(f"fewer than {e.min_class_size} patients have an edge that can be hidden")
    if e.shuffle_labels:
        random = draw_strangers(journeys.doctor_counts, hidden.patient, np.random.default_rng(seed + 1))
        hidden = replace(hidden, doctor=random)
    return hidden


def me2vec_links(model: Model, hidden: HiddenEdges) -> LinkVectors:
    """`model` must have been fitted on `hidden.rest`."""
    rest, placed = hidden.rest, model.place(hidden.rest)
    recommender = model.with_recommender(rest).recommender
    if recommender is None:
        raise NotEnoughData("too few patients have a second doctor who is seen often enough")
    journeys = rest.take(hidden.patient)
    _, doctors = model.embed_doctors(Activity.of(rest), placed)
    return LinkVectors(
        model.embed(journeys),
        doctors,
        recommender.queries(journeys, placed, model.doctors, model.settings),
        recommender.keys(doctors, people_per_column(rest.doctor_counts, rest.person)),
    )


def popularity_links(hidden: HiddenEdges) -> LinkVectors:
    people = people_per_column(hidden.rest.doctor_counts, hidden.rest.person)[:, None].astype(np.float32)
    ones = np.ones((len(hidden.patient), 1), np.float32)
    return LinkVectors(ones, np.log1p(people), ones, people)


def link_metrics(vectors: LinkVectors, hidden: HiddenEdges, folds: int, seed: int) -> Metrics:
    """Metrics over the hidden edges; each edge's weight also goes to its non-edge."""
    size = len(hidden.patient)
    doctor, labels = np.concatenate([hidden.doctor, hidden.stranger]), np.repeat([1, 0], size)
    match = np.einsum("ij,ij->i", np.tile(vectors.queries, (2, 1)), vectors.keys[doctor])

    # The paper's score. It is a patient's term plus a doctor's, so it can only see popularity.
    joined = np.hstack([np.tile(vectors.patients, (2, 1)), vectors.doctors[doctor]])
    fold, risk = np.tile(fold_of(hidden.rest.person[hidden.patient], folds, seed), 2), np.empty(2 * size)
    for number in np.unique(fold):
        test = fold == number
        risk[test] = predict(joined[~test], labels[~test], joined[test])[:, 1]

    interaction, concatenation = ranking(labels, match)["auroc"], ranking(labels, risk)["auroc"]
    return {
        "auroc": lambda weights: interaction(np.tile(weights, 2)),
        "concatenation_auroc": lambda weights: concatenation(np.tile(weights, 2)),
        f"recall_at_{TOP}": mean_of(_chance_in_top(vectors, hidden)),
    }


def _chance_in_top(vectors: LinkVectors, hidden: HiddenEdges) -> np.ndarray:
    """Whether each hidden doctor is among the best TOP not seen yet, with ties broken at random."""
    blocks = 1 + len(hidden.patient) * len(vectors.keys) // _SCORES_A_BLOCK
    chances = []
    for rows in np.array_split(np.arange(len(hidden.patient)), blocks):
        scores = vectors.queries[rows] @ vectors.keys.T
        scores[hidden.rest.doctor_counts[hidden.patient[rows]].nonzero()] = -np.inf
        own = scores[np.arange(len(rows)), hidden.doctor[rows], None]
        chances.append(np.clip((TOP - (scores > own).sum(axis=1)) / (scores == own).sum(axis=1), 0, 1))
    return np.concatenate(chances)


def score_links(journeys: Journeys, settings: Settings) -> Finding:
    if not settings.doctors.enabled:
        raise NotApplicable("the doctor level is switched off")
    e, hidden = settings.evaluation, hidden_for(journeys, settings, settings.seed)
    ours, baseline = (
        link_metrics(vectors, hidden, e.folds, settings.seed)
        for vectors in (me2vec_links(Model.fit(hidden.rest, settings), hidden), popularity_links(hidden))
    )
    metrics = beside_baseline(ours, baseline, journeys.person[hidden.patient], e.resamples, settings.seed)
    return judge("link_prediction", metrics | {"samples": len(hidden.patient)}, "auroc", 0.5)
