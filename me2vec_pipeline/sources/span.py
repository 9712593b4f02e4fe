"""The days that the records cover, which a few mistyped dates must not stretch."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from me2vec_pipeline.storage.sql import Database

# Rows are strays when a gap of over this many days parts them from the rest, and they are at most
# this share of the events. The fewer they are, the shorter the gap that gives them away.
_STRAYS = ((8 * 365, 0.1), (365, 0.001))
# Sparse data, such as a few people shifted across a century, has long gaps throughout.
_TIMES_THE_USUAL_GAP = 3


@dataclass(frozen=True)
class Span:
    first: date
    last: date
    later_events: int
    """The strays after `last`, which no snapshot of the span sees."""


def known_span(db: Database) -> Span:
    """From the first to the last day on which events became known or were withdrawn, but for strays."""
    counts = db.sql(
        """SELECT known_at::DATE, count(*) FROM (
               SELECT known_at FROM record_events
               UNION ALL SELECT withdrawn_at FROM record_events WHERE withdrawn_at IS NOT NULL
               UNION ALL SELECT withdrawn_at FROM record_encounters WHERE withdrawn_at IS NOT NULL
           ) GROUP BY 1 ORDER BY 1"""
    )
    return span_of(*zip(*counts.fetchall(), strict=True))


def span_of(days: tuple[date, ...], events: tuple[int, ...]) -> Span:
    numbers, counts = np.array([day.toordinal() for day in days]), np.array(events)
    end = _days_before_strays(numbers, counts)
    start = end - _days_before_strays(-numbers[:end][::-1], counts[:end][::-1])
    return Span(days[start], days[end - 1], int(counts[end:].sum()))


def _days_before_strays(days: np.ndarray, counts: np.ndarray) -> int:
    gaps = np.diff(days)
    later_share = 1 - np.cumsum(counts)[:-1] / counts.sum()
    apart = np.any([(gaps > gap) & (later_share <= share) for gap, share in _STRAYS], axis=0)
    for position in np.flatnonzero(apart):
        usual = gaps[position // 2 : position].max(initial=0)
        if gaps[position] > _TIMES_THE_USUAL_GAP * usual:
            return int(position) + 1
    return len(days)
