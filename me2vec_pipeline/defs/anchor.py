"""The anchor: the earlier snapshot whose axes a snapshot takes.

Dagster can make one partition wait for another only where partitions are calendar windows, and
ours are dynamic. So each partition has assets that repeat the stages as of the anchor date. They
are stored under that date's own keys, so they are fitted once, in whatever order a backfill runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate

from me2vec_pipeline.defs.snapshot import Inputs, Snapshot
from me2vec_pipeline.defs.step import External
from me2vec_pipeline.errors import NotApplicable

ANCHOR_EVENTS = 5000


@contextmanager
def anchor_date(snapshot: Snapshot, inputs: Inputs) -> Iterator[External]:
    records, anchor = inputs["records"].summary, snapshot.settings.anchor
    if anchor is None:
        known = accumulate(events for _, events, _ in records["months"])
        months = zip(records["months"], known, strict=True)
        enough = next((month[0] for month, total in months if total >= ANCHOR_EVENTS), "never")
        anchor = next(
            (end for end in snapshot.complete_periods(records) if str(end) > enough), None
        )
    if anchor is None or anchor >= snapshot.as_of(records):
        raise NotApplicable("No earlier snapshot is its anchor, so it keeps its own axes.")
    yield External(str(anchor), {"as_of": anchor})
