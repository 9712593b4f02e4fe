"""Drawing controls for cases, and the weights that undo the draw.

Both frames have a row for each span of days on which a person is eligible: `patient`, `sex` (empty
if unknown), `born` (a day, or NaN), `first_day`, `last_day`, and `draw`, a random number below 1.
A case's span is its index date.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from me2vec_pipeline.config.cohorts import StudySettings
from me2vec_pipeline.progress import progress

YEAR = 365.25
_FIRST_LOOK = 32  # rows on each side of a case


@dataclass(frozen=True)
class _Pool:
    """The spans of people of one sex, in the order of `place`: of birth, or else at random."""

    sex: str
    has_ages: bool
    place: np.ndarray
    patient: np.ndarray
    first_day: np.ndarray
    last_day: np.ndarray

    def nearest(self, place: float, reach: float, day: int, taken: np.ndarray) -> int | None:
        """The free person nearest to `place`, and within `reach`, who is eligible on `day`."""
        low, middle, high = self.place.searchsorted([place - reach, place, place + reach])
        look = _FIRST_LOOK
        while True:
            near = slice(max(low, middle - look), min(high, middle + look))
            fits = (self.first_day[near] <= day) & (day <= self.last_day[near])
            free = near.start + np.flatnonzero(fits & ~taken[self.patient[near]])
            if len(free):
                return self.patient[free[np.abs(self.place[free] - place).argmin()]]
            if (near.start, near.stop) == (low, high):
                return None
            look *= 8


def draw_controls(cases: pd.DataFrame, others: pd.DataFrame, study: StudySettings) -> pd.DataFrame:
    """A row for each control: `patient`, and their case's `case` and index `day`.

    Nobody is drawn twice, and every case gets one control before any gets another. An unknown age
    or sex matches every other, after those that are known to match.
    """
    ignored: dict[str, Any] = {"born": np.nan} if "age" not in study.match_on else {}
    ignored |= {"sex": ""} if "sex" not in study.match_on else {}
    cases, pools = cases.assign(**ignored), _pools(others.assign(**ignored))
    taken = np.zeros(others.patient.to_numpy().max(initial=0) + 1, bool)
    reach = study.match_age_years * YEAR + 1
    waiting = [(case, _searches(case, pools, reach)) for case in cases.itertuples()]
    drawn = []
    for _ in progress(range(min(study.controls_per_case, len(others))), "Matching controls"):
        served = []
        for case, searches in waiting:
            found = (pool.nearest(at, far, case.first_day, taken) for pool, at, far in searches)
            if (control := next((p for p in found if p is not None), None)) is not None:
                taken[control] = True
                drawn.append((control, case.patient, case.first_day))
                served.append((case, searches))
        waiting = served
    return pd.DataFrame(drawn, columns=["patient", "case", "day"], dtype=np.int64)


def _pools(others: pd.DataFrame) -> list[_Pool]:
    # The draw, a fraction of a day, shuffles those who share a birthday or only a year of birth.
    placed = others.assign(place=others.born.fillna(0) + others.draw, has_ages=others.born.notna())
    columns = ("place", "patient", "first_day", "last_day")
    return [
        _Pool(sex, has_ages, *(rows[name].to_numpy() for name in columns))
        for (sex, has_ages), rows in placed.sort_values("place", kind="stable").groupby(
            ["sex", "has_ages"]
        )
    ]


def _searches(case: Any, pools: list[_Pool], reach: float) -> list[tuple[_Pool, float, float]]:
    """Where to look for a case's controls, best first: a pool, a place in it and how far around."""
    sex, born, draw = case.sex, case.born, case.draw
    has_age = not np.isnan(born)
    fitting = [pool for pool in pools if pool.sex == sex or not pool.sex or not sex]
    fitting.sort(key=lambda pool: (pool.sex != sex, pool.has_ages != has_age))
    return [
        (pool, born + draw, reach)
        if has_age and pool.has_ages
        else (pool, pool.place[int(draw * len(pool.place))], np.inf)
        for pool in fitting
    ]


def control_weights(
    controls: np.ndarray, everyone: pd.DataFrame, cases: int, horizon_days: int
) -> np.ndarray:
    """How many people each control stands for, where a case stands for one.

    Cases gather over all the years of the data, so the weighted share of cases is made the risk
    within one horizon, from the rate over all eligible days. Those days are shared among the
    controls of the same sex and decade of birth, or of the nearest such group that has any.
    """
    if not len(controls):
        return np.empty(0)
    groups = everyone.groupby([everyone.sex, (everyone.born // (10 * YEAR)).fillna(10_000)])
    group, keys = groups.ngroup().to_numpy(), groups.size().index
    days = np.bincount(group, everyone.last_day - everyone.first_day + 1)
    of_control = pd.Series(group).groupby(everyone.patient.to_numpy()).first()[controls].to_numpy()
    sampled, sizes = np.unique(of_control, return_counts=True)
    sex, decade = (keys.get_level_values(level).to_numpy()[:, None] for level in (0, 1))
    distance = np.abs(decade - decade[sampled].T) + 100 * (sex != sex[sampled].T)
    share = np.bincount(distance.argmin(axis=1), days, len(sampled)) / days.sum()
    odds = np.expm1(min(cases / days.sum() * horizon_days, np.log1p(cases)))
    return (cases / odds * share / sizes)[np.searchsorted(sampled, of_control)]
