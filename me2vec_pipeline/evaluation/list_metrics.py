"""What a reviewer would have found in a ranked list. Each row stands for `weight` people."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from me2vec_pipeline.evaluation.metrics import ranking
from me2vec_pipeline.prediction.linear import Design, fit_logistic

TOP_SHARES = (0.001, 0.01, 0.05)
_AGE_BANDS = {"under 18": 18, "18 to 44": 45, "45 to 64": 65, "65 to 79": 80, "80 or over": np.inf}
_CALIBRATION_BINS = 10
_FLAT_PRIOR = 1e4
Row = dict[str, Any]


def cases_among_top(scored: pd.DataFrame, column: str, people: float) -> float:
    """Among the `people` with the highest scores. Those who tie at the edge count in proportion."""
    levels = scored.assign(cases=scored.weight * scored.label).groupby(-scored[column])
    totals = levels[["weight", "cases"]].sum().cumsum()
    return float(np.interp(people, [0, *totals.weight], [0, *totals.cases]))


def top_rows(scored: pd.DataFrame) -> list[Row]:
    rate, rows = np.average(scored.label, weights=scored.weight), []
    ordered = scored.sort_values("risk", ascending=False)
    for share in TOP_SHARES:
        if listed := round(share * scored.weight.sum()):
            ours, rival = (cases_among_top(scored, c, listed) for c in ("risk", "baseline"))
            top = ordered[ordered.weight.cumsum() - ordered.weight < listed]
            lead_days = (top.outcome_time - top.prediction_time).dropna() / pd.Timedelta(days=1)
            rows.append(
                {
                    "share": share,
                    "listed": listed,
                    "cases": round(ours),
                    "precision": ours / listed,
                    "lift": float(ours / listed / rate),
                    "number_needed_to_review": listed / ours if ours else None,
                    "baseline_precision": rival / listed,
                    "expected": float(listed * np.average(top.risk, weights=top.weight)),
                    "median_lead_days": float(lead_days.median()) if len(lead_days) else None,
                }
            )
    return rows


def calibration_slope(scored: pd.DataFrame) -> float:
    """Of the outcome on the risks' log odds: 1 is right, and less means too extreme."""
    log_odds = Design.of(logit(scored.risk.to_numpy().clip(1e-9, 1 - 1e-9))[:, None])
    labels, weights = scored.label.to_numpy(int), scored.weight.to_numpy(float)
    return float(fit_logistic(log_odds, labels, _FLAT_PRIOR, weights)[0])


def calibration_rows(scored: pd.DataFrame) -> list[Row]:
    """Tenths of the people, from the lowest risk up."""
    ordered = scored.sort_values("risk")
    below = (ordered.weight.cumsum() - ordered.weight / 2) / ordered.weight.sum()
    return [_rates(rows) for _, rows in ordered.groupby((below * _CALIBRATION_BINS).astype(int))]


def group_rows(scored: pd.DataFrame, least: int) -> list[Row]:
    """By sex and by age. A ranking is judged only in a group with `least` people of each class."""
    sex = scored.sex.astype("str").str.lower().str[:1].map({"f": "women", "m": "men"})
    edges, ages = [-np.inf, *_AGE_BANDS.values()], scored.age_years.astype(float)
    age = pd.cut(ages, edges, right=False, labels=[f"aged {band}" for band in _AGE_BANDS])
    rows = []
    for name, group in (*scored.groupby(sex), *scored.groupby(age, observed=True)):
        labels, weights = group.label.to_numpy(int), group.weight.to_numpy(float)
        row = {"group": name} | _rates(group) | dict.fromkeys(("auroc", "pr_auc", "baseline_auroc"))
        if np.bincount(labels, minlength=2).min() >= least:
            ours, rival = (ranking(labels, group[c].to_numpy()) for c in ("risk", "baseline"))
            row |= {metric: float(ours[metric](weights)) for metric in ("auroc", "pr_auc")}
            row["baseline_auroc"] = float(rival["auroc"](weights))
        rows.append(row)
    return rows


def _rates(rows: pd.DataFrame) -> Row:
    return {
        "people": round(rows.weight.sum()),
        "cases": round(rows.weight @ rows.label),
        "predicted": float(np.average(rows.risk, weights=rows.weight)),
        "observed": float(np.average(rows.label, weights=rows.weight)),
    }
