"""The days on which each patient's look-back window holds an event."""

import numpy as np
import pyarrow as pa

from me2vec_pipeline.storage.sql import Database

_EVENTS_A_BATCH = 1_000_000
_EVENT_DAYS = """
    SELECT patient, time::DATE - DATE '0001-01-01' AS day,
           available_at::DATE - DATE '0001-01-01' AS known_day
    FROM cohort_events"""
_DAYS_A_PATIENT = 2**32


def create_active_spans(db: Database, lookback_days: int) -> None:
    """Create `active_spans`: patient, first_day, last_day. A patient's spans do not overlap.

    The events stream by in their stored order, where a window function would sort them all again.
    """
    spans = [np.empty((2, 0), np.int64)]
    for batch in db.sql(_EVENT_DAYS).to_arrow_reader(_EVENTS_A_BATCH):
        patient, day, known_day = (column.to_numpy().astype(np.int64) for column in batch.columns)
        # On one axis, with each patient's days far from the next one's.
        origin = patient * _DAYS_A_PATIENT
        counts = known_day <= day + lookback_days
        spans.append(
            merge_spans((origin + known_day)[counts], (origin + day + lookback_days)[counts])
        )
    first, last = merge_spans(*np.hstack(spans))
    days = {"first": first % _DAYS_A_PATIENT, "last": last % _DAYS_A_PATIENT}
    db.from_arrow(pa.table({"patient": first // _DAYS_A_PATIENT, **days})).select(
        """patient::INTEGER AS patient, DATE '0001-01-01' + first::INTEGER AS first_day,
           DATE '0001-01-01' + last::INTEGER AS last_day"""
    ).create("active_spans")


def merge_spans(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The union of inclusive spans of whole numbers, as the two rows `first` and `last`."""
    order = np.argsort(first, kind="stable")  # which is quick on what is nearly sorted
    first, reach = first[order], np.maximum.accumulate(last[order])
    opens = np.ones(len(first), bool)
    opens[1:] = first[1:] > reach[:-1] + 1
    return np.stack([first[opens], reach[np.roll(opens, -1)]])
