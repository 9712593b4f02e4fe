"""Splits of samples: by person, who is never on both sides, and by time."""

import numpy as np
import pandas as pd

Fold = tuple[np.ndarray, np.ndarray]  # the rows to train on, and the rows held out
Split = tuple[int, ...]  # the folds that are scored together
_AMPLE_CASES, _HELD_OUT_SHARE = 1000, 0.4
LATER_SHARE = 0.3  # of the samples, in a later period


def chance_of(ids: pd.Series | np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each id, which depends on nothing but the id and the seed."""
    hashed = pd.util.hash_array(np.asarray(ids, str).astype(object), hash_key=f"{seed:016d}")
    return (hashed >> np.uint64(11)) / 2.0**53


def fold_of(ids: pd.Series | np.ndarray, folds: int, seed: int) -> np.ndarray:
    return (chance_of(ids, seed) * folds).astype(int)


def splits_for(cases: int, folds: int) -> list[Split]:
    """Each fold in turn; or, where the smaller class is ample, one split that holds several out."""
    if cases < _AMPLE_CASES:
        return [(number,) for number in range(folds)]
    return [tuple(range(round(_HELD_OUT_SHARE * folds)))]


def folds_by_person(labels: np.ndarray, person: np.ndarray, count: int, seed: int) -> list[Fold]:
    """Each person is held out once, and those with the outcome are dealt out evenly."""
    number = np.unique(person, return_inverse=True)[1]
    positives = np.bincount(number, labels)
    order = np.lexsort((np.random.default_rng(seed).random(len(positives)), -positives))
    fold = np.empty(len(order), int)
    fold[order] = np.arange(len(order)) % count
    return [
        (np.flatnonzero(fold[number] != k), np.flatnonzero(fold[number] == k))
        for k in range(min(count, len(order)))
    ]


def later_period(samples: pd.DataFrame, unit: str = "D") -> pd.Timestamp | None:
    """The day, or with "Y" the new year, from which on about `LATER_SHARE` of the samples lie.
    None where no such moment leaves enough on both sides."""
    starts = samples.prediction_time.to_numpy("M8[us]").astype(f"M8[{unit}]")
    moments, counts = np.unique(starts, return_counts=True)
    later = 1 - (np.cumsum(counts) - counts) / len(samples)
    best = np.abs(later - LATER_SHARE).argmin()
    return pd.Timestamp(moments[best].astype("M8[us]")) if 0.1 < later[best] < 0.7 else None


def split_in_time(
    samples: pd.DataFrame, start: pd.Timestamp, settled_days: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Which samples had a known label by `start`, and which are predicted from then on. Where
    nobody can tell when a label is settled, a person with a later sample teaches nothing."""
    day = samples.prediction_time.dt.normalize()
    later = (day >= start).to_numpy()
    if settled_days is None:
        person = pd.factorize(samples.person_id)[0]
        return ~np.isin(person, person[later]), later
    return (day <= start - pd.Timedelta(days=settled_days)).to_numpy(), later
