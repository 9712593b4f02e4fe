"""Link prediction: finding hidden patient-doctor edges with a model fitted without them."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from me2vec_pipeline.cohorts.splits import fold_of
from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.errors import NotApplicable, NotEnoughData
from me2vec_pipeline.evaluation.baselines.me2vec import ME2VecMethod
from me2vec_pipeline.evaluation.baselines.method import LinkVectors
from me2vec_pipeline.evaluation.baselines.plain import Popularity
from me2vec_pipeline.evaluation.classifiers import predict
from me2vec_pipeline.evaluation.hidden_edges import HiddenEdges, hide_edges
from me2vec_pipeline.evaluation.metrics import Metrics, beside_baseline, mean_of, ranking
from me2vec_pipeline.evaluation.refitting import MOST_EVENTS, refit_settings
from me2vec_pipeline.evaluation.verdicts import Finding, judge

TOP = 10
_SCORES_A_BLOCK = 10_000_000


def events_for_links(doctors: int) -> int:
    """How many events to learn from: enough for most doctors to keep their regular patients."""
    return int(np.clip(2000 * doctors, MOST_EVENTS // 2, 10 * MOST_EVENTS))


def hidden_for(journeys: Journeys, settings: Settings) -> HiddenEdges:
    e, seed = settings.evaluation, settings.seed
    if journeys.doctors.empty:
        raise NotApplicable("there are no doctors")
    hidden = hide_edges(journeys, e.hidden_share, e.max_examples, seed)
    if len(np.unique(hidden.patient)) < e.min_class_size:
        raise NotEnoughData(
            f"fewer than {e.min_class_size} patients have an edge that can be hidden"
        )
    if e.shuffle_labels:
        swap = np.random.default_rng(seed).permutation(len(hidden.patient)) % 2 == 1
        pair = hidden.doctor, hidden.negative
        hidden = replace(hidden, doctor=np.where(swap, *pair), negative=np.where(~swap, *pair))
    return hidden


def _pairs(vectors: LinkVectors, hidden: HiddenEdges, settings: Settings) -> tuple[np.ndarray, ...]:
    """The doctor, label, match and fold of the hidden edges, then of as many non-edges."""
    doctor = np.concatenate([hidden.doctor, hidden.negative])
    labels = np.repeat([1, 0], len(hidden.patient))
    match = np.einsum("ij,ij->i", np.tile(vectors.queries, (2, 1)), vectors.keys[doctor])
    fold = fold_of(hidden.rest.person[hidden.patient], settings.evaluation.folds, settings.seed)
    return doctor, labels, match, np.tile(fold, 2)


def with_popularity(vectors: LinkVectors, hidden: HiddenEdges, settings: Settings) -> LinkVectors:
    """Add each doctor's popularity to a method's own match, with weights learned on other people.
    A cosine cannot express popularity, and would otherwise lose for that alone."""
    doctor, labels, match, fold = _pairs(vectors, hidden, settings)
    popularity = Popularity(settings).fit(hidden.rest).doctors_
    terms = np.column_stack([match, popularity[doctor]])
    scale, weights = terms.std(axis=0) + 1e-9, np.empty((len(terms), 2), np.float32)
    for number in np.unique(fold):
        model = LogisticRegression().fit(
            ((terms - terms.mean(axis=0)) / scale)[fold != number], labels[fold != number]
        )
        weights[fold == number] = model.coef_[0] / scale
    on_match, on_popularity = np.hsplit(weights[: len(hidden.patient)], 2)
    return replace(
        vectors,
        queries=np.hstack([on_match * vectors.queries, on_popularity]),
        keys=np.hstack([vectors.keys, popularity]),
    )


def link_metrics(vectors: LinkVectors, hidden: HiddenEdges, settings: Settings) -> Metrics:
    """Metrics over the hidden edges; each edge's weight also goes to its non-edge."""
    doctor, labels, match, fold = _pairs(vectors, hidden, settings)

    # The paper's score. It is a patient's term plus a doctor's, so it can only see popularity.
    joined = np.hstack([np.tile(vectors.patients, (2, 1)), vectors.doctors[doctor]])
    risk = np.empty(len(labels))
    for number in np.unique(fold):
        test = fold == number
        risk[test] = predict(joined[~test], labels[~test], joined[test])[:, 1]

    interaction, concatenation = ranking(labels, match)["auroc"], ranking(labels, risk)["auroc"]
    return {
        "auroc": lambda weights: interaction(np.tile(weights, 2)),
        "concatenation_auroc": lambda weights: concatenation(np.tile(weights, 2)),
        f"recall_at_{TOP}": mean_of(chance_in_top(vectors, hidden)),
    }


def chance_in_top(vectors: LinkVectors, hidden: HiddenEdges) -> np.ndarray:
    """Whether each hidden doctor is among the best TOP not seen yet, with ties broken at random."""
    blocks = 1 + len(hidden.patient) * len(vectors.keys) // _SCORES_A_BLOCK
    chances = []
    for rows in np.array_split(np.arange(len(hidden.patient)), blocks):
        scores = vectors.queries[rows] @ vectors.keys.T
        scores[hidden.rest.doctor_counts[hidden.patient[rows]].nonzero()] = -np.inf
        own = scores[np.arange(len(rows)), hidden.doctor[rows], None]
        chances.append(
            np.clip((TOP - (scores > own).sum(axis=1)) / (scores == own).sum(axis=1), 0, 1)
        )
    return np.concatenate(chances)


def score_links(journeys: Journeys, settings: Settings) -> Finding:
    if not settings.doctors.enabled:
        raise NotApplicable("the doctor level is switched off")
    hidden = hidden_for(journeys, settings)
    # The recommender reads hybrid nodes and not the encoder, whose training would be wasted.
    linear = {"patients.solver": "closed_form"} if settings.patients.solver == "encoder" else {}
    ours, baseline = (
        link_metrics(method.fit(hidden.rest).links(hidden.rest, hidden.patient), hidden, settings)
        for method in (ME2VecMethod(refit_settings(settings, **linear)), Popularity(settings))
    )
    metrics = beside_baseline(ours, baseline, journeys.person[hidden.patient], settings)
    metrics |= {"samples": len(hidden.patient)}
    return judge("link_prediction", metrics, "auroc", 0.5, "doctor popularity")
