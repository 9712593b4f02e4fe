import numpy as np
import pytest
from sklearn import metrics as reference

from me2vec_pipeline.evaluation import metrics
from me2vec_pipeline.evaluation.verdicts import judge


@pytest.mark.parametrize("seed", range(5))
def test_weighted_metrics_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    labels, weights = rng.integers(2, size=200), rng.integers(4, size=200).astype(float)
    scores = (labels + rng.normal(size=200)).round(1)  # with ties
    found = metrics.ranking(labels, scores)
    assert found["auroc"](weights) == pytest.approx(
        reference.roc_auc_score(labels, scores, sample_weight=weights)
    )
    assert found["pr_auc"](weights) == pytest.approx(
        reference.average_precision_score(labels, scores, sample_weight=weights)
    )
    labels, predicted = rng.integers(5, size=(2, 200))
    for name, metric in metrics.f1_scores(labels, predicted).items():
        assert metric(weights) == pytest.approx(
            reference.f1_score(labels, predicted, average=name[:5], sample_weight=weights)
        )


def test_repeating_a_persons_rows_does_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=400)
    once, repeated = (
        metrics.intervals(
            metrics.bootstrap(
                {"mean": metrics.mean_of(np.tile(values, n))}, np.tile(np.arange(400), n), 2000, 0
            )
        )
        for n in (1, 9)
    )
    assert repeated == pytest.approx(once)
    assert once["mean_high"] - once["mean_low"] == pytest.approx(
        2 * 1.96 * values.std() / 20, rel=0.08
    )


@pytest.mark.parametrize(
    ("low", "gap", "verdict"),
    [
        (0.53, (0.1, 0.2), ("warning", "no better than chance")),
        (0.6, (-0.1, -0.02), ("warning", "clearly worse than the baseline")),
        (0.6, (-0.1, 0.02), ("passed", "level with the baseline")),
        (0.6, (0.01, 0.2), ("passed", "better than the baseline")),
    ],
)
def test_verdicts(low, gap, verdict):
    finding = judge(
        "task",
        {
            "auroc": 0.7,
            "auroc_low": low,
            "auroc_difference_low": gap[0],
            "auroc_difference_high": gap[1],
        },
        "auroc",
        0.5,
    )
    assert (finding.status, finding.message) == verdict
