import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import metrics as reference

from me2vec_pipeline.evaluation import metrics
from me2vec_pipeline.evaluation.classifiers import most_accurate_c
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


def test_a_calibration_error_lies_inside_its_own_interval():
    # Each bin is exactly right, so every resample is worse than the data.
    risk = np.repeat(np.arange(1, 11) / 20, 40)
    labels = (np.tile(np.arange(40), 10) < 40 * risk - 1e-9).astype(int)
    error = {"error": metrics.calibration_error(labels, risk)}
    draws = metrics.bootstrap(error, np.arange(400), 200, 0)
    found = metrics.intervals(draws)
    assert draws["error"][1:].min() > 0.01
    assert 0 == found["error_low"] <= found["error"] < 1e-9 < found["error_high"]


def test_a_cross_validated_interval_is_wider_by_the_root_of_two():
    draws = {"auroc": np.append(0.7, np.linspace(0.6, 0.8, 201))}
    plain, widened = metrics.intervals(draws), metrics.intervals(draws, cross_validated=True)
    assert plain["auroc_low"] == pytest.approx(0.605)
    assert widened["auroc_low"] == pytest.approx(0.7 - 0.095 * 2**0.5)


@pytest.mark.parametrize(
    ("low", "gap", "chance", "verdict"),
    [
        (0.5, (0.1, 0.2), 0.5, ("warning", "could be chance")),
        (0.49, (-0.3, -0.1), 0.5, ("warning", "could be chance, and loses to TF-IDF")),
        (0.501, (-0.1, -0.02), 0.5, ("warning", "loses to TF-IDF")),
        (0.501, (-0.1, -0.002), 0.5, ("passed", "loses narrowly to TF-IDF")),
        (0.501, (-0.1, 0.02), 0.5, ("passed", "ties with TF-IDF")),
        (0.501, (0.01, 0.2), 0.5, ("passed", "wins against TF-IDF")),
        (0.1, (0.0, 0.0), None, ("warning", "does not beat TF-IDF")),
        (0.1, (0.01, 0.2), None, ("passed", "wins against TF-IDF")),
    ],
)
def test_a_verdict_follows_from_the_intervals_that_are_shown(low, gap, chance, verdict):
    found = {"m": 0.7, "m_low": low, "m_difference_low": gap[0], "m_difference_high": gap[1]}
    finding = judge("task", found, "m", chance, "TF-IDF")
    assert (finding.status, finding.message, finding.baseline) == (*verdict, "TF-IDF")


@pytest.mark.parametrize(("strength", "best"), [(1.0, 3.0), (0.2, 10.0), (0.11, 30.0)])
def test_the_baselines_penalty_is_the_strongest_that_finds_the_rare_class(strength, best):
    """The fainter the sign of the rare class, the weaker a penalty must be to let it through."""
    labels = (np.arange(100) % 5 == 0).astype(int)
    features = sp.csr_array(strength * np.eye(2)[labels])
    assert most_accurate_c(features, labels, np.arange(100) < 50) == best
