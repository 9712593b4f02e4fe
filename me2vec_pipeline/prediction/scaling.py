"""Numbers on a common scale, by statistics that give away nobody's own value."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

_TAIL = 0.025
_MOST = 4.0  # standard deviations, on the asinh scale: about 27 plain ones
_STEPS = 64  # a unit. Trees split between rounded values, and so never at one person's own.


class Scale(NamedTuple):
    centre: float
    spread: float

    @classmethod
    def of(cls, values: np.ndarray, person: np.ndarray, min_people: int) -> Self | None:
        """From one value a person, with both tails pulled in. None if too few people vary."""
        known = np.isfinite(values)
        each = np.sort(pd.Series(values[known], dtype=float).groupby(person[known]).last())
        if len(each) < 2 * min_people:
            return None
        for tail in (max(min_people, int(_TAIL * len(each))), min_people):
            trimmed = each.clip(each[tail - 1], each[-tail])
            if trimmed[0] < trimmed[-1]:
                return cls(float(trimmed.mean()), float(trimmed.std()))
        return None


def standardized(
    values: np.ndarray, centre: float | np.ndarray, spread: float | np.ndarray
) -> np.ndarray:
    """Near z-scores in the middle and logarithmic in the tails. A missing value becomes 0."""
    return rounded(np.nan_to_num(np.arcsinh((values - centre) / spread)).clip(-_MOST, _MOST))


def rounded(values: np.ndarray) -> np.ndarray:
    return (np.round(values * _STEPS) / _STEPS).astype(np.float32)
