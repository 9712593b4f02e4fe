"""The dates of a dataset's regular snapshots: the last days of months, quarters or years."""

import calendar
from datetime import date

from me2vec_pipeline.config import Settings
from me2vec_pipeline.source_types import SOURCES

_MONTHS = {"month": 1, "quarter": 3, "year": 12}


def period_ends(settings: Settings, first: date, last: date) -> list[date]:
    """Those from `first` to `last`, inclusive."""
    step = SOURCES[settings.source].period_months or _MONTHS[settings.period]
    ends = (
        date(year, month, calendar.monthrange(year, month)[1])
        for year in range(first.year, last.year + 1)
        for month in range(step, 13, step)
    )
    return [end for end in ends if first <= end <= last]
