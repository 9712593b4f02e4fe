"""How the people of a label table differ from those whom its list would hold.

Both are taken on the table's own dates, so that a change of coding since then is no difference.
"""

import numpy as np
import pandas as pd

from me2vec_pipeline import terminology
from me2vec_pipeline.cohorts.label_table import LabelTask
from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.numerics.sparse import binary, column_sizes
from me2vec_pipeline.prediction import sampling
from me2vec_pipeline.prediction.counts import Counts
from me2vec_pipeline.storage.sql import Database

_MOST_PEOPLE, _LEAST_PEOPLE = 20_000, 30
_LEAST_GAP = 15  # people with a code, too many or too few, before a difference is clear
_MOST_NAMED = 3


def differences(
    db: Database, task: LabelTask, cohort: StoredCohort, samples: pd.DataFrame, seed: int
) -> list[str]:
    """A sentence on each clear difference. They give shares, and name no code that few have."""
    days = samples.prediction_time.quantile(np.linspace(0.1, 0.9, 5), "lower").dt.date.unique()
    start = samples.prediction_time - np.timedelta64(task.lookback_days or "NaT", "D")
    ours, others = (
        rows.sample(frac=1, random_state=seed).drop_duplicates("person_id").head(_MOST_PEOPLE)
        for rows in (samples.assign(window_start=start), task.eligible_on(db, list(days)))
    )
    if min(len(ours), len(others)) < _LEAST_PEOPLE:
        return []
    return [*_in_age(ours, others), *_in_sex(ours, others), *_in_codes(cohort, ours, others)]


def _in_age(ours: pd.DataFrame, others: pd.DataFrame) -> list[str]:
    ages, theirs = (rows.age_years.dropna().to_numpy(float) for rows in (ours, others))
    if (people := min(len(ages), len(theirs))) < _LEAST_PEOPLE:
        return []
    low, high = np.quantile(ages, [0.005, 0.995])
    if (outside := np.mean((theirs < low) | (theirs > high))) < max(0.1, 11 / people):
        return []
    return [
        f"The labelled are about {5 * round(low / 5)} to {5 * round(high / 5)} years old, and "
        f"{outside:.0%} of the eligible are younger or older."
    ]


def _in_sex(ours: pd.DataFrame, others: pd.DataFrame) -> list[str]:
    return [
        f"Nearly all the labelled are {sex}, against {share:.0%} of the eligible."
        for sex in ("female", "male")
        if (ours.sex == sex).mean() >= 0.98 and (share := (others.sex == sex).mean()) < 0.75
    ]


def _in_codes(cohort: StoredCohort, ours: pd.DataFrame, others: pd.DataFrame) -> list[str]:
    ids = cohort.services.service_id.tolist()
    groups = {group for service in ids for group in terminology.groups(service)}
    parents = {code for service in ids for code in terminology.ancestors(service)}
    categories = {code for code in parents if len(terminology.split_id(code)[1]) >= 3}
    terms = sorted({*ids, *categories, *groups})
    membership = Counts(terms, [], np.arange(len(terms))).membership(cohort.services)
    both = pd.concat([ours, others], ignore_index=True)
    has = binary(sampling.windows_of(cohort, both).service_counts @ membership)
    share = column_sizes(has[: len(ours)]) / len(ours)
    theirs = column_sizes(has[len(ours) :]) / len(others)
    gap = np.abs(share - theirs)
    clear = ((share >= 0.6) & (share >= 2 * theirs)) | (share <= theirs / 8)
    clear &= gap * min(len(ours), len(others)) >= _LEAST_GAP

    # A parent code speaks for its children, and any code for the groups, which no list can name.
    found = {terms[term]: term for term in np.flatnonzero(clear)}
    codes = [c for c in found.keys() - groups if found.keys().isdisjoint(terminology.ancestors(c))]
    said = []
    for name in sorted(codes or found, key=lambda name: (-gap[found[name]], name)):
        term = found[name]
        name += f" ({title})" if (title := terminology.describe(name)) else ""
        said.append(
            f"Hardly any of the labelled have {name}, against {theirs[term]:.1%} of the eligible."
            if share[term] < theirs[term]
            else f"Most of the labelled have {name}, but at most half as many of the eligible."
        )
    return said[:_MOST_NAMED]
