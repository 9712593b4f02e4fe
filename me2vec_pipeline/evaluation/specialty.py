"""Specialty accuracy: the attention network, retrained without the doctors that it is scored on."""

import numpy as np

from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.doctors.specialty_training import fit_classifier
from me2vec_pipeline.embedding.doctors.stage import caseloads
from me2vec_pipeline.embedding.graphs.sparse import sample_rows
from me2vec_pipeline.embedding.graphs.threads import side_by_side
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.services.stage import PlacedServices
from me2vec_pipeline.errors import NotApplicable, NotEnoughData
from me2vec_pipeline.evaluation.baselines.code_counts import CodeCounts
from me2vec_pipeline.evaluation.classifiers import predict
from me2vec_pipeline.evaluation.metrics import beside_baseline, f1_scores
from me2vec_pipeline.evaluation.splits import fold_of
from me2vec_pipeline.evaluation.verdicts import Finding, judge

BASELINE_C = 10.0  # with many classes, the default of 1 would underfit the baseline


def score_specialty(
    journeys: Journeys, services: PlacedServices, outputs: int, settings: Settings
) -> Finding:
    if journeys.doctors.empty or not settings.doctors.enabled:
        raise NotApplicable("there are no doctors")
    if journeys.doctors.specialty.nunique() < 2:
        raise NotApplicable("the doctors have no specialties, or only one")
    e, loads = settings.evaluation, caseloads(journeys, settings.min_people)
    rows = loads.labelled[sample_rows(len(loads.labelled), e.max_examples, settings.seed)]
    counts, labels, group = loads.counts[rows], loads.specialty[rows], loads.group[rows]
    if len(labels) - np.bincount(labels).max(initial=0) < e.min_class_size:
        raise NotEnoughData(
            f"fewer than {e.min_class_size} doctors outside the commonest specialty"
        )
    if e.shuffle_labels:
        labels = np.random.default_rng(settings.seed).permutation(labels)

    fold = fold_of(group, e.folds, settings.seed)
    ours, theirs = np.empty_like(labels), np.empty_like(labels)

    def score_fold(number: int) -> None:
        train, test = np.flatnonzero(fold != number), np.flatnonzero(fold == number)
        if len(np.unique(labels[train])) < 2:
            raise NotEnoughData("a fold leaves only one specialty to learn from")
        classifier = fit_classifier(counts[train], labels[train], services, outputs, settings)
        ours[test] = classifier.apply(counts[test], services)[1].argmax(axis=1)
        baseline = CodeCounts().fit(counts[train])
        features = baseline.transform(counts)
        theirs[test] = predict(features[train], labels[train], features[test], BASELINE_C).argmax(
            axis=1
        )

    side_by_side(score_fold, np.unique(fold))
    scores = [f1_scores(labels, predicted) for predicted in (ours, theirs)]
    named = [{"accuracy": s["micro_f1"], "macro_f1": s["macro_f1"]} for s in scores]
    chance = float(np.bincount(labels).max() / len(labels))
    metrics = beside_baseline(named[0], named[1], group, e.resamples, settings.seed)
    return judge(
        "specialty",
        metrics | {"chance_accuracy": chance, "samples": len(labels)},
        "accuracy",
        chance,
    )
